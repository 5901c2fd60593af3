"""Rewrite the table of model limits from LiteLLM's model list (github.com/BerriAI/litellm, MIT licence).

    pip download --no-deps --dest /tmp/litellm litellm
    uv run python scripts/refresh_limits.py /tmp/litellm/litellm-*.whl

The wheel is read, never installed or run.
"""

import argparse
import json
import re
import textwrap
import zipfile
from collections import defaultdict
from pathlib import Path

from histwatch._tokens.names import spellings, table_key

TABLE = Path(__file__).parent.parent / "src" / "histwatch" / "_tokens" / "limit_table.py"
MODEL_LIST = "litellm/model_prices_and_context_window_backup.json"

# Which names to take from each of LiteLLM's providers. The first to list a name wins, so makers come first.
SOURCES = {
    "openai": r"gpt-(\d|audio|realtime)|o\d",
    "anthropic": "claude-",
    "gemini": r"gemini-(\d|flash|pro)|gemma-",
    "deepseek": "deepseek-",
    "mistral": r"(open-)?(mi|mini|magi|code|dev|pix)s?tral-",
    "dashscope": "qw",
    "meta_llama": "llama-",
    "vertex_ai-anthropic_models": "claude-",
    "bedrock_converse": r"claude-|llama\d",
    "groq": r"llama-\d|gpt-oss",
    "deepinfra": r"(meta-)?llama-\d(?!.*nemotron)",
}
NOT_FOR_CHAT = re.compile("tts|translate|search|:")

# LiteLLM has one figure for a model: its input cap or, for some of OpenAI's, its window.
WINDOW_AND_CAP = {
    "openai": ((400_000, 272_000), (1_050_000, 922_000)),
    "dashscope": (
        (32_768, 30_720),
        (131_072, 129_024),
        (262_144, 258_048),
        (262_144, 260_096),
        (1_000_000, 991_808),
        (1_000_000, 997_952),
    ),
}


def limit_of(provider: str, entry: dict) -> tuple[int, int]:
    tokens = entry["max_input_tokens"]
    if provider == "gemini":  # Google limits input and output separately
        return tokens + entry.get("max_output_tokens", 0), tokens
    for window, cap in WINDOW_AND_CAP.get(provider, ()):
        if tokens == cap or (tokens == window and provider == "openai"):
            return window, cap
    return tokens, tokens


def select(models: dict[str, dict]) -> dict[str, tuple[int, int]]:
    found: dict[str, tuple[str, tuple[int, int]]] = {}
    for provider, wanted in SOURCES.items():
        for listed, entry in models.items():
            name = spellings(listed)[1]
            if (
                entry.get("litellm_provider") == provider
                and entry.get("mode") in ("chat", "responses", "realtime")
                and entry.get("max_input_tokens")
                and re.match(wanted, name)
                and not NOT_FOR_CHAT.search(name)
            ):
                found.setdefault(table_key(name), (name, limit_of(provider, entry)))
    limits: dict[str, tuple[int, int]] = {}
    for name, limit in sorted(found.values()):  # a snapshot gets a line only where it differs from its model
        undated = spellings(name)[2]
        if limits.setdefault(undated, limit) != limit:
            limits[name] = limit
    return limits


def render(limits: dict[str, tuple[int, int]], source: str) -> str:
    lines = [
        '"""Model names by (window, input cap). Written by scripts/refresh_limits.py: do not edit.',
        "",
        f"From the model list of {source} (github.com/BerriAI/litellm, MIT licence).",
        '"""',
        "",
        "MODELS_BY_LIMIT = {",
    ]
    names = defaultdict(list)
    for name, limit in limits.items():
        names[limit].append(name)
    for (window, cap), group in sorted(names.items()):
        lines.append(f'    ({window:_}, {cap:_}): """')
        lines += [f"        {row}" for row in textwrap.wrap(" ".join(group), 100, break_on_hyphens=False)]
        lines.append('    """,')
    return "\n".join([*lines, "}", ""])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wheel", type=Path, help="a wheel of litellm")
    parser.add_argument("--output", type=Path, default=TABLE)
    args = parser.parse_args()
    try:
        with zipfile.ZipFile(args.wheel) as wheel:
            limits = select(json.loads(wheel.read(MODEL_LIST)))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        parser.error(f"cannot read LiteLLM's model list from {args.wheel}: {error}")
    if not limits:
        parser.error(f"{args.wheel} lists none of the models that we want; has its format changed?")
    args.output.write_text(render(limits, " ".join(args.wheel.name.split("-")[:2])), encoding="utf-8")
    print(f"Wrote {len(limits)} models to {args.output}")


if __name__ == "__main__":
    main()
