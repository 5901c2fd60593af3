"""Model names by (window, input cap). Written by scripts/refresh_limits.py: do not edit.

From the model list of litellm 1.114.2 (github.com/BerriAI/litellm, MIT licence).
"""

MODELS_BY_LIMIT = {
    (8_192, 8_192): """
        gpt-4 gpt-4-0613 meta-llama-3-8b-instruct
    """,
    (16_385, 16_385): """
        gpt-3.5-turbo gpt-3.5-turbo-0125 gpt-3.5-turbo-1106 gpt-3.5-turbo-16k
    """,
    (32_000, 32_000): """
        gpt-realtime gpt-realtime-1.5 gpt-realtime-mini mistral-small mistral-tiny
    """,
    (32_768, 30_720): """
        qwen-max
    """,
    (65_536, 65_536): """
        deepseek-r1 deepseek-v3
    """,
    (98_304, 98_304): """
        qwq-plus
    """,
    (128_000, 128_000): """
        codestral-2508 codestral-latest deepseek-coder gpt-4-1106-preview gpt-4-turbo gpt-4o
        gpt-4o-audio-preview gpt-4o-mini gpt-4o-mini-audio-preview gpt-4o-mini-realtime-preview gpt-5-chat
        gpt-5-chat-latest gpt-5.1-chat-latest gpt-5.2-chat-latest gpt-5.3-chat-latest gpt-audio
        gpt-audio-1.5 gpt-audio-mini gpt-realtime-2 gpt-realtime-2.1 gpt-realtime-2.1-mini
        gpt-realtime-mini-2025-12-15 llama-3.3-70b-instruct llama-3.3-8b-instruct mistral-code-fim-latest
        mistral-code-latest open-mistral-nemo pixtral-large-latest
    """,
    (131_072, 129_024): """
        qwen-plus qwen-turbo qwen3-30b-a3b
    """,
    (131_072, 131_072): """
        deepseek-chat deepseek-reasoner gpt-oss-120b gpt-oss-20b gpt-oss-safeguard-20b
        llama-3.2-11b-vision-instruct llama-3.2-3b-instruct llama-3.3-70b-instruct-turbo
        meta-llama-3.1-70b-instruct meta-llama-3.1-70b-instruct-turbo meta-llama-3.1-8b-instruct
        meta-llama-3.1-8b-instruct-turbo ministral-3-3b-2512 qwen3-vl-235b-a22b-instruct
        qwen3-vl-235b-a22b-thinking qwen3-vl-32b-instruct qwen3-vl-32b-thinking
    """,
    (139_264, 131_072): """
        gemini-2.5-flash-native-audio-latest gemini-2.5-flash-native-audio-preview-12-2025 gemma-3-27b-it
    """,
    (163_840, 163_840): """
        deepseek-v3.2
    """,
    (192_000, 128_000): """
        gemini-2.5-computer-use-preview-10-2025
    """,
    (196_608, 131_072): """
        gemini-3.1-flash-live-preview gemini-3.8-live gemini-3.8-live-extended-thinking gemini-4-live
    """,
    (200_000, 200_000): """
        claude-3-5-haiku claude-3-5-sonnet claude-3-haiku claude-3-sonnet claude-haiku-4-5 claude-opus-4-5
        claude-sonnet-4-5 o1 o1-pro o3 o3-mini o3-pro o4-mini
    """,
    (256_000, 256_000): """
        codestral-mamba-latest devstral-latest devstral-medium-latest devstral-small-latest
        mistral-code-agent-latest
    """,
    (262_144, 258_048): """
        qwen3-max qwen3-max-preview
    """,
    (262_144, 260_096): """
        qwen3-vl-plus
    """,
    (262_144, 262_144): """
        magistral-medium-latest magistral-small-latest ministral-14b-2512 ministral-14b-latest
        ministral-3-14b-2512 ministral-3-8b-2512 ministral-3b-2512 ministral-3b-latest ministral-8b-2512
        ministral-8b-latest mistral-large-2512 mistral-large-3 mistral-medium mistral-medium-2604
        mistral-medium-3 mistral-medium-3-5 mistral-medium-latest mistral-small-2603 mistral-small-latest
        mistral-vibe-cli-fast mistral-vibe-cli-latest mistral-vibe-cli-with-tools
        qwen3-next-80b-a3b-instruct qwen3-next-80b-a3b-thinking
    """,
    (294_912, 262_144): """
        gemma-4-26b-a4b-it gemma-4-31b-it
    """,
    (327_680, 327_680): """
        llama-4-scout-17b-16e-instruct
    """,
    (400_000, 272_000): """
        gpt-5 gpt-5-codex gpt-5-mini gpt-5-nano gpt-5-pro gpt-5.1 gpt-5.1-codex gpt-5.1-codex-max
        gpt-5.1-codex-mini gpt-5.2 gpt-5.2-codex gpt-5.2-pro gpt-5.3-codex gpt-5.4-mini gpt-5.4-nano
        gpt-5.6-cyber
    """,
    (1_000_000, 991_808): """
        qwen3.5-plus qwen3.7-max qwen3.7-plus qwen3.8-flash qwen3.8-max qwen3.8-omni-flash qwen4-max
    """,
    (1_000_000, 997_952): """
        qwen-flash qwen-plus-2025-07-28 qwen-plus-2025-09-11 qwen-plus-latest qwen3-coder-flash
        qwen3-coder-plus
    """,
    (1_000_000, 1_000_000): """
        claude-fable-5 claude-fable-5-1 claude-fable-5-2 claude-haiku-5-5 claude-mythos-5 claude-mythos-5-1
        claude-mythos-5-2 claude-mythos-preview claude-opus-4-6 claude-opus-4-6-v1 claude-opus-4-7
        claude-opus-4-8 claude-opus-5 claude-opus-5-5 claude-sonnet-4-6 claude-sonnet-5 claude-sonnet-5-5
        deepseek-flash deepseek-v4-flash deepseek-v4-flash-vision-exp deepseek-v4-pro
        llama-4-maverick-17b-128e-instruct-fp8 qwen-coder qwen-turbo-2024-11-01 qwen-turbo-2025-04-28
        qwen-turbo-latest
    """,
    (1_047_576, 1_047_576): """
        gpt-4.1 gpt-4.1-mini gpt-4.1-nano
    """,
    (1_048_576, 1_048_576): """
        mistral-large-4 mistral-large-4-0 mistral-large-latest
    """,
    (1_050_000, 922_000): """
        gpt-5.4 gpt-5.4-pro gpt-5.5 gpt-5.5-pro gpt-5.6 gpt-5.6-luna gpt-5.6-sol gpt-5.6-terra gpt-6-astra
        gpt-6-astra-healthcare gpt-6-astra-law gpt-6-cyber gpt-6-luna gpt-6-rosalind gpt-6-sol gpt-6.1-sol
        gpt-6.1-sol-healthcare gpt-6.1-terra gpt-6.2-astra gpt-6.2-astra-healthcare gpt-6.2-astra-law
        gpt-6.2-sol gpt-6.2-sol-healthcare
    """,
    (1_056_768, 1_048_576): """
        gemini-2.5-flash-native-audio-preview-09-2025
    """,
    (1_114_112, 1_048_576): """
        gemini-2.5-flash gemini-2.5-flash-lite gemini-2.5-pro gemini-3-flash-preview gemini-3.1-flash-lite
        gemini-3.1-flash-lite-preview gemini-3.1-pro-preview gemini-3.1-pro-preview-customtools
        gemini-3.5-flash gemini-3.5-flash-lite gemini-3.6-flash gemini-3.7-flash gemini-3.8-flash
        gemini-flash-latest gemini-flash-lite-latest gemini-pro-latest
    """,
    (2_097_152, 1_048_576): """
        gemini-4-argon gemini-4-carbon gemini-4-hydrogen gemini-4-neon
    """,
    (10_000_000, 10_000_000): """
        llama-4-scout-17b-16e-instruct-fp8
    """,
}
