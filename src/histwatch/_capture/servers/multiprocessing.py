"""A child of multiprocessing ends with os._exit. That covers the workers of ProcessPoolExecutor too.

A Pool's workers are ended by SIGTERM as soon as the parent has their results. So they flush after each task,
before its result leaves.
"""

from itertools import islice
from typing import Any

from histwatch._capture import servers
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch

_SENDING_A_RESULT = ["multiprocessing.queues.put", "multiprocessing.pool.worker"]


def _dumps(wrapped: Any, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """The worker keeps its queue's `put` from before the pool's initializer, so that cannot be patched."""
    if list(islice(servers.callers(), 2)) == _SENDING_A_RESULT:
        servers.flush(is_job=True, is_last=False)
    return wrapped(*args, **kwargs)


def _flush_std_streams(wrapped: Any, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """It is the last step of a child, after its threads have ended. A parent calls it too, before a fork."""
    if next(servers.callers(), None) == "multiprocessing.process._bootstrap":
        servers.flush(is_job=True, is_last=True)
    return wrapped(*args, **kwargs)


INTEGRATION = Integration(
    "multiprocessing",
    "multiprocessing",
    (
        Patch("multiprocessing.queues", "_ForkingPickler.dumps", _dumps),
        Patch("multiprocessing.util", "_flush_std_streams", _flush_std_streams),
    ),
)
