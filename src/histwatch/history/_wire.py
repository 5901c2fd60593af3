"""Tell which format an app's messages are in, and read them as the request that they would become."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from histwatch._formats import chat, langchain, messages, responses
from histwatch._formats.values import elements, fields, string
from histwatch._model import Api, Message, Request

_FORMATS = {"chat": chat, "responses": responses, "messages": messages}

# What only one API has: types of content block, and arguments of a call.
_BLOCKS: dict[str, Api] = {
    **dict.fromkeys(("image_url", "input_audio", "file"), "chat"),
    **dict.fromkeys(("input_text", "input_image", "input_file", "output_text"), "responses"),
    **dict.fromkeys(
        ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"), "messages"
    ),
}
_ARGUMENTS: dict[str, Api] = {
    **dict.fromkeys(("response_format", "functions", "max_completion_tokens"), "chat"),
    **dict.fromkeys(("input", "instructions", "text", "max_output_tokens"), "responses"),
    **dict.fromkeys(("system", "output_config", "output_format"), "messages"),
}
_OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_SIZE_ARGUMENTS = {*_ARGUMENTS, *_OUTPUT_CAPS, "tool_choice"} - {"input"}


def is_langchain(item: object) -> bool:
    return type(item) is not dict and "additional_kwargs" in fields(item)


def block_types(item: object) -> Iterator[str]:
    return (string(fields(block).get("type")) for block in elements(fields(item).get("content")))


def takes_system_messages(request: Request) -> bool:
    """Anthropic's API has its system prompt beside the messages."""
    return request.api != "messages"


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Refuse a misspelt name, which would otherwise be taken for an argument that has no size."""
    if unknown := arguments.keys() - _SIZE_ARGUMENTS:
        raise TypeError(
            f"Unexpected argument {min(unknown)!r}. Of the model call's arguments, pass those that take up "
            f"the window: tools, {', '.join(sorted(_SIZE_ARGUMENTS))}."
        )


def to_request(
    items: Sequence[Any], model: str, tools: Sequence[Any] | None, arguments: Mapping[str, Any]
) -> Request:
    if not isinstance(items, list | tuple):
        raise TypeError(f"messages must be a list, not {type(items).__name__}")
    if not isinstance(model, str):
        raise TypeError(f"model must be a model's name, not {type(model).__name__}")
    for position, item in enumerate(items, 1):
        # No client takes the dict that a LangChain message dumps to.
        dumped = type(item) is dict and "role" not in item and item.get("type") in ("human", "ai")
        if dumped or fields(item).keys().isdisjoint(("role", "type", "id")):
            raise TypeError(
                f"Message {position} is a {type(item).__name__} with no role or known type. Messages must be "
                "dicts, the SDK's own objects or LangChain's."
            )
    schemas = [_tool_schema(tool) for tool in tools or ()]
    wire_format = _FORMATS[_api(items, model, schemas, arguments)]
    request: Request = wire_format.parse_request({**arguments, "model": model, "tools": schemas})

    def parse(item: Any) -> Message:
        return langchain.parse_item(item) if is_langchain(item) else request.parse(item)

    # Under LangChain these need not bear the names that the API gives them.
    beside = request.instructions or arguments.get("system") or arguments.get("instructions")
    return request._replace(
        items=items,
        parse=parse,
        instructions=beside if isinstance(beside, str) else None,
        max_output=next((arguments[name] for name in _OUTPUT_CAPS if arguments.get(name)), None),
    )


def _tool_schema(tool: Any) -> Any:
    if isinstance(tool, Mapping):
        return tool
    if hasattr(tool, "tool_call_schema"):  # a LangChain tool
        return importlib.import_module("langchain_core.utils.function_calling").convert_to_openai_tool(tool)
    raise TypeError(f"A tool must be a dict or a LangChain tool, not {type(tool).__name__}")


def _api(items: Sequence[Any], model: str, tools: Sequence[Any], arguments: Mapping[str, Any]) -> Api:
    """By the strongest evidence. Plain text messages are the same in all three."""
    dicts = [fields(item) for item in items if not is_langchain(item)]
    for item in dicts:
        if api := next((_BLOCKS[kind] for kind in block_types(item) if kind in _BLOCKS), None):
            return api
        if "type" in item:
            return "responses"
        if item.get("tool_calls") or item.get("role") in ("tool", "function"):
            return "chat"
    for name, api in _ARGUMENTS.items():
        if name in arguments:
            return api
    for tool in tools if dicts else ():
        if "input_schema" in tool:
            return "messages"
        if tool.get("type") == "function":
            return "chat" if "function" in tool else "responses"
    has_system = any(item.get("role") in ("system", "developer") for item in dicts)
    return "messages" if "claude" in model.lower() and not has_system else "chat"
