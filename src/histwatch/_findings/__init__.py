"""What is wrong with a conversation? Each other file here defines one kind of finding, as KIND."""

import importlib
from collections.abc import Collection, Mapping
from typing import Any, cast

from histwatch._discovery import modules_in
from histwatch._findings._kind import Evidence, FindingKind, Need
from histwatch._findings.cache_busting import MIN_CACHED_TOKENS
from histwatch._findings.dropped_facts import facts_in_prompt
from histwatch._measure.main_call import MainCall
from histwatch._record import Finding

__all__ = [
    "KINDS",
    "MIN_CACHED_TOKENS",
    "FindingKind",
    "Need",
    "check_all",
    "comes_first",
    "facts_in_prompt",
    "urgency",
]


def _discover() -> dict[str, FindingKind[Any]]:
    kinds = [importlib.import_module(name).KIND for name in modules_in(__name__)]
    return {kind.code: kind for kind in sorted(kinds, key=lambda kind: kind.urgency)}


KINDS: Mapping[str, FindingKind[Any]] = _discover()  # by code, the most urgent first

_LEAST_URGENT = 1_000
_WASTE_URGENCY = 300

# Beside each kind's own memory, a conversation keeps the tokens wasted so far, by code and topic.
_WASTE = "wasted tokens"
_Waste = Mapping[tuple[str, str | None], int]


def urgency(code: str) -> int:
    """Lower is more urgent. A code from a later release comes last."""
    return KINDS[code].urgency if code in KINDS else _LEAST_URGENT


def comes_first(code: str) -> bool:
    """Whether the problem harms users. The others only cost money."""
    return urgency(code) < _WASTE_URGENCY


def check_all(
    call: MainCall, raised_before: Collection[str]
) -> tuple[tuple[Finding, ...], dict[str, object]]:
    """The findings of a call, the most urgent first, and what each kind remembers for the next call."""
    remembered = call.before.finding_memory if call.before else {}
    memories: dict[str, object] = {}
    wasted = dict(cast(_Waste, remembered.get(_WASTE, ())))
    found: list[Finding] = []
    for code, kind in KINDS.items():
        memory = kind.remember(call, remembered.get(code))
        if memory:
            memories[code] = memory
        for evidence in kind.check(call, memory):
            problem = (code, evidence.topic)
            if evidence.wasted_tokens is not None:
                is_billed = call.reply.error is None
                wasted[problem] = wasted.get(problem, 0) + (evidence.wasted_tokens if is_billed else 0)
            is_first = code not in raised_before and all(finding.code != code for finding in found)
            found.append(_finding(kind, evidence, is_first, wasted.get(problem)))
    if wasted:
        memories[_WASTE] = wasted
    return tuple(found), memories


def _finding(kind: FindingKind[Any], evidence: Evidence, first: bool, wasted_so_far: int | None) -> Finding:
    return Finding(
        code=kind.code,
        evidence=evidence.text,
        fix=evidence.fix or kind.fix,
        first=first,
        topic=evidence.topic,
        position=evidence.position,
        tool=evidence.tool,
        wasted_tokens=evidence.wasted_tokens,
        wasted_so_far=wasted_so_far,
    )
