"""Why two runs cannot be compared, and what else may explain a difference between them."""

from collections.abc import Collection

from histwatch._printable import counted, shortened, some_of
from histwatch._report import prices, wording
from histwatch._report.runs import Run, Weights

_MODELS_NAMED = 3


def obstacle_to(before: Run, after: Run, weights: Weights) -> str | None:
    """Why the runs cannot be compared, or None if they can."""
    for side, run in (("before", before), ("after", after)):
        if not any(prices.is_billed(call) for call in run.calls if call.kind == "main"):
            return f"Every call of the run {side} failed. Fix that, and record it again."
        if not run.turns:
            return (
                f"The turns of the run {side} are not known: its source has only token totals, or it lacks "
                "the first turns. Record conversations from their start, or use a log that has their text."
            )
    has = f"The run before has {span_of(before.turns)}, and the run after has {span_of(after.turns)}."
    if not weights:
        return f"{has} No turn is in both. Record the same conversations in both runs."
    if max(weights) == 1 and max(*before.turns, *after.turns) > 1:
        return f"{has} A first turn has no history. Record the same conversations in both runs."
    return None


def cautions_on(before: Run, after: Run, weights: Weights) -> list[str]:
    notes = [*_shared_calls(before, after), *_models(before, after), *_counting(before, after)]
    for side, run in (("before", before), ("after", after)):
        notes += _left_out(f"The run {side}", run, weights)
        if any(turn.may_be_several for turns in run.turns.values() for turn in turns):
            notes.append(
                f"In the run {side}, another agent went on for several turns that count as one here, so "
                "longer conversations give a higher figure. Compare each agent alone: --where agent=NAME."
            )
    if before.totals.has_chat_logs or after.totals.has_chat_logs:
        notes.append(wording.CHAT_LOG_NOTE)
    return notes


def _shared_calls(before: Run, after: Run) -> list[str]:
    earlier = {(call.conversation_id, call.started_ns) for call in before.calls if call.started_ns}
    shared = sum((call.conversation_id, call.started_ns) in earlier for call in after.calls)
    if not shared:
        return []
    return [
        f"Both runs hold the same {counted(shared, 'call')}. A recording keeps the calls of earlier "
        "runs, so record each run in a new file."
    ]


def _models(before: Run, after: Run) -> list[str]:
    earlier = {call.model for call in before.calls if call.kind == "main"}
    later = {call.model for call in after.calls if call.kind == "main"}
    if earlier == later:
        return []
    return [
        f"The models differ: {_named(earlier)} before, and {_named(later)} after. Each model counts "
        "tokens in its own way, and has its own price and speed."
    ]


def _counting(before: Run, after: Run) -> list[str]:
    earlier = _share_estimated(before)
    later = _share_estimated(after)
    if not earlier and not later:
        return []
    return [
        f"Token counts are estimates for {wording.share(earlier)} of the calls before, and "
        f"{wording.share(later)} after. A small difference may come from that."
    ]


def _share_estimated(run: Run) -> float:
    billed = [call for call in run.calls if prices.is_billed(call)]
    return sum(call.token_source == "estimated" for call in billed) / max(len(billed), 1)


def _left_out(subject: str, run: Run, weights: Weights) -> list[str]:
    notes = []
    if unmatched := sum(len(turns) for number, turns in run.turns.items() if number not in weights):
        notes.append(
            f"{subject} has {span_of(run.turns)}. The figures leave out {unmatched:,} of its "
            f"{counted(run.turn_count, 'turn')}, because the other run has no turn of that number."
        )
    if failed := sum(not prices.is_billed(call) for call in run.calls):
        refused = sum(call.status == "overflow" for call in run.calls)
        why = f" ({refused:,} refused as too large)" if refused else ""
        notes.append(f"{subject} has {counted(failed, 'failed call')}{why}, which the figures leave out.")
    if unnumbered := sum(call.turn is None for each in run.conversations for call in each.calls):
        notes.append(
            f"{subject} has {counted(unnumbered, 'call')} whose turn is not known, which the figures "
            "leave out."
        )
    return notes


def span_of(turns: Collection[int]) -> str:
    return wording.turn_range(min(turns), max(turns))


def _named(models: Collection[str]) -> str:
    return some_of([shortened(model, 60) for model in sorted(models)], _MODELS_NAMED)
