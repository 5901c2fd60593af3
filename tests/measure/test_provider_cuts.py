"""The app resends its whole history, and the provider shortens it."""

import pytest

from histwatch._formats import messages, responses
from histwatch._model import Scope
from histwatch._report.conversations import group
from histwatch._report.gate import Gate
from support.dialogue import MODEL, Worker, tokens, user, words

TRIGGER = 3_000


def size(value):
    if isinstance(value, dict):
        return sum(size(value[key]) for key in ("content", "text") if key in value) + 4 * ("role" in value)
    return tokens(value) if isinstance(value, str) else sum(map(size, value))


def send(worker, wire, request, reply):
    request = wire.FORMAT.parse_request({"model": MODEL, **request})
    return worker.analyzer.analyse(request, wire.FORMAT.parse_reply(reply), Scope("chat", "explicit"))


def anthropic_reply(blocks, usage, **rest):
    return {"type": "message", "role": "assistant", "content": blocks, "usage": usage, **rest}


def edits(kind):
    return {"edits": [{"type": kind, "trigger": {"type": "input_tokens", "value": TRIGGER}}]}


def tool_use(number):
    return {"type": "tool_use", "id": f"call_{number}", "name": "find", "input": {"page": number}}


def result_of(use):
    block = {"type": "tool_result", "tool_use_id": use["id"], "content": words(400)}
    return {"role": "user", "content": [block]}


def anthropic_compacts(*, in_tool_loop=False, summary=lambda: words(100), opening=None):
    worker = Worker(limit=4_000)
    history = [user(opening or 400)]
    shown_from = 0
    for number in range(24):
        blocks = [tool_use(number) if in_tool_loop else {"type": "text", "text": words(20)}]
        billed = size(history[shown_from:])
        if billed > TRIGGER:
            blocks.insert(0, {"type": "compaction", "content": summary()})
            billed = size(blocks[0])
            shown_from = len(history)
        request = {"messages": list(history), "context_management": edits("compact_20260112")}
        yield send(worker, messages, request, anthropic_reply(blocks, {"input_tokens": billed}))
        history += [
            {"role": "assistant", "content": blocks},
            result_of(blocks[-1]) if in_tool_loop else user(400),
        ]


def anthropic_clears_results():
    worker = Worker(limit=4_000)
    history = [user()]
    cleared = 0
    for number in range(24):
        if size(history) - cleared > TRIGGER:
            cleared = size(history[2:-2])
        applied = [{"type": "clear_tool_uses_20250919", "cleared_input_tokens": cleared}] if cleared else []
        use = tool_use(number)
        usage = {"input_tokens": size(history) - cleared}
        reply = anthropic_reply([use], usage, context_management={"applied_edits": applied})
        request = {"messages": list(history), "context_management": edits("clear_tool_uses_20250919")}
        yield send(worker, messages, request, reply)
        history += [{"role": "assistant", "content": [use]}, result_of(use)]


def openai_reply(output, billed):
    return {"object": "response", "id": words(3), "output": output, "usage": {"input_tokens": billed}}


def openai_message():
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": words(20)}]}


def openai_compacts(*, app_drops_older_items):
    """The call that compacts is billed for its whole prompt, so the fall shows on the next one."""
    worker = Worker(limit=4_200)
    history = []
    shown_from = 0
    for _ in range(24):
        history.append(user(400))
        billed = size(history[shown_from:]) + 100
        output = [openai_message()]
        if billed > TRIGGER:
            output.insert(0, {"type": "compaction", "id": "cmp", "encrypted_content": words(5)})
        request = {
            "input": history[shown_from:] if app_drops_older_items else list(history),
            "context_management": [{"type": "compaction", "compact_threshold": TRIGGER}],
        }
        yield send(worker, responses, request, openai_reply(output, billed))
        if billed > TRIGGER:
            shown_from = len(history)
        history += output


def openai_truncates(**settings):
    worker = Worker(limit=4_000)
    history = []
    for _ in range(24):
        history.append(user(400))
        reply = openai_reply([openai_message()], min(size(history), 3_900))
        yield send(worker, responses, {"input": list(history), **settings}, reply)
        history += reply["output"]


def codes(records):
    return {finding.code for record in records for finding in record.findings}


COMPACTING = {
    "anthropic compacts": anthropic_compacts,
    "anthropic compacts in a tool loop": lambda: anthropic_compacts(in_tool_loop=True),
    "anthropic clears results": anthropic_clears_results,
    "openai compacts": lambda: openai_compacts(app_drops_older_items=False),
    "openai compacts, and the app drops what is older": lambda: openai_compacts(app_drops_older_items=True),
}


@pytest.mark.parametrize("name", COMPACTING)
def test_each_fall_of_the_input_is_one_compaction_and_no_problem(name):
    records = list(COMPACTING[name]())
    falls = [n for n in range(1, len(records)) if records[n].input_tokens < records[n - 1].input_tokens]
    assert len(falls) >= 2
    assert [n for n, record in enumerate(records) if record.compaction] == falls
    assert (records[-1].growth.shape, records[-1].watermark) == ("sawtooth", TRIGGER)
    assert codes(records) == set()
    assert Gate(require_compaction=True).judge(group(records)).held


def test_truncation_that_was_asked_for_is_a_window():
    records = list(openai_truncates(truncation="auto"))
    assert records[-1].growth.shape == "flat"
    assert records[-1].compaction
    assert codes(records) == set()


def test_truncation_that_was_not_asked_for_is_no_compaction():
    records = list(openai_truncates())
    assert not any(record.compaction for record in records)
    assert "silent_truncation" in codes(records)


@pytest.mark.parametrize(
    ("summary", "found"), [("The order is ZK48PQ.", set()), ("An order.", {"dropped_facts"})]
)
def test_a_detail_is_looked_for_in_the_providers_summary(summary, found):
    records = anthropic_compacts(opening="My order is ZK48PQ.", summary=lambda: f"{summary} {words(90)}")
    assert codes(records) == found
