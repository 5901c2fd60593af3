"""How much is trimmed or summarised, by sizes alone. Each test is for one rule."""

from histwatch.history import _plan
from histwatch.history._plan import Trimmer
from histwatch.history._steps import Step

WATERMARK = 1_000


def question(tokens=0):
    return Step(tokens, opens_turn=True, holds_turn=True)


def turns(*sizes):
    """Answered turns of these sizes."""
    return [step for tokens in sizes for step in (question(), Step(tokens))]


def summarised(steps, fixed=0):
    return [step.tokens for step in _plan.steps_to_summarise(steps, fixed, WATERMARK) if step.tokens]


def left_after_trim(steps):
    trimmer = Trimmer()
    for step in steps:
        trimmer.add(step, WATERMARK)
    return trimmer.tokens


def test_a_trim_frees_half_of_the_room_that_staying_steps_leave():
    assert left_after_trim([Step(400, stays=True), *turns(*[100] * 7)]) == 700


def test_a_tool_loop_is_trimmed_as_deeply_as_turns_are():
    assert left_after_trim([question(), *(Step(100) for _ in range(11))]) == 500


def test_a_tool_loop_is_left_whole_if_removing_old_turns_is_enough():
    assert left_after_trim([*turns(300), question(), Step(400), Step(400)]) == 800


def test_masking_aims_at_half_of_the_room_and_is_enough_at_three_quarters():
    assert _plan.masking_target(200, WATERMARK) == 600
    assert _plan.masking_is_enough(800, 200, WATERMARK)
    assert not _plan.masking_is_enough(801, 200, WATERMARK)


def test_masking_is_never_enough_above_the_watermark():
    assert not _plan.masking_is_enough(1_100, 2_000, WATERMARK)


def test_a_summary_leaves_about_a_third_of_the_room_used():
    assert summarised([*turns(*[100] * 11), question()]) == [100] * 8


def test_a_summary_waits_for_three_turns():
    assert summarised([*turns(600, 600), question()]) == []
    assert summarised([*turns(900, 100, 100, 100), question()]) == [900, 100, 100]


def test_a_summary_waits_until_it_replaces_enough_tokens():
    assert summarised([*turns(40, 40, 40), question()], fixed=990) == []
    assert summarised([*turns(50, 50, 50), question()], fixed=990) == [50, 50, 50]


def test_one_turn_with_a_long_tool_loop_is_worth_a_summary():
    assert summarised([question(), *(Step(150) for _ in range(8)), question()]) == [150] * 8


def test_the_turn_that_the_user_answers_is_summarised_only_if_it_does_not_fit():
    assert summarised([*turns(100, 100, 100, 900), question()]) == [100, 100, 100]
    assert summarised([*turns(100, 100, 100, 1_100), question()]) == [100, 100, 100, 1_100]


def test_that_turn_is_like_any_other_once_the_model_has_replied():
    assert summarised([*turns(100, 100, 100, 900), question(), Step(10)]) == [100, 100, 100, 900]


def test_the_newest_question_and_the_last_step_are_never_summarised():
    assert summarised([question(7), Step(100), Step(100), Step(100), Step(900)]) == [100, 100, 100]


def test_no_summary_is_paid_for_if_the_last_step_alone_passes_the_watermark():
    assert summarised([question(7), Step(100), Step(100), Step(100), Step(2_000)]) == []


def test_the_newest_question_is_never_trimmed():
    assert left_after_trim([*turns(100), question(2_000)]) == 2_000
