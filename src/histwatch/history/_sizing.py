"""The size of a request, message by message, and the budget that it should keep to."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from histwatch import _recorder
from histwatch._model import Api, Limit, Message, Request
from histwatch._settings import Settings
from histwatch._tokens import limits, vocabulary
from histwatch._tokens.counter import Counter, count_request, counter_for, fixed_tokens
from histwatch.history._wire import to_request

_SHARE_OF_WINDOW = 0.8
_SHARE_OF_WINDOW_IF_ROUGH = 0.6  # another vocabulary can take half as many tokens again

_SECOND_VOCABULARY_WAIT_S = 3.0  # ample to read it from disk

_MAX_REMEMBERED_SIZES = 20_000
_sizes: dict[tuple[Counter, int], int] = {}  # by hash: no text is kept


class Sized(NamedTuple):
    request: Request
    counter: Counter
    messages: list[Message]
    sizes: list[int]
    fixed: int  # all but the messages: instructions, schemas and framing

    @property
    def total(self) -> int:
        return self.fixed + sum(self.sizes)


def count_tokens(
    messages: Sequence[Any] | None = None, *, model: str, tools: Sequence[Any] | None = None, **request: Any
) -> int:
    """Count a request's input tokens, as a span does when the provider reports none.

    It takes the arguments of a chat, Responses or Anthropic call, so `count_tokens(**request)` works.
    """
    items = request.get("input") if messages is None else messages
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if items is None:
        raise TypeError("count_tokens() needs messages, or the input of a Responses call")
    parsed = to_request(items, model, tools, request)
    return count_request(parsed, ready_counter(parsed))


def current_settings() -> Settings:
    recorder = _recorder.active
    return (
        recorder.settings
        if recorder
        else Settings.from_environment("context_limits", "watermark", "tokenizer")
    )


def ready_counter(request: Request) -> Counter:
    """With the vocabulary if that is on disk. A download gets a moment, then goes on in the background."""
    tokenizer = current_settings().tokenizer
    if tokenizer == "auto":
        _await_vocabulary(request.model, request.api)
    return counter_for(request.model, request.api, tokenizer)


@lru_cache(maxsize=256)
def _await_vocabulary(model: str, api: Api) -> None:
    """Once for each model. An older one has a second vocabulary, which asking for its counter starts."""
    vocabulary.preload()
    counter_for(model, api)
    if vocabulary.loaded(vocabulary.O200K):
        vocabulary.wait(_SECOND_VOCABULARY_WAIT_S)


def measure(request: Request, counter: Counter) -> Sized:
    messages = [request.parse(item) for item in request.items]
    fixed = fixed_tokens(request, messages, counter)
    return Sized(request, counter, messages, [_size(message, counter) for message in messages], fixed)


def _size(message: Message, counter: Counter) -> int:
    """A history comes back on every call, and counting is most of the cost."""
    key = counter, hash(message)
    tokens = _sizes.get(key)
    if tokens is None:
        if len(_sizes) >= _MAX_REMEMBERED_SIZES:
            _sizes.clear()
        tokens = _sizes[key] = counter.message(message)
    return tokens


def known_limit(model: str) -> Limit | None:
    if recorder := _recorder.active:
        return recorder.analyzer.limit_for(model)
    return limits.limit_for(model, current_settings().context_limits)


def required_limit(model: str, alternative: str) -> Limit:
    """The model's limit. The error offers the argument named by `alternative` as a way round."""
    if limit := known_limit(model):
        return limit
    raise ValueError(
        f"The context window of {model!r} is unknown. Pass {alternative}= in tokens, or declare the "
        f"""window: HISTWATCH_CONTEXT_LIMITS='{{"{model}": 8192}}'."""
    )


def default_budget(limit: Limit, counter: Counter, max_output: int | None) -> int:
    share = _SHARE_OF_WINDOW if counter.exact else _SHARE_OF_WINDOW_IF_ROUGH
    usable = Limit(int(share * limit.window), int(share * limit.input_cap))
    return max(usable.room(max_output), 0)
