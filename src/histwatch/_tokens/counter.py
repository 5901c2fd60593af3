"""Count the parts of a request as its model's provider will."""

import json
import marshal
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from histwatch._model import Api, Message, Request, ToolCall
from histwatch._tokens import schemas, vocabulary
from histwatch._tokens.estimate import estimate
from histwatch._tokens.media import image_rule, image_size, media_tokens
from histwatch._tokens.names import spellings
from histwatch._tokens.rules import PER_MESSAGE, PLAIN, rules_for
from histwatch._tokens.text import MAX_COUNTED_CHARS, TextCounter

__all__ = ["MAX_COUNTED_CHARS", "Counter", "count_request", "counter_for", "fixed_tokens"]

_MAX_REMEMBERED_SCHEMAS = 256
_FORCED_TOOL, _FORCED_FORMAT = 6, 2  # fitted: tokens beside the name, where the reply is primed with it
_MALFORMED = (AttributeError, TypeError, ValueError, RecursionError)


class Counter:
    """Counts for one model on one API. Get it from `counter_for`."""

    def __init__(self, name: str, api: Api, encode: vocabulary.Encode | None, exact: bool) -> None:
        self.exact = exact  # the model's own vocabulary and rules
        self.has_vocabulary = encode is not None
        self.text = _text_counter(encode).count
        self._rules = rules_for(name, api)[1]
        self._image_rule = image_rule(name)
        self._schemas: dict[int, tuple[int, bool]] = {}  # by hash: tokens, and whether they are a guess

    def message(self, message: Message) -> int:
        """A tool's name is repeated in its result. It is charged to the call, where it is known."""
        if message.role == "reasoning" and not message.text:
            return 0
        rules = self._rules
        tokens = PER_MESSAGE + self.text(message.text)
        if message.tool_results:
            tokens += (
                sum(PER_MESSAGE + self.text(result.text) for result in message.tool_results) - PER_MESSAGE
            )
        elif message.name:
            tokens += self.text(f":{message.name}")
        if message.tool_calls:
            tokens += self._calls(message.tool_calls)
            if message.text and rules is not PLAIN:  # the text becomes a message of its own
                tokens += PER_MESSAGE + rules.per_assistant
        elif message.role == "assistant":
            tokens += rules.per_assistant
        for media in message.media:
            tokens += media_tokens(media, self._image_rule)
        return tokens

    def schemas(self, request: Request, has_system: bool) -> int:
        """Tools, the output schema and the tool choice."""
        if not request.tools and not request.output_schema:
            return 0
        tokens = self._definitions(request)[0]
        if tokens and self._rules.joins_system:
            tokens += self._joint(request) if has_system else PER_MESSAGE
        options = request.options or {}
        if request.tools and options.get("parallel_tool_calls") is False:
            tokens += self._rules.serial_tools
        if self._rules.primes_reply and (name := _forced_tool(options)):
            tokens += _FORCED_TOOL + self.text(f"functions.{name}")
        return tokens

    def framing(self) -> int:
        return self._rules.per_request

    def guesses_message(self, message: Message) -> bool:
        """Whether even an exact counter can only estimate it: it is huge, or holds what we cannot see."""
        _, text, calls, results, media, _, opaque = message
        if opaque or len(text) > MAX_COUNTED_CHARS:
            return True
        return bool(calls or results or media) and (
            any(len(result.text) > MAX_COUNTED_CHARS for result in results)
            or any(len(call.arguments) > MAX_COUNTED_CHARS for call in calls)
            or any(one.kind != "image" or not image_size(one.data or "") for one in media)
        )

    def guesses_schemas(self, request: Request) -> bool:
        """Likewise: they are malformed, past the limits, or include tools that the provider defines."""
        return bool(request.tools or request.output_schema) and self._definitions(request)[1]

    def _calls(self, calls: Sequence[ToolCall]) -> int:
        rules, text = self._rules, self.text
        if rules is PLAIN:
            return sum(text(call.name) + text(call.arguments) for call in calls)
        if rules.parallel_calls is None or len(calls) == 1:
            return sum(
                rules.per_call + text(f"functions.{name}") + text(name) + text(_rewritten(arguments))
                for _, name, arguments in calls
            )
        uses = ",".join(
            f'{{"recipient_name":"functions.{call.name}","parameters":{_rewritten(call.arguments)}}}'
            for call in calls
        )
        # Their results become one message too, so take back what each will be charged as a message.
        return text(f'{{"tool_uses":[{uses}]}}') + rules.parallel_calls - PER_MESSAGE * len(calls)

    def _joint(self, request: Request) -> int:
        """The blank line between the system message and the schemas is free after most punctuation."""
        ending = request.parse(request.items[0]).text[-1:] if request.items else ""
        return int(ending.isalnum())

    def _definitions(self, request: Request) -> tuple[int, bool]:
        wire = request.tools, request.output_schema
        key = _cache_key(wire)
        if key is None:
            return self._count_definitions(*wire)
        known = self._schemas.get(key)
        if known is None:
            if len(self._schemas) >= _MAX_REMEMBERED_SCHEMAS:
                self._schemas.clear()
            known = self._schemas[key] = self._count_definitions(*wire)
        return known

    def _count_definitions(self, tools: Sequence[Any], output: Mapping[str, Any] | None) -> tuple[int, bool]:
        try:
            if schemas.is_tree((tools, output)):
                return self._written(tools, output), not all(map(schemas.is_function, tools))
        except _MALFORMED:
            pass
        return self.text(schemas.outline((tools, output))), True

    def _written(self, tools: Sequence[Any], output: Mapping[str, Any] | None) -> int:
        rules, tokens = self._rules, 0
        named_format = schemas.output_format(output) if output else None
        if rules.tool_frame is None:
            return sum(self.text(schemas.compact(part)) for part in (tools, named_format and output) if part)
        if declarations := schemas.declarations(tools):
            tokens += rules.tools + self.text(rules.tool_frame.format(declarations))
        if named_format:
            name, text = named_format
            tokens += rules.output_schema + self.text(text)
            if rules.joins_system:
                tokens += 1 if declarations else _FORCED_FORMAT + self.text(name)
        return tokens


def counter_for(model: str, api: Api, tokenizer: str = "auto") -> Counter:
    """Never waits. Until a model's vocabulary is loaded, a counter with o200k or the estimate stands in."""
    name, own = _model(model, api)
    if tokenizer != "auto":
        return _counter(name, api, None, False)
    encode = vocabulary.get(own or vocabulary.O200K)
    if encode is None:
        return _counter(name, api, vocabulary.loaded(vocabulary.O200K), False)
    return _counter(name, api, encode, own is not None)


def count_request(request: Request, counter: Counter) -> int:
    messages = [request.parse(item) for item in request.items]
    return fixed_tokens(request, messages, counter) + sum(map(counter.message, messages))


def fixed_tokens(request: Request, messages: Sequence[Message], counter: Counter) -> int:
    """All but the request's own messages: instructions, schemas and framing."""
    has_system = bool(request.instructions) or (bool(messages) and messages[0].role == "system")
    instructions = counter.message(Message("system", request.instructions)) if request.instructions else 0
    return instructions + counter.schemas(request, has_system) + counter.framing()


_counter = lru_cache(maxsize=128)(Counter)


@lru_cache(maxsize=256)
def _model(model: str, api: Api) -> tuple[str, str | None]:
    """The bare name and its vocabulary. Models that we know nothing of share one counter."""
    name = spellings(model)[2]
    own, rules = rules_for(name, api)
    return "" if rules is PLAIN else name, own


@lru_cache(maxsize=4)
def _text_counter(encode: vocabulary.Encode | None) -> TextCounter:
    return TextCounter((lambda text: len(encode(text))) if encode else estimate)


def _cache_key(wire: Any) -> int | None:
    """Equal values may get different keys, which only costs a recount."""
    try:
        return hash(marshal.dumps(wire, 4))  # this version writes a shared or circular part once
    except ValueError:  # not plain data, such as an enum
        return hash(repr(wire)) if schemas.is_tree(wire) else None


def _rewritten(arguments: str) -> str:
    """OpenAI parses a call's arguments and writes them again without spaces."""
    if len(arguments) > MAX_COUNTED_CHARS:
        return arguments
    try:
        return schemas.compact(json.loads(arguments))
    except (ValueError, RecursionError):
        return arguments


def _forced_tool(options: Mapping[str, Any]) -> str | None:
    choice = options.get("tool_choice") or options.get("function_call")
    if isinstance(choice, Mapping):
        choice = choice.get("function", choice)
    name = choice.get("name") if isinstance(choice, Mapping) else None
    return name if isinstance(name, str) else None
