"""See the history that an LLM app resends on every call."""

from histwatch import history
from histwatch._instrument import instrument, uninstrument
from histwatch._scope import conversation, mark, side_call

__all__ = ["conversation", "history", "instrument", "mark", "side_call", "uninstrument"]
