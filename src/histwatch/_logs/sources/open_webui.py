"""The chats that Open WebUI exports: all of a user's, or a single one."""

from collections.abc import Iterator, Mapping
from typing import Any

from histwatch._formats import endings, usage
from histwatch._formats.logged_values import first, identifier, time_ns, with_counts
from histwatch._formats.values import elements, fields, name, string
from histwatch._logs.chat_trees import Branch, shown_branch, tool_call
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._model import Reply
from histwatch._printable import counted
from histwatch._record import CallRecord

# Older releases keep a reply's reasoning in its text, to show it, and take it out before they send it back.
_REASONING_START = '<details type="reasoning"'
_DETAILS_END = "</details>"


class OpenWebUiChats(Source):
    description = "an Open WebUI export"
    order = 60  # a chat also has a plain list of messages

    def recognises(self, value: Any) -> bool:
        return isinstance(fields(_chat_in(value).get("history")).get("messages"), dict)

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        summarised = 0
        for value in values:
            chat = _chat_in(value)
            history = chat["history"]
            messages = shown_branch(history["messages"], history.get("currentId"), "parentId")
            branch = Branch("open-webui")
            if system := string(fields(chat.get("params")).get("system") or chat.get("system")):
                branch.add([{"role": "system", "content": system}])
            for message in messages:
                _add(message, branch)
            has_totals = any(reply.input_tokens for reply in branch.replies.values())
            summarised += not has_totals and any(message.get("contextSummary") for message in messages)
            model = name(next(iter(elements(chat.get("models"))), None))
            yield from branch.calls(self.reading.chat_logs, identifier(value.get("id")), model)
        if summarised:
            warn(
                f"Open WebUI summarised {counted(summarised, 'chat')}, but the export does not say when, "
                "so the later calls are shown too large; turn on Usage for the model to get its totals"
            )


def _chat_in(value: Any) -> Mapping[str, Any]:
    return fields(fields(value).get("chat", value))


def _add(message: Mapping[str, Any], branch: Branch) -> None:
    role = message.get("role")
    if role != "assistant":
        branch.add([{"role": "system" if role == "system" else "user", "content": _with_pictures(message)}])
        return
    steps = _steps_in(message) or [
        {"role": role, "content": _without_reasoning(string(message.get("content")))}
    ]
    branch.add(steps, name(message.get("model")), time_ns(message.get("timestamp")))
    branch.end_latest_call(_reply_in(message))


def _with_pictures(message: Mapping[str, Any]) -> Any:
    text = string(message.get("content"))
    pictures = [file for file in map(fields, elements(message.get("files"))) if file.get("type") == "image"]
    parts = [{"type": "image_url", "image_url": {"url": picture.get("url")}} for picture in pictures]
    return [{"type": "text", "text": text}, *parts] if parts else text


def _without_reasoning(text: str) -> str:
    before, *blocks = text.split(_REASONING_START)
    return (before + "".join(block.partition(_DETAILS_END)[2] for block in blocks)).strip()


def _steps_in(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One reply holds a whole tool loop. A tool call that got no result is not sent back."""
    output = [fields(item) for item in elements(message.get("output"))]
    answered = [item.get("call_id") for item in output if item.get("type") == "function_call_output"]
    steps: list[dict[str, Any]] = []
    for item in output:
        kind = item.get("type")
        if kind == "function_call_output" and steps:
            result = _text_of(item.get("output"))
            steps.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": result})
        elif kind == "message" or (kind == "function_call" and item.get("call_id") in answered):
            if not steps or steps[-1]["role"] != "assistant":
                steps.append({"role": "assistant", "content": ""})
            steps[-1]["content"] += _text_of(item.get("content"))
            if kind == "function_call":
                call = tool_call(item.get("call_id"), item.get("name"), item.get("arguments"))
                steps[-1].setdefault("tool_calls", []).append(call)
    return steps


def _text_of(parts: Any) -> str:
    return string(parts) or "".join(string(fields(part).get("text")) for part in elements(parts))


def _reply_in(message: Mapping[str, Any]) -> Reply:
    """After a tool loop, `input_tokens` is the sum of its calls, and `prompt_tokens` is the last call's."""
    counts = fields(with_counts({"usage": message.get("usage") or message.get("info")})["usage"])
    last_call = {
        "prompt_tokens": first(counts, "prompt_tokens", "prompt_eval_count", "input_tokens"),
        "completion_tokens": first(counts, "completion_tokens", "eval_count", "output_tokens"),
    }
    is_sum = counts.get("input_tokens", last_call["prompt_tokens"]) != last_call["prompt_tokens"]
    read = usage.inclusive(last_call if is_sum else {**counts, **last_call})
    reply = read.reply((), model=None, id=None, finish_reasons=())
    if error := message.get("error"):
        return endings.with_error(reply, fields(error).get("content") or message.get("content"))
    return reply


SOURCE = OpenWebUiChats
