"""Clients that have no wrapper of their own: which watched library they use, or why they are not seen."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Carried:
    """A client whose calls are seen in the libraries below it."""

    distribution: str
    through: tuple[str, ...]  # the names of integrations


@dataclass(frozen=True, slots=True)
class Unseen:
    distribution: str
    module: str
    reason: str  # follows "it"


CARRIED = (
    Carried("boto3", ("botocore",)),
    Carried("aioboto3", ("aiobotocore",)),
    Carried("cerebras-cloud-sdk", ("httpx", "httpx2")),
    Carried("dashscope", ("requests", "aiohttp")),
    Carried("google-genai", ("httpx", "httpx2", "aiohttp", "websockets")),
    Carried("groq", ("httpx", "httpx2")),
    Carried("mistralai", ("httpx", "httpx2")),
    Carried("ollama", ("httpx", "httpx2")),
    Carried("together", ("httpx", "httpx2")),
)

_GRPC = "uses gRPC"
_IN_PROCESS = "runs the model inside the process. Serve the model over HTTP to see its calls"
_OTHER_LIBRARY = "is a network library that histwatch does not read"

UNSEEN = (
    Unseen("claude-agent-sdk", "claude_agent_sdk", "calls the model from a program that is not Python"),
    Unseen("cohere", "cohere", "has a wire format that histwatch does not read"),
    Unseen("google-cloud-aiplatform", "vertexai", f"{_GRPC} by default. google-genai is watched"),
    Unseen("google-generativeai", "google.generativeai", f"{_GRPC} by default. google-genai is watched"),
    Unseen("xai-sdk", "xai_sdk", f"{_GRPC}. The openai client is watched at xAI's address"),
    Unseen("llama-cpp-python", "llama_cpp", _IN_PROCESS),
    Unseen("mlx-lm", "mlx_lm", _IN_PROCESS),
    Unseen("transformers", "transformers", _IN_PROCESS),
    Unseen("vllm", "vllm", _IN_PROCESS),
    Unseen("curl-cffi", "curl_cffi", _OTHER_LIBRARY),
    Unseen("pycurl", "pycurl", _OTHER_LIBRARY),
)
