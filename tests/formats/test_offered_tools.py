"""Only the names that the app or the provider offered are emitted, so each dialect must give them."""

import pytest

from histwatch import _formats

FIND = {"name": "find"}
FUNCTION = {"type": "function", **FIND}
NAMESPACE = {"type": "namespace", "name": "crm", "tools": [FUNCTION]}
REFERENCE = {"type": "tool_reference", "tool_name": "find"}


def said(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", {"tools": [{"type": "function", "function": FIND}]}),
        ("chat", {"tools": [{"type": "custom", "custom": FIND}]}),
        ("chat", {"functions": [FIND]}),
        ("chat", {"tools": [{"toolSpec": FIND}]}),
        ("chat", {"tools": [{"function_declarations": [FIND]}]}),
        ("responses", {"tools": [NAMESPACE]}),
        ("responses", {"input": [{"type": "mcp_list_tools", "tools": [FIND]}]}),
        ("responses", {"input": [{"type": "additional_tools", "role": "developer", "tools": [FUNCTION]}]}),
        (
            "responses",
            {"input": [{"type": "tool_search_output", "execution": "server", "tools": [NAMESPACE]}]},
        ),
        ("responses", {"input": [{"type": "tool_search_output", "call_id": "1", "tools": [FUNCTION]}]}),
        ("messages", {"tools": [{"type": "bash_20250124", **FIND}]}),
        ("messages", said({"type": "tool_result", "tool_use_id": "1", "content": [REFERENCE]})),
        ("messages", said({"type": "tool_search_tool_result", "content": {"tool_references": [REFERENCE]}})),
        ("messages", said({"type": "tool_addition", "tool": {"type": "tool_reference", **FIND}})),
        (
            "messages",
            said({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": FIND}}),
        ),
        ("messages", said({"type": "mcp_tool_listing", "tools": [FIND]})),
        ("converse", {"toolConfig": {"tools": [{"toolSpec": FIND}]}}),
        ("converse", said({"toolAddition": {"tool": FIND}})),
        ("gemini", {"tools": [{"functionDeclarations": [FIND]}]}),
        ("gemini_live", {"tools": [{"functionDeclarations": [FIND]}]}),
        ("interactions", {"input": [{"type": "system_input", "added_tools": [FUNCTION]}]}),
        ("realtime", {"tools": [FUNCTION]}),
        ("ollama", {"tools": [{"type": "function", "function": FIND}]}),
        ("dashscope", {"parameters": {"tools": [{"type": "function", "function": FIND}]}}),
    ],
)
def test_an_offered_name_is_given(api, body):
    request = _formats.named(api).parse_request(body)
    declared = [
        name for tool in map(request.parse_tool, request.tools) for name in (tool.name, *tool.members)
    ]
    listed = [name for item in request.items for name in request.parse(item).offered_tools]
    assert "find" in declared + listed


@pytest.mark.parametrize(
    ("api", "item", "name", "is_providers"),
    [
        ("responses", {"type": "shell_call", "call_id": "1", "name": "made up"}, "shell", True),
        ("responses", {"type": "function_call", "call_id": "1", "name": "shell"}, "shell", False),
        ("responses", {"type": "unheard_call", "call_id": "1"}, "unheard", False),
        (
            "messages",
            {"content": [{"type": "tool_use", "name": "zoom", "toolset_name": "browser"}]},
            "zoom",
            True,
        ),
        ("messages", {"content": [{"type": "tool_use", "name": "zoom"}]}, "zoom", False),
    ],
)
def test_a_call_of_the_providers_own_tool_is_told(api, item, name, is_providers):
    (call,) = _formats.named(api).parse_item(item).tool_calls
    assert (call.name, call.is_providers) == (name, is_providers)


def test_the_tools_of_a_single_realtime_response_are_offered():
    session = _formats.named("realtime").session()
    session.sent({"type": "response.create", "response": {"tools": [FUNCTION]}})
    output = [{"type": "function_call", "call_id": "1", **FIND}]
    _, ended = session.received({"type": "response.done", "response": {"id": "r1", "output": output}})
    assert ended.reply.messages[0].offered_tools == ("find",)
