"""Group messages into steps. A step stays in the prompt or leaves it as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from histwatch._prompt.tool_pairs import pair_calls
from histwatch.history._groups import groups_of, opens_turn, staying_positions
from histwatch.history._notes import is_context
from histwatch.history._sizing import Sized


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
