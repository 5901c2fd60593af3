"""Count the parts of a request as its model's provider will."""

import json
from functools import lru_cache

from histwatch._model import Api, Message, Request
from histwatch._tokens import vocabulary
from histwatch._tokens.estimate import estimate
from histwatch._tokens.text import MAX_COUNTED_CHARS, TextCounter

__all__ = ["MAX_COUNTED_CHARS", "Counter", "count_request", "counter_for"]


class Counter:
    def __init__(self, encode: vocabulary.Encode | None, exact: bool) -> None:
        self.exact = exact
        self.has_vocabulary = encode is not None
        self.text = TextCounter((lambda text: len(encode(text))) if encode else estimate).count

    def message(self, message: Message) -> int:
        tokens = 4 + self.text(message.text)
        tokens += sum(self.text(call.name) + self.text(call.arguments) for call in message.tool_calls)
        return tokens + sum(self.text(result.text) for result in message.tool_results)

    def schemas(self, request: Request, has_system: bool) -> int:
        given = [part for part in (request.tools, request.output_schema) if part]
        return sum(self.text(json.dumps(part, separators=(",", ":"), default=str)) for part in given)

    def framing(self, request: Request) -> int:
        return 3


_counter = lru_cache(maxsize=64)(Counter)


def counter_for(model: str, api: Api, tokenizer: str = "auto") -> Counter:
    encode = vocabulary.get(vocabulary.O200K) if tokenizer == "auto" else None
    return _counter(encode, encode is not None and model.startswith("gpt-"))


def count_request(request: Request, counter: Counter) -> int:
    messages = [request.parse(item) for item in request.items]
    if request.instructions:
        messages.insert(0, Message("system", request.instructions))
    has_system = bool(messages) and messages[0].role == "system"
    return (
        sum(map(counter.message, messages)) + counter.schemas(request, has_system) + counter.framing(request)
    )
