"""The `conversations.json` of ChatGPT's data export. It has neither token totals nor the system prompt."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from histwatch._formats.logged_values import first_identifier, time_ns
from histwatch._formats.values import elements, fields, name, string
from histwatch._logs.chat_trees import Branch, shown_branch, tool_call
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._record import CallRecord

# Custom instructions and memory are written as messages of the user and of the assistant.
_CONTEXT_KINDS = ("user_editable_context", "model_editable_context")
# A model's thoughts are under other keys. They are shown, but not sent back.
_TEXT_KEYS = ("text", "result", "user_profile", "user_instructions", "model_set_context")


class ChatGptExport(Source):
    description = "a ChatGPT export"
    order = 60

    def recognises(self, value: Any) -> bool:
        chat = fields(value)
        return isinstance(chat.get("mapping"), dict) and ("current_node" in chat or "create_time" in chat)

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        for chat in values:
            nodes = shown_branch(chat["mapping"], chat.get("current_node"), "parent")
            messages = [fields(node.get("message")) for node in nodes]
            conversation = first_identifier(chat, "conversation_id", "id")
            model = _model_in(chat, "default_model_slug")
            branch = _branch_of(messages, time_ns(chat.get("create_time")))
            yield from branch.calls(self.reading.chat_logs, conversation, model)


def _model_in(holder: Mapping[str, Any], key: str) -> str | None:
    model = name(holder.get(key))
    return None if model == "auto" else model


def _branch_of(messages: Sequence[Mapping[str, Any]], now_ns: int) -> Branch:
    branch = Branch("chatgpt")
    for message in messages:
        now_ns = time_ns(message.get("create_time")) or now_ns
        role = _role_of(message)
        parts = _parts_of(fields(message.get("content")))
        if not parts:
            continue
        if role == "tool":
            _add_result(parts, message, branch.items)
        else:
            model = _model_in(fields(message.get("metadata")), "model_slug")
            branch.add([{"role": role, "content": parts}], model, now_ns)
    return branch


def _role_of(message: Mapping[str, Any]) -> str:
    role = string(fields(message.get("author")).get("role"))
    is_context = fields(message.get("content")).get("content_type") in _CONTEXT_KINDS
    return role if role in ("user", "assistant", "tool") and not is_context else "system"


def _parts_of(content: Mapping[str, Any]) -> list[dict[str, Any]]:
    """In a voice chat the words are parts of their own. Pictures and sound are only named."""
    parts: list[dict[str, Any]] = []
    for part in (*elements(content.get("parts")), *map(content.get, _TEXT_KEYS)):
        if text := string(part) or string(fields(part).get("text")):
            parts.append({"type": "text", "text": text})
        elif fields(part).get("content_type") == "image_asset_pointer":
            parts.append({"type": "image_url", "image_url": {"url": fields(part).get("asset_pointer")}})
    return parts


def _add_result(parts: list[dict[str, Any]], message: Mapping[str, Any], items: list[dict[str, Any]]) -> None:
    """The export has no ids for tool calls: the assistant writes to a tool, which may answer many times."""
    if not items:
        items.append({"role": "system", "content": parts})
    elif items[-1]["role"] != "assistant":  # also the text of a file that the user gave
        items[-1]["content"] += parts
    else:
        id = f"call-{len(items)}"
        arguments = "".join(part.get("text", "") for part in items[-1]["content"])
        call = tool_call(id, fields(message.get("author")).get("name"), arguments)
        items[-1] = {"role": "assistant", "content": "", "tool_calls": [call]}
        items.append({"role": "tool", "tool_call_id": id, "content": parts})


SOURCE = ChatGptExport
