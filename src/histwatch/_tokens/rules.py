"""What a model's name tells: its family, and what that family adds around the text of a request.

OpenAI documents little of this. The figures are fitted on recorded requests: see docs/accuracy.md.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from histwatch._model import Api
from histwatch._tokens.vocabulary import CL100K, O200K

PER_MESSAGE = 4  # the role and its delimiters

# Gateways, clouds and fine-tuning wrap a name in other text.
_MAX_NAME_CHARS = 256
_FINE_TUNED = re.compile(r"^ft:([^:]+):.*")

# Removed from the start of a name, in this order.
_PREFIXES = (
    re.compile(r"^.*/"),  # "openrouter/openai/", "models/", or an ARN up to its last part
    re.compile(r"^[a-z-]+\.(?=[a-z]+\.)"),  # Bedrock's region: "us." in "us.amazon.nova-pro-v1:0"
    # Bedrock's maker. Other makers stay in the name, because Bedrock serves them with its own limits.
    re.compile(r"^(?:anthropic|openai|meta|mistral|qwen)\."),
)
_DATE = r"[-_@]20\d\d-?\d\d-?\d\d|@default"
_BEDROCK_VERSION = r"-v?\d:\d|(?<=-\d-\d)-v1"  # "-v1:0", or the end of "claude-opus-4-6-v1"
_SNAPSHOT = re.compile(rf"(?:{_DATE})?(?:{_BEDROCK_VERSION})?$")
_DOT_IN_VERSION = re.compile(r"(?<=\d)\.")
_CLAUDE_VERSION_FIRST = re.compile(r"^claude-(?P<version>\d(?:-\d)?)-(?P<size>[a-z]+)")


@dataclass(frozen=True, slots=True)
class Spellings:
    """The examples are for "azure/GPT-4o-2024-08-06"."""

    undated: str  # "azure/GPT-4o"
    snapshot: str  # "gpt-4o-2024-08-06"
    bare: str  # "gpt-4o"


@lru_cache(maxsize=256)
def spellings_of(model: str) -> Spellings:
    model = model[:_MAX_NAME_CHARS]
    snapshot = _FINE_TUNED.sub(r"\1", model.lower())
    for prefix in _PREFIXES:
        snapshot = prefix.sub("", snapshot)
    return Spellings(undated=_SNAPSHOT.sub("", model), snapshot=snapshot, bare=_SNAPSHOT.sub("", snapshot))


def table_key(name: str) -> str:
    """One spelling for a name that providers write in several ways."""
    key = _DOT_IN_VERSION.sub("-", name)  # "4.5" and "4-5"
    key = key.replace("gpt-35-", "gpt-3-5-")  # Azure
    return _CLAUDE_VERSION_FIRST.sub(r"claude-\g<size>-\g<version>", key)  # OpenRouter's "claude-4.5-haiku"


_NAMESPACE = "# Tools\n\n## functions\n\nnamespace functions {{\n\n{}}} // namespace functions"
_CHANNEL = "### Tool definitions\n{}"


@dataclass(frozen=True, slots=True)
class Rules:
    """Each number is the tokens that are added for the thing that it names."""

    per_request: int = 3
    per_assistant: int = 0
    tool_frame: str | None = None  # what surrounds the declarations; None where tools are counted as JSON
    tools: int = 0
    serial_tools: int = 0  # for parallel_tool_calls=False
    output_schema: int = 0
    joins_system: bool = False  # schemas extend the system message, or else make one
    primes_reply: bool = False  # a forced tool is written into the start of the reply
    per_call: int = 0  # for a tool call and its result together
    parallel_calls: int | None = None  # for calls made together, where they are rewritten as one


PLAIN = Rules()
_GPT4 = Rules(tool_frame=_NAMESPACE, primes_reply=True)
_GPT4_CHAT = replace(_GPT4, tools=-1, serial_tools=16, joins_system=True, per_call=4, parallel_calls=20)
_GPT4_RESPONSES = replace(_GPT4, tools=-3, serial_tools=21, output_schema=1, per_call=5)
_O = Rules(per_request=2, tool_frame=_NAMESPACE, per_call=4)
_O_CHAT = replace(_O, tools=4, parallel_calls=20)
_O_RESPONSES = replace(_O, tools=3)
_GPT5 = Rules(per_request=2, per_assistant=2, tool_frame=_CHANNEL)
_GPT5_CHAT = replace(_GPT5, tools=93, per_call=10, parallel_calls=26)
_GPT5_RESPONSES = replace(_GPT5, tools=11, serial_tools=78, per_call=11)


@dataclass(frozen=True, slots=True)
class Family:
    """Models that share a vocabulary and rules."""

    pattern: str  # matches the start of a bare model name
    vocabulary: str | None  # None where it is not public
    rules: Mapping[Api, Rules]  # for each wire format that has been measured


_GPT4_RULES = {"chat": _GPT4_CHAT, "responses": _GPT4_RESPONSES}
_O_RULES = {"chat": _O_CHAT, "responses": _O_RESPONSES}
_GPT5_RULES = {"chat": _GPT5_CHAT, "responses": _GPT5_RESPONSES}

_FAMILIES = (
    Family(r"gpt-4o|gpt-4\.[15]|chatgpt-4o", O200K, _GPT4_RULES),
    Family(r"gpt-3\.?5-turbo|gpt-4(-|$)", CL100K, _GPT4_RULES),
    Family(r"o[134](-|$)|codex-mini", O200K, _O_RULES),
    Family(r"gpt-5([-.]|$)", O200K, _GPT5_RULES),
    Family(r"gpt-[6-9]([-.]|$)", None, _GPT5_RULES),
)


def family_of(name: str, api: Api) -> Family | None:
    """The family of a bare model name, if its rules for this wire format are known."""
    for family in _FAMILIES:
        if api in family.rules and re.match(family.pattern, name):
            return family
    return None


# These models are not shown the reasoning of earlier turns, even where the app sends it back. The usage of
# recorded requests shows it for Qwen3, gpt-oss and Claude Sonnet 4 and 4.5.
_DROPS_REASONING = re.compile(
    r"qwen-?3(?:$|:|-\d)|qwq|gpt-|o\d|claude-(?:3|sonnet-4(?:[-.]5)?$|haiku-4|opus-4(?:[-.]1)?$)"
)


def drops_reasoning(name: str) -> bool:
    """For a bare model name."""
    return _DROPS_REASONING.match(name) is not None
