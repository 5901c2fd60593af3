"""Group messages into steps, and find those that no remedy may remove. A step stays or leaves as a whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from histwatch._model import Message
from histwatch._prompt.tool_pairs import Pairs, pair_calls
from histwatch.history._notes import end_of_context, is_context, is_receipt
from histwatch.history._sizing import Sized

MODEL_ROLES = ("assistant", "reasoning")


@dataclass(slots=True)
class Step:
    """A system message, a user message, or one reply with its reasoning and the results of its calls."""

    tokens: int
    opens_turn: bool = False
    holds_turn: bool = False  # the rest of its turn is not valid without it
    stays: bool = False  # no remedy may remove it
    positions: Sequence[int] = ()  # of its messages in the history


def all_steps(sized: Sized, pinned: Sequence[bool]) -> list[Step]:
    """The steps in order. Every message is in one of them."""
    groups = groups_of(sized, pair_calls(sized.messages))
    staying = staying_positions(sized, groups, pinned)
    steps: list[Step] = []
    question: Step | None = None  # the step that opened the current turn
    for group in groups:
        first = sized.messages[group.start]
        step = Step(
            tokens=sum(sized.sizes[group.start : group.stop]),
            stays=not staying.isdisjoint(group),
            positions=group,
        )
        if opens_turn(first):
            # A question that stays keeps its answer, or two user messages would follow each other.
            if sized.roles_alternate and question is not None and question.stays:
                steps[-1].stays = True
            step.opens_turn = True
            step.holds_turn = True
            question = step
        elif question is not None:
            # A reply that stays makes no sense without its question.
            if step.stays and not is_context(first):
                question.stays = True
            # Anthropic takes a later system message only between a question and its answer.
            if sized.note_style == "user" and _follows_system_message(group, sized, staying):
                question.stays = True
                step.stays = True
            # A provider may need the reply that began a tool loop for as long as the loop runs.
            if steps[-1] is question:
                step.holds_turn = sized.wire_format.holds_turn(sized.request.items[group.start])
        steps.append(step)
    return steps


def _follows_system_message(group: range, sized: Sized, staying: set[int]) -> bool:
    before = group.start - 1
    return before in staying and sized.messages[before].role == "system"


def groups_of(sized: Sized, pairs: Pairs) -> list[range]:
    """The positions of the messages that may not be parted. Every message is in one group."""
    last_linked = _last_linked(sized)
    starts = []
    awaited = -1  # the position of the last message that belongs to an earlier one
    for position in range(len(sized.messages)):
        if position > awaited and not _continues(position, sized, pairs):
            starts.append(position)
        awaited = max(awaited, pairs.last_result.get(position, -1), last_linked.get(position, -1))
    return [range(start, stop) for start, stop in pairwise([*starts, len(sized.messages)])]


def staying_positions(sized: Sized, groups: Sequence[range], pinned: Sequence[bool]) -> set[int]:
    messages = sized.messages
    staying = {i for i, message in enumerate(messages) if pinned[i] or is_context(message)}
    # An instruction that has expired leaves with its turn.
    staying -= {position for position in sized.request.hidden if not pinned[position]}
    staying |= needed_by_provider(sized)
    # The user's newest words usually open the newest turn, which is always kept. They can also be inside
    # a tool step, and then that step must stay.
    newest_words = last_position(messages, _has_user_words)
    for group in groups:
        if newest_words in group and not opens_turn(messages[group.start]):
            staying.add(newest_words)
    return staying


def needed_by_provider(sized: Sized) -> set[int]:
    """The settings that are still in effect, and the provider's own summary."""
    needed = {i for i, item in enumerate(sized.request.items) if sized.wire_format.must_stay(item)}
    compaction = newest_compaction(sized)
    if compaction is not None:
        needed.add(compaction)
    return needed


def newest_compaction(sized: Sized) -> int | None:
    """Each summary that the provider writes covers its earlier ones, so only the newest is needed."""
    for position in reversed(range(len(sized.messages))):
        if sized.wire_format.is_compaction(sized.request.items[position]):
            return position
    return None


def leading_position(sized: Sized) -> int | None:
    """The item that no note may stand before, apart from system messages.

    That is the provider's own summary, which hides all before it, or a first message with the settings.
    """
    compaction = newest_compaction(sized)
    if compaction is not None:
        return compaction
    first = end_of_context(sized.messages)
    if first < len(sized.messages) and sized.wire_format.must_stay(sized.request.items[first]):
        return first
    return None


def opens_turn(message: Message) -> bool:
    return message.role == "user" and not is_context(message)


def last_position(messages: Sequence[Message], matches: Callable[[Message], bool]) -> int:
    """The position of the last message that matches, or -1."""
    for position in reversed(range(len(messages))):
        if matches(messages[position]):
            return position
    return -1


def _last_linked(sized: Sized) -> dict[int, int]:
    """For the first item with each link, the position of the last item that has it too."""
    first_with: dict[str, int] = {}
    last_linked = {}
    for position, item in enumerate(sized.request.items):
        for link in sized.wire_format.links(item):
            first = first_with.setdefault(link, position)
            last_linked[first] = position
    return last_linked


def _continues(position: int, sized: Sized, pairs: Pairs) -> bool:
    """Whether this message and the one before it are parts of one reply, or of one note."""
    if position == 0:
        return False
    if is_receipt(sized.messages, position):
        return True
    message = sized.messages[position]
    before = sized.messages[position - 1]
    if message.role not in MODEL_ROLES or before.role not in MODEL_ROLES:
        return False
    # A run was interrupted after a call. What follows is a new reply, unless it is a parallel call.
    if position - 1 in pairs.unpaired and not message.tool_calls:
        return False
    if sized.wire_format.reply_has_many_items:
        return True
    # A message that we cannot read, such as encrypted reasoning, belongs to the reply that follows it.
    return before.opaque and not before.tool_calls


def _has_user_words(message: Message) -> bool:
    # In some formats, the user's words can share a message with tool results.
    if message.role == "tool":
        return bool(message.text)
    return opens_turn(message)
