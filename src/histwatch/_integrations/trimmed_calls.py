"""Swap a request for a trimmed copy. This is the only code that alters a call, and only under `auto_trim`."""

import copy
from typing import Any

from histwatch import _scope
from histwatch._guard import Guard
from histwatch._model import Request
from histwatch._recorder import Call, Recorder


def trimmed_call(request: Request, options: Any, recorder: Recorder) -> tuple[Call, Any] | None:
    """The call as trimmed and the client's options for it, or None to send the request as it is."""
    with Guard("trimming a request"):
        from histwatch._integrations import auto_trim  # most apps never need the remedies loaded

        if result := auto_trim.trimmed(request, recorder):
            items, removed = result
            key = "input" if request.api == "responses" else "messages"
            holder = "extra_json" if key in (options.extra_json or ()) else "json_data"
            options = copy.copy(options)
            setattr(options, holder, {**getattr(options, holder), key: items})
            scope = _scope.current()._replace(trimmed_tokens=removed)
            return Call(request._replace(items=items), scope), options
    return None
