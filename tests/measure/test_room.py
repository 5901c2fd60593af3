import pytest

from histwatch._findings import evidence_of
from histwatch._measure.room import room_left_of
from support.dialogue import Worker, user


@pytest.mark.parametrize(
    ("tokens", "reserved", "left", "evidence"),
    [
        (210_000, 128_000, 62_000, "and 128,000 reserved for output take 84% of the limit of 400,000."),
        (250_000, 1_000, 22_000, "250,000 input tokens take 92% of the limit of 272,000."),
        (150_000, 200_000, 50_000, "and 200,000 reserved for output take 88% of the limit of 400,000."),
    ],
)
def test_a_model_with_two_bounds_has_one_room_and_a_share_that_follows(tokens, reserved, left, evidence):
    record = Worker().send([user()], usage=lambda _: tokens, model="gpt-5", max_completion_tokens=reserved)
    assert record.room_left == room_left_of(record) == left
    (finding,) = record.findings
    assert evidence_of(finding).endswith(evidence)


def test_no_room_is_given_for_a_model_with_no_known_limit():
    assert room_left_of(Worker().send([user()])) is None
