"""RQ runs each job in a child, its "work horse", which ends with os._exit."""

from typing import Any

from histwatch._capture import servers
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch


def _then_flush(wrapped: Any, worker: Any, args: Arguments, kwargs: Keywords) -> Any:
    try:
        return wrapped(*args, **kwargs)  # first, so that the job's result does not wait
    finally:
        if getattr(worker, "is_horse", False):
            servers.flush(is_job=True, is_last=True)


INTEGRATION = Integration(
    "rq",
    "rq",
    (
        Patch("rq.worker", "Worker.perform_job", _then_flush),
        # The horse imports the job's module inside perform_job. These serve an app that instruments there.
        Patch("rq.worker", "Worker.handle_job_success", _then_flush),
        Patch("rq.worker", "Worker.handle_job_failure", _then_flush),
        Patch("rq.worker", "Worker.handle_job_retry", _then_flush, optional=True),
    ),
)
