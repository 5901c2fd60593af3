"""The fixed words that frameworks write into prompts, and the sections that they enclose."""

import re
from dataclasses import dataclass

from histwatch._model import Role
from histwatch._prompt.claims import Kind, Section

__all__ = ["CERTAIN_TAGS", "FRAMEWORK_MARKERS", "Kind", "find_framework_sections"]


@dataclass(frozen=True, slots=True)
class Marker:
    """A framework's fixed text. Both ends are patterns, and the opening starts a line."""

    opening: str
    kind: Kind
    closing: str = r"\Z"  # by default the end of the message; "" if the opening is the whole section
    role: Role | None = None  # None for any role


_FIRST = r"(?<=\A\n)"  # the start of the message: the search runs on "\n" + text
_DASHES = r"\n-{20,21}(?=\n|\Z)"
_PAST_END = "</PAST_CONVERSATIONS>"
_SOURCES = "(?:from multiple sources )?"

FRAMEWORK_MARKERS = (
    # agent-framework-core 1.26: _harness/_memory.py, _harness/_todo.py
    Marker(_FIRST + r"## Memory\nUse MEMORY\.md and the loaded topic files", "memory", role="user"),
    Marker(_FIRST + r"### Current todo list\n", "state", role="user"),
    # agent-framework-mem0 and agent-framework-redis 1.0: _context_provider.py
    Marker(_FIRST + r"## Memories\n", "memory", role="user"),
    # agno 3.1: compaction/prompts.py, agent/_messages.py
    Marker(_FIRST + r"Summary of earlier conversation \(compacted\):", "summary", role="user"),
    Marker("Use the following references from the knowledge base if it helps:", "retrieval", "</references>"),
    Marker(
        "Here is a brief summary of your previous interactions:", "summary", r"the past summary\.", "system"
    ),
    # autogen-core 0.7: memory/_list_memory.py, model_context/_head_and_tail_chat_completion_context.py
    Marker(r"Relevant memory content(?: \(in chronological order\))?:\n", "memory"),
    Marker(_FIRST + r"Skipped \d{1,9} messages\.\Z", "notice"),
    # crewai 1.15: translations/en.json
    Marker(r"(?<=\A\n\n)Current Task:", "wrapper", closing="", role="user"),
    Marker(r"Provide your complete response:\s{0,4}\Z", "wrapper", role="user"),
    Marker("This is the expected criteria for your final answer:", "wrapper", r"not a summary\.", "user"),
    Marker("Begin! This is VERY important to you,", "wrapper", "Thought:", "user"),
    Marker("# Memories from past conversations:", "memory", r"before giving a final count\.", "user"),
    Marker(r"Continue the task from where the conversation left off\. The above is", "summary", role="user"),
    # Claude Code, as a proxy logs it. Reminders can stand before the summary in the same message.
    Marker(
        "This session is being continued from a previous conversation that ran out", "summary", role="user"
    ),
    # deepagents 0.7: middleware/summarization.py, middleware/memory.py
    Marker(
        _FIRST + r"You are in the middle of a conversation that has been summarized\.", "summary", role="user"
    ),
    Marker(r"<agent_memory>\n", "memory", r"\n</agent_memory>", "system"),
    # google-adk 2.17: tools/preload_memory_tool.py
    Marker(r"The following content is from your previous conversations with the user\.", "memory", _PAST_END),
    # langchain 1.7: agents/middleware/summarization.py
    Marker(_FIRST + "Here is a summary of the conversation to date:", "summary", role="user"),
    # llama-index-core 0.14: chat_engine/, prompts/chat_prompts.py
    Marker(r"Use the context information below to assist the user\." + _DASHES, "retrieval", _DASHES),
    Marker(rf"Context information {_SOURCES}is below\.{_DASHES}", "retrieval", _DASHES),
    Marker("Here are the relevant documents for the context:", "retrieval", r"(?=\n  (?:Instruction|Exist))"),
    Marker(f"Given the (?:context )?information {_SOURCES}and not prior", "wrapper", r"\nQuery:", "user"),
    # mem0ai 2.2: proxy/main.py
    Marker(_FIRST + "- Relevant Memories/Facts:", "memory", r"\n- User Question:", "user"),
    # openai-agents 0.28: handoffs/history.py
    Marker(_FIRST + r"For context, here is the conversation so far[a-z ]{0,50}:\n(?=<)", "summary"),
    # pipecat-ai 1.15: the mem0 service, and the summariser's template
    Marker(_FIRST + "Based on previous conversations, I recall:", "memory"),
    Marker(_FIRST + "Conversation summary: ", "summary", role="user"),
    # smolagents 1.26: agents.py, memory.py
    Marker(_FIRST + "Here are the facts I know and the plan of action", "state", role="assistant"),
    Marker(_FIRST + "I still need to solve the task I was given:\n```", "state", role="assistant"),
    Marker(_FIRST + r"Now proceed and carry out this plan\.", "wrapper", closing="", role="user"),
    # strands-agents 1.70: _context_manager/placeholder.py
    Marker(r"\[Summarized: [^\n]{1,200}\]\n", "summary"),
)

# Recognised anywhere in any message: histwatch.history's own, then LiveKit's, OpenAI Agents' and Agno's.
CERTAIN_TAGS: dict[str, Kind] = {
    "memory": "memory",
    "conversation_summary": "summary",
    "chat_history_summary": "summary",
    "conversation history": "summary",
    "memories_from_previous_interactions": "memory",
}

# One group for each marker. It runs on "\n" + text, because a literal start makes a search much faster.
_OPENINGS = re.compile(r"\n[ ]{0,8}(?:" + "|".join(f"({each.opening})" for each in FRAMEWORK_MARKERS) + ")")
_CLOSINGS = [re.compile(marker.closing) for marker in FRAMEWORK_MARKERS]


def find_framework_sections(text: str, role: Role) -> list[Section]:
    sections = []
    padded = "\n" + text
    position = 0
    while opening := _OPENINGS.search(padded, position):
        position = opening.end()
        group = opening.lastindex or 1
        marker = FRAMEWORK_MARKERS[group - 1]
        if marker.role not in (None, role):
            continue
        closing = _CLOSINGS[group - 1].search(padded, position)
        if not closing:
            break  # The app has reworded the template, so only ordinary headings can tell where it ends.
        position = closing.end()
        sections.append(Section(marker.kind, opening.start(group) - 1, position - 1))
    return sections
