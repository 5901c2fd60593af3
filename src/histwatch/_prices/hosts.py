"""Whose price list holds for a call."""

from functools import lru_cache

from histwatch._record import CallRecord

# The public hosts that genai-prices knows and OpenTelemetry has no provider's name for, with the id of each
# price list. A record holds the id and never the address, which may be private.
PRICE_LISTS = {
    "api.arcee.ai": "arcee",
    "api.avian.io": "avian",
    "api.cerebras.ai": "cerebras",
    "api.cloudflare.com": "cloudflare",
    "api.doubleword.ai": "doubleword",
    "api.fireworks.ai": "fireworks",
    "api.githubcopilot.com": "github-copilot",
    "api.meta.ai": "meta",
    "api.minimax.io": "minimax",
    "api.minimaxi.com": "minimax",
    "api.moonshot.ai": "moonshotai",
    "api.moonshot.cn": "moonshotai",
    "api.novita.ai": "novita",
    "api.quicksilverpro.io": "quicksilverpro",
    "api.together.ai": "together",
    "api.together.xyz": "together",
    "api.z.ai": "zai",
    "azuredatabricks.net": "databricks",
    "cloud.databricks.com": "databricks",
    "gcp.databricks.com": "databricks",
    "inference.baseten.co": "baseten",
    "oai.endpoints.kepler.ai.cloud.ovh.net": "ovhcloud",
    "open.bigmodel.cn": "zhipuai",
    "openrouter.ai": "openrouter",
}

# OpenTelemetry's names for providers, where genai-prices uses another name.
_PROVIDER_IDS = {
    "aws.bedrock": "aws",
    "azure.ai.inference": "azure",
    "azure.ai.openai": "azure",
    "gcp.gemini": "google",
    "gcp.vertex_ai": "google",
    "mistral_ai": "mistral",
    "x_ai": "x-ai",
}
_BY_MODEL_NAME = "litellm"  # genai-prices then finds the list from a name such as "gpt-4o" or "openai/gpt-4o"


@lru_cache(maxsize=64)
def host_of(address: str) -> str | None:
    """The id of the price list that this address has for itself."""
    for domain, price_list in PRICE_LISTS.items():
        if f".{address}".endswith(f".{domain}"):
            return price_list
    return None


def lists_to_try(call: CallRecord) -> tuple[str, ...]:
    """The ids of the price lists that may hold for a call, the best first."""
    if "ollama" in (call.api, call.provider) or call.model.startswith(("ollama/", "ollama_chat/")):
        return ()
    if call.host:
        return (call.host,)
    # An unknown host is recorded as "openai" whoever runs it, and keeps the list price of the model's maker.
    return (_PROVIDER_IDS.get(call.provider, call.provider), _BY_MODEL_NAME)
