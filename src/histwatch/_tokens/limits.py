"""How many tokens a model allows."""

from collections.abc import Mapping

from histwatch._model import Limit

_TABLE = {
    "gpt-4o": Limit(128_000, 128_000),
    "gpt-4o-mini": Limit(128_000, 128_000),
    "gpt-5": Limit(400_000, 272_000),
}


def declared(model: str, context_limits: Mapping[str, int]) -> Limit | None:
    tokens = context_limits.get(model)
    return Limit(tokens, tokens) if tokens else None


def limit_for(model: str, context_limits: Mapping[str, int]) -> Limit | None:
    return declared(model, context_limits) or _TABLE.get(model)
