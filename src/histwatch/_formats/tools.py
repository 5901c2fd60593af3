"""A tool's declaration, in the shapes that OpenAI's and Anthropic's APIs and their imitators use."""

from collections.abc import Mapping
from typing import Any

from histwatch._formats.values import elements, fields, string
from histwatch._model import Tool

_LISTINGS = frozenset(("additional_tools", "mcp_list_tools", "mcp_tool_listing", "tool_search_output"))


def in_prompt(declarations: object) -> list[Any]:
    """A deferred tool is neither shown nor billed until a tool search finds it."""
    return [tool for tool in elements(declarations) if not fields(tool).get("defer_loading")]


def names_in(declarations: object) -> tuple[str, ...]:
    """The names by which the model can call these tools, or the tools inside them."""
    tools = map(read, elements(declarations))
    return tuple([name for tool in tools for name in (tool.name, *tool.members) if name])


def offered_by(block: Mapping[str, Any]) -> tuple[str, ...]:
    """The names that a block or an item of the history offers. The app or the provider wrote them."""
    kind = string(block.get("type"))
    if kind in _LISTINGS:
        return names_in(block.get("tools"))
    if kind == "tool_addition":
        added = fields(block.get("tool"))
        return names_in([added.get("definition") or added])
    if kind == "tool_search_tool_result":
        references = elements(fields(block.get("content")).get("tool_references"))
    else:
        references = [block] if kind == "tool_reference" else []
    return tuple(filter(None, [string(fields(one).get("tool_name")) for one in references]))


def read(declaration: object) -> Tool:
    outer = fields(declaration)
    inner = fields(outer.get("function") or outer.get("custom") or outer.get("toolSpec")) or outer
    grammar = fields(inner.get("format"))
    members = outer.get("tools") or outer.get("function_declarations")  # LangChain passes on any dialect
    return Tool(
        name=string(inner.get("name")),
        description=string(inner.get("description")),
        parameters=fields(inner.get("parameters") or inner.get("input_schema")),
        grammar=string(fields(grammar.get("grammar", grammar)).get("definition")),
        is_function=outer.get("type", "function") == "function",
        members=tuple([string(fields(member).get("name")) for member in elements(members)]),
    )
