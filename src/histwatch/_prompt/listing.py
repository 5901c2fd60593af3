"""A prompt as a person reads it: each message's role, text, parts and tokens."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from histwatch._model import Message, Request
from histwatch._prompt.marks import Marks
from histwatch._prompt.message import count, parse
from histwatch._prompt.sections import Splitter
from histwatch._settings import Settings
from histwatch._tokens.counter import counter_for

SCHEMAS = "schemas"  # stands for a role, where the tools and the output format are listed as one message


@dataclass(frozen=True, slots=True)
class ListedMessage:
    role: str
    text: str  # with its tool calls and results
    parts: Mapping[str, int]  # tokens by part
    is_estimate: bool
    call_ids: tuple[str, ...] = ()  # of the tool calls that it makes or answers

    @property
    def tokens(self) -> int:
        return sum(self.parts.values())


@dataclass(frozen=True, slots=True)
class UncountedMessage:
    """Counting is the slow step, so it is left until the message is known to be new."""

    role: str
    text: str
    message: Message | None = None  # None for the schemas


class Lister:
    def __init__(self, settings: Settings, marks: Marks) -> None:
        self._tokenizer = settings.tokenizer
        self._splitter = Splitter(settings.markers, marks)

    def messages(self, request: Request) -> list[ListedMessage]:
        return [self.counted(uncounted, request) for uncounted in self.uncounted(request)]

    def uncounted(self, request: Request) -> Iterator[UncountedMessage]:
        if request.tools or request.output_schema:
            yield UncountedMessage(SCHEMAS, _schemas_text(request))
        if request.instructions:
            yield UncountedMessage("system", request.instructions, Message("system", request.instructions))
        for message in map(request.parse, request.shown().items):
            yield UncountedMessage(message.role, _whole_text(message), message)

    def counted(self, uncounted: UncountedMessage, request: Request) -> ListedMessage:
        counter = counter_for(request.model, request.api, self._tokenizer)
        message = uncounted.message
        if message is None:
            parts = {"tool_schemas": counter.schemas(request, has_system=True)}
            is_estimate = not counter.exact or counter.guesses_schemas(request)
            return ListedMessage(SCHEMAS, uncounted.text, parts, is_estimate)

        counts = count(parse(message, self._splitter), counter)
        parts = {
            "system": counts.system,
            "state": counts.state,
            "memory": counts.memory,
            "retrieval": counts.retrieval,
        }
        parts["history"] = counts.tokens - sum(parts.values())
        call_ids = [call.id for call in message.tool_calls]
        call_ids += [result.call_id for result in message.tool_results]
        return ListedMessage(
            role=message.role,
            text=uncounted.text,
            parts={part: tokens for part, tokens in parts.items() if tokens},
            is_estimate=not counter.exact or bool(counts.uncountable),
            call_ids=tuple(call_ids),
        )


def _whole_text(message: Message) -> str:
    pieces = [f"[reasoning] {message.reasoning}" if message.reasoning else ""]
    pieces += [f"[result of {result.call_id}] {result.text}" for result in message.tool_results]
    pieces += [message.text, message.other_text]
    pieces += [f"[call {call.id}] {call.name}({call.arguments})" for call in message.tool_calls]
    pieces += [f"[{media.kind}]" for media in message.media]
    if message.opaque:
        pieces.append("[content that only the provider can read]")
    return "\n".join(filter(None, pieces))


def _schemas_text(request: Request) -> str:
    """Only what the model reads. A hosted tool's other settings can hold a key."""
    lines = []
    for tool in map(request.parse_tool, request.tools):
        parameters = _as_json(tool.parameters) if tool.parameters else tool.grammar
        lines.append(f"{tool.name or '[a hosted tool]'}: {tool.description} {parameters}".rstrip(": "))
    if request.output_schema:
        lines.append(f"[output format] {_as_json(request.output_schema)}")
    return "\n".join(lines)


def _as_json(schema: object) -> str:
    return json.dumps(schema, ensure_ascii=False, default=str)
