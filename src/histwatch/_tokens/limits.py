"""How many tokens a model allows."""

from collections.abc import Mapping

from histwatch._model import Limit
from histwatch._tokens.limit_table import MODELS_BY_LIMIT
from histwatch._tokens.names import spellings, table_key

_TABLE = {
    table_key(name): Limit(*limit) for limit, names in MODELS_BY_LIMIT.items() for name in names.split()
}


def declared(model: str, context_limits: Mapping[str, int]) -> Limit | None:
    """The user's setting. A setting for a model also holds for its dated and prefixed names."""
    if context_limits:
        for name in (model, *spellings(model)):
            if tokens := context_limits.get(name):
                return Limit(tokens, tokens)
    return None


def limit_for(model: str, context_limits: Mapping[str, int]) -> Limit | None:
    """The user's setting, else the table. A name that only resembles a known one has no limit."""
    _, dated, undated = spellings(model)
    return declared(model, context_limits) or _TABLE.get(table_key(dated)) or _TABLE.get(table_key(undated))
