"""Who serves a call, by the names of OpenTelemetry's GenAI conventions."""

import functools

# By a piece of the host's name; the first that matches wins.
_HOSTS = (
    (".openai.azure.com", "azure.ai.openai"),
    (".cognitiveservices.azure.com", "azure.ai.openai"),
    (".ai.azure.com", "azure.ai.inference"),
    ("api.openai.com", "openai"),
    ("api.anthropic.com", "anthropic"),
    ("bedrock-", "aws.bedrock"),
    ("generativelanguage.googleapis.com", "gcp.gemini"),
    ("aiplatform.", "gcp.vertex_ai"),
    ("api.cohere.", "cohere"),
    ("api.deepseek.com", "deepseek"),
    ("api.groq.com", "groq"),
    (".mistral.ai", "mistral_ai"),
    ("api.perplexity.ai", "perplexity"),
    ("api.x.ai", "x_ai"),
)

# By the name that a LangChain model gives, where the conventions have another.
LANGCHAIN = {
    "amazon_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}

_DEFAULT_PORTS = {"http": 80, "https": 443}


def of_client(client: object, default: str) -> tuple[str, tuple[str, int | None]]:
    """The provider, host and port. At an unknown host, the conventions name the client's own provider."""
    url = client.base_url  # type: ignore[attr-defined]
    host = url.host
    return _named(host, type(client), default), (host, url.port or _DEFAULT_PORTS.get(url.scheme))


@functools.lru_cache(maxsize=64)
def _named(host: str, client: type, default: str) -> str:
    if any(base.__name__ == "BaseAzureClient" for base in client.__mro__):
        return "azure.ai.openai"
    return next((provider for piece, provider in _HOSTS if piece in host), default)
