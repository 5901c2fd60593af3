"""What the caller says about the next calls: their conversation, labels, facts, marks and kind."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar, Token
from itertools import islice
from numbers import Integral
from typing import TypeVar, get_args
from uuid import UUID

from histwatch._engine import runtime as _runtime
from histwatch._guard import report, say_once, suppress
from histwatch._model import MarkKind, Scope
from histwatch._settings import MAX_LABEL_CHARS, MAX_LABELS, label_text

_Text = TypeVar("_Text", bound=str)

MAX_ID_LENGTH = 256  # an id is copied to every span
_MAX_TURN = 10**9  # a larger number is a time or an id
MAX_FACTS = 32  # each is looked for in every prompt
MAX_FACT_CHARS = 1000
_KINDS = get_args(MarkKind)
NOTHING = Scope()

probes: list[Callable[[], Scope | None]] = []  # each asks one framework what it is running


class _Entry:
    """One entry into a block. Entries form a chain, innermost first."""

    __slots__ = ("abandoned", "block", "outer", "token")
    token: "Token[_Entry | None]"

    def __init__(self, block: "Block", outer: "_Entry | None") -> None:
        self.block = block
        self.outer = outer
        self.abandoned = False  # its block has ended, but it could not be taken off the chain


_innermost: ContextVar[_Entry | None] = ContextVar("histwatch_scope", default=None)


class Block:
    """Applies a scope to the calls made inside `with` or `async with`, and in the tasks started there."""

    __slots__ = ("_latest", "scope")

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._latest: _Entry | None = None

    def __enter__(self) -> None:
        outer = _innermost.get()
        while outer and outer.abandoned:
            outer = outer.outer
        entry = _Entry(self, outer)
        entry.token = _innermost.set(entry)
        self._latest = entry

    def __exit__(self, *_: object) -> None:
        entry = self._entry_in_this_context() or self._latest
        self._latest = None
        if entry is None:
            return
        if entry is _innermost.get():
            with suppress(ValueError, RuntimeError):
                _innermost.reset(entry.token)
                return
        # A generator left the block out of order or from another context, where the entry cannot be removed.
        entry.abandoned = True

    def _entry_in_this_context(self) -> _Entry | None:
        entry = _innermost.get()
        while entry:
            if entry.block is self and not entry.abandoned:
                return entry
            entry = entry.outer
        return None

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


def conversation(id: str | int | UUID | None, *, turn: int | None = None) -> Block:
    """Say which conversation the calls inside this `with` or `async with` block belong to.

    The id is emitted on spans, and wins over a framework's. Ids come from live data, so one that is missing,
    blank or longer than 256 characters is logged once and ignored.

    `turn` is the number of the user's input that these calls answer, counted from 1. Anything else is logged
    once and ignored.
    """
    turn = _turn_number(turn)
    if (text := id_text(id)) is None:
        say_once(
            "conversation id",
            "histwatch.conversation() ignored a %s: an id must be a UUID, an integer or a string of 1 to %d "
            "characters. This is logged once.",
            type(id).__name__,
            MAX_ID_LENGTH,
        )
        return Block(Scope(turn=turn))
    return Block(Scope(conversation_id=text, source="explicit", turn=turn))


def _turn_number(turn: object) -> int | None:
    if turn is None:
        return None
    if isinstance(turn, Integral) and not isinstance(turn, bool) and 1 <= int(turn) <= _MAX_TURN:
        return int(turn)
    say_once(
        "turn",
        "histwatch.conversation() ignored a turn, a %s: a turn must be a whole number, and the first is 1. "
        "This is logged once.",
        type(turn).__name__,
    )
    return None


def labels(**values: str | int | float | UUID) -> Block:
    """Put these labels on the calls inside this `with` or `async with` block, as `histwatch.label.KEY`.

    Blocks nest, and the inner value of a key wins. A call has at most 16 labels from blocks. A key or value
    that is missing, empty or longer than 128 characters is logged once and ignored.
    """
    accepted = {}
    for key, value in values.items():
        if text := label_text(key, value):
            accepted[key] = text
        else:
            say_once(
                "label",
                "histwatch.labels() ignored the label %.40r, a %s: a label must be a number, a UUID or a "
                "string, and its key and value must have 1 to %d characters. This is logged once.",
                key,
                type(value).__name__,
                MAX_LABEL_CHARS,
            )
    return Block(Scope(labels=_at_most(MAX_LABELS, "labels", accepted)))


def facts(**texts: str) -> Block:
    """Declare text that must stay in the prompt of the calls inside this `with` or `async with` block.

    If a fact has been in the prompt and leaves it, the finding `dropped_facts` gives its name. Its text is
    never emitted. Blocks nest, and the inner text of a name wins. A call has at most 32 facts. One that is
    not a string, is blank or is longer than 1,000 characters is logged once and ignored.
    """
    accepted = {}
    for name, text in texts.items():
        if _can_be_fact(name, text):
            accepted[name] = str.strip(text)
        else:
            say_once(
                "fact",
                "histwatch.facts() ignored the fact %.40r, a %s: a fact must be a string of 1 to %d "
                "characters, with a name of 1 to %d. This is logged once.",
                name,
                type(text).__name__,
                MAX_FACT_CHARS,
                MAX_LABEL_CHARS,
            )
    return Block(Scope(facts=_at_most(MAX_FACTS, "facts", accepted)))


def _can_be_fact(name: str, text: object) -> bool:
    if not isinstance(text, str):
        return False
    return 0 < len(name) <= MAX_LABEL_CHARS and 0 < len(text.strip()) <= MAX_FACT_CHARS


def _at_most(limit: int, what: str, values: Mapping[str, str]) -> Mapping[str, str] | None:
    if len(values) <= limit:
        return values or None
    say_once(
        ("too many", what),
        "histwatch.%s() keeps the first %d %s of a call, and ignored %d more. This is logged once.",
        what,
        limit,
        what,
        len(values) - limit,
    )
    return dict(islice(values.items(), limit))


def side_call() -> Block:
    """Keep the calls inside this `with` or `async with` block out of turns and slope, as for a summariser."""
    return Block(Scope(side=True))


def mark(text: _Text, kind: MarkKind) -> _Text:
    """Count this exact text as "state", "memory" or "retrieval" wherever it is later sent, and return it.

    Raises:
        ValueError: The kind is none of the three.
    """
    if kind not in _KINDS:
        raise ValueError(f'kind must be "state", "memory" or "retrieval", not {kind!r:.40}')
    if isinstance(text, str):
        _runtime.current().marks.add(text, kind)
    else:  # such as the profile of a user who has none
        say_once("mark", "histwatch.mark() ignored a %s: it takes a string.", type(text).__name__)
    return text


def entered(scope: Scope) -> Block:
    """A block for a framework. It cannot replace the app's own id, or turn a side call into a main call."""
    return Block(scope)


def id_text(value: object) -> str | None:
    """A value as a conversation id, or None if it cannot be one."""
    if not isinstance(value, str | int | UUID) or isinstance(value, bool):
        return None
    text = str.__str__(value) if isinstance(value, str) else str(value)  # a string enum gives its value
    return text if text.strip() and len(text) <= MAX_ID_LENGTH else None


def current() -> Scope:
    """The scope of a call made now: the blocks around it, then what the probes add."""
    scope = NOTHING
    entry = _innermost.get()
    while entry:
        if not entry.abandoned:
            scope = _overlaid(scope, entry.block.scope)
        entry = entry.outer
    for probe in tuple(probes):
        try:
            if found := probe():
                scope = _overlaid(scope, found)
        except Exception as error:
            report(f"asking {probe.__module__.rpartition('.')[2]} for the conversation", error)
            with suppress(ValueError):  # another thread dropped it first
                probes.remove(probe)
    return scope


def _overlaid(inner: Scope, outer: Scope) -> Scope:
    """The inner scope, with what it leaves unset taken from the outer one."""
    if inner is NOTHING:
        return outer
    named = _names_the_conversation(inner, outer)
    side = inner.side
    if side is None or outer.side:  # every call inside a side call is a side call
        side = outer.side
    return Scope(
        conversation_id=named.conversation_id,
        source=named.source,
        owner=inner.owner or outer.owner,
        side=side,
        trimmed_tokens=outer.trimmed_tokens if inner.trimmed_tokens is None else inner.trimmed_tokens,
        agent=inner.agent or outer.agent,
        own_history=inner.own_history or (outer.own_history and not inner.agent),
        labels=_merged(MAX_LABELS, "labels", inner.labels, outer.labels),
        facts=_merged(MAX_FACTS, "facts", inner.facts, outer.facts),
        site=inner.site or outer.site,
        turn=inner.turn or (outer.turn if outer.conversation_id in (None, named.conversation_id) else None),
        outer_id=inner.outer_id or outer.outer_id,
    )


def _merged(
    limit: int, what: str, inner: Mapping[str, str] | None, outer: Mapping[str, str] | None
) -> Mapping[str, str] | None:
    if inner and outer:
        return _at_most(limit, what, {**outer, **inner})
    return inner or outer


def _names_the_conversation(inner: Scope, outer: Scope) -> Scope:
    if inner.conversation_id is None:
        return outer
    if outer.source == "explicit" and inner.source != "explicit":  # the app's id wins over a framework's
        return outer
    return inner
