"""Count the parts of a request as its model's provider will."""

import json
import marshal
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from histwatch._cache import Cache
from histwatch._guard import ours
from histwatch._hashing import value_hash
from histwatch._model import Api, Media, Message, Request, ToolCall
from histwatch._tokens import schemas, time_limit, vocabulary
from histwatch._tokens.media import image_rule, image_size, media_tokens
from histwatch._tokens.rules import PER_MESSAGE, PLAIN, drops_reasoning, family_of, spellings_of
from histwatch._tokens.text import MAX_COUNTED_CHARS, TextCounter, estimate

_MAX_REMEMBERED_SCHEMAS = 256
# Fitted on recorded requests: the tokens beside a name that the provider writes at the start of the reply.
_FORCED_TOOL = 6
_FORCED_FORMAT = 2
_MALFORMED = (AttributeError, TypeError, ValueError, RecursionError)


@dataclass(frozen=True, slots=True)
class SchemaSize:
    tokens: int
    is_guess: bool  # they are malformed, huge, or the provider's own


_NO_SCHEMAS = SchemaSize(0, is_guess=False)


class _Model(NamedTuple):
    name: str  # bare, with no provider before it
    vocabulary: str | None
    drops_reasoning: bool


class Counter:
    """Counts for one model on one API. Get it from `counter_for`."""

    def __init__(
        self, model: _Model, api: Api, source: str, encode: vocabulary.Encode | None, exact: bool
    ) -> None:
        self.exact = exact  # the model's own vocabulary and rules
        self.has_vocabulary = encode is not None
        self.text = _text_counter(encode).count
        self._drops_reasoning = model.drops_reasoning
        family = family_of(model.name, api)
        self._rules = family.rules[api] if family else PLAIN
        self.reply_framing = PER_MESSAGE + self._rules.per_assistant  # around a reply that is sent back
        image_models, self._image_rule = image_rule(model.name)
        self._knows_images = bool(image_models)
        rule_set = value_hash((astuple(self._rules), image_models, model.drops_reasoning, exact))
        self.name = f"{source}/{rule_set:x}"  # Counters of one name count alike, in every process.
        self._schema_sizes: Cache[int, SchemaSize] = Cache(_MAX_REMEMBERED_SCHEMAS)  # by hash

    def message(self, message: Message) -> int:
        """A tool's name is repeated in its result. It is charged to the call, where it is known."""
        tokens = self.text(message.other_text) if message.other_text else 0
        if message.reasoning and not self._drops_reasoning:
            tokens += self.text(message.reasoning)
        if message.role == "reasoning" and not message.text:
            return tokens
        rules = self._rules
        tokens += PER_MESSAGE + self.text(message.text)
        if message.tool_results:
            tokens += sum(self.text(result.text) for result in message.tool_results)
            tokens += PER_MESSAGE * (len(message.tool_results) - 1)  # Each result is a message of its own.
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
        return self.schema_size(request, has_system).tokens

    def schema_size(self, request: Request, has_system: bool, tools_digest: int = 0) -> SchemaSize:
        """Of tools, the output schema and the tool choice. With no digest, each use reads all the tools."""
        if not request.tools and not request.output_schema:
            return _NO_SCHEMAS
        definitions = self._definitions(request, tools_digest)
        tokens = definitions.tokens
        if tokens and self._rules.joins_system:
            tokens += self._joint(request) if has_system else PER_MESSAGE
        if request.tools and not request.parallel_tools:
            tokens += self._rules.serial_tools
        if self._rules.primes_reply and request.forced_tool:
            tokens += _FORCED_TOOL + self.text(f"functions.{request.forced_tool}")
        return SchemaSize(tokens, definitions.is_guess)

    def framing(self) -> int:
        return self._rules.per_request

    def guesses_message(self, message: Message) -> bool:
        """Whether even an exact counter can only estimate it. Ask after the message has been counted."""
        if message.opaque or message.reasoning or message.other_text:  # We cannot see how these are shown.
            return True
        if len(message.text) > MAX_COUNTED_CHARS or time_limit.has_passed():
            return True
        for result in message.tool_results:
            if len(result.text) > MAX_COUNTED_CHARS:
                return True
        for call in message.tool_calls:
            if len(call.arguments) > MAX_COUNTED_CHARS:
                return True
        return bool(message.media) and any(map(self._guesses_media, message.media))

    def guessed_media(self, message: Message) -> int:
        """The tokens of the message's pictures and sounds, where what they cost this model is not known."""
        return sum(
            media_tokens(each, self._image_rule) for each in message.media if self._guesses_media(each)
        )

    def _guesses_media(self, media: Media) -> bool:
        return media.kind != "image" or not self._knows_images or not image_size(media.data or "")

    def guesses_schemas(self, request: Request) -> bool:
        return bool(request.tools or request.output_schema) and self._definitions(request).is_guess

    def _calls(self, calls: Sequence[ToolCall]) -> int:
        rules = self._rules
        text = self.text
        if rules is PLAIN:
            return sum(text(call.name) + text(call.arguments) for call in calls)
        if rules.parallel_calls is None or len(calls) == 1:
            return sum(map(self._single_call, calls))
        uses = ",".join(
            f'{{"recipient_name":"functions.{call.name}","parameters":{_rewritten(call.arguments)}}}'
            for call in calls
        )
        # Their results become one message too, so take back what each will be charged as a message.
        return text(f'{{"tool_uses":[{uses}]}}') + rules.parallel_calls - PER_MESSAGE * len(calls)

    def _single_call(self, call: ToolCall) -> int:
        names = self.text(f"functions.{call.name}") + self.text(call.name)
        return self._rules.per_call + names + self.text(_rewritten(call.arguments))

    def _joint(self, request: Request) -> int:
        """The blank line between the system message and the schemas is free after most punctuation."""
        ending = request.parse(request.items[0]).text[-1:] if request.items else ""
        return int(ending.isalnum())

    def _definitions(self, request: Request, tools_digest: int = 0) -> SchemaSize:
        key = _cache_key((tools_digest or request.tools, request.output_schema))
        size = None if key is None else self._schema_sizes.get(key)
        if size is not None:
            return size
        size = self._count_definitions(request)
        if time_limit.has_passed():  # It is not remembered, so that a later call counts it exactly.
            return SchemaSize(size.tokens, is_guess=True)
        if key is not None:
            self._schema_sizes.put(key, size)
        return size

    def _count_definitions(self, request: Request) -> SchemaSize:
        tools = request.tools
        output = request.output_schema
        try:
            if schemas.is_tree((tools, output)):
                has_hosted_tool = not all(request.parse_tool(tool).is_function for tool in tools)
                return SchemaSize(self._written(tools, output), is_guess=has_hosted_tool)
        except ours(*_MALFORMED):
            pass
        return SchemaSize(self.text(schemas.outline((tools, output))), is_guess=True)

    def _written(self, tools: Sequence[Any], output: Mapping[str, Any] | None) -> int:
        rules = self._rules
        tokens = 0
        named_format = schemas.output_format(output) if output else None
        if rules.tool_frame is None:
            if tools:
                tokens += self.text(schemas.compact(tools))
            if named_format:
                tokens += self.text(schemas.compact(output))
            return tokens
        if declarations := schemas.declarations(tools):
            tokens += rules.tools + self.text(rules.tool_frame.format(declarations))
        if named_format:
            tokens += rules.output_schema + self.text(named_format.text)
            if rules.joins_system:
                tokens += 1 if declarations else _FORCED_FORMAT + self.text(named_format.name)
        return tokens


def counter_for(model: str, api: Api, tokenizer: str = "auto") -> Counter:
    """Never waits. Until a model's vocabulary is loaded, a counter with o200k or the estimate stands in."""
    known = _model(model, api)
    if tokenizer == "auto":
        wanted = known.vocabulary or vocabulary.O200K
        if encode := vocabulary.get(wanted):
            return _counter(known, api, wanted, encode, known.vocabulary is not None)
        if encode := vocabulary.loaded(vocabulary.O200K):
            return _counter(known, api, vocabulary.O200K, encode, False)
    return _counter(known, api, "estimate", None, False)


def loaded_counter_for(model: str, api: Api, tokenizer: str = "auto") -> Counter:
    """As `counter_for`, but it waits for a vocabulary that is on disk, and briefly for a download."""
    if tokenizer == "auto":
        wanted = _model(model, api).vocabulary or vocabulary.O200K
        vocabulary.preload(wanted)
        if not vocabulary.loaded(wanted):
            vocabulary.preload(vocabulary.O200K)
    return counter_for(model, api, tokenizer)


def count_request(request: Request, counter: Counter) -> int:
    messages = [request.parse(item) for item in request.shown().items]
    return fixed_tokens(request, messages, counter) + sum(map(counter.message, messages))


def fixed_tokens(request: Request, messages: Sequence[Message], counter: Counter) -> int:
    """All but the request's own messages: instructions, schemas and framing."""
    has_system = bool(request.instructions) or (bool(messages) and messages[0].role == "system")
    instructions = counter.message(Message("system", request.instructions)) if request.instructions else 0
    return instructions + counter.schemas(request, has_system) + counter.framing()


_counter = lru_cache(maxsize=128)(Counter)


@lru_cache(maxsize=256)
def _model(model: str, api: Api) -> _Model:
    """Models that we know nothing of get one empty name, so that they share a counter."""
    name = spellings_of(model).bare
    family = family_of(name, api)
    if family is None:
        return _Model("claude" if name.startswith("claude") else "", None, drops_reasoning(name))
    return _Model(name, family.vocabulary, drops_reasoning(name))


@lru_cache(maxsize=4)
def _text_counter(encode: vocabulary.Encode | None) -> TextCounter:
    return TextCounter((lambda text: len(encode(text))) if encode else estimate)


def _cache_key(wire: Any) -> int | None:
    """Equal values may get different keys, which only costs a recount."""
    try:
        return hash(marshal.dumps(wire, 4))  # this version writes a shared or circular part once
    except ours(ValueError):  # not plain data, such as an enum
        return hash(repr(wire)) if schemas.is_tree(wire) else None


def _rewritten(arguments: str) -> str:
    """OpenAI parses a call's arguments and writes them again without spaces."""
    if len(arguments) > MAX_COUNTED_CHARS or time_limit.has_passed():
        return arguments
    try:
        return schemas.compact(json.loads(arguments))
    except ours(ValueError, RecursionError):
        return arguments
