"""What one call shows by itself, before it is compared with any other."""

from array import array
from collections import Counter as Tally
from collections.abc import Mapping

from msgspec import Struct

from histwatch._hashing import text_hashes, value_hash
from histwatch._model import Reply, Request, Scope
from histwatch._prompt.marks import Marks
from histwatch._prompt.phrases import question_of
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.reply import ReplySnapshot, snapshot_reply
from histwatch._prompt.sections import Splitter
from histwatch._prompt.system_prompt import SystemPrompts
from histwatch._prompt.tool_names import ToolNames
from histwatch._settings import Settings
from histwatch._tokens import schemas
from histwatch._tokens.counter import Counter, counter_for
from histwatch._values import NO_INTEGERS, Hashes, keep

UNNAMED_TOOL = "(unknown)"  # its name is not known, or may not be shown
MAX_TOOLS = 128  # in a call's record
MAX_TOOL_NAME_CHARS = 64  # providers take no longer name

_MAX_TOOL_SETS = 256


class Tools(Struct, frozen=True):
    """The tools that a request offers."""

    digest: int
    name_hashes: Hashes
    shares: Mapping[str, float]  # of all the schemas' tokens, by name, in the order in which they were sent


_NO_TOOLS = Tools(0, NO_INTEGERS, {})


class Observation(Struct):
    """It lives for one step. The step reads the prompt's text only where it must, and keeps none of it."""

    prompt: Prompt
    reply: Reply
    said: ReplySnapshot  # of the reply
    scope: Scope
    question: int | None  # the last phrase of the input; 0 if the input is short, and None in a tool loop
    tools: Tools
    system_prompts: SystemPrompts
    started_ns: int
    duration_ns: int

    # These are filled in once the prompt has been compared with the known templates.
    caller: str = ""  # the name of the place in the app that made the call
    template: str = ""  # the name of the template by which its parts are told
    instructions: int = 0  # a hash of how its template begins


class Observer:
    """It remembers system prompts and tools, only to save reading them again."""

    def __init__(self, settings: Settings, marks: Marks, shows_all_tool_names: bool = False) -> None:
        self._tokenizer = settings.tokenizer
        self._splitter = Splitter(settings.markers, marks)
        self._system_prompts = SystemPrompts(marks)
        self._tools: dict[tuple[int, str], Tools] = {}
        self._shows_all_tool_names = shows_all_tool_names

    def observe(
        self,
        request: Request,
        reply: Reply,
        scope: Scope,
        model: str,
        started_ns: int,
        duration_ns: int,
        app_texts: Mapping[int, bool],
    ) -> Observation:
        """`model` is the model's real name, which the request may not have."""
        counter = counter_for(model, request.api, self._tokenizer)
        tools = self._tools_of(request, counter) if request.tools else _NO_TOOLS
        tool_names = ToolNames(tools.name_hashes, self._shows_all_tool_names)
        prompt = Prompt(request, counter, self._splitter, tool_names, app_texts)
        return Observation(
            prompt=prompt,
            reply=reply,
            said=snapshot_reply(reply),
            scope=scope,
            question=question_of(prompt),
            tools=tools,
            system_prompts=self._system_prompts,
            started_ns=started_ns,
            duration_ns=duration_ns,
        )

    def _tools_of(self, request: Request, counter: Counter) -> Tools:
        digest = value_hash(request.tools)
        key = (digest, counter.name)
        tools = self._tools.get(key)
        if tools is None:
            tools = _read_tools(request, counter, digest)
            keep(self._tools, key, tools, _MAX_TOOL_SETS)
        return tools


def _read_tools(request: Request, counter: Counter, digest: int) -> Tools:
    """Providers write all schemas as one text. Each tool gets a share of it by the size of its own schema."""
    tools = list(map(request.parse_tool, request.tools))
    counted = tools[:MAX_TOOLS]
    sizes: Tally[str] = Tally()
    for tool in counted:
        text = schemas.outline((tool.name, tool.description, tool.parameters, tool.grammar))
        sizes[tool.name[:MAX_TOOL_NAME_CHARS] or UNNAMED_TOOL] += max(counter.text(text), 1)
    whole = sizes.total() * len(tools) / len(counted)
    return Tools(
        digest=digest,
        name_hashes=array("q", text_hashes([name for tool in tools for name in (tool.name, *tool.members)])),
        shares={name: size / whole for name, size in sizes.items()},
    )
