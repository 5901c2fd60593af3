"""ShareGPT, in which many fine-tuning data sets are kept: each message has `from` and `value`."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from histwatch._formats.logged_messages import chat_tool
from histwatch._formats.logged_values import decoded, first
from histwatch._formats.values import elements, fields, json_text, string
from histwatch._logs import chat_logs
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._record import CallRecord

# The names in ShareGPT's own data, and those that LLaMA-Factory, Axolotl and Hermes add.
_ROLES = {
    "system": "system",
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant", "chatgpt", "bing", "bard", "model"), "assistant"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
    **dict.fromkeys(("observation", "tool", "function", "function_response", "tool_response"), "result"),
}


class ShareGpt(Source):
    description = "ShareGPT"
    has_times = False
    order = 60

    def recognises(self, value: Any) -> bool:
        return any(fields(turn).keys() >= {"from", "value"} for turn in _turns_in(value)[:1])

    def goes_on_with(self, value: Any) -> bool:
        """The published data sets have a few conversations with no messages."""
        return fields(value).get("conversations") == []

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        for value in values:
            items = _chat_items(_turns_in(value))
            if not items:
                continue
            holder = fields(value)
            if system := string(holder.get("system")):
                items.insert(0, {"role": "system", "content": system})
            tools = [chat_tool(fields(tool)) for tool in elements(decoded(holder.get("tools")))]
            body = {key: holder.get(key) for key in ("id", "conversation_id", "model")}
            self.reading.chat_logs.add_saved(body | {"messages": items, "tools": tools})
        return iter(())


def _turns_in(value: Any) -> Sequence[Any]:
    return elements(first(value, *chat_logs.MESSAGE_KEYS) if isinstance(value, dict) else value)


def _chat_items(turns: Sequence[Any]) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    open_calls: deque[str] = deque()
    for number, turn in enumerate(map(fields, turns), 1):
        role = _ROLES.get(string(turn.get("from")).lower().replace("-", "_"))
        if role is None or "value" not in turn:
            raise ValueError(
                f'message {number} needs a "value", and a "from" that is one of {", ".join(_ROLES)}'
            )
        text = json_text(turn["value"])
        if role == "call":
            open_calls.append(f"call_{number}")
            items.append({"role": "assistant", "tool_calls": [_tool_call(open_calls[-1], text)]})
        elif role == "result":
            if not open_calls and items and items[-1]["role"] == "assistant":
                # The call is written in the reply's text. A result with no call would look like a fault.
                open_calls.append(f"call_{number}")
                items[-1]["tool_calls"] = [_tool_call(open_calls[-1], "")]
            if open_calls:
                items.append({"role": "tool", "tool_call_id": open_calls.popleft(), "content": text})
            elif items and items[-1]["role"] == "tool":
                items[-1]["content"] += f"\n{text}"
            else:
                items.append({"role": "user", "content": text})
        else:
            items.append({"role": role, "content": text})
    return items


def _tool_call(call_id: str, text: str) -> dict[str, Any]:
    call = fields(decoded(text))
    function = {"name": string(call.get("name")), "arguments": json_text(call.get("arguments", text))}
    return {"id": call_id, "type": "function", "function": function}


SOURCE = ShareGpt
