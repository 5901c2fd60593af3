"""Scripted conversations for an Analyzer, with no client and no tracer."""

import functools
import random
import re
from itertools import count

import tiktoken

from histwatch._engine.analyzer import Analyzer
from histwatch._formats import chat
from histwatch._model import Reply, Scope
from histwatch._prompt.marks import Marks
from histwatch._settings import Settings
from histwatch._tokens import vocabulary

WORDS = re.findall(
    r"\w+",
    "garden seed water light stone river maple cloud window table paper letter market winter summer "
    "bridge candle forest island engine basket silver yellow gentle narrow early travel answer",
)
MODEL = "house-model"
rng, _ids = random.Random(1), count(1)


def words(n):
    """About n tokens of text that no other call returns."""
    return " ".join(rng.choices(WORDS, k=n))


def system(text):
    return {"role": "system", "content": text}


def user(text=20):
    return {"role": "user", "content": words(text) if isinstance(text, int) else text}


def assistant(text=20):
    return {"role": "assistant", "content": words(text) if isinstance(text, int) else text}


def tool_call(name="look_up", id=None):
    function = {"name": name, "arguments": f'{{"query": "{words(3)}"}}'}
    call = {"id": id or f"call_{next(_ids):020}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def tool_result(call, size=30):
    return {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": words(size)}


@functools.cache
def tokens(text):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


def billed(messages):
    calls = [c["function"] for m in messages for c in m.get("tool_calls", ())]
    texts = (
        [m["content"] or "" for m in messages] + [c["name"] for c in calls] + [c["arguments"] for c in calls]
    )
    return 3 + 4 * len(messages) + sum(map(tokens, texts))


SYSTEM = system("You advise customers of a garden centre.\nBe brief, and never guess a price.")
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]


class Worker:
    """One process's analysis."""

    def __init__(self, limit=None, reads_a_log=False, **settings):
        assert vocabulary.wait(30)
        self.marks = Marks()
        limits = {MODEL: limit} if limit else {}
        self.analyzer = Analyzer(
            Settings().updated(context_limits=limits, **settings), self.marks, reads_a_log
        )

    def send(self, messages, answer=None, *, id=None, side=None, usage=billed, reply=None, at=0, **body):
        request = chat.FORMAT.parse_request({"model": MODEL, "messages": messages, **body})
        said = (chat.FORMAT.parse_item(answer),) if answer else ()
        reply = reply or Reply(said, input_tokens=usage and usage(messages))
        scope = Scope(id, "explicit" if id else "inferred", side=side)
        return self.analyzer.analyse(request, reply, scope, at)


class Chat:
    """An app's side of one conversation. `policy` edits the history before each call."""

    def __init__(self, worker, policy=lambda history: history, head=lambda turn: [SYSTEM], **options):
        self.worker, self.policy, self.head, self.options = worker, policy, head, options
        self.history, self.records, self.turn = [], [], 0

    def say(self, text=20, answer=20):
        self.turn += 1
        return self.call(user(text), answer if isinstance(answer, dict) else assistant(answer))

    def call(self, message, answer):
        self.history = self.policy([*self.history, message])
        self.records.append(self.worker.send([*self.head(self.turn), *self.history], answer, **self.options))
        self.history = [*self.history, answer]
        return self.records[-1]

    def use_tool(self, size=30, rounds=1):
        call = tool_call()
        self.say(answer=call)
        for left in reversed(range(rounds)):
            result, call = tool_result(call, size), tool_call() if left else assistant()
            self.call(result, call)
        return self.records[-1]

    def talk(self, turns, size=20):
        for _ in range(turns):
            self.say(size, size)
        return self

    last = property(lambda self: self.records[-1])
    ids = property(lambda self: {record.conversation_id for record in self.records})
    turns = property(lambda self: [record.turn for record in self.records])
    findings = property(lambda self: {f.code for record in self.records for f in record.findings})


def window(size):
    def keep_last(history):
        kept = history[-size:]
        return kept[next(i for i, m in enumerate(kept) if m["role"] != "tool") :]

    return keep_last


def summarising(above, keep=3, label="Summary of the conversation so far: "):
    return lambda history: (
        [user(label + words(20)), *window(keep)(history)] if len(history) > above else history
    )
