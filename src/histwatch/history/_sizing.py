"""A remedy's arguments as a request: its size, message by message, and the budget that it should keep to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from histwatch import _formats
from histwatch._cache import Cache
from histwatch._engine import runtime as _runtime
from histwatch._formats import langchain
from histwatch._formats.protocol import NoteStyle
from histwatch._model import Limit, Message, Request
from histwatch._settings import Settings
from histwatch._tokens import limits
from histwatch._tokens.counter import Counter, count_request, fixed_tokens, loaded_counter_for

# The default budget leaves space for the reply, and for what we cannot count.
_SHARE_OF_LIMIT = 0.8
_SHARE_OF_LIMIT_IF_ESTIMATED = 0.6  # a vocabulary that we do not have can need 50% more tokens

# The same history comes back on every call, and counting it is most of the cost of a remedy.
# The key has the hash of the message, so no text is kept.
_MAX_REMEMBERED_SIZES = 20_000
_sizes: Cache[tuple[Counter, int], int] = Cache(_MAX_REMEMBERED_SIZES)


@dataclass(frozen=True, slots=True)
class Sized:
    """A request with its messages parsed and counted. Both lists have an entry for each of its items."""

    request: Request
    wire_format: _formats.Format
    counter: Counter
    messages: list[Message]
    sizes: list[int]
    fixed: int  # the tokens outside the messages: instructions, schemas and framing

    @property
    def total(self) -> int:
        return self.fixed + sum(self.sizes)

    @property
    def note_style(self) -> NoteStyle:
        return self.wire_format.note_style(self.request.model)

    @property
    def roles_alternate(self) -> bool:
        return self.note_style == "alternating"

    def with_items(self, items: Sequence[Any]) -> "Sized":
        """The same request with other items. Only those that are new are parsed and counted."""
        known = {id(item): position for position, item in enumerate(self.request.items)}
        messages = []
        sizes = []
        hidden = set()
        for item in items:
            position = known.get(id(item))
            if position is None:
                messages.append(self.request.parse(item))
                sizes.append(_size(messages[-1], self.counter))
                continue
            if position in self.request.hidden:
                hidden.add(len(messages))
            messages.append(self.messages[position])
            sizes.append(self.sizes[position])
        request = replace(self.request, items=items, hidden=frozenset(hidden))
        return replace(self, request=request, messages=messages, sizes=sizes)


def count_tokens(
    messages: Sequence[Any] | None = None, *, model: str, tools: Sequence[Any] | None = None, **request: Any
) -> int:
    """Count a request's input tokens, as a span does when the provider reports none.

    It takes the arguments of a model call, so `count_tokens(**request)` works.
    """
    # A bare text is counted as one user message.
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    parsed = to_request(messages, model, tools, request)
    return count_request(parsed, ready_counter(parsed))


def current_settings() -> Settings:
    runtime = _runtime.active()
    if runtime:
        return runtime.settings
    # Only these are read, so a mistake in a setting that the remedies do not use cannot stop them.
    return Settings.from_environment("context_limits", "watermark", "tokenizer")


def ready_counter(request: Request) -> Counter:
    """A counter that uses the vocabulary if it is on disk. We wait only briefly for a download."""
    return loaded_counter_for(request.model, request.api, current_settings().tokenizer)


def measure(request: Request, counter: Counter) -> Sized:
    messages = [request.parse(item) for item in request.items]
    shown = [message for position, message in enumerate(messages) if position not in request.hidden]
    fixed = fixed_tokens(request, shown, counter)
    sizes = [_size(message, counter) for message in messages]
    for position in request.hidden:
        sizes[position] = 0
    return Sized(
        request=request,
        wire_format=_formats.of(request),
        counter=counter,
        messages=messages,
        sizes=sizes,
        fixed=fixed,
    )


def _size(message: Message, counter: Counter) -> int:
    key = (counter, hash(message))
    tokens = _sizes.get(key)
    if tokens is None:
        tokens = counter.message(message)
        _sizes.put(key, tokens)
    return tokens


def known_limit(model: str) -> Limit | None:
    if runtime := _runtime.active():
        return runtime.analyzer.limit_for(model)
    return limits.limit_for(model, current_settings().context_limits)


def required_limit(model: str, alternative: str) -> Limit:
    """The model's limit. If it is unknown, the error suggests passing the argument `alternative`."""
    if limit := known_limit(model):
        return limit
    raise ValueError(
        f"The context window of {model!r} is unknown. Pass {alternative}= in tokens, or declare the "
        f"""window: HISTWATCH_CONTEXT_LIMITS='{{"{model}": 8192}}'."""
    )


def default_budget(limit: Limit, counter: Counter, max_output: int | None) -> int:
    share = _SHARE_OF_LIMIT if counter.exact else _SHARE_OF_LIMIT_IF_ESTIMATED
    usable = Limit(int(share * limit.window), int(share * limit.input_cap), limit.reserves_output)
    return max(usable.room(max_output), 0)


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Refuse a misspelt name, which would otherwise be taken for an argument that has no size."""
    known: set[str] = set()
    for wire_format in _formats.all_formats():
        known |= wire_format.own_arguments | wire_format.shared_arguments
    if unknown := arguments.keys() - known:
        raise TypeError(
            f"Unexpected argument {min(unknown)!r}. Pass only those arguments of the model call that use "
            f"the context window: tools, {', '.join(sorted(known))}."
        )


def to_request(
    items: Sequence[Any] | None, model: str, tools: Sequence[Any] | None, arguments: Mapping[str, Any]
) -> Request:
    """If `items` is None, they are among the arguments, under the name that their format gives them."""
    if not isinstance(items, list | tuple | None):
        raise TypeError(f"messages must be a list, not {type(items).__name__}")
    if not isinstance(model, str):
        raise TypeError(f"model must be a model's name, not {type(model).__name__}")
    schemas = [_tool_schema(tool) for tool in tools or ()]
    return _formats.read_history({**arguments, "model": model, "tools": schemas}, items)


def _tool_schema(tool: Any) -> Any:
    schema = tool if isinstance(tool, Mapping) else langchain.tool_schema(tool)
    if schema is None and hasattr(tool, "model_dump"):  # a client's own object
        schema = tool.model_dump(exclude_none=True)
    if schema is None:
        raise TypeError(f"A tool must be a dict or a LangChain tool, not {type(tool).__name__}")
    return schema
