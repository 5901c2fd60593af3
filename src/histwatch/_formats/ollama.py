"""Ollama's own API. The messages are like those of chat, but tool calls and results need no ids."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from histwatch._formats import content, endings, options, readers
from histwatch._formats.protocol import Format
from histwatch._formats.usage import Usage
from histwatch._formats.values import (
    UNKNOWN_MODEL,
    count,
    elements,
    fields,
    json_text,
    name,
    set_fields,
    string,
)
from histwatch._model import Media, Message, Reply, Request, Server, ToolCall, ToolResult

_OWN_KEYS = ("images", "thinking", "tool_name")
# The server pairs calls and results by their order. Its client drops ids, and a result need not name its
# tool, so nothing else is on both sides.
_ANY_CALL = "call"


class Ollama(Format):
    name = "ollama"
    paths = ("/api/chat", "/api/generate")
    has_common_paths = True
    provider = "ollama"
    stream_framing = readers.JsonLines
    own_arguments = frozenset(("options", "format", "think"))

    def claims_body(self, body: Mapping[str, Any]) -> bool:
        """Many web apps have an /api/chat of their own. A request with no prompt only loads the model."""
        if not isinstance(body.get("model"), str):
            return False
        return bool(elements(body.get("messages")) or string(body.get("prompt")))

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        body = fields(body)
        settings = fields(body.get("options"))
        schema = fields(body.get("format"))
        items = list(elements(body.get("messages")))
        instructions = None
        if prompt := string(body.get("prompt")):  # /api/generate
            items = [{"role": "user", "content": prompt, "images": body.get("images")}]
            instructions = string(body.get("system")) or None
        return Request(
            api=self.name,
            model=name(body.get("model")) or UNKNOWN_MODEL,
            items=items,
            parse=self.parse_item,
            parse_tool=self.parse_tool,
            provider=provider or self.provider,
            instructions=instructions,
            tools=[set_fields(tool) for tool in elements(body.get("tools"))],
            max_output=count(settings.get("num_predict")) or None,
            stream=body.get("stream") is not False,
            server=server,
            # A schema only restricts the sampling. It is not in the prompt.
            structured_reply=bool(schema) or body.get("format") == "json",
            sampling=options.sampling(settings),
            limit=count(settings.get("num_ctx")) or None,
            server_sets_limit=True,
            has_unsent_prefix=bool(body.get("context")),  # the history of /api/generate, as token numbers
            results_follow_calls=False,
        )

    def parse_item(self, item: Any) -> Message:
        item = fields(item)
        role = content.role_of(item)
        said = content.read(item.get("content"), role)
        # The data is left out, because each model has its own price for an image.
        media = said.media + (Media("image"),) * len(elements(item.get("images")))
        if role == "tool":
            result = ToolResult(call_id=_ANY_CALL, text=said.text)
            return Message(role, tool_results=(result,), media=media, name=name(item.get("tool_name")))
        return Message(
            role,
            said.text,
            tool_calls=tuple(map(_tool_call, elements(item.get("tool_calls")))),
            media=media,
            opaque=said.opaque or bool(item.get("thinking")),  # Each model's template keeps or drops it.
        )

    def parse_reply(self, body: Any) -> Reply:
        events = Events()
        events.feed(body)
        return events.reply()

    def events(self) -> "Events":
        return Events()

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        return "role" in item and any(key in item for key in _OWN_KEYS)

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        has_other_content = any(item.get(key) for key in ("tool_calls", "images", "thinking"))
        return content.problem_with(item, needs_content=not has_other_content)


def _tool_call(value: object) -> ToolCall:
    function = fields(fields(value).get("function"))
    return ToolCall(
        id=_ANY_CALL,
        name=name(function.get("name")) or "",
        arguments=json_text(function.get("arguments")),
    )


class Events(readers.Events):
    """Each line has the shape of a whole reply. The last has the counts."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[ToolCall] = []
        self._has_thought = False
        self._last = Reply()

    def feed(self, event: object) -> bool:
        line = fields(event)
        message = fields(line.get("message"))
        self._text.append(string(message.get("content") or line.get("response")))
        self._calls += map(_tool_call, elements(message.get("tool_calls")))
        self._has_thought |= bool(message.get("thinking") or line.get("thinking"))
        self.has_content |= bool(self._text[-1] or self._calls or self._has_thought)
        if line.get("error"):
            self._last = endings.with_error(Reply(), line)
        elif line.get("done"):
            self._last = _ending(line)
        else:
            self._last.model = self._last.model or name(line.get("model"))
            return False
        return True

    def reply(self) -> Reply:
        if not self.has_content:
            return self._last
        said = content.read("".join(self._text), "assistant")
        opaque = said.opaque or self._has_thought
        message = Message("assistant", said.text, tool_calls=tuple(self._calls), opaque=opaque)
        return replace(self._last, messages=(message,))


def _ending(line: Mapping[str, Any]) -> Reply:
    """The prompt's count is of what was left after the server cut the history to `num_ctx`."""
    usage = Usage(
        input_tokens=count(line.get("prompt_eval_count")) or None,
        output_tokens=count(line.get("eval_count")),
        cached_tokens=count(line.get("prompt_eval_cached_count")),  # a share of the prompt's count
    )
    reasons = endings.finish_reasons(line.get("done_reason"))
    return usage.reply((), model=line.get("model"), id=None, finish_reasons=reasons)


FORMAT = Ollama()
