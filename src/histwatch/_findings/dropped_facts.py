"""Details that the user gave, or facts that the app declared, are no longer in the prompt."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

from msgspec import Struct

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._hashing import value_hash
from histwatch._measure.main_call import MainCall
from histwatch._model import Message
from histwatch._prompt.facts import details_in, may_hold_details, searched_text, texts_in
from histwatch._prompt.message import USER, english_length

_MAX_DETAILS = 16
_MAX_MESSAGE_CHARS = 2_000  # a longer message is a pasted document, and not something that the user tells


class _Followed(Struct, frozen=True, array_like=True, gc=False):
    """A holder is the fingerprint of a message that holds the detail or the fact."""

    details: dict[int, int]  # by the detail's hash
    facts: dict[int, int | None]  # by a hash of the name and the text


_NOTHING = _Followed({}, {})


class DroppedFacts(FindingKind[_Followed]):
    """Raised when a fact declared with `histwatch.facts()` was in the prompt and has left it.

    Or an email or street address, a phone number, a code in capitals or a number of five digits that the
    user gave is no longer anywhere in the prompt. Dates and amounts are not followed. histwatch follows the
    first 16 such details, and keeps only their hashes.
    """

    code = "dropped_facts"
    title = "Details that the user gave were removed"
    templates = {
        "declared": "The declared fact {name!r} left the prompt at {when}.",
        "details": (
            "{When} removed {details:,} detail(s) that the user gave, such as an order number or an address. "
            "The model can no longer see what was removed."
        ),
    }
    fix = "Keep important details in state, or have the summary repeat them exactly."
    urgency = 240
    needs = ("facts",)
    shown_by = "an event"

    def check(self, call: MainCall, memory: _Followed | None, found: list[Evidence]) -> _Followed | None:
        if call.provider_holds_history:
            return None
        if memory is None and not call.scope.facts:  # there is nothing to lose yet
            details = _with_new_details(_NOTHING.details, call)
            return _Followed(details, _NOTHING.facts) if details else None
        before = memory if memory and call.position.index != 1 else _NOTHING
        has_lost_messages = bool(call.cut or call.diff.removed)
        if has_lost_messages and _has_hidden_summary(call):
            before = _NOTHING
        turn = call.position.turn

        facts = _NOTHING.facts
        if call.scope.facts:
            facts, lost_names = _follow_facts(call.scope.facts, before.facts, call)
            found += [Evidence("declared", {"name": name, "turn": turn}, topic=name) for name in lost_names]

        details = before.details
        if details and has_lost_messages:
            details = _still_in_prompt(details, call)
        if lost := len(before.details) - len(details):
            found.append(Evidence("details", {"details": lost, "turn": turn}))
        details = _with_new_details(details, call)
        return _Followed(details, facts) if details or facts else None


def facts_held(declared: Mapping[str, str], followed: _Followed | None) -> dict[str, int]:
    holders = followed.facts if followed else {}
    return {name: int(holders.get(value_hash((name, text))) is not None) for name, text in declared.items()}


def _has_hidden_summary(call: MainCall) -> bool:
    """The provider wrote a summary that we cannot read, which may hold anything."""
    if not call.snapshot.counts.uncountable:
        return False
    return any(message.is_compaction and message.opaque for _, message in _all_messages(call))


def _with_new_details(holders: dict[int, int], call: MainCall) -> dict[int, int]:
    added = call.diff.added
    for position, message in enumerate(added, len(call.prompt.items) - len(added)):
        if message.kind != USER or len(holders) >= _MAX_DETAILS:
            continue
        parsed = call.prompt.at(position)
        text = parsed.message.text
        if parsed.sections or not may_hold_details(text) or english_length(text) > _MAX_MESSAGE_CHARS:
            continue
        if new := dict.fromkeys(details_in(text), message.fingerprint):
            holders = dict(islice({**holders, **new}.items(), _MAX_DETAILS))
    return holders


def _still_in_prompt(holders: dict[int, int], call: MainCall) -> dict[int, int]:
    """The details whose message is still there, and those that another message, such as a summary, holds."""
    present = _holders_present(call)
    kept = {detail: holder for detail, holder in holders.items() if holder in present}
    for holder, message in _all_messages(call):
        if len(kept) == len(holders):
            break
        for detail in details_in(searched_text(message)):
            if detail in holders:
                kept.setdefault(detail, holder)
    return kept


def _follow_facts(
    declared: Mapping[str, str], before: dict[int, int | None], call: MainCall
) -> tuple[dict[int, int | None], list[str]]:
    """Each fact's holder, and the names of those that have just left. Only what is new is searched."""
    is_edited = call.diff.whole is not None or call.system_changed
    present = _holders_present(call) if is_edited else None
    holders = {}
    lost = []
    for name, text in declared.items():
        key = value_hash((name, text))
        holder = before.get(key)
        if holder is None:
            searched = _all_messages(call) if is_edited or key not in before else _added_messages(call)
            holder = _holder_of(text, searched)
        elif present is not None and holder not in present:
            holder = _holder_of(text, _all_messages(call))
            if holder is None:
                lost.append(name)
        holders[key] = holder
    return holders, lost


def _holder_of(text: str, messages: Iterable[tuple[int, Message]]) -> int | None:
    return next((holder for holder, message in messages if texts_in(searched_text(message), [text])), None)


def _holders_present(call: MainCall) -> set[int]:
    messages = call.diff.whole or call.snapshot.messages()
    return {call.prompt.system_digest, *[message.fingerprint for message in messages]}


def _all_messages(call: MainCall) -> Iterator[tuple[int, Message]]:
    system = [(call.prompt.system_digest, message) for message in call.prompt.system]
    snapshots = enumerate(call.diff.whole or call.snapshot.messages())
    return chain(system, ((each.fingerprint, call.prompt.at(place).message) for place, each in snapshots))


def _added_messages(call: MainCall) -> Iterator[tuple[int, Message]]:
    added = call.diff.added
    for position, snapshot in enumerate(added, len(call.prompt.items) - len(added)):
        yield snapshot.fingerprint, call.prompt.at(position).message


KIND = DroppedFacts()
