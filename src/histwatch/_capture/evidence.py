"""Decide whether plain HTTP or a WebSocket reaches a model. Without positive evidence, nothing is recorded.

A survey has /responses, a CRM has /interactions, and their bodies hold people's data. So:

1. A provider's host is proof. So is a dialogue that is sent to a path that only models have.
2. Otherwise the reply decides: a model's reply has token counts, or words and the model's name.
3. A call that fails or is left unread has no such reply. It counts if its request or its refusal is a
   model's, or if a model has answered at this address before.
"""

import re
from collections.abc import Mapping
from typing import Any

from histwatch._cache import Cache
from histwatch._engine import runtime as _runtime
from histwatch._formats import Format, content, endings, readers
from histwatch._formats.values import UNKNOWN_MODEL, elements, fields, string
from histwatch._model import Reply, Request, Server
from histwatch._tokens import limits

_MAX_ADDRESSES = 256
_OLLAMA_PORT = 11434
_REFUSAL_BYTES = 4096  # what follows is, if anything, an echo of the prompt
# Any API can say that an input is too long. Only a model's measures it in this way.
_MODELS_MEASURE = re.compile(r"token|context|prompt|上下文|提示词", re.IGNORECASE)

_answered_as_model: Cache[tuple[Server | None, str], bool] = Cache(_MAX_ADDRESSES)  # by server and path


def sends_dialogue(wire_format: Format, body: Mapping[str, Any]) -> bool:
    """Whether the app itself wrote messages with roles. A format also makes one out of any plain text."""
    if isinstance(body.get(wire_format.history_key), str):
        return False
    first = fields(next(iter(elements(wire_format.items_in(body))), None))
    if "parts" in first:  # Gemini needs no role. An SMS or an order has parts too, among other fields.
        return first.keys() <= {"role", "parts"}
    return "content" in first and string(first.get("role")) in content.ROLES


class Doubt:
    """What is known about a request that may be for another service."""

    def __init__(self, request: Request, path: str, names_model: bool, is_dialogue: bool) -> None:
        self._request = request
        self._address = (request.server, path)
        self._names_model = names_model and request.model != UNKNOWN_MODEL
        self._is_dialogue = is_dialogue
        self._has_succeeded = False
        self._is_stream = True
        self._refusal: bytes | None = None

    def answering(self, status: int, is_stream: bool) -> None:
        self._is_stream = is_stream
        self._has_succeeded = 200 < status < 300  # as for a thing that was stored, perhaps with no body
        self._refusal = b"" if status >= 400 else None

    def arrived(self, data: bytes) -> None:
        if self._refusal is not None:
            self._refusal += data[: _REFUSAL_BYTES - len(self._refusal)]
        elif data:
            self._has_succeeded = True

    def was_model_call(self, reply: Reply) -> bool:
        if self._is_models_reply(reply):
            _answered_as_model.put(self._address, True)
            return True
        is_unfinished = reply.error or reply.pending or (self._is_stream and reply.model)
        if self._has_succeeded and not is_unfinished:
            return False
        if _answered_as_model.get(self._address):
            return True
        return self._names_model and (self._is_models_request() or self._is_models_refusal(reply))

    def _is_models_reply(self, reply: Reply) -> bool:
        if reply.input_tokens is not None:
            return True
        has_spoken = any(message.text or message.tool_calls for message in reply.messages)
        return bool(has_spoken and reply.model and (reply.finish_reasons or self._is_stream))

    def _is_models_request(self) -> bool:
        request = self._request
        if self._is_dialogue or request.max_output or request.limit:
            return True
        if request.server and request.server[1] == _OLLAMA_PORT:
            return True
        return limits.limit_for(request.model, _runtime.current().settings.context_limits) is not None

    def _is_models_refusal(self, reply: Reply) -> bool:
        if self._refusal is None:
            return reply.overflow  # it came as an error event of the format's own
        if reply.overflow and _MODELS_MEASURE.search(self._refusal.decode(errors="replace")):
            return True
        return endings.with_error(Reply(), readers.decoded(self._refusal)).error != endings.OTHER
