"""A stand-in for an OpenAI-compatible model, on loopback. It bills by o200k.

It needs only the standard library and tiktoken. `python tests/support/server.py PORT` runs it alone.
"""

import base64
import itertools
import json
import random
import re
import struct
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tiktoken

_SUBJECTS = ("The morning train", "A guided walk", "The river ferry", "A rented bicycle", "The night bus")
_VERBS = ("is a good way to reach", "will take you past", "stops right beside", "ends close to")
_PLACES = ("the old harbour", "the covered market", "the botanical garden")
_CREATED = 1_700_000_000
_EMBEDDING_SIZE = 1536


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.status = status
        self.body = {"error": {"message": message, "type": "invalid_request_error", "code": code}}


def count(text):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return content or ""


def _item_tokens(item):
    """A chat message or a Responses item, with its framing."""
    calls = [call["function"] for call in item.get("tool_calls") or ()]
    if item.get("type") == "function_call":
        calls = [item]
    texts = [_text(item.get("content") or item.get("output"))]
    texts += [call[field] for call in calls for field in ("name", "arguments")]
    return 4 + sum(map(count, texts))


def _pieces(text):
    return re.findall(r"\s*\S+|\s+", text)


class StandIn:
    """`with StandIn() as server:` serves at `server.url`, and keeps the bodies it gets in `server.requests`.

    `reply(body)` gives the answer: a string, or `{"tool": name, "arguments": {...}}`; None means the default,
    a different sentence each time. Prompts above `context` tokens are refused as OpenAI refuses them.
    `server.billed` has the input tokens of each answered chat or Responses call.
    """

    def __init__(self, reply=None, context=None, port=0):
        self.reply, self.context = reply, context
        self.requests, self.billed = [], []
        self._numbers = itertools.count(1)
        self._held = {}  # the items behind each response id and conversation id
        self._http = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._http.socket.listen(1024)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        count("")  # load the vocabulary before the first call
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, path, body):
        """A JSON object, or a list of events for a stream."""
        self.requests.append(body)
        routes = {
            "completions": self._chat,
            "responses": self._responses,
            "embeddings": self._embeddings,
            "conversations": self._conversation,
        }
        route = routes.get(path.partition("?")[0].rpartition("/")[2])
        if not route:
            raise Refusal(404, "unknown_url", f"The stand-in does not serve {path}.")
        return route(body)

    def _bill(self, items, body):
        tokens = 3 + sum(map(_item_tokens, items))
        if body.get("tools"):
            tokens += count(json.dumps(body["tools"], separators=(",", ":")))
        if self.context and tokens > self.context:
            raise Refusal(
                400,
                "context_length_exceeded",
                f"This model's maximum context length is {self.context} tokens. However, your messages "
                f"resulted in {tokens} tokens. Please reduce the length of the messages.",
            )
        self.billed.append(tokens)
        return tokens

    def _say(self, body, number):
        """The reply's text and its tool call; one of them is None."""
        said = self.reply(body) if self.reply else None
        if said is None:
            subject, verb, place = (words[number % len(words)] for words in (_SUBJECTS, _VERBS, _PLACES))
            said = f"{subject} {verb} {place}, and it takes about {number + 10} minutes."
        if isinstance(said, str):
            return said, None
        return None, {"name": said["tool"], "arguments": json.dumps(said.get("arguments", {}))}

    def _chat(self, body):
        tokens, number = self._bill(body["messages"], body), next(self._numbers)
        text, function = self._say(body, number)
        message = {"role": "assistant", "content": text}
        if function:
            call = {"id": f"call_{number}", "type": "function", "function": function}
            message["tool_calls"] = [call]
        output = _item_tokens(message) - 4
        usage = {"prompt_tokens": tokens, "completion_tokens": output, "total_tokens": tokens + output}
        head = {"id": f"chatcmpl-{number}", "created": _CREATED, "model": body.get("model", "stand-in")}
        finish = "tool_calls" if function else "stop"
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}

        head["object"] = "chat.completion.chunk"
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"tool_calls": [{"index": 0, **call}]}] if function else []
        deltas += [{"content": piece} for piece in _pieces(text or "")]
        events = [{**head, "choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas]
        events.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
        if (body.get("stream_options") or {}).get("include_usage"):
            events.append({**head, "choices": [], "usage": usage})
        return [*events, "[DONE]"]

    def _conversation(self, body):
        name = f"conv_{next(self._numbers)}"
        self._held[name] = body.get("items") or []
        return {"id": name, "object": "conversation", "created_at": _CREATED, "metadata": {}}

    def _responses(self, body):
        sent = body.get("input") or []
        if isinstance(sent, str):
            sent = [{"role": "user", "content": sent}]
        conversation, previous = body.get("conversation"), body.get("previous_response_id")
        if isinstance(conversation, dict):
            conversation = conversation["id"]
        if previous and previous not in self._held:
            raise Refusal(400, "previous_response_not_found", f"No response has the id {previous}.")
        items = self._held.get(previous or conversation, []) + sent
        instructions = [{"content": body["instructions"]}] if body.get("instructions") else []
        tokens, number = self._bill(instructions + items, body), next(self._numbers)
        text, function = self._say(body, number)
        if function:
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", **function}
        else:
            part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]}
        item["status"] = "completed"
        output = _item_tokens(item) - 4
        response = {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": _CREATED,
            "model": body.get("model", "stand-in"),
            "status": "completed",
            "output": [item],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "previous_response_id": previous,
            "usage": {
                "input_tokens": tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": tokens + output,
            },
        }
        self._held[response["id"]] = [*items, item]
        if conversation:
            self._held[conversation] = [*items, item]
            response["conversation"] = {"id": conversation}
        if not body.get("stream"):
            return response
        return [
            {"type": f"response.{kind}", "sequence_number": position, **fields}
            for position, (kind, fields) in enumerate(_response_events(response))
        ]

    def _embeddings(self, body):
        """Bags of words, so that texts that share words are near each other."""
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        size, data = body.get("dimensions") or _EMBEDDING_SIZE, []
        for index, text in enumerate(texts):
            vector = [1.0] + [0.0] * (size - 1)
            for word in re.findall(r"\w+", str(text).lower()):
                vector[random.Random(zlib.crc32(word.encode())).randrange(size)] += 1
            length = sum(x * x for x in vector) ** 0.5
            vector = [x / length for x in vector]
            if body.get("encoding_format") == "base64":
                vector = base64.b64encode(struct.pack(f"<{size}f", *vector)).decode()
            data.append({"object": "embedding", "index": index, "embedding": vector})
        tokens = sum(count(str(text)) for text in texts)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "model": body.get("model"), "data": data, "usage": usage}


def _response_events(response):
    (item,) = response["output"]
    where = {"item_id": item["id"], "output_index": 0}
    yield "created", {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    if item["type"] == "function_call":
        yield "output_item.added", {"output_index": 0, "item": {**item, "arguments": ""}}
        yield "function_call_arguments.delta", {**where, "delta": item["arguments"]}
        yield "function_call_arguments.done", {**where, "name": item["name"], "arguments": item["arguments"]}
    else:
        (part,) = item["content"]
        where["content_index"] = 0
        yield "output_item.added", {"output_index": 0, "item": {**item, "content": []}}
        yield "content_part.added", {**where, "part": {**part, "text": ""}}
        for piece in _pieces(part["text"]):
            yield "output_text.delta", {**where, "delta": piece, "logprobs": []}
        yield "output_text.done", {**where, "text": part["text"], "logprobs": []}
        yield "content_part.done", {**where, "part": part}
    yield "output_item.done", {"output_index": 0, "item": item}
    yield "completed", {"response": response}


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        try:
            status, answer = 200, self.server.model.answer(self.path, body)
        except Refusal as refusal:
            status, answer = refusal.status, refusal.body
        streamed = isinstance(answer, list)
        payload = ("".join(map(_frame, answer)) if streamed else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    with StandIn(port=int(sys.argv[1])) as server:
        print(server.url, flush=True)
        threading.Event().wait()
