"""A report of several workers' calls must read as one worker's would."""

import random

import pytest

from histwatch._measure.replay import is_partial, replay
from support.changed import replace
from support.dialogue import SYSTEM, Chat, Worker, summarising, system, window, words

POLICIES = {"append": lambda history: history, "window": window(7), "summary": summarising(12)}
SYSTEM_PROMPTS = {
    "fixed": lambda rng: SYSTEM["content"],
    "documents": lambda rng: f"{SYSTEM['content']}\n\nRelevant documents:\n{words(rng.choice([200, 1500]))}",
    "unmarked documents": lambda rng: f"{SYSTEM['content']}\n\n{words(rng.choice([400, 1500]))}",
}


def alone_and_shared(policy, system_prompt, workers):
    rng = random.Random(1)
    prompts = {turn: [system(SYSTEM_PROMPTS[system_prompt](rng))] for turn in range(1, 25)}
    chat = Chat(Worker(limit=20_000), POLICIES[policy], prompts.get, id="a")
    pool = [Worker(limit=20_000) for _ in range(workers)]
    shared = []
    for turn, prompt in prompts.items():
        chat.say(40, 60)
        shared.append(pool[turn % workers].send([*prompt, *chat.history[:-1]], chat.history[-1], id="a"))
    return chat.records, shared


@pytest.mark.parametrize("workers", [4, 24])
@pytest.mark.parametrize("system_prompt", SYSTEM_PROMPTS)
@pytest.mark.parametrize("policy", POLICIES)
def test_several_workers_give_the_shape_slope_and_compactions_of_one(policy, system_prompt, workers):
    alone, shared = alone_and_shared(policy, system_prompt, workers)
    assert is_partial(shared) and not is_partial(alone)
    replayed = replay(shared)
    assert [call.turn for call in replayed] == [call.turn for call in alone]
    assert [bool(call.compaction) for call in replayed] == [bool(call.compaction) for call in alone]
    assert replayed[-1].growth.shape == alone[-1].growth.shape
    assert replayed[-1].growth.per_call == pytest.approx(alone[-1].growth.per_call, rel=0.05)


def test_a_recording_with_no_passing_tokens_still_leaves_documents_out_of_the_slope():
    alone, shared = alone_and_shared("append", "documents", 24)
    older = [replace(call, passing_tokens=None, system_prompt_tokens=None, room_left=None) for call in shared]
    last = replay(older)[-1]
    assert last.growth.per_call == pytest.approx(alone[-1].growth.per_call, rel=0.05)
    assert last.forecast.calls_left == pytest.approx(alone[-1].forecast.calls_left, rel=0.05)


def test_a_turn_that_the_replay_changes_has_the_basis_of_its_count():
    _, shared = alone_and_shared("window", "fixed", 24)
    assert {call.turn_basis for call in replay(shared)} == {"followed"}
    assert {call.turn_basis for call in replay(shared[8:])} == {"visible"}


def test_a_turn_that_the_app_gave_is_kept():
    _, shared = alone_and_shared("append", "fixed", 4)
    given = [replace(call, turn=turn // 2, turn_basis="given") for turn, call in enumerate(shared, 80)]
    assert [(c.turn, c.turn_basis) for c in replay(given)] == [(c.turn, "given") for c in given]
