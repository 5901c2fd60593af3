"""Who serves a call, by the names of OpenTelemetry's GenAI conventions."""

import functools
import re
from typing import Any

from histwatch._model import Server

# By a pattern for the end of the host's name; the first that matches wins.
_HOSTS = (
    (r"(?:openai|cognitiveservices)\.azure\.com", "azure.ai.openai"),
    (r"ai\.azure\.com", "azure.ai.inference"),
    (r"api\.openai\.com", "openai"),
    (r"api\.anthropic\.com", "anthropic"),
    (r"bedrock-[\w.-]+\.(?:amazonaws\.com(?:\.cn)?|api\.aws)", "aws.bedrock"),
    (r"generativelanguage\.googleapis\.com", "gcp.gemini"),
    (r"(?:[\w-]+-)?aiplatform\.(?:[\w.-]+\.)?googleapis\.com", "gcp.vertex_ai"),
    (r"api\.cohere\.(?:com|ai)", "cohere"),
    (r"api\.deepseek\.com", "deepseek"),
    (r"api\.groq\.com", "groq"),
    (r"mistral\.ai", "mistral_ai"),
    (r"api\.perplexity\.ai", "perplexity"),
    (r"api\.x\.ai", "x_ai"),
)

# By the package of a LangChain model, less "langchain_", where the conventions have another name.
_PACKAGES = {
    "aws": "aws.bedrock",
    "azure_ai": "azure.ai.inference",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistralai": "mistral_ai",
    "xai": "x_ai",
    "classic": "langchain",
    "community": "langchain",
    "core": "langchain",
}

DEFAULT_PORTS = {"http": 80, "https": 443}


def of_client(client: Any, default: str) -> tuple[str, Server]:
    """The provider, and its host and port."""
    url = client.base_url
    host = url.host
    provider = "azure.ai.openai" if hasattr(client, "_azure_ad_token") else of_host(host, default)
    return provider, (host, url.port or DEFAULT_PORTS.get(url.scheme))


@functools.lru_cache(maxsize=64)
def of_host(host: str, default: str) -> str:
    """At an unknown host, the conventions name the provider whose client or format is used."""
    for ending, provider in _HOSTS:
        if re.search(rf"(?:^|\.){ending}$", host):
            return provider
    return default


def is_provider(host: str) -> bool:
    return bool(of_host(host, ""))


def of_langchain_model(model: object) -> str:
    """A subclass of a provider's model counts as that provider's; any other model is "langchain"."""
    for base in type(model).__mro__:
        package = base.__module__.partition(".")[0]
        if package.startswith("langchain_"):
            vendor = package.removeprefix("langchain_")
            return _PACKAGES.get(vendor, vendor)
    return "langchain"
