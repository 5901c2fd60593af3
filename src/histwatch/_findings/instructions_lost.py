"""The system prompt has left the conversation, so the model answers without its instructions."""

from msgspec import Struct
from msgspec.structs import replace

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.main_call import MainCall
from histwatch._state.conversation import LastCall

_MIN_TOKENS = 8  # a system message of memory alone leaves a few tokens of framing in `system`
_MAX_SHARE_LEFT = 0.5
_SEND_AGAIN = "The provider keeps the history, but not the instructions. Send them with every request."


class _Loss(Struct, frozen=True, array_like=True, gc=False):
    had: int  # tokens of instructions
    turn: int | None
    is_sure: bool = True


# So far the instructions were always sent beside the messages, where the provider does not keep them.
_SENT_BESIDE = True
_Memory = _Loss | bool


class InstructionsLost(FindingKind[_Memory]):
    """Raised when a conversation goes on without the system prompt that it had, or a compaction takes more
    than half of it and puts no new instructions in its place.

    If its start is kept, this is raised one call later. Or requests that go on from a stored reply leave
    out `instructions`: two in a row, or one with a tool's result.
    """

    code = "instructions_lost"
    title = "The system prompt was removed"
    templates = {
        "some left": (
            "The system prompt had {had:,} tokens of instructions before {when}. "
            "This prompt [has|had] {left:,}."
        ),
        "none left": (
            "The system prompt had {had:,} tokens of instructions before {when}. This prompt [has|had] none."
        ),
    }
    fix = "Keep system and developer messages out of the list that you trim or summarise."
    urgency = 20
    shown_by = "calls in a row"
    looks_at = ("first call", "new system prompt")

    def check(self, call: MainCall, memory: _Memory | None, found: list[Evidence]) -> _Memory | None:
        memory = _followed(call, memory)
        if isinstance(memory, _Loss) and memory.is_sure:
            left = _instructions(call)
            template = "some left" if left >= _MIN_TOKENS else "none left"
            values: Values = {"had": memory.had, "turn": memory.turn, "left": left}
            fix = _SEND_AGAIN if call.provider_holds_history else None
            found.append(Evidence(template, values, position=1, fix=fix))
        return memory


def _followed(call: MainCall, memory: _Memory | None) -> _Memory | None:
    if call.before and call.provider_holds_history:
        return _in_chain(call, call.before, memory) if memory else None
    if call.before is None:
        return _SENT_BESIDE if _sends_them_beside(call) else None
    if isinstance(memory, _Loss):
        is_still_lost = _instructions(call) <= _MAX_SHARE_LEFT * memory.had
        return replace(memory, is_sure=True) if is_still_lost else None
    if call.system_changed and _was_cut(call, call.before):
        earlier = call.before.system.prompt
        # A summariser may get the chat's first system message alone. Then only the next call can tell.
        lost_its_opening = call.system.prompt.opening != earlier.opening
        return _Loss(earlier.counts.system, call.position.turn, is_sure=lost_its_opening)
    return memory if memory and _sends_them_beside(call) else None


def _sends_them_beside(call: MainCall) -> bool:
    request = call.prompt.request
    return bool(request.reply_is_stored and request.instructions) and len(call.prompt.system) == 1


def _in_chain(call: MainCall, before: LastCall, memory: _Memory) -> _Memory | None:
    """One request with no instructions may only ask for a title. The next one shows that the chat goes on."""
    if _instructions(call) or call.prompt.request.has_unsent_prefix:
        return _SENT_BESIDE if _sends_them_beside(call) else None
    if isinstance(memory, _Loss):
        return replace(memory, is_sure=True) if call.diff.holds_reply else memory
    had = before.system.prompt.counts.system
    if had < _MIN_TOKENS:
        return None
    return _Loss(had, call.position.turn, is_sure=call.snapshot.counts.tool_result > 0)


def _instructions(call: MainCall) -> int:
    """Wherever they stand in the prompt."""
    return call.system.prompt.counts.system + call.snapshot.counts.system


def _was_cut(call: MainCall, before: LastCall) -> bool:
    earlier = before.system.prompt
    had = earlier.counts.system - before.system.inferred.tokens
    if had < _MIN_TOKENS or _instructions(call) > _MAX_SHARE_LEFT * had:
        return False
    if call.size.tool_names != before.size.tool_names:
        return False  # another agent has taken over
    if not call.prompt.system:
        return call.diff.related or call.cut is not None
    if call.cut is None:
        return False
    now = call.system.prompt
    only_a_summary = now.counts.summary and now.counts.system < _MIN_TOKENS
    fewer_messages = len(call.prompt.system) < before.size.system_messages
    return bool(only_a_summary) or (fewer_messages and set(now.line_hashes) <= set(earlier.line_hashes))


KIND = InstructionsLost()
