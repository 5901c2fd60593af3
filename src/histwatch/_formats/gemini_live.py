"""Gemini Live: one call for each turn of the model, from its first output to `turnComplete`.

The server holds the history, and reports its size once a turn. It does not echo what the app sends.
"""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from histwatch._cache import Cache
from histwatch._formats import gemini
from histwatch._formats.protocol import Began, Ended, FirstContent, Step
from histwatch._formats.values import count, elements, name, snake_fields, string
from histwatch._model import Message, Request, Server

_MAX_WAITING = 1_000  # items that the model has not answered yet
_MAX_RESUMABLE = 10_000  # sessions

_FIELDS_AFTER_SOUND = 2  # in a frame with only sound: at most its media type and its role

_SPEECH = {"role": "user", "parts": [{"inline_data": {"mime_type": "audio/pcm"}}]}
_OUTPUT_KEYS = ("model_turn", "output_transcription", "generation_complete")

# A connection lasts about ten minutes, and the app then resumes on a new one with a handle. By the hash
# of each session's newest handle, this is its conversation.
_resumable: Cache[int, str] = Cache(_MAX_RESUMABLE)


class GeminiLive(gemini.Gemini):
    name = "gemini_live"
    paths = ()
    socket_paths = ("BidiGenerateContent", "BidiGenerateContentConstrained")

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        """The body is the session's `setup`, with the `contents` that are new since the last turn."""
        compression = snake_fields(body).get("context_window_compression")
        return replace(
            super().parse_request(body, provider or self._provider_at(path), server),
            stream=True,
            history="opaque",
            provider_may_trim=compression is not None,
            provider_watermark=_int64(snake_fields(compression).get("trigger_tokens")) or None,
        )

    def session(self, provider: str | None = None, server: Server | None = None, path: str = "") -> "Session":
        return Session(provider or self._provider_at(path), server)

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        return False

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        return "cannot be sized outside a Gemini Live session"


def _int64(value: object) -> int | None:
    """Google's JSON may write a 64-bit number as text."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return count(int(value))
    return count(value)


@dataclass(slots=True)
class _Turn:
    key: str
    pieces: list[Message] = field(default_factory=list)
    usage: object = None
    is_speaking: bool = False
    was_interrupted: bool = False


class Session:
    def __init__(self, provider: str, server: Server | None) -> None:
        self._provider = provider
        self._server = server
        self._setup: dict[str, Any] = {}
        self._conversation: str | None = None
        self._handle: int | None = None  # a hash
        self._waiting: list[Any] = []  # what the app has sent since the last turn began
        self._turn: _Turn | None = None
        self._turns = 0
        self._is_working = False  # the model has said that it will go on without being asked

    def wants_sent(self, head: str) -> bool:
        is_live_input = "realtime_input" in head or "realtimeInput" in head
        return not is_live_input or '"text"' in head

    def wants_received(self, head: str, tail: str) -> bool:
        """The first sound of a reply is wanted, because it shows that the model has begun."""
        if self._turn is None or not self._turn.is_speaking:
            return True
        # Gemini 3 can put the end of the turn, its usage or a tool call after the sound, in the same frame.
        has_more = "true" in tail or tail.count(":") > _FIELDS_AFTER_SOUND
        return has_more or '"inlineData"' not in head

    def sent(self, event: object) -> Sequence[Step]:
        frame = snake_fields(event)
        if "setup" in frame:
            self._setup = snake_fields(frame["setup"])
            handle = string(snake_fields(self._setup.pop("session_resumption", None)).get("handle"))
            self._conversation = _resumable.get(hash(handle)) if handle else None
        items = list(elements(snake_fields(frame.get("client_content")).get("turns")))
        if text := string(snake_fields(frame.get("realtime_input")).get("text")):
            items.append(FORMAT.text_item("user", text))
        if responses := elements(snake_fields(frame.get("tool_response")).get("function_responses")):
            items.append({"role": "user", "parts": [{"function_response": one} for one in responses]})
        self._waiting += items[: _MAX_WAITING - len(self._waiting)]
        return ()

    def received(self, event: object) -> Sequence[Step]:
        frame = snake_fields(event)
        self._follow_conversation(frame)
        said = snake_fields(frame.get("server_content"))
        steps = self._follow_turn(frame, said)
        if said.get("turn_complete") or "interaction_status" in said:
            self._is_working = said.get("interaction_status") == "IN_PROGRESS"
        return steps

    def _follow_turn(self, frame: Mapping[str, Any], said: Mapping[str, Any]) -> Sequence[Step]:
        calls = elements(snake_fields(frame.get("tool_call")).get("function_calls"))
        has_output = bool(calls) or any(key in said for key in _OUTPUT_KEYS)
        usage = frame.get("usage_metadata")
        is_complete = bool(said.get("turn_complete"))

        steps: list[Step] = []
        if self._turn is None:
            if not has_output and not (is_complete and usage):
                return ()
            self._turns += 1
            self._turn = _Turn(key=str(self._turns))
            steps.append(Began(self._turn.key, self._take_request()))
            if has_output:
                steps.append(FirstContent(self._turn.key))
        elif "model_turn" in said:
            self._drop_tool_results()

        turn = self._turn
        _add_output(turn, said.get("model_turn"), calls)
        turn.usage = usage or turn.usage
        turn.was_interrupted |= bool(said.get("interrupted"))
        if is_complete:
            self._turn = None
            steps.append(_ended(turn))
        return steps

    def _follow_conversation(self, frame: Mapping[str, Any]) -> None:
        if self._conversation is None:
            own_id = name(snake_fields(frame.get("setup_complete")).get("session_id"))
            self._conversation = own_id or f"live-{uuid.uuid4().hex}"
        if handle := string(snake_fields(frame.get("session_resumption_update")).get("new_handle")):
            if self._handle is not None:
                _resumable.pop(self._handle)
            self._handle = hash(handle)
            _resumable.put(self._handle, self._conversation)

    def _take_request(self) -> Request:
        # The app sends sound all the time. If the model answers and nothing else was sent, a person spoke.
        items = self._waiting
        if not items and not self._is_working:
            items = [_SPEECH]
        self._waiting = []
        request = FORMAT.parse_request(FORMAT.with_items(self._setup, items), self._provider, self._server)
        return replace(request, server_conversation=self._conversation)

    def _drop_tool_results(self) -> None:
        """The model went on within its turn, so these results are not the input of the next one."""
        self._waiting = [item for item in self._waiting if FORMAT.parse_item(item).role != "tool"]


def _add_output(turn: _Turn, model_turn: object, calls: Sequence[Any]) -> None:
    piece = gemini.read_content({"role": "model", "parts": gemini.parts_of(model_turn)})
    if piece.text:
        turn.pieces.append(Message("assistant", piece.text))
    if piece.media:
        turn.is_speaking = True
    if calls:
        parts = [{"function_call": call} for call in calls]
        turn.pieces.append(gemini.read_content({"role": "model", "parts": parts}))
        turn.is_speaking = False


def _ended(turn: _Turn) -> Ended:
    reply = gemini.read_usage(turn.usage).reply(
        gemini.joined(turn.pieces),
        model=None,
        id=None,
        finish_reasons=("cancelled" if turn.was_interrupted else "stop",),
    )
    return Ended(turn.key, reply)


FORMAT = GeminiLive()
