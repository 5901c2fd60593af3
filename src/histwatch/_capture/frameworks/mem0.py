"""mem0: what it finds is memory, and its own model calls are side calls. A user_id names no conversation."""

from collections.abc import Iterator
from typing import Any

from histwatch._capture.frameworks import lookup, printed
from histwatch._capture.patching import Integration, Patch
from histwatch._capture.scoping import as_side_call

_LOCAL = [("mem0.memory.main", name) for name in ("Memory", "AsyncMemory")]
_HOSTED = [("mem0.client.main", name) for name in ("MemoryClient", "AsyncMemoryClient")]


def _memories(found: Any) -> Iterator[object]:
    results = found["results"] if isinstance(found, dict) else found  # a bare list before mem0 1.0
    if results:
        yield from printed(results)
        yield from (each.get("memory") for each in results)


_recall = lookup("memory", _memories)

INTEGRATION = Integration(
    name="mem0",
    distribution="mem0ai",
    patches=(
        *(Patch(module, f"{store}.add", as_side_call) for module, store in _LOCAL),
        *(
            Patch(module, f"{store}.{name}", _recall)
            for module, store in _LOCAL + _HOSTED
            for name in ("search", "get_all")
        ),
    ),
)
