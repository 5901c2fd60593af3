"""A child of multiprocessing ends with os._exit. That covers the workers of ProcessPoolExecutor too.

A Pool's workers are ended by SIGTERM as soon as the parent has their results. So they flush after each task,
before its result leaves.

The package `multiprocess` is a copy of it. Hugging Face's `datasets.map` and pathos use that one.
"""

import functools
from itertools import islice
from typing import Any

from histwatch._capture import servers
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch


def _dumps(package: str, wrapped: Any, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """The worker keeps its queue's `put` from before the pool's initializer, so that cannot be patched."""
    if list(islice(servers.callers(), 2)) == [f"{package}.queues.put", f"{package}.pool.worker"]:
        servers.flush(is_job=True, is_last=False)
    return wrapped(*args, **kwargs)


def _flush_std_streams(package: str, wrapped: Any, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """It is the last step of a child, after its threads have ended. A parent calls it too, before a fork."""
    if next(servers.callers(), None) == f"{package}.process._bootstrap":
        servers.flush(is_job=True, is_last=True)
    return wrapped(*args, **kwargs)


INTEGRATIONS = tuple(
    Integration(
        package,
        package,
        (
            Patch(f"{package}.queues", "_ForkingPickler.dumps", functools.partial(_dumps, package)),
            Patch(f"{package}.util", "_flush_std_streams", functools.partial(_flush_std_streams, package)),
        ),
    )
    for package in ("multiprocessing", "multiprocess")
)
