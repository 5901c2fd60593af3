"""Read the call stack: which line of the app made a call, and which package it went through."""

import dataclasses
import enum
import functools
import operator
import os
import re
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import FrameType

import wrapt

from histwatch import _scope
from histwatch._guard import report
from histwatch._model import CallSite, Scope


def _path(name: str) -> PurePath:
    """Without `..`, so that two paths to one folder are equal."""
    return PurePath(os.path.normpath(name))


_MAX_FILES = 4096  # far more than lie between an app and its clients
_MAX_LINES = 1024  # of the app, that call a model
_OUR_FOLDER = _path(__file__).parents[1]
_STANDARD_LIBRARY = _path(os.__file__).parent
_SCRIPTS = _path(sys.executable or "").parent
# `pip install --target` and bundlers put packages in a folder with any name. Our own dependency shows which.
_BUNDLE = _path(wrapt.__file__).parents[1]
_INSTALL_FOLDERS = ("site-packages", "dist-packages")
_GENERATED = ("<frozen ", "<decorator-gen", "<makefun-gen")
_MODULE_ARGUMENT = re.compile(r"(\w+)(?:\.\w+)*:\w")  # as in `uvicorn shop.main:app`

_scope_values = operator.attrgetter(*[field.name for field in dataclasses.fields(Scope)])
_name_of = operator.attrgetter("co_qualname" if sys.version_info >= (3, 11) else "co_name")
_instrumenting_packages: set[str] = set()

# What the packages on the stack mean for a history. The longest name that fits a module counts.

# These build the history that they send. By module: the owner's name.
_FRAMEWORKS = {
    "ag2": "ag2",
    "agent_framework._agents": "agent-framework",
    "agents.run_internal": "openai-agents",  # "agents" alone is a common name for an app's own package
    "agentscope.agent": "agentscope",
    "agno.agent": "agno",
    "agno.team": "agno",
    "autogen": "ag2",
    "autogen_agentchat": "autogen",
    "camel.agents": "camel",
    "crewai": "crewai",
    "google.adk": "google-adk",
    "haystack.components.agents": "haystack",
    "langchain_classic.agents": "langchain",
    "langgraph": "langgraph",
    "langroid.agent": "langroid",
    "letta.agents": "letta",
    "livekit.agents.voice": "livekit",
    "llama_index.core.agent": "llamaindex",
    "llama_index.core.chat_engine": "llamaindex",
    "metagpt.roles": "metagpt",
    "pipecat": "pipecat",
    "pydantic_ai._agent_graph": "pydantic-ai",
    "qwen_agent.agent": "qwen-agent",
    "semantic_kernel.agents": "semantic-kernel",
    "smolagents.agents": "smolagents",
    "strands.agent": "strands",
    "strands.event_loop": "strands",
}

# These send the messages that they are given. "name_*" stands for every package that starts with "name_".
_CLIENTS = """
    aiobotocore aioboto3 aiohttp anthropic azure.ai.inference azure.core boto3 botocore cerebras cohere
    dashscope fireworks google.api_core google.auth google.genai groq httpcore httpcore2 httpx httpx2
    huggingface_hub mistralai ollama openai openrouter requests together urllib3 volcenginesdkarkruntime
    websocket websockets zai zhipuai
"""
_GATEWAYS = "aisuite any_llm instructor litellm mem0 portkey_ai"
_MODEL_CLASSES = """
    agent_framework agent_framework_openai agno.models autogen_core.models autogen_ext.models
    crewai.llm crewai.llms google.adk.models langchain.chat_models langchain_* livekit.agents.llm
    livekit.plugins llama_index llama_index_instrumentation pydantic_ai.direct pydantic_ai.models
    google.adk.integrations.openai smolagents.models smolagents.utils strands.models
"""
_INSTRUMENTORS = """
    agentops braintrust ddtrace elasticapm langfuse langsmith logfire mlflow newrelic openinference openlit
    opentelemetry opik posthog sentry_sdk traceloop wandb weave
"""
_DECORATORS = """
    aiolimiter anyio asgiref backoff cachetools decorator eventlet gevent pydantic ratelimit retry retrying
    stamina tenacity tqdm typing_extensions wrapt
"""
# These start the app or call into it, so they are never taken for the app itself.
_HOSTS = """
    _pytest celery click django fastapi flask gunicorn hypercorn pluggy pytest starlette streamlit typer
    uvicorn werkzeug
"""
_PASS_CALLS_ON = frozenset(
    " ".join((_CLIENTS, _GATEWAYS, _MODEL_CLASSES, _INSTRUMENTORS, _DECORATORS, _HOSTS)).split()
)

# A task's stack ends here. The frames further out started the loop, and did not make the call.
_EVENT_LOOPS = frozenset(
    ("asyncio.base_events", "asyncio.events", "asyncio.runners", "nest_asyncio", "trio._core._run", "uvloop")
)


class _Role(enum.Enum):
    APP = enum.auto()
    FRAMEWORK = enum.auto()
    PASSES_ON = enum.auto()
    EVENT_LOOP = enum.auto()
    UNKNOWN = enum.auto()


@dataclasses.dataclass(frozen=True, slots=True)
class _File:
    role: _Role
    framework: str | None = None


_PASSES_ON = _File(_Role.PASSES_ON)


def located(scope: Scope) -> Scope:
    """The scope of a call made now, with what the stack adds to it. It never raises."""
    try:
        seen = _read_stack()
    except Exception as error:
        report("reading the call stack", error)
        return scope
    if scope is _scope.NOTHING:
        return seen
    scope = Scope(*_scope_values(scope))  # dataclasses.replace takes several times as long
    scope.through_unknown_package = seen.through_unknown_package and scope.owner is None
    scope.owner = scope.owner or seen.owner
    scope.site = seen.site or scope.site  # in a framework's own task, the place where the app entered it
    return scope


def app_line() -> CallSite | None:
    """The nearest line of the app's own code in this thread or task."""
    return _read_stack().site


def note_the_app() -> None:
    """The package that calls `instrument()` is the app, even if it is installed like a library."""
    frame: FrameType | None = sys._getframe()
    while frame and _path(frame.f_code.co_filename).is_relative_to(_OUR_FOLDER):
        frame = frame.f_back
    if frame and (module := _installed_module(_path(frame.f_code.co_filename))):
        _instrumenting_packages.add(module[0])
        _file.cache_clear()


def _read_stack() -> Scope:
    """What lies between a call and the nearest line of the app."""
    framework = None
    has_unknown_package = False
    frame: FrameType | None = sys._getframe(2)
    while frame:
        code = frame.f_code
        file = _file(code.co_filename)  # a name keeps its hash; a code object computes it each time
        if file is not _PASSES_ON:
            if file.role is _Role.APP:
                module = frame.f_globals.get("__name__")  # code that `exec` runs may have none
                function = f"{module}.{_name_of(code)}" if module else _name_of(code)
                line = (code.co_filename, frame.f_lineno or 0, function)
                return _scope_at(line, framework, has_unknown_package)
            if file.role is _Role.EVENT_LOOP:
                break
            if file.role is _Role.UNKNOWN:
                has_unknown_package = True
            framework = framework or file.framework
        frame = frame.f_back
    return _scope_at(None, framework, has_unknown_package)


@functools.lru_cache(_MAX_LINES)
def _scope_at(line: tuple[str, int, str] | None, framework: str | None, has_unknown_package: bool) -> Scope:
    return Scope(
        owner=framework,
        site=CallSite(*line) if line else None,
        through_unknown_package=has_unknown_package and framework is None,
    )


@functools.lru_cache(_MAX_FILES)
def _file(name: str) -> _File:
    path = _path(name)
    if name.startswith(_GENERATED) or path.is_relative_to(_OUR_FOLDER) or _is_launcher(path):
        return _PASSES_ON
    if module := _installed_module(path):
        if listed := _listed(module):
            return listed
        is_app = module[0] in _instrumenting_packages or module[0] in _started_packages()
        return _File(_Role.APP if is_app else _Role.UNKNOWN)
    if path.is_relative_to(_STANDARD_LIBRARY):
        return _listed(path.relative_to(_STANDARD_LIBRARY).with_suffix("").parts) or _PASSES_ON
    return _File(_Role.APP)


def _is_launcher(path: PurePath) -> bool:
    """Whether this is a script that an installer wrote for a package's command."""
    if path.parent.suffix == ".exe":
        return True
    return path.is_absolute() and path.parent == _SCRIPTS and not path.suffix


def _installed_module(path: PurePath) -> tuple[str, ...]:
    """The parts of an installed file's module name. Empty for any other file."""
    parts = (*path.parent.parts, path.stem)
    for position in reversed(range(len(parts))):
        if parts[position] in _INSTALL_FOLDERS:
            return parts[position + 1 :]
    if path.parent != _BUNDLE and path.is_relative_to(_BUNDLE):  # a bundle's single files are the app's
        return parts[len(_BUNDLE.parts) :]
    return ()


def _listed(module: tuple[str, ...]) -> _File | None:
    names = [".".join(module[:length]) for length in range(len(module), 0, -1)]
    if "_" in module[0]:
        names.append(module[0].partition("_")[0] + "_*")
    for name in names:
        if name in _FRAMEWORKS:
            return _File(_Role.FRAMEWORK, _FRAMEWORKS[name])
        if name in _PASS_CALLS_ON:
            return _PASSES_ON
        if name in _EVENT_LOOPS:
            return _File(_Role.EVENT_LOOP)
    return None


def _started_packages() -> Iterator[str]:
    """The packages that the command line started: as `python -m shop`, as `shop`, or through a server."""
    main = sys.modules.get("__main__")
    path = _path(getattr(main, "__file__", None) or "")
    yield from _installed_module(path)[:1]
    if _is_launcher(path):  # it imports the one function that it runs
        for value in list(vars(main).values()):
            if callable(value):
                yield str(getattr(value, "__module__", "")).partition(".")[0]
    for argument in getattr(sys, "argv", ())[1:]:
        if named := _MODULE_ARGUMENT.match(argument):
            yield named[1]
