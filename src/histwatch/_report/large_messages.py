"""Follows each large message from call to call.

A record lists only its three largest messages, and has no hash of them. Many messages can have the same size,
so one is known by its size, role and tool, and by the place to which it must have moved.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from histwatch._record import MAX_BLOCKS, Block, CallRecord
from histwatch._report import prices

_USUALLY_ADDED = 2  # messages, from one call to the next


@dataclass(eq=False)
class LargeMessage:
    block: Block
    call_index: int = 0  # of the call that added it, in `Conversation.calls`; 0 if that call is not known
    turn: int | None = None
    calls: int = 0  # the billed calls that are known to have carried it

    @property
    def tokens_sent(self) -> int:
        return self.block.tokens * self.calls


_Carried = dict[Block, LargeMessage]  # by how the newest call that listed a message described it


def large_messages_of(calls: Sequence[CallRecord]) -> list[LargeMessage]:
    """Each message that was ever among the largest of a call."""
    messages = []
    carried: _Carried = {}
    before = None
    for index, call in enumerate(calls):
        old_messages = 0  # that may have been in the prompt, unlisted, for any number of turns
        if before and call.compaction:
            dropped = _dropped(before, call)
            old_messages = before.message_count - dropped
            carried = _after_compaction(carried, call, dropped, old_messages)
        else:
            carried = _with_nothing_removed(carried, call)
        for block in call.largest:
            if block not in carried:
                is_new = block.position > old_messages
                carried[block] = LargeMessage(block, index, call.turn) if is_new else LargeMessage(block)
                messages.append(carried[block])
        if prices.is_billed(call):
            for message in carried.values():
                message.calls += 1
        before = call
    return messages


def _with_nothing_removed(carried: _Carried, call: CallRecord) -> _Carried:
    """Larger messages push one off the list, but it stays in the prompt."""
    smallest = call.largest[-1].tokens if len(call.largest) == MAX_BLOCKS else 0
    kept = {}
    missing = []
    for block, message in carried.items():
        if block in call.largest or block.tokens <= smallest:
            kept[block] = message
        else:
            missing.append(block)
    for block in missing:  # an app may put its memory in a new place for each call
        if moved := next((new for new in call.largest if new not in kept and _is_alike(new, block)), None):
            kept[moved] = carried[block]
    return kept


def _dropped(before: CallRecord, call: CallRecord) -> int:
    if call.compaction and call.compaction.messages_dropped is not None:
        return call.compaction.messages_dropped
    return max(before.message_count + _USUALLY_ADDED - call.message_count, 0)


def _after_compaction(carried: _Carried, call: CallRecord, dropped: int, old_messages: int) -> _Carried:
    """Only the messages that are still listed are known to be there."""
    kept: _Carried = {}
    for block in call.largest:
        alike = {old.position: message for old, message in carried.items() if _is_alike(old, block)}
        places = [block.position + dropped]
        if dropped:
            places.append(block.position + dropped - 1)  # a summary came in before it
        if len(alike) == 1 and block.position <= old_messages:
            places.append(block.position)  # it stands before what was removed
        message = next((alike[place] for place in places if place in alike), None)
        if message and message not in kept.values():
            kept[block] = message
    return kept


def _is_alike(one: Block, other: Block) -> bool:
    return (one.tokens, one.role, one.tool) == (other.tokens, other.role, other.tool)
