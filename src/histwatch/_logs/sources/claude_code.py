"""A session of Claude Code or the Claude Agent SDK: its transcript, or what `stream-json` printed.

Each block of a reply has a line of its own. Only newer releases log the system prompt and the tools.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from histwatch._formats import endings, named
from histwatch._formats.logged_values import first, identifier, time_ns, tokens, with_counts
from histwatch._formats.values import elements, fields, json_text, string
from histwatch._hashing import fingerprint
from histwatch._logs.logged import LoggedCall, as_summary
from histwatch._logs.options import Warn
from histwatch._logs.source import Reading, Source
from histwatch._model import Reply
from histwatch._record import CallRecord

_FORMAT = named("messages")
_NO_MODEL = "<synthetic>"  # Claude Code wrote this reply itself, as for an error
# Claude Code empties old tool results without a line in the file. A fall to this share shows it.
_CLEARED_SHARE = 0.9
_MAX_CHARACTERS_A_TOKEN = 20  # about five times the usual; an output count below that is a placeholder
_CACHE_BOUNDARY = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__"  # marks a place in the system prompt, and is not sent


class _Blocks(list[Any]):
    """A message's content. Every later call hashes it again, which took most of a long session's time."""

    def __hash__(self) -> int:  # type: ignore[override]
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> int:
        """It is first asked for after the last line is read."""
        return fingerprint(list(self))


@dataclass(slots=True, eq=False)
class _Call:
    session: str
    history: list[dict[str, Any]]  # the reply is the item after those that were sent
    items_sent: int
    message: Mapping[str, Any]  # of its latest line, which has the final usage
    started_ns: int
    ended_ns: int = 0
    is_printed: bool = False  # by `stream-json`, not saved in a session's file
    output_tokens: int | None = None  # from a later line of a stream
    preamble: Mapping[str, Any] = field(default_factory=dict)
    refusal: Reply | None = None  # the history then has no reply to this call


@dataclass(slots=True)
class _Agent:
    """The main agent or a sub-agent. Each has a history of its own."""

    is_sub_agent: bool
    history: list[dict[str, Any]] = field(default_factory=list)
    calls: dict[str, _Call] = field(default_factory=dict)  # by the reply's id
    latest_ns: int = 0
    preamble: Mapping[str, Any] = field(default_factory=dict)  # "system" and "tools", as far as known
    since_result: list[_Call] = field(default_factory=list)  # the calls that the next result line sums up


@dataclass(frozen=True, slots=True)
class _Place:
    """Where a line stands: in whose history, and how long that was after the line."""

    agent: _Agent
    history: list[dict[str, Any]]
    length: int


class ClaudeCode(Source):
    description = "a Claude Code session"
    order = 30

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._replies_read: set[str] = set()  # the file of a resumed session repeats the earlier lines
        self._sub_agents: Counter[str] = Counter()  # by session

    def recognises(self, value: Any) -> bool:
        line = fields(value)
        if not isinstance(line.get("type"), str):
            return False
        if "session_id" in line:
            return "parent_tool_use_id" in line or "subtype" in line
        if "sessionId" in line:
            return "isSidechain" in line or "parentUuid" in line or not {"role", "id", "data"} & line.keys()
        return "leafUuid" in line or "snapshot" in line

    def goes_on_with(self, value: Any) -> bool:
        """Each release adds kinds of line that hold no message."""
        return isinstance(fields(value).get("type"), str)

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        agents: dict[tuple[str, str], _Agent] = {}
        places: dict[str, _Place] = {}  # by a line's id
        for line in values:
            line_id = string(line.get("uuid"))
            if line_id in places:
                continue
            parent = places.get(string(first(line, "parentUuid", "logicalParentUuid")))
            agent = _agent_of(line, parent, agents)
            _take(line, agent, parent)
            if line_id:
                places[line_id] = _Place(agent, agent.history, len(agent.history))
        # `show` takes the last conversation by default, which should be the main one.
        for agent in sorted(agents.values(), key=lambda agent: not agent.is_sub_agent):
            for calls in self._new_calls(agent):
                yield from self.reading.analysis.of_transcript(calls, owner="claude_code")

    def _new_calls(self, agent: _Agent) -> list[list[LoggedCall]]:
        """For each session that the agent worked in."""
        by_session: dict[str, list[_Call]] = {}
        for reply_id, call in agent.calls.items():
            if reply_id not in self._replies_read:
                self._replies_read.add(reply_id)
                by_session.setdefault(call.session, []).append(call)
        return [
            list(_logged(calls, self._name(session, agent), agent)) for session, calls in by_session.items()
        ]

    def _name(self, session: str, agent: _Agent) -> str:
        if not agent.is_sub_agent:
            return session
        self._sub_agents[session] += 1
        return f"{session}/sub-agent-{self._sub_agents[session]}"


def _session_of(line: Mapping[str, Any]) -> str:
    return identifier(first(line, "sessionId", "session_id")) or "session"


def _agent_of(
    line: Mapping[str, Any], parent: _Place | None, agents: dict[tuple[str, str], _Agent]
) -> _Agent:
    is_sub_agent = bool(first(line, "isSidechain", "parent_tool_use_id"))
    if parent and parent.agent.is_sub_agent == is_sub_agent:
        return parent.agent
    # In older files a sub-agent has no id, so it is known by its first line.
    name = str(first(line, "agentId", "parent_tool_use_id", "uuid")) if is_sub_agent else ""
    return agents.setdefault((_session_of(line), name), _Agent(is_sub_agent))


def _take(line: Mapping[str, Any], agent: _Agent, parent: _Place | None) -> None:
    if fields(line.get("attachment")).get("type") == "prompt_snapshot":
        _take_snapshot(line["attachment"], agent)
    elif line["type"] == "result":
        _take_result(line, agent)
    elif line["type"] == "stream_event":
        _take_event(fields(line.get("event")), agent)
    else:
        _take_message(line, agent, parent)


def _take_snapshot(snapshot: Mapping[str, Any], agent: _Agent) -> None:
    """What it leaves out is unchanged. The first one can come after the calls that sent it."""
    sections = map(string, elements(snapshot.get("systemPrompt")))
    system = "\n\n".join(section for section in sections if section != _CACHE_BOUNDARY)
    declared = [_declared(fields(tool)) for tool in elements(snapshot.get("tools"))]
    tools = [tool for tool in declared if not tool.get("defer_loading")]
    known = {key: value for key, value in (("system", system), ("tools", tools)) if value}
    agent.preamble = {**agent.preamble, **known}
    for call in agent.calls.values():
        call.preamble = {**known, **call.preamble}


def _declared(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """The schema is the tool as it was sent, or only its parameters."""
    schema = fields(tool.get("schema"))
    if "input_schema" in schema:
        return schema
    return {"name": tool.get("name"), "description": tool.get("description"), "input_schema": schema}


def _take_event(event: Mapping[str, Any], agent: _Agent) -> None:
    """With `--include-partial-messages`, the event that ends a reply follows its lines."""
    output = tokens(fields(event.get("usage")).get("output_tokens"))
    if event.get("type") == "message_delta" and agent.since_result and output is not None:
        agent.since_result[-1].output_tokens = output


def _take_result(line: Mapping[str, Any], agent: _Agent) -> None:
    """It has the output of a turn's calls as one sum, which they share by the length of their replies."""
    calls, agent.since_result = agent.since_result, []
    left = tokens(fields(line.get("usage")).get("output_tokens"))
    if not left or _input_tokens(line) != sum(_input_tokens(call.message) for call in calls):
        return  # the sum is of other calls too
    left = max(left - sum(call.output_tokens or 0 for call in calls), 0)
    lengths = {call: _reply_length(call) + 1 for call in calls if call.output_tokens is None}
    length_left = sum(lengths.values())
    for call, length in lengths.items():
        call.output_tokens = round(left * length / length_left)
        left -= call.output_tokens
        length_left -= length


def _reply_length(call: _Call) -> int:
    blocks = map(fields, call.history[call.items_sent]["content"])
    return sum(len(json_text(first(block, "text", "thinking", "input"))) for block in blocks)


def _output_tokens(call: _Call, logged: int | None) -> int | None:
    """A line that was written before its reply ended has the count from the start of the stream."""
    if call.output_tokens is not None:
        return call.output_tokens
    if call.message.get("stop_reason"):
        return logged
    is_too_small = (logged or 0) * _MAX_CHARACTERS_A_TOKEN < _reply_length(call)
    return None if call.is_printed or is_too_small else logged


def _take_message(line: Mapping[str, Any], agent: _Agent, parent: _Place | None) -> None:
    message = fields(line.get("message"))
    content = message.get("content")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(elements(content))
    if line.get("subtype") == "compact_boundary" or line.get("isCompactSummary"):
        agent.history = [_summary(blocks)]
        agent.latest_ns = time_ns(line.get("timestamp"))
        return
    if not blocks:
        return
    if message.get("model") == _NO_MODEL:
        _take_refusal(line, string(fields(blocks[0]).get("text")), agent)
        return

    now_ns = time_ns(line.get("timestamp"))
    if line["type"] == "assistant":
        _take_reply(line, blocks, agent).ended_ns = now_ns
    elif line["type"] == "user":
        if parent and _goes_back(blocks, agent, parent):
            agent.history = agent.history[: parent.length]
        _take_input(blocks, agent, is_from_program=bool(line.get("isMeta")))
    agent.latest_ns = now_ns


def _summary(blocks: list[Any]) -> dict[str, Any]:
    text = "\n".join(string(fields(block).get("text")) for block in blocks) or "(not in the log)"
    return {"role": "user", "content": _Blocks([{"type": "text", "text": as_summary(text)}])}


def _take_reply(line: Mapping[str, Any], blocks: list[Any], agent: _Agent) -> _Call:
    message = line["message"]
    reply_id = _reply_id(line)
    call = agent.calls.get(reply_id)
    if call is None:
        started_ns = agent.latest_ns or time_ns(line.get("timestamp"))
        call = _Call(_session_of(line), agent.history, len(agent.history), message, started_ns)
        call.is_printed = "session_id" in line and "sessionId" not in line
        call.preamble = agent.preamble
        agent.calls[reply_id] = call
        agent.since_result.append(call)
        agent.history.append({"role": "assistant", "content": _Blocks()})
    call.history[call.items_sent]["content"] += blocks
    # Behind a gateway, some lines of a reply have an input of 0.
    if message.get("usage") and _input_tokens(message) >= _input_tokens(call.message):
        call.message = message
    return call


def _input_tokens(message: Mapping[str, Any]) -> int:
    return _FORMAT.parse_reply({"usage": with_counts(message).get("usage")}).input_tokens or 0


def _take_refusal(line: Mapping[str, Any], text: str, agent: _Agent) -> None:
    """Of the replies that Claude Code writes itself, only "Prompt is too long" tells of the history."""
    refusal = endings.with_error(Reply(), text)
    if not refusal.overflow or not agent.calls:
        return
    model = next(reversed(agent.calls.values())).message.get("model")
    call = _Call(_session_of(line), agent.history, len(agent.history), {"model": model}, agent.latest_ns)
    agent.calls[_reply_id(line)] = replace(call, refusal=refusal, preamble=agent.preamble)


def _reply_id(line: Mapping[str, Any]) -> str:
    return str(first(line["message"], "id") or first(line, "requestId", "uuid") or id(line["message"]))


def _goes_back(blocks: list[Any], agent: _Agent, parent: _Place) -> bool:
    """The user went back to an earlier reply. Results of tools that run at once also name an earlier line."""
    is_earlier = parent.history is agent.history and parent.length < len(agent.history)
    return is_earlier and not _has_result(blocks)


def _take_input(blocks: list[Any], agent: _Agent, is_from_program: bool) -> None:
    last = agent.history[-1] if agent.history else None
    # The API wants all results of a reply in one message. What Claude Code adds to them is no turn.
    follows_results = last is not None and _has_result(last["content"])
    if last and follows_results and (is_from_program or _has_result(blocks)):
        last["content"] += blocks
    else:
        agent.history.append({"role": "user", "content": _Blocks(blocks)})


def _has_result(blocks: list[Any]) -> bool:
    return any(fields(block).get("type") == "tool_result" for block in blocks)


def _logged(calls: list[_Call], name: str, agent: _Agent) -> Iterator[LoggedCall]:
    before = None
    tokens_before = 0
    for call in calls:
        request = replace(
            _FORMAT.parse_request({"model": call.message.get("model"), **call.preamble}),
            items=call.history,
            has_unsent_prefix=True,
            cache_needs_marker=False,  # the file has none of the markers that were sent
        )
        reply = call.refusal or _FORMAT.parse_reply(
            {**with_counts(call.message), "content": call.history[call.items_sent]["content"]}
        )
        if not call.refusal:
            reply.output_tokens = _output_tokens(call, reply.output_tokens)
        only_grew = before is not None and before.history is call.history
        if only_grew and reply.input_tokens and reply.input_tokens < _CLEARED_SHARE * tokens_before:
            reply.shortened = "cleared"
        yield LoggedCall(
            request,
            reply,
            conversation=name,
            started_ns=call.started_ns,
            duration_ns=max(call.ended_ns - call.started_ns, 0),
            agent="sub-agent" if agent.is_sub_agent else None,
            side=False,
            items_sent=call.items_sent,
        )
        before = call
        tokens_before = reply.input_tokens or tokens_before


SOURCE = ClaudeCode
