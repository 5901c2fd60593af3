"""Chat apps keep a tree of messages: an edited question or another try at a reply starts a branch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from histwatch._formats.values import fields, string
from histwatch._logs.chat_logs import ChatLog, ChatLogs
from histwatch._model import Reply
from histwatch._record import CallRecord


def shown_branch(nodes: Mapping[str, Any], newest: object, parent_key: str) -> list[Mapping[str, Any]]:
    """From the root to the newest node. If the export names none, that is the last one that is no parent."""
    id = string(newest)
    if id not in nodes:
        parents = {string(fields(node).get(parent_key)) for node in nodes.values()}
        id = next((one for one in reversed(list(nodes)) if one not in parents), "")
    branch = {}
    while id in nodes and id not in branch:
        branch[id] = fields(nodes[id])
        id = string(branch[id].get(parent_key))
    return list(reversed(branch.values()))


@dataclass(slots=True)
class Branch:
    """A branch's messages in the chat format, with what the app noted of each reply."""

    app: str
    items: list[dict[str, Any]] = field(default_factory=list)
    replies: dict[int, Reply] = field(default_factory=dict)  # by position
    times: dict[int, int] = field(default_factory=dict)

    def add(self, items: Iterable[dict[str, Any]], model: str | None = None, started_ns: int = 0) -> None:
        for item in items:
            if item["role"] == "assistant":
                self.replies[len(self.items)] = Reply(model=model)
                self.times[len(self.items)] = started_ns
            self.items.append(item)

    def end_latest_call(self, reply: Reply) -> None:
        """A call's reply starts at the first of the assistant's messages in a row."""
        start = next(reversed(self.replies))
        while start - 1 in self.replies:
            start -= 1
        self.replies[start] = replace(reply, model=self.replies[start].model)

    def calls(self, logs: ChatLogs, conversation: str | None, model: str | None) -> list[CallRecord]:
        if not self.items:
            return []
        # The app adds instructions, tools and documents that it does not export.
        request = replace(logs.request_of({"messages": self.items}, model), has_unsent_prefix=True)
        log = ChatLog(request, conversation=conversation, usage=self.replies, times=self.times)
        return logs.of_transcript(log, owner=self.app)


def tool_call(id: object, name: object, arguments: object) -> dict[str, Any]:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
