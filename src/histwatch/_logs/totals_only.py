"""The curve of calls whose text is not known. Only the provider's totals are."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

from histwatch._engine.analyzer import Analyzer
from histwatch._follow import side_calls
from histwatch._formats import read_history
from histwatch._logs.logged import LoggedCall
from histwatch._model import Scope
from histwatch._prompt.marks import Marks
from histwatch._record import CallRecord
from histwatch._settings import Settings


def records(calls: Iterable[LoggedCall], settings: Settings, model: str | None) -> Iterator[CallRecord]:
    """`model` is for calls that name none."""
    analyzer = Analyzer(settings, Marks(), reads_a_log=True)
    unknown_prompt = replace(read_history({"messages": [], "model": model}), history="unknown")
    for name, curve in _curves(call for call in calls if call.reply.input_tokens):
        totals = [call.reply.input_tokens or 0 for call in curve]
        for call, is_side in zip(curve, side_calls.by_totals(totals), strict=True):
            request = replace(
                unknown_prompt,
                model=call.model or call.reply.model or unknown_prompt.model,
                provider=call.provider or unknown_prompt.provider,
                server=call.server,
            )
            labels = {"agent": call.agent} if call.agent else None
            scope = Scope(conversation_id=name, source="explicit", side=is_side, labels=labels)
            reply = replace(call.reply, messages=())
            yield analyzer.analyse(request, reply, scope, call.started_ns, call.duration_ns)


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
