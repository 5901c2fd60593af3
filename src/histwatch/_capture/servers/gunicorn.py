"""A gunicorn worker's exit hooks wait for the app's threads, and the arbiter may kill it before they end.

Every class of worker closes its heartbeat file when it has stopped serving. Those of uvicorn can die before
that, and the integration for uvicorn flushes them.
"""

from typing import Any

from histwatch._capture import servers
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch


def _close(wrapped: Any, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    servers.flush(is_job=False, is_last=False)
    return wrapped(*args, **kwargs)


INTEGRATION = Integration(
    "gunicorn", "gunicorn", (Patch("gunicorn.workers.workertmp", "WorkerTmp.close", _close),)
)
