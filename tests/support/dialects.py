"""One call in each wire format, with many kinds of field. Its history has a tool call and a result."""

from dataclasses import dataclass

from support import transport

RESULT = "The ferry leaves the harbour at nine. " * 300  # large enough to be named in a finding
SCHEMA = {"type": "object", "title": "Trip", "properties": {"to": {"type": "string", "enum": ["Oslo"]}}}
FIND = {"name": "find", "description": "Find a ferry."}
FUNCTION = {**FIND, "parameters": SCHEMA}
ERROR = {
    "error": {"code": "server_error", "type": "api_error", "param": "input", "message": "Prompt too long"}
}


@dataclass
class HttpCall:
    path: str
    request: dict
    reply: dict
    events: list


@dataclass
class SocketCall:
    path: str
    sent: list
    received: list


def _chat():
    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"to": "Oslo"}'}}
    said = {"role": "assistant", "content": "Wait.", "reasoning_content": "Hm.", "tool_calls": [call]}
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}}
    request = {
        "model": "gpt-4o",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "name": "jane", "content": [{"type": "text", "text": "To Oslo?"}, image]},
            said,
            {"role": "tool", "tool_call_id": "c1", "name": "find", "content": RESULT},
            {"role": "function", "name": "find", "content": RESULT},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": {"type": "function", "function": {"name": "find"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "trip", "schema": SCHEMA}},
        "user": "jane",
        "temperature": 0.5,
        "seed": 7,
    }
    reply = transport.chat_reply(choices=[{"index": 0, "finish_reason": "tool_calls", "message": said}])
    return HttpCall("/v1/chat/completions", request, reply, [transport.chat_chunk(said, "stop"), ERROR])


def _responses():
    calls = [
        {"type": "reasoning", "id": "r1", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "mcp_call", "id": "m1", "name": "look", "server_label": "crm", "output": RESULT},
        {"type": "shell_call", "call_id": "c0", "action": {"commands": ["ls"]}},
        {"type": "function_call", "call_id": "c1", "name": "find", "namespace": "crm", "arguments": "{}"},
    ]
    request = {
        "model": "gpt-4o",
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "To Oslo?"}]},
            *calls,
            {"type": "function_call_output", "call_id": "c1", "output": RESULT},
        ],
        "tools": [{"type": "function", **FUNCTION}, {"type": "mcp", "server_label": "crm"}],
        "conversation": "conv_1",
        "metadata": {"user": "jane"},
    }
    ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    reply = transport.responses_reply(output=calls, **ending)
    events = [{"type": "response.created", "response": reply}, {"type": "error", **ERROR["error"]}]
    return HttpCall("/v1/responses", request, reply, events)


def _messages():
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "abc"},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "Oslo"}},
        {"type": "tool_use", "id": "c1", "name": "find", "input": {"to": "Oslo"}},
    ]
    request = {
        "model": "claude-test",
        "max_tokens": 9,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": "To Oslo?"},
            {"role": "assistant", "content": blocks},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": RESULT}]},
        ],
        "tools": [{**FIND, "input_schema": SCHEMA}],
    }
    events = [*transport.messages_events()[:-1], {"type": "error", **ERROR}]
    return HttpCall("/v1/messages", request, transport.messages_reply(content=blocks), events)


_GEMINI_CALL = {"id": "c1", "name": "find", "args": {"to": "Oslo"}}
_GEMINI_RESULT = {"id": "c1", "name": "find", "response": {"output": RESULT}}
_GEMINI_SETTINGS = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "tools": [{"functionDeclarations": [FUNCTION]}],
}


def _gemini():
    said = {"role": "model", "parts": [{"text": "Wait."}, {"functionCall": _GEMINI_CALL}]}
    contents = [
        {"role": "user", "parts": [{"text": "To Oslo?"}, {"inlineData": {"mimeType": "image/png"}}]},
        said,
        {"role": "user", "parts": [{"functionResponse": _GEMINI_RESULT}]},
    ]
    reply = {
        "candidates": [{"content": said, "finishReason": "STOP", "finishMessage": "Done."}],
        "promptFeedback": {"blockReason": "SAFETY"},
        "usageMetadata": {"promptTokenCount": 41},
        "modelVersion": "gemini-2.5-flash",
        "responseId": "r1",
    }
    request = {"contents": contents, "cachedContent": "caches/1", **_GEMINI_SETTINGS}
    events = [reply, {"error": {"status": "INTERNAL", "message": "Sorry."}}]
    return HttpCall("/v1beta/models/gemini-2.5-flash:generateContent", request, reply, events)


def _interactions():
    call = {"type": "function_call", "id": "c1", "name": "find", "arguments": {"to": "Oslo"}}
    steps = [
        {"type": "user_input", "content": [{"type": "text", "text": "To Oslo?"}]},
        call,
        {"type": "function_result", "call_id": "c1", "name": "find", "result": RESULT},
    ]
    request = {"model": "gemini-2.5-flash", "input": steps, "tools": [{"type": "function", **FUNCTION}]}
    reply = {
        "id": "i1",
        "model": "gemini-2.5-flash",
        "status": "requires_action",
        "steps": [call],
        "usage": {"total_input_tokens": 41},
    }
    events = [{"event_type": "step.start", "index": 0, "step": call}, {"event_type": "error", **ERROR}]
    return HttpCall("/v1beta/interactions", request, reply, events)


def _converse():
    use = {"toolUseId": "c1", "name": "find", "input": {"to": "Oslo"}}
    said = {"role": "assistant", "content": [{"text": "Wait."}, {"toolUse": use}]}
    result = {"toolUseId": "c1", "status": "success", "content": [{"text": RESULT}]}
    request = {
        "system": [{"text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [{"text": "To Oslo?"}]},
            said,
            {"role": "user", "content": [{"toolResult": result}]},
        ],
        "toolConfig": {"tools": [{"toolSpec": {**FIND, "inputSchema": {"json": SCHEMA}}}]},
    }
    reply = {"output": {"message": said}, "stopReason": "tool_use", "usage": {"inputTokens": 41}}
    events = [
        {"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": use}}},
        {"messageStop": {"stopReason": "tool_use"}},
        {"validationException": {"message": "Sorry."}},
    ]
    return HttpCall("/model/claude-test/converse", request, reply, events)


def _invoke_model():
    request = {"prompt": "To Oslo?", "max_gen_len": 9}
    return HttpCall(
        "/model/llama/invoke", request, {"generation": "At nine.", "stop_reason": "stop"}, [ERROR]
    )


def _ollama():
    said = {"role": "assistant", "thinking": "Hm.", "tool_calls": [{"function": {"name": "find"}}]}
    request = {
        "model": "llama3.2",
        "messages": [
            {"role": "user", "content": "To Oslo?"},
            said,
            {"role": "tool", "tool_name": "find", "content": RESULT},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
    }
    reply = {
        "model": "llama3.2",
        "message": said,
        "done": True,
        "done_reason": "stop",
        "prompt_eval_count": 41,
    }
    return HttpCall("/api/chat", request, reply, [{"message": said}, {"error": "Sorry."}])


def _dashscope():
    chat = _chat()
    request = {
        "model": "qwen-plus",
        "input": {"messages": chat.request["messages"]},
        "parameters": {"tools": chat.request["tools"]},
    }
    reply = {"request_id": "r1", "output": {"choices": chat.reply["choices"]}, "usage": {"input_tokens": 41}}
    events = [{"code": "InternalError", "message": "Sorry."}]
    return HttpCall("/aigc/text-generation/generation", request, reply, events)


def _realtime():
    call = _responses()
    session = {"id": "sess_1", "model": "gpt-realtime", "instructions": "Hi", "tools": call.request["tools"]}
    response = {**call.reply, "object": "realtime.response", "status_details": ERROR}
    received = [
        {"type": "session.created", "session": session},
        {"type": "conversation.item.added", "item": call.request["input"][0]},
        {"type": "response.done", "response": response},
        {"type": "conversation.item.added", "item": call.request["input"][-1]},
        {"type": "response.done", "response": {"id": "resp_2", "status": "cancelled"}},
    ]
    return SocketCall("/v1/realtime", [{"type": "response.create"}], received)


def _gemini_live():
    sent = [
        {"setup": {"model": "models/gemini-live", "sessionResumption": {"handle": "h1"}, **_GEMINI_SETTINGS}},
        {"realtimeInput": {"text": "To Oslo?"}},
        {"toolResponse": {"functionResponses": [_GEMINI_RESULT]}},
    ]
    ending = {"outputTranscription": {"text": "At nine."}, "turnComplete": True}
    received = [
        {"setupComplete": {"sessionId": "s1"}},
        {"sessionResumptionUpdate": {"newHandle": "h2"}},
        {"toolCall": {"functionCalls": [_GEMINI_CALL]}},
        {"serverContent": ending, "usageMetadata": {"promptTokenCount": 41}},
    ]
    return SocketCall("/ws/BidiGenerateContent", sent, received)


HTTP_CALLS = {
    "chat": _chat(),
    "responses": _responses(),
    "messages": _messages(),
    "gemini": _gemini(),
    "interactions": _interactions(),
    "converse": _converse(),
    "invoke_model": _invoke_model(),
    "ollama": _ollama(),
    "dashscope": _dashscope(),
}
SOCKET_CALLS = {"realtime": _realtime(), "gemini_live": _gemini_live()}
