import base64
import struct
from functools import partial

import pytest

from histwatch._findings import evidence_of
from histwatch._measure.room import room_left_of
from histwatch._model import Reply
from histwatch._report.conversations import group
from histwatch.history import trim
from support.dialogue import Chat, Worker, assistant, user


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


@pytest.mark.parametrize(
    ("model", "reserves"),
    [
        ("claude-haiku-4-5", False),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", False),
        ("claude-sonnet-5", False),
        ("claude-opus-4-1", True),
        ("claude-sonnet-4-20250514", True),
        ("claude-3-7-sonnet-20250219", True),
        ("openrouter/anthropic/claude-haiku-4.5", True),
        ("house-model", True),
    ],
)
def test_only_claude_from_version_4_5_on_reserves_no_room_for_its_reply(model, reserves):
    worker = Worker()
    worker.analyzer.models.declare_limits({model: 200_000})
    record = worker.send([user()], usage=lambda _: 150_000, model=model, max_tokens=64_000)
    assert ("output_squeezed" in codes(record)) == reserves
    assert record.room_left == (0 if reserves else 50_000)


def test_a_server_that_refuses_claudes_large_reply_does_reserve_room():
    refusal = Reply(error="400", overflow=True)
    record = Worker().send([user(2_000)], reply=refusal, model="claude-haiku-4-5", max_tokens=199_000)
    assert "output_squeezed" in codes(record)


@pytest.mark.parametrize(("model", "is_cut"), [("claude-haiku-4-5", False), ("claude-opus-4-1", True)])
def test_trim_reserves_the_same_room_as_the_findings(model, is_cut):
    messages = [user(3_000), assistant(3_000), user()]
    assert (trim(messages, model=model, max_tokens=116_000) != messages) == is_cut


def test_a_served_call_disproves_a_listed_limit_until_a_refusal_confirms_it():
    worker = Worker()
    send = partial(worker.send, [user()], model="gpt-5")
    assert send(usage=lambda _: 260_000).window_limit == 272_000
    assert send(usage=lambda _: 280_000).window_limit is None
    later = send(usage=lambda _: 260_000)
    assert (later.window_limit, later.findings) == (None, ())
    assert send(reply=Reply(error="400", overflow=True, limit=272_000)).window_limit == 272_000


def test_a_served_call_does_not_disprove_a_declared_limit():
    record = Worker(limit=1_000).send([user()], usage=lambda _: 1_500)
    assert (record.window_limit, codes(record)) == (1_000, {"near_limit"})


@pytest.mark.parametrize("usage", [None, lambda messages: 25 * len(messages)])
def test_a_guess_at_what_pictures_cost_accuses_nobody(usage):
    header = base64.b64encode(b"\x89PNG" + bytes(12) + struct.pack(">II", 1_500, 1_500) + bytes(12)).decode()
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{header}"}}
    chat = Chat(Worker(limit=5_000), usage=usage).talk(2)
    assert chat.say([picture] * 3).findings == ()


def codes(record):
    return {finding.code for finding in record.findings}


def test_a_report_withdraws_the_findings_about_a_limit_that_was_disproved():
    chat = Chat(Worker(), model="gpt-4o", usage=lambda messages: 20_000 * len(messages)).talk(4)
    assert "near_limit" in chat.findings
    assert group(chat.records)[0].findings == []
