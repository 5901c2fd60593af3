"""The curve of calls whose text is not known. Only the provider's totals are."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from msgspec import structs

from histwatch._engine.analyzer import Analyzer
from histwatch._formats import read_history
from histwatch._logs.logged import LoggedCall
from histwatch._model import Scope
from histwatch._prompt.marks import Marks
from histwatch._record import CallRecord, Parts
from histwatch._settings import Settings

# A side call, such as one that writes a title, is below this share of the calls before and after it.
_SIDE_CALL_SHARE = 0.5
_MAX_SIDE_CALLS_IN_A_ROW = 3
_NOISE = 0.9  # a total can fall to this share although no history left, as with shorter search results
_LEVEL_CALLS = 4  # a curve that has not risen for so many calls has stopped, as under a sliding window


def records(calls: Iterable[LoggedCall], settings: Settings, model: str | None) -> Iterator[CallRecord]:
    """`model` is for calls that name none."""
    analyzer = Analyzer(settings, Marks())
    # The analysis follows a live voice session by its totals alone too.
    unknown_prompt = replace(read_history({"messages": [], "model": model}), history="opaque")
    for name, curve in _curves(call for call in calls if call.reply.input_tokens):
        sizes = [call.reply.input_tokens or 0 for call in curve]
        levels: list[int] = []
        before = 0
        for call, size, is_side in zip(curve, sizes, _side_calls(sizes), strict=True):
            if not is_side:
                levels.append(levels[-1] if _is_noise(size, levels) else size)
            request = replace(
                unknown_prompt,
                model=call.model or call.reply.model or unknown_prompt.model,
                provider=call.provider or unknown_prompt.provider,
            )
            labels = {"agent": call.agent} if call.agent else None
            scope = Scope(conversation_id=name, source="explicit", side=is_side, labels=labels)
            reply = replace(call.reply, messages=(), input_tokens=size if is_side else levels[-1])
            record = analyzer.analyse(request, reply, scope, call.started_ns, call.duration_ns)
            yield _as_logged(record, size, before)
            before = before if is_side else size


def _is_noise(size: int, levels: Sequence[int]) -> bool:
    """The analysis takes any fall for history that left. A small fall in a rising curve is not that."""
    if not levels or not _NOISE * levels[-1] < size < levels[-1]:
        return False
    recent = levels[-_LEVEL_CALLS:]
    return len(levels) < _LEVEL_CALLS or recent[0] < recent[-1]


def _as_logged(record: CallRecord, size: int, size_before: int) -> CallRecord:
    """With the call's own total in the place of the level that it was analysed at."""
    growth = structs.replace(record.growth, curve=())
    if growth.shape == "linear" and (growth.per_call or 0) < 1:
        growth.shape = "flat"
    return structs.replace(
        record,
        input_tokens=size,
        parts=Parts(other=size),
        growth=growth,
        compaction=record.compaction and structs.replace(record.compaction, tokens_before=size_before),
        window_used=record.window_used and record.window_used * size / record.input_tokens,
        room_left=record.room_left and record.room_left + record.input_tokens - size,
        server_tokens=0,
        caller=None,
        turn=None,
        mode="unknown",
        owner="unknown",
    )


def _curves(calls: Iterable[LoggedCall]) -> Iterator[tuple[str, list[LoggedCall]]]:
    """Each agent gets a curve, because nothing shows whether agents share a history."""
    conversations: defaultdict[str, list[LoggedCall]] = defaultdict(list)
    for call in sorted(calls, key=attrgetter("started_ns")):
        conversations[call.conversation or f"trace-{call.trace}"].append(call)
    for name, its_calls in conversations.items():
        agents = Counter(call.agent for call in its_calls)
        for rank, (agent, _) in enumerate(agents.most_common()):
            curve = [call for call in its_calls if call.agent == agent]
            yield (f"{name}/{agent or 'other'}" if rank else name), curve


def _side_calls(sizes: Sequence[int]) -> Iterator[bool]:
    """A call is a side call if it is small, and the curve then goes on from where it was."""
    last_main = 0
    for position, size in enumerate(sizes):
        small = _SIDE_CALL_SHARE * last_main
        following = sizes[position + 1 : position + 1 + _MAX_SIDE_CALLS_IN_A_ROW]
        next_large = next((later for later in following if later >= small), 0)
        is_side = size < small and next_large >= last_main
        if not is_side:
            last_main = size
        yield is_side
