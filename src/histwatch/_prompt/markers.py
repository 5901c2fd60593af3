"""Sections that have both ends written out: a framework's fixed words, or a pair of tags."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from histwatch._model import Role
from histwatch._prompt import wording
from histwatch._prompt.claims import MAX_CANDIDATES, Kind, Section


@dataclass(frozen=True, slots=True)
class _Marker:
    """A framework's fixed text. Both ends are patterns."""

    opening: str
    kind: Kind
    closing: str | None = None  # None for the end of the message; "" if the opening is the whole section
    role: Role | None = None  # None for any role


_DASHES = r"\n-{20,21}(?=\n|\Z)"
_PAST_END = "</PAST_CONVERSATIONS>"
_SOURCES = "(?:from multiple sources )?"

# These open a message.
_MESSAGE_MARKERS = (
    # agent-framework-core 1.26: _harness/_memory.py, _harness/_todo.py
    _Marker(r"## Memory\nUse MEMORY\.md and the loaded topic files", "memory", role="user"),
    _Marker(r"### Current todo list\n", "state", role="user"),
    # agent-framework-mem0 and agent-framework-redis 1.0: _context_provider.py
    _Marker(r"## Memories\n", "memory", role="user"),
    # agno 3.1: compaction/prompts.py, agent/_messages.py
    _Marker(r"Summary of earlier conversation \(compacted\):", "summary", role="user"),
    # autogen-core 0.7: memory/_list_memory.py, model_context/_head_and_tail_chat_completion_context.py
    _Marker(r"Skipped \d{1,9} messages\.\Z", "notice"),
    # deepagents 0.7: middleware/summarization.py, middleware/memory.py
    _Marker(r"You are in the middle of a conversation that has been summarized\.", "summary", role="user"),
    # langchain 1.7: agents/middleware/summarization.py
    _Marker("Here is a summary of the conversation to date:", "summary", role="user"),
    # mem0ai 2.2: proxy/main.py
    _Marker("- Relevant Memories/Facts:", "memory", r"\n- User Question:", "user"),
    # openai-agents 0.28: handoffs/history.py
    _Marker(r"For context, here is the conversation so far[a-z ]{0,50}:\n(?=<)", "summary"),
    # pipecat-ai 1.15: the mem0 service, and the summariser's template
    _Marker("Based on previous conversations, I recall:", "memory"),
    _Marker("Conversation summary: ", "summary", role="user"),
    # smolagents 1.26: agents.py, memory.py
    _Marker("Here are the facts I know and the plan of action", "state", role="assistant"),
    _Marker("I still need to solve the task I was given:\n```", "state", role="assistant"),
    _Marker(r"Now proceed and carry out this plan\.", "wrapper", closing="", role="user"),
)
# These open any line.
_LINE_MARKERS = (
    # agno 3.1: compaction/prompts.py, agent/_messages.py
    _Marker(
        "Use the following references from the knowledge base if it helps:", "retrieval", "</references>"
    ),
    _Marker(
        "Here is a brief summary of your previous interactions:", "summary", r"</summary_of\w+>", "system"
    ),
    # autogen-core 0.7: memory/_list_memory.py, model_context/_head_and_tail_chat_completion_context.py
    _Marker(r"Relevant memory content(?: \(in chronological order\))?:\n", "memory"),
    # crewai 1.15: translations/en.json
    _Marker(r"Current Task:(?<=\A\n\nCurrent Task:)", "wrapper", closing="", role="user"),
    _Marker(r"Provide your complete response:\s{0,4}\Z", "wrapper", role="user"),
    _Marker("This is the expected criteria for your final answer:", "wrapper", r"not a summary\.", "user"),
    _Marker("Begin! This is VERY important to you,", "wrapper", "Thought:", "user"),
    _Marker("# Memories from past conversations:", "memory", r"before giving a final count\.", "user"),
    _Marker(r"Continue the task from where the conversation left off\. The above is", "summary", role="user"),
    # Claude Code, as a proxy logs it. Reminders can stand before the summary in the same message.
    _Marker(
        "This session is being continued from a previous conversation that ran out", "summary", role="user"
    ),
    # deepagents 0.7: middleware/summarization.py, middleware/memory.py
    _Marker(r"<agent_memory>\n", "memory", r"\n</agent_memory>", "system"),
    # google-adk 2.17: tools/preload_memory_tool.py
    _Marker(
        r"The following content is from your previous conversations with the user\.", "memory", _PAST_END
    ),
    # llama-index-core 0.14: chat_engine/, prompts/chat_prompts.py
    _Marker(r"Use the context information below to assist the user\." + _DASHES, "retrieval", _DASHES),
    _Marker(rf"Context information {_SOURCES}is below\.{_DASHES}", "retrieval", _DASHES),
    _Marker(
        "Here are the relevant documents for the context:", "retrieval", r"(?=\n  (?:Instruction|Exist))"
    ),
    _Marker(f"Given the (?:context )?information {_SOURCES}and not prior", "wrapper", r"\nQuery:", "user"),
    # strands-agents 1.70: _context_manager/placeholder.py
    _Marker(r"\[Summarized: [^\n]{1,200}\]\n", "summary"),
)

# Recognised anywhere in any message: histwatch.history's own, then LiveKit's, OpenAI Agents' and Agno's.
CERTAIN_TAGS: dict[str, Kind] = {
    "memory": "memory",
    "conversation_summary": "summary",
    "chat_history_summary": "summary",
    "conversation history": "summary",
    "memories_from_previous_interactions": "memory",
}

TAG = re.compile(
    r"<(?P<closes>/?)(?P<name>[^\W\d][\w:.-]{0,60}(?: [A-Za-z]{1,20}(?=>))?)(?:\s[^<>]{0,400})?>"
)
# What stands between two tags that a prompt only talks about: "between <state> and </state>".
_MENTION = re.compile(r" ?(?:and|\.\.\.|…|和)? ?")
_EXAMPLE_TAGS = ("example", "examples")
_OPENING_CHARS = 80  # enough to get past white space to the first words


def _any_opening(markers: Sequence[_Marker]) -> str:
    """An empty group follows each opening, and tells which one matched. A group around it is far slower."""
    return "(?P<start>)(?:" + "|".join(f"{marker.opening}()" for marker in markers) + ")"


# Both run on "\n" + text, because a literal start makes a search much faster.
_MESSAGE_OPENING = re.compile(r"\n" + _any_opening(_MESSAGE_MARKERS))
_LINE_OPENING = re.compile(r"\n(?!\n) {0,8}(?=\S)" + _any_opening(_LINE_MARKERS))
_FIRST_MARKER_GROUP = 2


def find_framework_sections(text: str, role: Role) -> list[Section]:
    sections = []
    padded = "\n" + text
    opening = _MESSAGE_OPENING.match(padded) or _LINE_OPENING.search(padded)
    while opening:
        marker = _marker_of(opening)
        end = opening.end()
        if marker.role in (None, role):
            if marker.closing is None:
                end = len(padded)
            elif closing := re.compile(marker.closing).search(padded, end):
                end = closing.end()
            else:
                break  # The app has reworded the template, so only ordinary headings can tell where it ends.
            sections.append(Section(marker.kind, opening.start("start") - 1, end - 1))
        opening = _LINE_OPENING.search(padded, end)
    return sections


def _marker_of(opening: re.Match[str]) -> _Marker:
    markers = _MESSAGE_MARKERS if opening.re is _MESSAGE_OPENING else _LINE_MARKERS
    return markers[(opening.lastindex or _FIRST_MARKER_GROUP) - _FIRST_MARKER_GROUP]


@dataclass(frozen=True, slots=True)
class TaggedSection:
    section: Section
    certain: bool  # the tag is a framework's or one of the user's markers


@dataclass(slots=True)
class _Element:
    name: str  # as the opening tag writes it
    start: int
    body: int
    end: int


def find_tagged_sections(text: str, role: Role, certain_tags: Mapping[str, Kind]) -> list[TaggedSection]:
    """The outermost pairs of tags that announce a section."""
    found: list[TaggedSection] = []
    for element in _elements(text):
        name = element.name.lower()
        certain = name in certain_tags
        if name == "memory" and role == "system" and _opens_with_an_order(text, element):
            continue  # It tells the model how to use its memory.
        if name == "context" and not certain and _holds_last(element, found):
            continue  # <context> often only groups sections, whose own tags say more.
        kind = certain_tags.get(name) or _ordinary_kind(text, role, element)
        if kind or name in _EXAMPLE_TAGS:  # What an example holds is part of the instructions.
            while _holds_last(element, found):
                found.pop()
        if kind:
            found.append(TaggedSection(Section(kind, element.start, element.end), certain))
    return found


def _elements(text: str) -> Iterator[_Element]:
    """Pairs of tags in the order in which they close, so an inner pair comes before the outer one."""
    still_open: dict[str, list[re.Match[str]]] = {}
    for tag in islice(TAG.finditer(text), MAX_CANDIDATES):
        openings = still_open.setdefault(tag["name"].lower(), [])
        if not tag["closes"]:
            openings.append(tag)
        elif openings:
            opening = openings.pop()
            if not _MENTION.fullmatch(text, opening.end(), tag.start()):
                yield _Element(opening["name"], start=opening.start(), body=opening.end(), end=tag.end())


def _holds_last(element: _Element, found: list[TaggedSection]) -> bool:
    return bool(found) and found[-1].section.start > element.start


def _ordinary_kind(text: str, role: Role, element: _Element) -> Kind | None:
    if role == "assistant":  # A model writes tags when it is asked to.
        return None
    first_words = text[element.body : element.body + _OPENING_CHARS].lstrip()
    if wording.INSTRUCTS.match(first_words):
        return None
    if element.name == "summary":  # Further down it is HTML, or the format of an answer.
        return "summary" if element.start == 0 else None
    title = wording.read_title(element.name)
    if title is None:
        return None
    if role == "user" and title.vague and not _starts_line(text, element.start):
        return None  # The user has pasted XML into a sentence.
    return title.kind


def _opens_with_an_order(text: str, element: _Element) -> bool:
    return wording.gives_an_order(text[element.body : element.body + _OPENING_CHARS])


def _starts_line(text: str, position: int) -> bool:
    return position == 0 or text[position - 1] == "\n"
