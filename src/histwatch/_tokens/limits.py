"""How many tokens a model allows."""

import ipaddress
import json
import pkgutil
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from histwatch._guard import ours, say_once
from histwatch._model import Limit, Server
from histwatch._tokens.rules import spellings_of, table_key

# Table keys that nobody can host themselves. A local server that offers one is a gateway to its provider.
_ONLY_FROM_PROVIDERS = re.compile(
    r"gpt-(?!oss)|o\d|claude-|gemini-|grok-|nova-|doubao-|moonshot-v1"
    r"|deepseek-(?:chat|reasoner)|qw.*-(?:max|plus|turbo)"
    r"|[a-z]+\."  # a Bedrock id
)
# Providers' own ids for open models. Their weights have other names, such as "zai-org/GLM-4.6".
_PROVIDERS_IDS = re.compile(r"(?:glm|kimi)-[a-z\d.-]+|llama-.*-(?:versatile|instant)")
# These makers put the window in a model's name, as in "ernie-4.5-turbo-128k".
_WINDOW_IN_NAME = re.compile(r"(?:doubao|ernie|hunyuan)-(?:.*-)?([1-9]\d{0,3})k(?:-|$)")
_DOUBAO_DATE = re.compile(r"(doubao-.*)-2\d{5}")
# OpenRouter's variants, which route or price a model in another way. ":extended" has a larger window, and an
# Ollama tag such as ":8b" names another model.
_VARIANT = re.compile(r"(?::(?:free|nitro|floor|online|exacto|thinking|beta|batch))+$")
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".svc")
# Claude 4.5 and later refuse only an input that is too large, and end a reply that reaches the window.
# From Anthropic's guide to context windows.
_RESERVES_NO_OUTPUT = re.compile(r"claude-(?:[a-z]+-(?:4-(?:[5-9]|\d\d)|[5-9]|\d\d)(?:-|$)|mythos)")


def declared(model: str, context_limits: Mapping[str, int]) -> Limit | None:
    """The user's setting. A setting for a model also holds for its dated and prefixed names."""
    if not context_limits:
        return None
    plain = _VARIANT.sub("", model)
    names = spellings_of(plain)
    for name in (model, plain, names.undated, names.snapshot, names.bare):
        if tokens := context_limits.get(name):
            return Limit(window=tokens, input_cap=tokens)
    return None


def limit_for(model: str, context_limits: Mapping[str, int], server: Server | None = None) -> Limit | None:
    """The user's setting, else the table. A name that only resembles a known one has no limit."""
    limit = declared(model, context_limits) or _published(model, server)
    return limit and with_rule_for_output(limit, model, server)


def with_rule_for_output(limit: Limit, model: str, server: Server | None) -> Limit:
    """OpenRouter checks a request's size itself, so what Claude would accept does not count there."""
    is_openrouter = model.startswith("openrouter/") or (server is not None and "openrouter" in server[0])
    reserves = is_openrouter or not _RESERVES_NO_OUTPUT.match(table_key(spellings_of(model).bare))
    return limit if reserves else replace(limit, reserves_output=False)


def _published(model: str, server: Server | None) -> Limit | None:
    names = spellings_of(_VARIANT.sub("", model))
    key = table_key(names.bare)
    if _may_be_self_hosted(model, server) and not _ONLY_FROM_PROVIDERS.match(key):
        return None  # The server sets the limit, often far below the maker's.
    return _listed(table_key(names.snapshot)) or _listed(key) or _from_name(key)


def _listed(key: str) -> Limit | None:
    if figures := _table().get(key):
        window, input_cap = figures
        return Limit(window=window, input_cap=input_cap)
    return None


@cache
def _table() -> Mapping[str, list[int]]:
    """It is empty in a bundled app that lacks the file, where limits are then unknown."""
    try:
        table: dict[str, list[int]] = json.loads(pkgutil.get_data(__name__, "limits.json") or b"")["models"]
    except ours(OSError, ValueError):
        say_once(
            "limits",
            "histwatch cannot read its file _tokens/limits.json, so it knows no model's limit. "
            "Add the package's data files to your build, or pass context_limits=.",
        )
        return {}
    return table


def _from_name(key: str) -> Limit | None:
    if stated := _WINDOW_IN_NAME.match(key):
        window = int(stated[1]) * 1024
        return Limit(window=window, input_cap=window)
    dated = _DOUBAO_DATE.fullmatch(key)
    return _listed(dated[1]) if dated else None


def _may_be_self_hosted(model: str, server: Server | None) -> bool:
    if model.startswith(("ollama/", "ollama_chat/", "hosted_vllm/", "lm_studio/")):  # LiteLLM's prefixes
        return True
    if server is None or _PROVIDERS_IDS.fullmatch(model):
        return False
    host, _ = server
    try:
        return not ipaddress.ip_address(host).is_global
    except ours(ValueError):
        return "." not in host or host.endswith(_PRIVATE_DOMAINS)
