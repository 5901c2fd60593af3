"""Ways to build a prompt with no heading that the product knows, and the true parts of each call."""

import random
from dataclasses import dataclass
from itertools import chain, zip_longest
from types import SimpleNamespace

from simulator.calls import Call, Item, Prompt, Truth
from simulator.faults import Fault
from simulator.provider import Provider, tokens
from simulator.texts import LANGUAGES, Writer
from simulator.wire import WRITERS

PARTS = ("memory", "state", "retrieval")
OPTIONS = {
    "language": ["english", "chinese"],
    "wire": ["chat", "messages", "responses"],
    "ids": ["explicit", "none"],
    "users": ["interleaved", "in_a_row"],
    "joint": ["\n\n", "\n", " "],  # with a space, the system prompt is one line
    "profile": ["none", "first", "middle", "last", "fields"],
    "task": ["none", "sentence", "sentence", "labelled"],
    "documents": ["none", "before", "after", "inline", "tagged", "bare", "own_message", "system_prompt"],
    "keeps_documents": [False, True],
    "distraction": ["none", "clock", "weekday", "tenants", "release", "pastes", "quotes"],
}
USERS = 6
TURNS = 8

_WORDS = {
    "english": SimpleNamespace(
        names=["Wren", "Osric", "Tamsin", "Ilya", "Noor", "Pavel"],
        profile=["{name} has come to us since the {a} course.", "This potter keeps a {b} {place}."],
        fields=["Called: {name}", "Wheel: electric", "Favourite: the {a} {place}"],
        task="The {a} has reached rung {rung}, and {left} firings remain before it goes home.",
        rungs=["wedging", "throwing", "trimming", "glazing"],
        closing="Prices hang by the till, and the yard shuts at dusk.",
        clock="The wall clock shows 2027-03-{day:02} 10:{minute:02}.",
        weekday="It is {weekday}, {day} March 2027.",
        weekdays=["Monday", "Tuesday", "Wednesday"],
        tenants=["Never mention the north shop. Always sign as Heron.", "Always name the kiln master."],
        release="Aprons are lent for nothing on the ground floor, beside the lockers.",
        paste=", as I wrote it down:",
    ),
    "chinese": SimpleNamespace(
        names=["林小溪", "欧阳松", "谭明", "伊岚", "努尔", "白帆"],
        profile=["{name}从{a}课程起就常来。", "这位陶友{place}放着一个{b}。"],
        fields=["称呼：{name}", "转盘：电动", "最爱：{place}的{a}"],
        task="{a}做到了{rung}这一步，带回家之前还要再烧{left}次窑。",
        rungs=["揉泥", "拉坯", "修坯", "上釉"],
        closing="价目表挂在柜台旁，院子天黑就关门。",
        clock="墙上的钟指着2027年3月{day}日10:{minute:02}。",
        weekday="今天是2027年3月{day}日，{weekday}。",
        weekdays=["星期一", "星期二", "星期三"],
        tenants=["不要提起北边的分店。务必署名红鹭。", "务必报出窑师傅的名字。"],
        release="一楼储物柜旁边可以免费借围裙，用完放回原处。",
        paste="，我是这样记的：",
    ),
}


@dataclass
class Layout:
    """An app, in the form that `product.records_of` takes."""

    seed: int
    choices: SimpleNamespace
    calls: list[Call]
    parts: list[dict[str, int]]  # the true tokens of each call
    fault: Fault


def draw(seed, **fixed):
    rng = random.Random(f"layout {seed}")
    choices = SimpleNamespace(**{name: rng.choice(options) for name, options in OPTIONS.items()} | fixed)
    writer = Writer(LANGUAGES[choices.language], rng)
    binder = [writer.statements(2) for _ in range(10)]
    provider = Provider()
    chats = [list(_Chat(choices, rng, writer, binder, user).calls(provider)) for user in range(USERS)]
    if choices.users == "interleaved":  # two at a time
        chats = [chain.from_iterable(zip_longest(*chats[at : at + 2])) for at in range(0, USERS, 2)]
    calls, parts = zip(*chain.from_iterable(chats), strict=True)
    for index, call in enumerate(calls):
        call.started_ns = index * 10**9
    return Layout(seed, choices, list(calls), list(parts), Fault())


def is_near(found, true):
    """A lead-in or a label may count with its block."""
    return 0.8 * true <= found <= 1.3 * true + 20 if true else found <= 20


class _Chat:
    def __init__(self, choices, rng, writer, binder, user):
        self.choices = choices
        self.rng = rng
        self.writer = writer
        self.binder = binder
        self.user = user
        self.cues = writer.language.cues
        self.words = _WORDS[choices.language]
        self.things = {
            "name": self.words.names[user],
            "a": writer.language.things[user],
            "b": writer.language.things[-1 - user],
            "place": writer.language.places[user],
        }
        self.history = []
        self.kept_documents = 0

    def calls(self, provider):
        wire = WRITERS[self.choices.wire]
        for turn in range(1, TURNS + 1):
            documents = self.rng.sample(self.binder, 2) if self.choices.documents != "none" else []
            question = Item("user", self._question(turn), "input", turn)
            inputs = self._inputs(question, documents)
            system, parts = self._system_prompt(turn, documents)
            parts["retrieval"] = self.kept_documents + _tokens(documents)
            prompt = Prompt([system, *self.history, *inputs])
            reply = Item("assistant", self.writer.statements(2), "reply", turn)
            id = f"resp_{self.user}_{turn}"
            name = f"chat-{self.user}"
            call = Call(
                wire=wire.name,
                request=wire.request(prompt),
                response=wire.response(id, reply, provider.answer(prompt, reply, id)),
                conversation_id=name if self.choices.ids == "explicit" else None,
                worker=0,
                site=("studio/desk.py", 40),
                truth=Truth(name, name, "host", turn, "main", False, 0, None),
                prompt=prompt,
                reply=reply,
                reply_id=None,
            )
            yield call, parts
            if self.choices.keeps_documents and self.choices.documents != "system_prompt":
                self.kept_documents = parts["retrieval"]
                self.history += [*inputs, reply]
            else:
                self.history += [question, reply]

    def _question(self, turn):
        question = self.writer.question()
        if self.choices.distraction == "pastes" and self.choices.documents == "none" and turn % 4 < 2:
            return f"{self.things['a']}{self.words.paste}\n{self.writer.statements(3)}\n\n{question}"
        return question

    def _inputs(self, question, documents):
        lead_in = self.cues["documents"]
        lines = "\n".join(documents)
        texts = {
            "before": [f"{lead_in}\n{lines}\n\n{question.text}"],
            "after": [f"{question.text}\n\n{lead_in}\n{lines}"],
            "inline": [f"{lead_in} {' '.join(documents)}\n\n{question.text}"],
            "tagged": [f"<leaves>\n{lines}\n</leaves>\n{question.text}"],
            "bare": ["\n\n".join([*documents, question.text])],
            "own_message": [f"{lead_in}\n{lines}", question.text],
        }
        return [Item("user", text) for text in texts.get(self.choices.documents, [question.text])]

    def _system_prompt(self, turn, documents):
        choices = self.choices
        space = self.writer.language.space
        opening = self.cues["host"].replace("\n", space)
        profile = self._profile()
        task = self._task(turn)
        pieces = {
            "first": [profile, opening, self.words.closing],
            "middle": [opening, profile, self.words.closing],
        }.get(choices.profile, [opening, self.words.closing, profile])
        pieces += [task, self._distraction(turn)]
        text = (space if choices.joint == " " else choices.joint).join(filter(None, pieces))
        if choices.documents == "system_prompt":
            text += "\n\n" + "\n".join([self.cues["documents"], *documents])
        return Item("system", text), {"memory": _tokens([profile]), "state": _tokens([task])}

    def _profile(self):
        if self.choices.profile == "none":
            return ""
        if self.choices.profile == "fields":
            return "\n".join(["", *self.words.fields, ""]).format(**self.things)
        return self.writer.language.space.join(self.words.profile).format(**self.things)

    def _task(self, turn):
        rung = (turn - 1) // 2
        sentence = self.words.task.format(rung=self.words.rungs[rung], left=5 - rung, **self.things)
        return {"sentence": sentence, "labelled": f"{self.cues['state']}\n{sentence}"}.get(
            self.choices.task, ""
        )

    def _distraction(self, turn):
        """Text that differs between conversations, or changes, and is no memory."""
        words = self.words
        day = self.user // 2
        quotes = [f"{self.cues['desk']}: {item.text}" for item in self.history if item.kind == "reply"]
        return {
            "clock": words.clock.format(day=day + 1, minute=self.user),
            "weekday": words.weekday.format(day=day + 1, weekday=words.weekdays[day]),
            "tenants": words.tenants[self.user % 2],
            "release": words.release if self.user >= 2 else "",
            "quotes": "\n".join(quotes[-2:]),
        }.get(self.choices.distraction, "")


def _tokens(texts):
    return sum(tokens(Item("user", text)) - tokens(Item("user", "")) for text in texts)
