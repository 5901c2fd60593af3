"""Calls for the report's tests, from scripted chats put through the real analysis."""

import json

from histwatch._engine.analyzer import Analyzer
from histwatch._formats import chat
from histwatch._model import Reply, Scope
from histwatch._prompt.marks import Marks
from histwatch._settings import Settings
from histwatch._sinks import attributes, recording

START_NS = 1_772_000_000 * 10**9
SYSTEM_TOKENS, TOKENS_A_MESSAGE = 100, 50
SYSTEM = {"role": "system", "content": "You help with travel plans. " * 16}


def say(role, turn):
    return {"role": role, "content": f"This is what the {role} has to say at step {turn}. " + "word " * 33}


def window(history):
    return history[-7:]


def compacted(history):
    return history[-3:] if len(history) > 16 else history


def play(name="chat", turns=12, keep=list, workers=1, model="gpt-4o", **settings):
    """A chat that is billed 100 tokens more with each turn kept. The workers take its calls in rotation."""
    analyzers = [Analyzer(Settings(tokenizer="estimate", **settings), Marks()) for _ in range(workers)]
    history, calls = [], []
    for turn in range(1, turns + 1):
        history = keep([*history, say("user", turn)])
        request = chat.FORMAT.parse_request({"model": model, "messages": [SYSTEM, *history]})
        tokens = SYSTEM_TOKENS + TOKENS_A_MESSAGE * len(history)
        history.append(say("assistant", turn))
        reply = Reply(
            (chat.FORMAT.parse_item(history[-1]),), input_tokens=tokens, output_tokens=TOKENS_A_MESSAGE
        )
        times = (START_NS + turn * 10**9, (300 + tokens // 10) * 10**6)
        calls.append(analyzers[turn % workers].analyse(request, reply, Scope(name, "explicit"), *times))
    return calls


def lines(calls):
    return "".join(json.dumps(recording.to_json(call), separators=(",", ":")) + "\n" for call in calls)


def record(path, *conversations):
    path.write_text("".join(map(lines, conversations)))
    return str(path)


def jaeger_trace(call, service="shop"):
    """As Jaeger returns a span that came over Zipkin, where every value is text."""
    tags = [{"key": k, "type": "string", "value": str(v)} for k, v in attributes.to_attributes(call).items()]
    span = {"startTime": call.started_ns // 1000, "duration": call.duration_ns // 1000, "processID": "p1"}
    spans = [{**span, "tags": tags, "logs": []}, {**span, "operationName": "GET /chat", "tags": None}]
    return {"spans": spans, "processes": {"p1": {"serviceName": service}}}
