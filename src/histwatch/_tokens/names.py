"""Take a model's name out of what gateways, clouds and fine-tuning wrap around it."""

import re
from functools import lru_cache

_FINE_TUNED = re.compile(r"^ft:([^:]+):.*")
_PROVIDER = re.compile(r"^(?:.*/)?(?:(?:[a-z-]+\.)?(?:anthropic|openai|meta|mistral|qwen)\.)?")
_SNAPSHOT = re.compile(r"(?:[-_@]20\d\d-?\d\d-?\d\d|@default)?(?:-v\d:\d)?$")
_MAX_NAME_CHARS = 256


@lru_cache(maxsize=256)
def spellings(model: str) -> tuple[str, str, str]:
    """The name without its date; without its provider; and without either. The last two are lower case."""
    model = model[:_MAX_NAME_CHARS]
    bare = _PROVIDER.sub("", _FINE_TUNED.sub(r"\1", model.lower()))
    return _SNAPSHOT.sub("", model), bare, _SNAPSHOT.sub("", bare)


def table_key(name: str) -> str:
    """Providers disagree on whether a version is written 4.5 or 4-5, and Azure writes 3.5 as 35."""
    return name.replace(".", "-").replace("gpt-35-", "gpt-3-5-")
