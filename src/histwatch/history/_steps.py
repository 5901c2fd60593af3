"""Group messages into steps, the pieces between which a history can be cut."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from histwatch._guard import say_once
from histwatch._model import Message
from histwatch.history._notes import is_context
from histwatch.history._sizing import Sized
from histwatch.history._wire import block_types

_FROM_THE_MODEL = ("assistant", "reasoning")


class Step(NamedTuple):
    """A system message, a user message, or one reply with its reasoning and the results of its calls."""

    tokens: int
    opens_turn: bool = False
    holds_turn: bool = False  # the rest of its turn is not valid without it
    stays: bool = False
    positions: Sequence[int] = ()


def group(sized: Sized, pinned: Sequence[bool], *, to_send: bool) -> list[Step]:
    """The steps in order; if `to_send`, less the old ones that a provider would refuse."""
    messages = sized.messages
    last_result, unpaired = _pair(messages)
    asked = max((i for i, message in enumerate(messages) if _has_user_words(message)), default=None)
    # The newest results may answer calls that the provider holds.
    newest = max((i for i, message in enumerate(messages) if not message.tool_results), default=-1)
    steps: list[Step] = []
    opener: int | None = None  # of the current turn, in `steps`
    for positions in _spans(messages, last_result, unpaired, sized.request.api == "responses"):
        first = messages[positions[0]]
        context = is_context(first)
        opens_turn = first.role == "user" and not context
        stays = any(
            pinned[i] or is_context(messages[i]) or (i == asked and not opens_turn) for i in positions
        )
        broken = not unpaired.isdisjoint(positions) or messages[positions[-1]].role == "reasoning"
        if to_send and broken and positions.stop < len(messages) and positions[0] <= newest and not stays:
            say_once(
                "broken step",
                "histwatch.history left out a tool call with no result, or a result or reasoning item with "
                "no call, which the provider would have refused. This is logged once.",
            )
            continue
        if opens_turn:
            opener = len(steps)
        elif stays and not context and opener is not None:  # a pinned reply needs its question
            steps[opener] = steps[opener]._replace(stays=True)
        # Anthropic wants the thinking that began a tool loop for as long as the loop runs.
        begins_loop = opener == len(steps) - 1 and _thinks(sized.request.items[positions[0]])
        tokens = sum(sized.sizes[i] for i in positions)
        steps.append(Step(tokens, opens_turn, opens_turn or begins_loop, stays, positions))
    return steps


def _pair(messages: Sequence[Message]) -> tuple[dict[int, int], set[int]]:
    """Where each calling message gets its last result, and the messages with half of a pair."""
    waiting: dict[str, int] = {}
    answered: dict[str, int] = {}  # since the last reply: some servers give parallel calls one id
    last_result, unpaired = {}, set()
    unseen: int | None = None  # a reference to a stored item, or a hosted tool's work, may be any call
    for i, message in enumerate(messages):
        if not message.tool_results:
            answered.clear()
            unseen = (
                i
                if message.opaque and message.role == "assistant" and not (message.text or message.tool_calls)
                else None
            )
        for call in message.tool_calls:
            if waiting.get(call.id, i) != i:  # real logs reuse ids
                unpaired.add(waiting[call.id])
            waiting[call.id] = i
        for result in message.tool_results:
            caller = waiting.pop(result.call_id, answered.get(result.call_id, unseen))
            if caller is None:
                unpaired.add(i)
            else:
                last_result[caller], answered[result.call_id] = i, caller
    return last_result, unpaired.union(waiting.values())


def _spans(
    messages: Sequence[Message], last_result: dict[int, int], unpaired: set[int], itemised: bool
) -> Iterator[range]:
    """`itemised` is for the Responses API, where one reply is several items."""
    starts = []
    reach = -1  # the last result that an earlier call waits for
    for i, message in enumerate(messages):
        before = messages[i - 1]
        same_reply = (
            i > 0
            and before.role in _FROM_THE_MODEL
            and message.role in _FROM_THE_MODEL
            and (itemised or (before.opaque and not before.tool_calls))
            and (i - 1 not in unpaired or bool(message.tool_calls))
        )
        if i > reach and not same_reply:
            starts.append(i)
        reach = max(reach, last_result.get(i, -1))
    return (range(start, stop) for start, stop in pairwise([*starts, len(messages)]))


def _has_user_words(message: Message) -> bool:
    """In Anthropic's format they can share a message with tool results."""
    return (message.role == "user" and not is_context(message)) or (
        message.role == "tool" and bool(message.text)
    )


def _thinks(item: object) -> bool:
    return not {"thinking", "redacted_thinking"}.isdisjoint(block_types(item))
