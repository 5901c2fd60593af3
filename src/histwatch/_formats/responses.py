"""OpenAI's Responses API."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from histwatch._formats import (
    chat,
    content,
    endings,
    options,
    readers,
    responses_socket,
    tools,
    usage,
    values,
)
from histwatch._formats.protocol import Format, NoteStyle, Session
from histwatch._formats.values import UNKNOWN_MODEL, count, elements, fields, json_text, name, string
from histwatch._model import Message, Reply, Request, Role, Server, ToolCall, ToolResult

_OWN_PARTS = frozenset(("input_text", "input_image", "input_file", "output_text"))
_UNFINISHED = ("queued", "in_progress")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")

_SETTINGS = frozenset(("configuration_update", "additional_tools"))  # They hold for all later calls.
_TOOL_LISTS = frozenset(("mcp_list_tools", "tool_search_output"))
_TRIGGER = "compaction_trigger"  # as the last item, it asks for a compaction in place of a reply
_REMINDERS = frozenset(("reasoning_deadline", "current_time_reminder", _TRIGGER))
# How the types start of the calls and results that have a `call_id`, although the provider runs them.
_HOSTED_CALLS = ("program", "clock_call", "multi_agent_call")

# The calls of tools that the provider defines and the app runs. Their declarations have no name.
_PROVIDERS_CALLS = frozenset({
    "apply_patch_call", "computer_call", "local_shell_call", "shell_call", "tool_search_call",
    "video_metadata_call", "video_read_call",
})  # fmt: skip

# Where a call has its arguments, which depends on the kind of tool.
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation")
# Where other libraries' messages have their text. Of the items here, only messages and reasoning use one.
_FOREIGN_TEXT_KEYS = ("content", "text", "data", "parts", "message", "kwargs")


class Responses(Format):
    name = "responses"
    paths: tuple[str, ...] = ("responses", "responses/compact")
    has_common_paths = True
    socket_paths = ("/responses",)
    history_key = "input"
    required_keys = ("input", "previous_response_id", "conversation", "prompt")
    own_arguments = frozenset(("instructions", "text", "max_output_tokens"))
    shared_arguments = frozenset(("tool_choice",))
    reply_has_many_items = True

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        body = fields(body)
        conversation = body.get("conversation")
        schema = fields(fields(body.get("text")).get("format"))
        has_schema = schema.get("type") == "json_schema"
        choice = fields(body.get("tool_choice"))
        has_no_choice = body.get("tool_choice") == "required" and len(elements(body.get("tools"))) == 1
        items = list(elements(self.items_in(body)))
        has_trigger = bool(items) and fields(items[-1]).get("type") == _TRIGGER
        request = Request(
            api=self.name,
            model=name(body.get("model")) or UNKNOWN_MODEL,
            items=items,
            parse=self.parse_item,
            parse_tool=self.parse_tool,
            provider=provider or self.provider,
            instructions=string(body.get("instructions")) or None,
            tools=tools.in_prompt(body.get("tools")),
            output_schema=schema if has_schema else None,
            max_output=count(body.get("max_output_tokens")) or None,
            previous_response_id=name(body.get("previous_response_id")),
            server_conversation=name(conversation) or name(fields(conversation).get("id")),
            stream=body.get("stream") is True,
            server=server,
            history="chained" if body.get("previous_response_id") or conversation else "resent",
            reply_is_stored=True,
            forces_tool=has_no_choice or choice.get("type") == "function",
            forced_tool=name(choice.get("name")),
            parallel_tools=body.get("parallel_tool_calls") is not False,
            structured_reply=has_schema,
            has_unsent_prefix=bool(body.get("prompt")),
            results_follow_calls=False,
            is_compaction=has_trigger or path.endswith("/compact"),
        )
        return options.with_options(request, body)

    def parse_item(self, item: Any) -> Message:
        item = fields(item)
        if _is_message(item):
            return chat.FORMAT.parse_item(item)
        kind = string(item.get("type"))
        if kind == "reasoning":
            # The model is not shown the summary of its reasoning.
            return Message("reasoning", opaque=True, reasoning=values.text_in(item.get("content")))
        if kind in _REMINDERS:  # Neither the user nor the model said these, and they are no instructions.
            return Message("reasoning", opaque=True)
        if kind == "compaction":
            return Message("assistant", opaque=True, is_compaction=True)
        if kind in _SETTINGS:
            return _unread("system", item)
        if _is_hosted(item, kind):
            return _unread("assistant", item)
        # Only a tool that the app runs has a result for the app to send.
        call_id = string(item.get("call_id"))
        if call_id and kind.endswith("_call"):
            return _tool_call(item, kind, call_id)
        if kind == "function_call_output" and not call_id:  # The API takes a result that answers no call.
            return _unread("reasoning", item)
        if kind.endswith("_call_output") or (call_id and kind.endswith("_output")):
            return _tool_result(item, kind, call_id)
        return _unread("system" if content.role_of(item) == "system" else "assistant", item)

    def parse_reply(self, body: Any) -> Reply:
        body = fields(body)
        details = fields(body.get("incomplete_details") or body.get("status_details"))
        output = elements(body.get("output"))
        reported = usage.inclusive(body.get("usage")).in_tier(body.get("service_tier"))
        if body.get("object") != "response.compaction" and any(map(_is_hosted_work, output)):
            reported = reported.as_sum_of_passes().billed_for(searches=sum(map(_is_search, output)))
        reply = reported.reply(
            tuple(map(self.parse_item, output)),
            model=body.get("model"),
            id=body.get("id"),
            finish_reasons=_finish_reasons(body.get("status"), details),
        )
        reply.pending = body.get("status") in _UNFINISHED
        reply = options.with_edits(reply, body)
        error = body.get("error") or details.get("error")
        return endings.with_error(reply, error) if error else reply

    def events(self) -> "Events":
        return Events()

    def session(self, provider: str | None = None, server: Server | None = None, path: str = "") -> Session:
        return responses_socket.Session(self, provider, server)

    def fetched_reply_id(self, path: str) -> str | None:
        collection, _, last = path.removesuffix("/cancel").rpartition("/")
        return last if collection.endswith("responses") and last != "compact" else None

    def items_in(self, body: Mapping[str, Any]) -> object:
        sent = body.get("input")
        return [{"role": "user", "content": sent}] if isinstance(sent, str) else sent

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        if "role" in item:
            return item.get("type") == "message" or content.has_part(item, _OWN_PARTS)
        is_reference = item.keys() == {"id"}
        return is_reference or ("type" in item and self.problem_with(item) is None)

    def owns_tool(self, tool: Mapping[str, Any]) -> bool:
        return tool.get("type") == "function" and "function" not in tool

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        if _is_message(item):
            return chat.FORMAT.problem_with(item)
        if item.get("type") in ("reasoning", "agent_message"):
            return None
        # OpenAI often adds types of item, so a new type is refused only if it has text that we would miss.
        if item.keys().isdisjoint(("type", "id")) or any(item.get(key) for key in _FOREIGN_TEXT_KEYS):
            return 'has no "role", and no "type" that histwatch knows'
        return None

    def note_style(self, model: str) -> NoteStyle:
        return chat.FORMAT.note_style(model)  # Servers of open models speak this format too.

    def must_stay(self, item: Any) -> bool:
        return string(fields(item).get("type")) in {*_SETTINGS, *_TOOL_LISTS, _TRIGGER}

    def links(self, item: Any) -> Iterable[str]:
        item = fields(item)
        kind = string(item.get("type"))
        found = [item.get("approval_request_id"), fields(item.get("caller")).get("caller_id")]
        if kind == "mcp_approval_request":
            found.append(item.get("id"))
        elif _is_hosted(item, kind):
            found.append(item.get("call_id"))
        return [link for link in map(string, found) if link]


def _is_hosted(item: Mapping[str, Any], kind: str) -> bool:
    """Whether the provider runs this call and writes its result, although both have a `call_id`."""
    return item.get("execution") == "server" or kind.startswith(_HOSTED_CALLS)


def _is_search(item: object) -> bool:
    """Opening a page, or looking in one, has no fee."""
    call = fields(item)
    return call.get("type") == "web_search_call" and fields(call.get("action")).get("type") in (
        "search",
        None,
    )


def _is_hosted_work(value: object) -> bool:
    """Whether the provider ran a tool for this item, and then the model again on the longer prompt."""
    item = fields(value)
    kind = string(item.get("type"))
    if kind.endswith("_call") and not item.get("call_id"):
        return True
    return kind.endswith("_output")  # In a reply, only the provider can have written a result.


def _unread(role: Role, item: Mapping[str, Any]) -> Message:
    """A hosted tool's work, a setting or a reference to a stored item. Only the provider knows its size."""
    return Message(role, opaque=True, other_text=values.text_in(item), offered_tools=tools.offered_by(item))


def _is_message(item: Mapping[str, Any]) -> bool:
    kind = string(item.get("type"))
    return kind == "message" if kind else "role" in item


def _tool_call(item: Mapping[str, Any], kind: str, call_id: str) -> Message:
    arguments = next(filter(None, map(item.get, _ARGUMENT_KEYS)), None)
    is_providers = kind in _PROVIDERS_CALLS
    own_name = None if is_providers else name(item.get("name"))
    tool = own_name or name(kind.removesuffix("_call"))
    is_async = bool(item.get("async") or item.get("async_"))  # The client's models use the second name.
    call = ToolCall(
        id=call_id,
        name=tool or "",
        arguments=json_text(arguments),
        is_async=is_async,
        is_providers=is_providers,
    )
    return Message("assistant", tool_calls=(call,))


def _tool_result(item: Mapping[str, Any], kind: str, call_id: str) -> Message:
    output = item.get("output")
    said = content.read(json_text(output) if kind == "shell_call_output" else output, "tool")
    result = ToolResult(call_id=call_id or string(item.get("id")), text=said.text)
    return Message(
        "tool",
        tool_results=(result,),
        media=said.media,
        opaque=said.opaque or output is None,
        other_text=values.text_in(item) if output is None else said.other_text,
        offered_tools=tools.offered_by(item),
    )


def _finish_reasons(status: object, details: Mapping[str, Any]) -> tuple[str, ...]:
    if status in _UNFINISHED:
        return ()
    if status == "incomplete":
        return endings.finish_reasons(details.get("reason") or status)
    return endings.finish_reasons(status)


class Events(readers.Events):
    def __init__(self) -> None:
        self._reply = Reply()
        self._done: list[Message] = []
        self._text: list[str] = []  # of the message under way

    def feed(self, event: Any) -> bool:
        # Nearly every event holds a piece of text. Reading those directly is faster.
        own = getattr(event, "__dict__", event)
        if type(own) is dict and own.get("type") == "response.output_text.delta":
            text = own.get("delta")
            if type(text) is str:
                self._text.append(text)
                self.has_content = True
                return False
        return self._feed_any(fields(event))

    def _feed_any(self, event: Mapping[str, Any]) -> bool:
        kind = event.get("type")
        if string(kind).endswith(".delta"):
            self.has_content = True
        elif kind == "response.output_item.done":
            self.has_content = True
            self._done.append(FORMAT.parse_item(event.get("item")))
            self._text.clear()
        elif kind == "response.created" or kind in _LAST_EVENTS:
            self._reply = FORMAT.parse_reply(event.get("response"))
        elif kind == "error":
            self._reply = endings.with_error(self._reply, event)
            return True
        return kind in _LAST_EVENTS

    def reply(self) -> Reply:
        self._reply.pending = False  # A stream that the app left has ended, although its response had not.
        if self._reply.messages:
            return self._reply
        unfinished = [Message("assistant", "".join(self._text))] if self._text else []
        return replace(self._reply, messages=(*self._done, *unfinished))


FORMAT = Responses()
