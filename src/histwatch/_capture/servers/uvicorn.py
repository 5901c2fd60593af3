"""uvicorn raises SIGTERM again once it has stopped gracefully, so the process dies with no exit hooks."""

from typing import Any

from histwatch._capture import servers
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._guard import ours


async def _shutdown(wrapped: Any, server: Any, args: Arguments, kwargs: Keywords) -> Any:
    import asyncio

    try:
        return await wrapped(*args, **kwargs)
    finally:
        is_last = bool(getattr(server, "_captured_signals", None))  # else it may be one task of a larger app
        try:
            await asyncio.to_thread(servers.flush, is_job=False, is_last=is_last)
        except ours(RuntimeError):  # no thread can start
            servers.flush(is_job=False, is_last=is_last)


INTEGRATION = Integration("uvicorn", "uvicorn", (Patch("uvicorn.server", "Server.shutdown", _shutdown),))
