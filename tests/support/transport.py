"""Real openai and anthropic clients whose HTTP transport is a script, and the replies that they are given."""

import asyncio
import importlib
import json

HANG = object()  # as a piece of an async reply: never send the rest
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is gate 4?"}]
ANSWER = ("Gate 4 ", "is past ", "the bakery.")


def chat_reply(**changes):
    message = {"role": "assistant", "content": "".join(ANSWER)}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o-2024-08-06",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": 41, "completion_tokens": 7, "total_tokens": 48},
    } | changes


def chat_chunk(delta, reason=None, index=0):
    choices = [{"index": index, "delta": delta, "finish_reason": reason}]
    return chat_reply(object="chat.completion.chunk", choices=choices, usage=None)


def chat_events():
    return [
        chat_chunk({"role": "assistant", "content": ANSWER[0]}),
        *(chat_chunk({"content": piece}) for piece in ANSWER[1:]),
        chat_chunk({}, "stop"),
        chat_reply(object="chat.completion.chunk", choices=[]),
    ]


def responses_reply(**changes):
    part = {"type": "output_text", "text": "".join(ANSWER), "annotations": []}
    return {
        "id": "resp_1",
        "object": "response",
        "model": "gpt-4o-2024-08-06",
        "status": "completed",
        "output": [{"id": "msg_1", "type": "message", "role": "assistant", "content": [part]}],
        "usage": {"input_tokens": 41, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 32}},
    } | changes


def responses_events():
    (item,) = responses_reply()["output"]
    at = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    return [
        {
            "type": "response.created",
            "response": responses_reply(status="in_progress", output=[], usage=None),
        },
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        {"type": "response.content_part.added", **at, "part": item["content"][0] | {"text": ""}},
        *({"type": "response.output_text.delta", **at, "delta": piece, "logprobs": []} for piece in ANSWER),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": responses_reply()},
    ]


def messages_reply(**changes):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 32, "cache_creation_input_tokens": 6}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-test",
        "content": [{"type": "text", "text": "".join(ANSWER)}],
        "stop_reason": "end_turn",
        "usage": usage | {"output_tokens": 7},
    } | changes


def messages_events():
    start = messages_reply(content=[], stop_reason=None)
    start["usage"]["output_tokens"] = 1
    return [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}}
            for p in ANSWER
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]


def encoded(event):
    named = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{named}data: {json.dumps(event)}\n\n".encode()


_SCRIPTS = {
    "completions": (chat_reply, chat_events),
    "responses": (responses_reply, responses_events),
    "messages": (messages_reply, messages_events),
}


class Provider:
    """Answers with `reply` or `events`, if set; an event may also be bytes, an exception or HANG."""

    def __init__(self, library):
        self.library = library
        (base,) = [c for c in library.DefaultHttpxClient.__mro__ if c.__module__ in ("httpx", "httpx2")]
        self.httpx = importlib.import_module(base.__module__)
        self.reply = self.events = None
        self.refusals = []  # statuses and bodies to send first
        self.headers = {}
        self.fresh_ids = False
        self.bodies = []
        self.pieces_sent = self.hanging = self.closed = 0

    def client(self, kind=None, **options):
        kind = kind or ("OpenAI" if self.library.__name__ == "openai" else "Anthropic")
        http = self.httpx.AsyncClient if kind.startswith("Async") else self.httpx.Client
        where = {} if "azure_endpoint" in options else {"base_url": "http://model.invalid/v1"}
        defaults = {"api_key": "none", "max_retries": 0, "timeout": 30, **where}
        transport = self.httpx.MockTransport(self._answer)
        return getattr(self.library, kind)(http_client=http(transport=transport), **defaults | options)

    def _answer(self, request):
        body = json.loads(request.content or "{}")
        self.bodies.append(body)
        if self.refusals:
            status, error = self.refusals.pop(0)
            return self.httpx.Response(status, json=error, headers={"retry-after-ms": "1"})
        reply, events = _SCRIPTS.get(request.url.path.rpartition("/")[2], (dict, list))
        if body.get("stream"):
            kind, script = "text/event-stream", events() if self.events is None else self.events
            pieces = [e if e is HANG or isinstance(e, bytes | Exception) else encoded(e) for e in script]
        else:
            kind, script = "application/json", reply() if self.reply is None else self.reply
            pieces = [script if script is HANG or isinstance(script, bytes) else json.dumps(script).encode()]
        if self.fresh_ids:
            pieces = [piece.replace(b"resp_1", b"resp_%d" % len(self.bodies)) for piece in pieces]
        body = type("Body", (_Body, self.httpx.SyncByteStream, self.httpx.AsyncByteStream), {})(self, pieces)
        return self.httpx.Response(200, stream=body, headers={"content-type": kind} | self.headers)


class _Body:
    def __init__(self, provider, pieces):
        self.provider, self.pieces = provider, pieces

    def __iter__(self):
        for piece in self.pieces:
            if isinstance(piece, Exception):
                raise piece
            self.provider.pieces_sent += 1
            yield piece

    async def __aiter__(self):
        for piece in self:
            if piece is HANG:
                self.provider.hanging += 1
                await asyncio.Event().wait()
            yield piece

    def close(self):
        self.provider.closed += 1

    async def aclose(self):
        self.close()
