"""OpenAI Realtime: one call for each response, read from the server's events.

The server echoes every item that joins the conversation, typed or spoken, so the items that the app
sends are not needed. Items and replies have the shape of those in the Responses API.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from histwatch._formats import responses, tools
from histwatch._formats.protocol import Began, Ended, FirstContent, Format, Step
from histwatch._formats.values import UNKNOWN_MODEL, count, elements, fields, name, string
from histwatch._model import Message, Reply, Request, Server

_MAX_WAITING = 1_000  # items with no response yet; a session that only transcribes never has one

# Other services, such as market data, have the path /realtime too. A model's first event shows the format.
_FRAMES_TO_SHOW_FORMAT = 10

_OWN_SETTINGS = frozenset(("output_modalities", "turn_detection", "input_audio_format"))
_WANTED = frozenset({
    "session.created", "session.updated", "response.created", "response.done",
    "conversation.item.added", "conversation.item.created", "conversation.item.deleted",
})  # fmt: skip


class Realtime(Format):
    name = "realtime"
    history_key = "input"
    socket_paths = ("/realtime",)

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        """The body is the session's settings, with the items that are new since the last response."""
        body = fields(body)
        truncation = body.get("truncation")
        token_limits = fields(fields(truncation).get("token_limits"))
        return Request(
            api=self.name,
            model=name(body.get("model")) or UNKNOWN_MODEL,
            items=list(elements(self.items_in(body))),
            parse=self.parse_item,
            parse_tool=self.parse_tool,
            provider=provider or self.provider,
            instructions=string(body.get("instructions")) or None,
            tools=elements(body.get("tools")),
            server_conversation=name(body.get("id")),
            stream=True,
            server=server,
            history="opaque",
            provider_may_trim=truncation != "disabled",
            provider_watermark=count(token_limits.get("post_instructions")) or None,
            watermark_excludes_system=True,
        )

    def parse_item(self, item: Any) -> Message:
        return responses.FORMAT.parse_item(item)

    def parse_reply(self, body: Any) -> Reply:
        return responses.FORMAT.parse_reply(body)

    def session(self, provider: str | None = None, server: Server | None = None, path: str = "") -> "Session":
        return Session(provider or self.provider, server)

    def items_in(self, body: Mapping[str, Any]) -> object:
        return responses.FORMAT.items_in(body)

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        return "cannot be sized outside a live Realtime session"


class Session:
    def __init__(self, provider: str, server: Server | None = None) -> None:
        self._provider = provider
        self._server = server
        self._id: str | None = None
        self._settings: dict[str, Any] = {}
        self._waiting: dict[str, Any] = {}  # by id, the items added since the last response began
        self._open: set[str] = set()  # the ids of the responses under way
        self._silent: set[str] = set()  # those of them that have no content yet
        self._offered: tuple[str, ...] = ()  # the tools that the app last gave to a single response
        self._has_responded = False
        self._is_realtime = False
        self._is_certain = False  # other services have sessions and responses too
        self._frames_left_to_show_it = _FRAMES_TO_SHOW_FORMAT

    def wants_sent(self, head: str) -> bool:
        """The scope of an event's sender goes to the next response."""
        if '"audio":"' in head or '"audio": "' in head:
            return False
        return self._is_realtime or self._frames_left_to_show_it > 0

    def wants_received(self, head: str, tail: str) -> bool:
        if not self._is_realtime:
            self._frames_left_to_show_it -= 1
            return self._frames_left_to_show_it >= 0
        # The type shows audio. A server that sorts its keys puts the sound itself before the type.
        is_delta = 'audio.delta"' in head or '"delta":"' in head or '"delta": "' in head
        return bool(self._silent) or not is_delta

    def sent(self, event: object) -> Sequence[Step]:
        """The server does not echo the tools of a `response.create`."""
        self._offered = tools.names_in(fields(fields(event).get("response")).get("tools")) or self._offered
        return ()

    def received(self, event: object) -> Sequence[Step]:
        event = fields(event)
        kind = string(event.get("type"))
        if kind.startswith("response.") and kind.endswith(".delta"):
            return self._read_content(name(event.get("response_id")))
        if kind not in _WANTED:
            return ()
        self._is_realtime = True
        if kind.startswith("response."):
            return self._read_response(fields(event.get("response")), is_done=kind == "response.done")
        if kind.startswith("session."):
            return self._read_settings(fields(event.get("session")), is_new=kind == "session.created")
        if kind == "conversation.item.deleted":
            self._waiting.pop(string(event.get("item_id")), None)
        else:
            self._add(fields(event.get("item")))
        return ()

    def _read_settings(self, settings: Mapping[str, Any], is_new: bool) -> list[Step]:
        steps: list[Step] = []
        if is_new:  # a proxy can open another session behind the same connection
            steps = [Ended(key, Reply()) for key in self._open]
            self._id = None
            self._has_responded = False
            for held in (self._settings, self._waiting, self._open, self._silent):
                held.clear()
        self._is_certain |= _is_models(settings)
        self._settings.update(settings)
        self._id = self._id or name(settings.get("id"))
        return steps

    def _add(self, item: Mapping[str, Any]) -> None:
        role = FORMAT.parse_item(item).role
        if role == "assistant" or len(self._waiting) >= _MAX_WAITING:
            return
        # A result before the first response is history that the app sends again after a reconnection.
        # Kept, it would part the user's old messages into several new turns.
        if role == "tool" and not self._has_responded:
            return
        self._waiting[string(item.get("id")) or str(len(self._waiting))] = item

    def _read_content(self, key: str | None) -> list[Step]:
        started = self._silent & {key} if key else set(self._silent)
        self._silent -= started
        return [FirstContent(key) for key in started]

    def _read_response(self, response: Mapping[str, Any], is_done: bool) -> list[Step]:
        key = string(response.get("id"))
        steps: list[Step] = []
        if key not in self._open:
            self._has_responded = True
            self._open.add(key)
            self._silent.add(key)
            steps.append(self._begin(key, response))
        if is_done:
            self._open.remove(key)
            self._silent.discard(key)
            reply = FORMAT.parse_reply(response)
            if reply.messages:
                reply.messages[0].offered_tools += self._offered
            steps.append(Ended(key, reply))
        return steps

    def _begin(self, key: str, response: Mapping[str, Any]) -> Began:
        self._is_certain |= _is_models(response)
        out_of_band = response.get("conversation_id", "") is None
        items = []
        if not out_of_band:
            items = list(self._waiting.values())
            self._waiting.clear()
        body = FORMAT.with_items({**self._settings, "id": self._id}, items)
        request = FORMAT.parse_request(body, self._provider, self._server)
        return Began(key, request, side=out_of_band, is_certain=self._is_certain)


def _is_models(session_or_response: Mapping[str, Any]) -> bool:
    if string(session_or_response.get("object")).startswith("realtime."):
        return True
    return not _OWN_SETTINGS.isdisjoint(session_or_response)


FORMAT = Realtime()
