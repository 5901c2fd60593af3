"""The eight parts of a prompt, made to add up to the provider's total."""

from msgspec.structs import astuple, replace

from histwatch._follow.compare import ComparedCall
from histwatch._record import Basis, Parts
from histwatch._state.calibration import Calibration

_MAX_TOOL_PREAMBLE = 700  # the most that a provider is known to add when there are tools (Claude adds 640)


def counted_parts(call: ComparedCall, current: int, tool_schemas: int) -> Parts:
    system = call.system.prompt.counts
    messages = call.snapshot.counts
    inferred = call.system.inferred
    parts = Parts(
        system=system.system + messages.system - inferred.tokens,
        state=system.state + messages.state + inferred.state,
        memory=system.memory + messages.memory + inferred.memory,
        retrieval=system.retrieval + messages.retrieval + inferred.retrieval,
        current=current,
    )
    parts.history = system.tokens + messages.tokens - parts.total
    parts.tool_schemas = tool_schemas

    # The few tokens that frame every request go to a part that is there anyway.
    framing = call.prompt.counter.framing()
    if parts.system:
        parts.system += framing
    elif parts.current:
        parts.current += framing
    else:
        parts.other = framing
    return parts


def calibrated(parts: Parts, tool_blocks: int, calibration: Calibration) -> Parts:
    scaled = Parts(*[tokens and calibration.scaled(tokens) for tokens in astuple(parts)])
    scaled.history = calibration.scaled(parts.history, tool_blocks)
    return scaled


def reconciled(parts: Parts, total: int, uncountable: bool) -> Parts:
    """Providers do not say how they write tool schemas, so a difference is put there first."""
    gap = total - parts.total
    if gap == 0:
        return parts
    if gap > 0:
        return _with_unexplained(parts, gap, uncountable)
    if parts.tool_schemas >= -gap:
        return replace(parts, tool_schemas=parts.tool_schemas + gap)
    return _shrunk(replace(parts, tool_schemas=0), total)


def reconciled_in_history(parts: Parts, total: int) -> Parts | None:
    """For a difference that came with the messages. None if the history is too small to explain it."""
    gap = total - parts.total
    if gap >= 0:
        return replace(parts, other=parts.other + gap) if gap else parts
    return replace(parts, history=parts.history + gap) if parts.history >= -gap else None


def _with_unexplained(parts: Parts, gap: int, uncountable: bool) -> Parts:
    to_schemas = 0
    if parts.tool_schemas and not uncountable:
        to_schemas = min(gap, parts.tool_schemas + _MAX_TOOL_PREAMBLE)
    return replace(parts, tool_schemas=parts.tool_schemas + to_schemas, other=parts.other + gap - to_schemas)


def _shrunk(parts: Parts, total: int) -> Parts:
    """Every part shrinks by the same share, and the largest takes what rounding leaves."""
    counted = astuple(parts)
    whole = parts.total
    shrunk = [tokens * total // whole for tokens in counted]
    shrunk[counted.index(max(counted))] += total - sum(shrunk)
    return Parts(*shrunk)


def basis_of(call: ComparedCall) -> Basis:
    """The weakest evidence on which the split into parts rests."""
    system = call.system.prompt.counts
    messages = call.snapshot.counts
    inferred = call.system.inferred
    if system.inferred or messages.inferred or inferred.tokens or inferred.summary:
        return "inferred"
    return "marked" if system.marked or messages.marked else "roles"
