"""The Responses API over a WebSocket. A `response.create` event has the fields of the HTTP body.

Several responses can be under way. Each runs in a lane, named by `stream_id`, and a lane answers its requests
in order. A lane says nothing about the conversation: only `previous_response_id` does.
"""

import itertools
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from histwatch._cache import Cache
from histwatch._formats.protocol import Began, Ended, FirstContent, Format, Step
from histwatch._formats.readers import Events
from histwatch._formats.values import elements, fields, name, string
from histwatch._model import Server

_REMEMBERED = 16  # responses that a later event can name. Each holds its tools, so only the latest are kept


@dataclass(slots=True)
class _Response:
    key: str
    body: Mapping[str, Any]
    events: Events
    id: str | None = None

    @property
    def is_warm_up(self) -> bool:
        """The server only stores the input, for a later request to continue. The model is not called."""
        return self.body.get("generate") is False


@dataclass(slots=True)
class _Parent:
    """What a request that continues a response needs to know about it."""

    settings: Mapping[str, Any]
    warm_up: Mapping[str, Any] | None  # the whole body, if it was a warm-up
    steering: list[Any] = field(default_factory=list)  # input that the server puts before the next request's


class Session:
    def __init__(self, responses: Format, provider: str | None, server: Server | None) -> None:
        self._format = responses
        self._provider = provider
        self._server = server
        self._keys = map(str, itertools.count())
        self._lanes: dict[str, deque[_Response]] = {}
        self._parents: Cache[str, _Parent] = Cache(_REMEMBERED)
        self._has_sent_request = False  # until then, this may be another service with the same path

    def wants_sent(self, head: str) -> bool:
        return True

    def wants_received(self, head: str, tail: str) -> bool:
        return self._has_sent_request

    def sent(self, event: object) -> Sequence[Step]:
        event = fields(event)
        if event.get("type") == "response.create":
            self._has_sent_request = True
            lane = self._lanes.setdefault(string(event.get("stream_id")), deque())
            lane.append(self._new_response(event))
            return self._begin(lane[-1])
        if event.get("type") == "response.steer" and (parent := self._parent_named_in(event)):
            parent.steering += self._items_in(event)
        return ()

    def received(self, event: object) -> Sequence[Step]:
        event = fields(event)
        kind = string(event.get("type"))
        lane = self._lane_of(event)
        if kind == "response.steer.failed":
            self._withdraw(fields(event.get("steer")))
            return ()
        if kind == "response.created":
            return [*self._created(lane, fields(event.get("response"))), *self._feed(lane, event)]
        return self._feed(lane, event)

    def _lane_of(self, event: Mapping[str, Any]) -> str:
        lane = string(event.get("stream_id"))
        # An error of the whole connection names no lane, nor does any event of a server that has no lanes.
        if not lane and len(self._lanes) == 1:
            return next(iter(self._lanes))
        return lane

    def _new_response(self, body: Mapping[str, Any]) -> _Response:
        items = self._items_in(body)
        if parent := self._parent_named_in(body):
            items = [*parent.steering, *items]
            parent.steering.clear()
            if parent.warm_up is not None:  # it was no call, so this request counts as sending its input
                items = [*self._items_in(parent.warm_up), *items]
                body = {**body, "previous_response_id": parent.warm_up.get("previous_response_id")}
        body = {**self._format.with_items(body, items), "stream": True}
        return _Response(next(self._keys), body, self._format.events())

    def _begin(self, response: _Response) -> list[Step]:
        if response.is_warm_up:
            return []
        request = self._format.parse_request(response.body, self._provider, self._server)
        return [Began(response.key, request, reply_so_far=response.events.reply, is_certain=False)]

    def _created(self, lane: str, created: Mapping[str, Any]) -> list[Step]:
        steps: list[Step] = []
        parent = self._parent_named_in(created)
        if parent and parent.steering:  # the server continues a steered response without being asked
            body = {**parent.settings, "previous_response_id": created.get("previous_response_id")}
            self._lanes.setdefault(lane, deque()).appendleft(self._new_response(body))
            steps = self._begin(self._lanes[lane][0])
        response_id = name(created.get("id"))
        if response_id and lane in self._lanes:
            response = self._lanes[lane][0]
            response.id = response_id
            settings = self._format.with_items(response.body, [])
            self._parents.put(response_id, _Parent(settings, response.body if response.is_warm_up else None))
        return steps

    def _feed(self, lane: str, event: Mapping[str, Any]) -> list[Step]:
        if lane not in self._lanes:
            return []
        response = self._lanes[lane][0]
        named = name(fields(event.get("response")).get("id"))
        if named and named != response.id and self._parents.get(named):
            return []  # it is about an earlier response, as when `response.failed` follows an `error`

        steps: list[Step] = []
        had_content = response.events.has_content
        is_last = response.events.feed(event)
        if response.events.has_content and not had_content:
            steps.append(FirstContent(response.key))
        if is_last:
            steps.append(Ended(response.key, response.events.reply()))
            self._lanes[lane].popleft()
            if not self._lanes[lane]:
                del self._lanes[lane]
        return steps

    def _withdraw(self, steer: Mapping[str, Any]) -> None:
        if parent := self._parent_named_in(steer):
            for item in self._items_in(steer):
                if item in parent.steering:
                    parent.steering.remove(item)

    def _parent_named_in(self, body: Mapping[str, Any]) -> _Parent | None:
        return self._parents.get(string(body.get("previous_response_id")))

    def _items_in(self, body: Mapping[str, Any]) -> list[Any]:
        return list(elements(self._format.items_in(body)))
