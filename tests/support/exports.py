"""Made-up exports of apps and frameworks. Each is one chat of three turns, unless it is given another."""

from itertools import pairwise

from support.logs import START_S, answer, request, transcript


def linked(messages):
    """Each message with its id and its parent's. The first reply was tried twice."""
    ids = [None, *(f"m{number}" for number in range(len(messages)))]
    path = [(id, parent, message) for (parent, id), message in zip(pairwise(ids), messages, strict=True)]
    return [*path[:1], ("old", "m0", messages[1]), *path[1:]], ids[-1]


def open_webui(messages=None, **chat):
    nodes, newest = linked(messages or transcript(3))
    tree = {
        id: {"id": id, "parentId": parent, "timestamp": START_S + number, **message}
        for number, (id, parent, message) in enumerate(nodes)
    }
    history = {"currentId": newest, "messages": tree}
    return {"id": "trip", "title": "Boats", "chat": {"models": ["gpt-4o"], "history": history, **chat}}


def chatgpt_message(role, *parts, kind="text", author=None, **content):
    return {
        "author": {"role": role, "name": author},
        "content": {"content_type": kind, "parts": parts, **content},
    }


def chatgpt(messages=None):
    messages = messages or [chatgpt_message(one["role"], one["content"]) for one in transcript(3)]
    nodes, newest = linked(messages)
    mapping = {"root": {"id": "root", "message": None, "parent": None}}
    for number, (id, parent, message) in enumerate(nodes):
        timed = {"create_time": START_S + number + 0.5, **message}
        mapping[id] = {"id": id, "parent": parent or "root", "message": timed}
    return {
        "conversation_id": "trip",
        "default_model_slug": "gpt-4o",
        "current_node": newest,
        "mapping": mapping,
    }


def adk_event(role, part, tokens=None, author="guide", **event):
    part = {"text": part} if isinstance(part, str) else part
    if tokens:
        event["usageMetadata"] = {"promptTokenCount": tokens, "candidatesTokenCount": 17}
        event["modelVersion"] = "gemini-2.5-flash"
    is_persons = role == "user" and "text" in part
    return {"author": "user" if is_persons else author, "content": {"role": role, "parts": [part]}, **event}


def adk_turn(turn, tokens, **event):
    asked, answered = transcript(turn)[-2:]
    invocation = {"invocationId": f"e-{turn}"}
    return [
        adk_event("user", asked["content"], **invocation),
        adk_event("model", answered["content"], tokens, **invocation, **event),
    ]


def adk(events=None):
    events = events or [*adk_turn(1, 140), *adk_turn(2, 180), *adk_turn(3, 220)]
    timed = [{"id": str(number), "timestamp": START_S + number, **one} for number, one in enumerate(events)]
    return {"id": "trip", "appName": "boats", "userId": "ann", "state": {}, "events": timed}


def langsmith_run(turn, **run):
    """As the wrapper of OpenAI's client logs it."""
    counts = {"input_tokens": 100 + 40 * turn, "output_tokens": 9, "total_tokens": 109 + 40 * turn}
    return {
        "id": f"run-{turn}",
        "trace_id": f"run-{turn}",
        "session_id": "the project",
        "run_type": "llm",
        "start_time": f"2026-03-01T09:30:0{turn}.000000",
        "end_time": f"2026-03-01T09:30:0{turn}.500000",
        "inputs": {"model": "gpt-4o", "messages": request(turn)},
        "outputs": {"choices": [{"message": answer(turn)}], "usage_metadata": counts},
        "extra": {"metadata": {"thread_id": "trip", "ls_provider": "openai"}},
        **run,
    }


def langsmith():
    return {"runs": [langsmith_run(turn) for turn in (3, 2, 1)]}


def claude_code():
    tool = {"name": "Read", "description": "Reads a file.", "schema": {"type": "object"}}
    snapshot = {"type": "prompt_snapshot", "systemPrompt": ["Be careful."], "tools": [tool]}
    lines = [{"type": "attachment", "attachment": snapshot}]
    for turn in (1, 2, 3):
        counts = {"input_tokens": 900 + 40 * turn, "output_tokens": 20}
        reply = {"id": str(turn), "model": "claude-sonnet-4-5", "usage": counts, **answer(turn)}
        lines += [
            {"type": "user", "message": request(turn)[-1]},
            {"type": "assistant", "message": reply},
            {"type": "stream_event", "event": {"type": "message_delta", "usage": counts}},
            {"type": "result", "usage": counts},
        ]
    return [line | {"session_id": "trip", "parent_tool_use_id": None} for line in lines]


def gateway():
    entries = []
    for turn in (1, 2, 3):
        response = {"choices": [{"message": answer(turn)}], "usage": {"prompt_tokens": 100 + 40 * turn}}
        entry = {"model": "gpt-4o", "messages": request(turn), "startTime": START_S + turn}
        entries.append(entry | {"response": response, "status": "success"})
    error = {"error_code": "400", "error_message": "The maximum context length is 200 tokens."}
    entries[-1] |= {"response": {}, "status": "failure", "error_information": error}
    return entries


EACH_KIND = (open_webui, chatgpt, adk, langsmith, claude_code, gateway)  # the fuzzer starts from these
