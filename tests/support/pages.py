"""Calls that bring out every part of the report's page."""

import json

from histwatch._model import CallSite
from histwatch._record import Block, Finding, Parts, ToolUse
from histwatch._report.prompts import read_prompts
from support.calls import compacted, play, window
from support.changed import replace

HOSTILE = "</script><img src=x onerror=alert(1)><b>"
LONG_IDS = [f"{'x' * 100}{middle}{'x' * 95}" for middle in ("north", "south")]
SITE = CallSite("/srv/shop/chat.py", 42, "answer")
LOST = Finding("dropped_facts", "Turn 2 removed a detail.", "Keep it in state.")
TINY = {"gpt-4o": 990}
DAY_NS = 86_400 * 10**9


def with_fields(calls, **fields):
    return [replace(call, **fields) for call in calls]


def without_text(calls):
    return [
        replace(call, parts=Parts(other=call.input_tokens), message_count=0, largest=()) for call in calls
    ]


def with_tools(calls):
    """`search` is used, and `refund` never is."""
    tools = ToolUse(schemas={"search": 30, "refund": 20}, results={"search": 40}, called={"search": 1})
    return with_fields(calls, tools=tools)


def every_kind_of_chat():
    """105 conversations."""
    climbs = with_tools(with_fields(play("climbs", context_limits={"gpt-4o": 2000}), site=SITE))
    hostile = with_fields(play(HOSTILE, 4, model=HOSTILE), labels={"tenant": HOSTILE})
    hostile[-1] = replace(
        hostile[-1],
        largest=(Block(900, 7, "tool", "<b>x</b>"),),
        growth=replace(hostile[-1].growth, shape="step"),
    )
    turns = [1, 2, *[3] * 27, 4]
    calls = [
        *(replace(call, first_token_ms=100 + call.input_tokens / 10) for call in climbs),
        *(replace(call, findings=(LOST,) if call.turn == 2 else ()) for call in play("far")),
        *(
            replace(call, started_ns=call.started_ns + DAY_NS)
            for call in play("over", 18, context_limits=TINY)
        ),
        *play("compacts", 20, compacted, workers=4, watermark=900),
        *play("long", 700, window),
        *play("one call", 1),
        *without_text(play("no text", 6)),
        *(replace(call, turn=turn) for call, turn in zip(play("tool loops", 30), turns, strict=True)),
        *hostile,
    ]
    short = play(turns=7)
    for name in LONG_IDS:
        calls += with_fields(short, conversation_id=name)
    for number in range(94):
        labels = {"tenant": "北方" if number < 10 else "北方银行"}
        calls += with_fields(short, conversation_id=f"short-{number}", labels=labels)
    return calls


def prompts_of_far(folder):
    """The first three turns of the conversation `far`. The third leaves out the first."""
    messages = []
    for turn, question in enumerate((HOSTILE, "第 2 个问题", "And the third?"), 1):
        messages += [
            {"role": "user", "content": question},
            {"role": "assistant", "content": f"Answer {turn}."},
        ]
    log = folder / "log.json"
    log.write_text(json.dumps({"id": "far", "model": "gpt-4o", "messages": messages}))
    prompts = [
        replace(prompt, record=call, heading=replace(prompt.heading, input_tokens=call.input_tokens))
        for prompt, call in zip(read_prompts(str(log)), play("far", 3), strict=True)
    ]
    kept = prompts[-1].messages()[2:]
    return [*prompts[:-1], replace(prompts[-1], messages=lambda: kept)]
