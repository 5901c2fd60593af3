"""The demo's app: a made-up chat with a railway's assistant, a scripted model, four ways to keep history."""

import importlib
import json
import secrets
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import openai

from histwatch._engine import runtime as _runtime
from histwatch._formats import chat
from histwatch._guard import logger
from histwatch._instrument import instrument, uninstrument
from histwatch._record import CallRecord
from histwatch._scope import conversation, side_call
from histwatch._tokens.counter import count_request, counter_for

MODEL = "scripted-model"
WINDOW = 4096
_WATERMARK = 650
_WINDOW_MESSAGES = 8
_SUMMARISE = "Summarise this conversation. Keep every number and address."
_TOOL_NAME = "fare_rules"

# openai 3 moved from httpx to httpx2, and a transport must come from the one that it uses.
_http = importlib.import_module(type(openai.DEFAULT_CONNECTION_LIMITS).__module__.partition(".")[0])

_RULES = """You are the booking assistant of a railway. Help the customer plan, book and change journeys.
Quote prices in euros, with taxes. Confirm the date, the train and the total before you charge a card.
Never promise a connection of under ten minutes. Look up the fare rules when you are asked about refunds.
If you cannot help, offer a call from the service desk. Keep to three sentences."""

_PROFILE = """Travels to Italy twice a year, usually with a partner and a folding bicycle.
Holds a half-fare card. Prefers the quiet coach and a table seat. Vegetarian.
Last spring a connection in Milan was missed, and the fare was refunded."""

# What the customer says, and what the scripted model answers.
EXCHANGES = (
    (
        "Hello! Two of us would like to go from Zurich to Florence by train in the second week of May.",
        "With pleasure. The trip takes about six hours with one change in Milan, and there is a departure "
        "every two hours from early morning. Which day would suit you?",
    ),
    (
        "Tuesday, if we can. My railcard number is HF-4471902, and you can reach me at mara@example.com.",
        "Thank you, I have found the card and it is valid until November. It halves your own fare as far "
        "as the border, while your companion pays the full fare.",
    ),
    (
        "We would rather not get up at dawn. What leaves after eight and still gets us there for lunch?",
        "The 08:33 reaches Milan at 11:50, and the fast train from there arrives in Florence at 14:04. "
        "That makes it a late lunch, but many places near the station serve until three.",
    ),
    (
        "How long do we have in Milan? Last time we ran the length of the station and still missed it.",
        "You would have twenty minutes, and both trains use the main hall. If you want more slack, the "
        "next train leaves half an hour later and costs the same.",
    ),
    (
        "Let's take the later one then. I would sooner drink a coffee than run with all our luggage.",
        "Good choice: that gives you fifty minutes in Milan and has you in Florence at 14:34. There is a "
        "coffee bar on the platform level, so you need not take the stairs.",
    ),
    (
        "What would that cost for both of us in second class, and how much more would first class be?",
        "Second class comes to 168 euros for the two of you, seats included. First class is 241 euros, "
        "with wider seats and a drink served on the Italian leg.",
    ),
    (
        "Second is fine. Can we sit together at a table, somewhere quiet? I have some work to finish.",
        "Yes, I am holding two window seats that face each other in the quiet coach on both trains. Each "
        "has a power socket, though the signal drops in the long tunnel.",
    ),
    (
        "I am bringing my folding bicycle again. Does it need a ticket or a reservation of its own?",
        "Not if it is folded and in a bag, because it then counts as ordinary luggage. The racks at the "
        "end of your coach are large enough, and you can see them from your seats.",
    ),
    (
        "Our plans could still change. What happens if we have to cancel, or want to go a day later?",
        "Under the fare rules you can change the date free of charge until the day before you leave. If "
        "you cancel instead, you get the price back less a fifth.",
    ),
    (
        "That sounds fair. Is there anything to eat on board, or should we bring our own sandwiches?",
        "The first train has a restaurant car with a vegetarian risotto and a few salads. The second has "
        "only a snack bar, so I would eat before you reach Milan.",
    ),
    (
        "Now for the way home. We were thinking of the Sunday, as late in the day as is sensible.",
        "The last good connection leaves Florence at 16:55 and is in Zurich at 22:27. A later one exists, "
        "but a delay would leave you in Milan for the night.",
    ),
    (
        "We will take the one before five. Could we stop in Bologna for a few hours on the way back?",
        "You can, with separate tickets for the two Italian legs, which adds 14 euros each. Leave "
        "Florence at 11:55 and you will have five hours in Bologna before the same train home.",
    ),
    (
        "Lovely, let's do that. Is there somewhere at the station to leave our bags and the bicycle?",
        "There is a staffed luggage office on the ground floor, open from seven until nine. It charges "
        "by the piece, and takes a folded bicycle as one piece.",
    ),
    (
        "Do we need our passports for this, or will the identity cards that we always carry be enough?",
        "For citizens of Switzerland or the European Union an identity card is enough. Keep it within "
        "reach, since officers sometimes walk through the train at the border.",
    ),
    (
        "Could you go over the whole trip once more, with the total, before I hand over any money?",
        "Out on Tuesday at 08:33, arriving at 14:34; back on Sunday at 11:55 with a stop in Bologna, "
        "arriving at 22:27. For two in second class the total is 364 euros.",
    ),
    (
        "All correct. Please charge the card that you have on file, the same one as last spring.",
        "The payment of 364 euros has gone through and all of your seats are confirmed. The tickets are "
        "in the app now, and a copy is on its way to your inbox.",
    ),
    (
        "My partner does not use the app. Will a printed ticket do, in case we get separated?",
        "Yes, a printed copy is just as valid, as long as the code on it can be scanned. Each of you has "
        "a page of your own in the file that I sent.",
    ),
    (
        "And if a train is late on the day, will someone tell us, or must we keep checking the boards?",
        "The app tells you of any delay over five minutes and of a change of platform. If you miss a "
        "connection through our fault, your tickets hold for the next train.",
    ),
    (
        "One more thing: my firm pays for the outward half. Can I have a separate invoice for that?",
        "Of course. I have made one invoice for your own outward journey and another for the rest, and "
        "you can add the firm's address to the first under your bookings.",
    ),
    (
        "That is everything, I think. Thank you, this was a good deal easier than it was last year.",
        "I am glad to hear it. I will send a reminder with your platforms on the evening before you "
        "leave. Have a wonderful time in Florence!",
    ),
)

_REFUND_TURN = 9
_STOPS = ("Zurich", "Lugano", "Milan", "Florence", "Bologna", "Milan", "Lugano", "Zurich")

# The whole tariff, where one line of it would have answered the question.
_FARE_RULES = [
    {
        "route": route,
        "fare": fare,
        "class": travel_class,
        "change": change,
        "refund": refund,
        "delay": "A quarter of the fare is paid back after one hour, and half after two.",
    }
    for route in map("-".join, pairwise(_STOPS))
    for travel_class in (1, 2)
    for fare, change, refund in (
        ("saver", "Not possible.", "None."),
        ("standard", "Free until the day before departure.", "The fare less a fifth."),
        ("flexible", "Free until departure.", "The whole fare."),
    )
]

# What the scripted model answers when it is asked for a summary: the facts known by each turn.
_FACTS = {
    1: "Two people go from Zurich to Florence in May.",
    2: "Railcard HF-4471902, contact mara@example.com.",
    5: "Out on Tuesday at 08:33.",
    7: "Second class, quiet coach, 168 euros.",
    12: "Back on Sunday at 11:55, by way of Bologna.",
    16: "Paid 364 euros.",
}


def play(record: str | None) -> list[CallRecord]:
    """Play the four conversations, and return their calls."""
    calls: list[CallRecord] = []
    run = secrets.token_hex(2)  # without it, a backend would join the conversations of two runs
    instrument(record=record, context_limits={MODEL: WINDOW}, tokenizer="estimate", auto_trim=False)
    _runtime.current().listeners.append(calls.append)
    logger.addFilter(_is_not_a_finding)
    try:
        _Chat().play(f"keeps-everything-{run}")
        _Chat(has_tool=True).play(f"pastes-a-document-{run}")
        _Chat().play(f"sliding-window-{run}", _Chat.slide)
        instrument(watermark=_WATERMARK)
        _Chat().play(f"summarises-{run}", _Chat.summarise)
    finally:
        uninstrument()
        _runtime.current().listeners.remove(calls.append)
        logger.removeFilter(_is_not_a_finding)
    return calls


def _is_not_a_finding(line: Any) -> bool:
    """The report shows the findings, so the log need not."""
    return not line.msg.startswith("histwatch found")


class _Chat:
    def __init__(self, has_tool: bool = False) -> None:
        tool = {"name": _TOOL_NAME, "description": "The rules for changes and refunds.", "parameters": {}}
        self._options: dict[str, Any] = (
            {"tools": [{"type": "function", "function": tool}]} if has_tool else {}
        )
        self._history: list[Any] = []
        self._summary = ""
        self._turn = 0
        self._last_size = 0
        self._client = openai.OpenAI(
            api_key="scripted",
            base_url="http://scripted.invalid/v1",
            http_client=_http.Client(transport=_http.MockTransport(self._model)),
        )

    def play(self, name: str, tidy: Callable[["_Chat"], None] = lambda _: None) -> None:
        with conversation(name), self._client:
            for question, _ in EXCHANGES:
                tidy(self)
                self._turn += 1
                self._history.append({"role": "user", "content": question})
                while calls := self._ask().get("tool_calls"):
                    result = json.dumps(_FARE_RULES)
                    self._history.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": result})

    def slide(self) -> None:
        del self._history[:-_WINDOW_MESSAGES]

    def summarise(self) -> None:
        if self._last_size < _WATERMARK:
            return
        transcript = "\n".join([self._summary, *(f"{m['role']}: {m['content']}" for m in self._history[:-2])])
        messages: list[Any] = [
            {"role": "system", "content": _SUMMARISE},
            {"role": "user", "content": transcript},
        ]
        with side_call():
            summary = self._client.chat.completions.create(model=MODEL, messages=messages).choices[0].message
        self._summary = f"\n\n<conversation_summary>{summary.content}</conversation_summary>"
        del self._history[:-2]

    def _ask(self) -> dict[str, Any]:
        system = (
            f"{_RULES}\n\n## User profile\n{_PROFILE}\n\n"
            f"Current state:\ntravellers: 2\nstage: {_stage(self._turn)}{self._summary}"
        )
        reply = self._client.chat.completions.create(
            model=MODEL, messages=[{"role": "system", "content": system}, *self._history], **self._options
        )
        self._last_size = reply.usage.prompt_tokens
        message: dict[str, Any] = reply.choices[0].message.model_dump(exclude_none=True)
        self._history.append(message)
        return message

    def _model(self, request: Any) -> Any:
        """The scripted model. It has no vocabulary, so it bills by histwatch's estimate."""
        body = json.loads(request.content)
        message: dict[str, Any] = {"role": "assistant", "content": EXCHANGES[self._turn - 1][1]}
        if body["messages"][0]["content"] == _SUMMARISE:
            message["content"] = " ".join(fact for turn, fact in _FACTS.items() if turn <= self._turn)
        elif "tools" in body and self._turn == _REFUND_TURN and body["messages"][-1]["role"] == "user":
            call = {"id": "call_1", "type": "function", "function": {"name": _TOOL_NAME, "arguments": "{}"}}
            message = {"role": "assistant", "tool_calls": [call]}
        counter = counter_for(MODEL, "chat", "estimate")
        sent = count_request(chat.FORMAT.parse_request(body), counter)
        said = counter.text(message.get("content", ""))
        choice = {"index": 0, "message": message, "finish_reason": "stop" if said else "tool_calls"}
        usage = {"prompt_tokens": sent, "completion_tokens": said, "total_tokens": sent + said}
        return _http.Response(200, json={"model": MODEL, "choices": [choice], "usage": usage})


def _stage(turn: int) -> str:
    if turn < 15:
        return "choosing trains"
    return "paying" if turn < 17 else "after the sale"
