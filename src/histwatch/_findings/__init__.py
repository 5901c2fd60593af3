"""What is wrong with a conversation? Each other file here defines one kind of finding, as KIND."""

import importlib
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from histwatch._discovery import modules_in
from histwatch._findings._kind import Evidence, FindingKind, Need, SizeAlarm, traits_of
from histwatch._findings._wording import filled
from histwatch._findings.cache_busting import MIN_CACHED_TOKENS
from histwatch._findings.dropped_facts import DroppedFacts, facts_held
from histwatch._guard import ours
from histwatch._measure.main_call import MainCall
from histwatch._record import CallRecord, Finding

__all__ = [
    "KINDS",
    "MIN_CACHED_TOKENS",
    "NOTHING_REMEMBERED",
    "FindingKind",
    "Need",
    "Remembered",
    "check_all",
    "codes_with",
    "comes_first",
    "evidence_of",
    "facts_in_prompt",
    "in_words",
    "restored",
    "urgency",
]


def _discover() -> dict[str, FindingKind[Any]]:
    kinds = [importlib.import_module(name).KIND for name in modules_in(__name__)]
    return {kind.code: kind for kind in sorted(kinds, key=lambda kind: kind.urgency)}


KINDS: Mapping[str, FindingKind[Any]] = _discover()  # by code, the most urgent first

_LEAST_URGENT = 1_000
_WASTE_URGENCY = 300
_MAX_WASTEFUL = 64  # problems of one conversation whose waste is added up


class Remembered(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """All that the findings keep from one call of a conversation to the next. It holds no prompt text."""

    raised: tuple[str, ...] = ()  # the codes so far
    memories: dict[str, Any] = {}  # by code; each is of its kind's `memory_type`
    wasted: dict[str, int] = {}  # the tokens so far, by code and topic

    def back_to(self, earlier: "Remembered") -> "Remembered":
        """Take back the calls since `earlier`. Their findings were sent, so their codes stay raised."""
        if earlier.raised == self.raised:
            return earlier
        return Remembered(self.raised, earlier.memories, earlier.wasted)


NOTHING_REMEMBERED = Remembered()


def urgency(code: str) -> int:
    """Lower is more urgent. A code from a later release comes last."""
    return KINDS[code].urgency if code in KINDS else _LEAST_URGENT


def comes_first(code: str) -> bool:
    """Whether the problem harms users. The others only cost money."""
    return urgency(code) < _WASTE_URGENCY


@cache
def codes_with(alarm: SizeAlarm) -> tuple[str, ...]:
    return tuple(code for code, kind in KINDS.items() if kind.size_alarm == alarm)


def evidence_of(finding: Finding, stopped: bool = False) -> str:
    """The evidence in words, and in the past tense if the problem has stopped.

    If another release wrote the finding, and its template does not fit, it is told as it was recorded.
    """
    if finding.template is None or finding.values is None:
        return finding.evidence
    try:
        return filled(KINDS[finding.code].templates[finding.template], finding.values, stopped)
    except ours(KeyError, TypeError, ValueError, OverflowError):
        return finding.evidence


def in_words(record: CallRecord) -> CallRecord:
    """The record as it is written, with the evidence of each finding filled in."""
    if not record.findings:
        return record
    findings = tuple([replace(finding, evidence=evidence_of(finding)) for finding in record.findings])
    return replace(record, findings=findings)


def check_all(call: MainCall, remembered: Remembered) -> tuple[tuple[Finding, ...], Remembered]:
    """The findings of a call, the most urgent first, and what to remember for the next call."""
    memories = {}
    found: list[Evidence] = []
    sightings = []
    for kind in _kinds_to_run(*traits_of(call), *remembered.memories):
        memory = kind.check(call, remembered.memories.get(kind.code), found)
        if memory is not None:
            memories[kind.code] = memory
        if found:
            sightings += [(kind, evidence) for evidence in found]
            found.clear()
    if not sightings and memories == remembered.memories:
        return (), remembered

    findings = []
    raised = remembered.raised
    wasted = remembered.wasted
    for kind, evidence in sightings:
        code = kind.code
        problem = f"{code} {evidence.topic}" if evidence.topic else code
        if evidence.wasted_tokens is not None and (problem in wasted or len(wasted) < _MAX_WASTEFUL):
            billed = evidence.wasted_tokens if call.reply.error is None else 0
            wasted = {**wasted, problem: wasted.get(problem, 0) + billed}
        is_first = code not in raised
        if is_first:
            raised += (code,)
        findings.append(_finding(kind, evidence, is_first, wasted.get(problem)))
    now = Remembered(raised, memories or NOTHING_REMEMBERED.memories, wasted)
    return tuple(findings), remembered if now == remembered else now


@lru_cache(maxsize=512)
def _kinds_to_run(*traits_and_codes: str) -> list[FindingKind[Any]]:
    """The kinds that look at one of these traits, or that have one of these codes."""
    given = set(traits_and_codes)
    return [kind for kind in KINDS.values() if kind.code in given or given.intersection(kind.looks_at)]


def restored(plain: object) -> Remembered:
    """A `Remembered` with typed memories, from what msgpack gave back. It may raise ValidationError."""
    read = msgspec.convert(plain, Remembered)
    memories = {
        code: msgspec.convert(memory, KINDS[code].memory_type)
        for code, memory in read.memories.items()
        if code in KINDS  # a later release may have written it
    }
    return Remembered(read.raised, memories, read.wasted)


def _finding(kind: FindingKind[Any], evidence: Evidence, first: bool, wasted_so_far: int | None) -> Finding:
    return Finding(
        code=kind.code,
        evidence="",
        fix=evidence.fix or kind.fix,
        first=first,
        topic=evidence.topic,
        position=evidence.position,
        tool=evidence.tool,
        wasted_tokens=evidence.wasted_tokens,
        wasted_so_far=wasted_so_far,
        template=evidence.template,
        values=evidence.values,
    )


def facts_in_prompt(declared: Mapping[str, str], remembered: Remembered) -> dict[str, int]:
    """By name, 1 or 0. `remembered` is what `check_all` has just returned."""
    return facts_held(declared, remembered.memories.get(DroppedFacts.code))
