"""The demo's app: the real openai client, a scripted model behind it, and four ways to keep history."""

import importlib
import json
import secrets
from collections.abc import Callable
from typing import Any

import openai

from histwatch._cli import demo_script as script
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
_FARE_RULES = "fare_rules"

# openai 3 moved from httpx to httpx2, and a transport must come from the one that it uses.
_http = importlib.import_module(type(openai.DEFAULT_CONNECTION_LIMITS).__module__.partition(".")[0])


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
        tool = {"name": _FARE_RULES, "description": "The rules for changes and refunds.", "parameters": {}}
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
            for question, _ in script.EXCHANGES:
                tidy(self)
                self._turn += 1
                self._history.append({"role": "user", "content": question})
                while calls := self._ask().get("tool_calls"):
                    result = json.dumps(script.FARE_RULES)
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
            f"{script.RULES}\n\n## User profile\n{script.PROFILE}\n\n"
            f"Current state:\ntravellers: 2\nstage: {script.stage(self._turn)}{self._summary}"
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
        message: dict[str, Any] = {"role": "assistant", "content": script.EXCHANGES[self._turn - 1][1]}
        if body["messages"][0]["content"] == _SUMMARISE:
            message["content"] = " ".join(fact for turn, fact in script.FACTS.items() if turn <= self._turn)
        elif "tools" in body and self._turn == script.REFUND_TURN and body["messages"][-1]["role"] == "user":
            call = {"id": "call_1", "type": "function", "function": {"name": _FARE_RULES, "arguments": "{}"}}
            message = {"role": "assistant", "tool_calls": [call]}
        counter = counter_for(MODEL, "chat", "estimate")
        sent = count_request(chat.FORMAT.parse_request(body), counter)
        said = counter.text(message.get("content", ""))
        choice = {"index": 0, "message": message, "finish_reason": "stop" if said else "tool_calls"}
        usage = {"prompt_tokens": sent, "completion_tokens": said, "total_tokens": sent + said}
        return _http.Response(200, json={"model": MODEL, "choices": [choice], "usage": usage})
