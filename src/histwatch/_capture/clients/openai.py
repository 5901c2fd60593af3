"""The openai client: chat completions and Responses, on OpenAI, Azure and compatible servers.

Every way to call them passes through `request` once, whatever the retries, with a body of plain data.
"""

from histwatch._capture.http_calls import Endpoints
from histwatch._capture.patching import Integration, Patch

_ENDPOINTS = Endpoints("openai")

INTEGRATION = Integration(
    name="openai",
    distribution="openai",
    patches=(
        # Not on the base class: other instrumentors patch these two, and would then bypass us.
        Patch("openai", "OpenAI.request", _ENDPOINTS.watch),
        Patch("openai", "AsyncOpenAI.request", _ENDPOINTS.watch_async),
    ),
    unwatched=("batches", "legacy completions"),
)
