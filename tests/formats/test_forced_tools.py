"""A request that requires a tool, and offers only one, forces that tool."""

import pytest

from histwatch._formats import registry

BODIES = {
    "chat": lambda tools: {"tools": tools, "tool_choice": "required"},
    "responses": lambda tools: {"tools": tools, "tool_choice": "required"},
    "messages": lambda tools: {"tools": tools, "tool_choice": {"type": "any"}},
    "converse": lambda tools: {"toolConfig": {"tools": tools, "toolChoice": {"any": {}}}},
    "gemini": lambda tools: {
        "tools": [{"functionDeclarations": tools}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
    },
    "interactions": lambda tools: {"tools": tools, "generation_config": {"tool_choice": "any"}},
}


@pytest.mark.parametrize("api", BODIES)
@pytest.mark.parametrize(("names", "is_forced"), [(["save"], True), (["save", "search"], False)])
def test_a_required_tool_is_forced_if_there_is_no_other(api, names, is_forced):
    body = BODIES[api]([{"type": "function", "name": name} for name in names])
    assert registry.named(api).parse_request(body).forces_tool == is_forced
