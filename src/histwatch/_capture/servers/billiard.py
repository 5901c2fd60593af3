"""Celery's prefork workers are children of billiard, and end with os._exit.

They turn SIGTERM into SystemExit, so one flush at their end is enough.
"""

from typing import Any

from histwatch._capture import servers
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch


def _do_exit(wrapped: Any, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    try:
        servers.flush(is_job=True, is_last=True)
    except SystemExit:  # a pool that is terminated tells its workers to exit, and then sends them SIGTERM
        servers.flush(is_job=True, is_last=True)
        raise
    return wrapped(*args, **kwargs)


def _maybe_flush(wrapped: Any, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """It is the last step of a plain Process."""
    servers.flush(is_job=True, is_last=True)
    return wrapped(*args, **kwargs)


INTEGRATION = Integration(
    "billiard",
    "billiard",
    (
        Patch("billiard.pool", "Worker._do_exit", _do_exit),
        Patch("billiard.process", "_maybe_flush", _maybe_flush),
    ),
)
