"""Pipecat: an LLMContext is a conversation, whichever service answers it."""

from collections.abc import Callable
from typing import Any

from histwatch import _scope
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import (
    argument,
    as_entry,
    framework_scope,
    object_id,
    object_ids,
    scoped,
    side_call_in,
)
from histwatch._capture.sockets import opens_connections
from histwatch._guard import Guard
from histwatch._model import Scope

_OWNER = "pipecat"
_SIDE = Scope(owner=_OWNER, side=True)
_READING = Guard("following a Pipecat speculation")


def _conversation(context: object) -> Scope:
    return framework_scope(_OWNER, object_id(context))


@scoped
def _reply(_service: Any, args: Arguments, kwargs: Keywords) -> Scope:
    return _conversation(argument(args, kwargs, 0, "context"))


@scoped
def _summary(_service: Any, args: Arguments, kwargs: Keywords) -> Scope:
    return side_call_in(_conversation(argument(args, kwargs, 0, "frame").context))


@scoped
def _out_of_band(*_: Any) -> Scope:
    return _SIDE


@scoped
def _speculate(aggregator: Any, *_: Any) -> Scope:
    return _conversation(aggregator.context)


@opens_connections
def _live_session(service: Any) -> Scope:
    """The user can speak before the service has a context. The context then takes the service's id."""
    name = object_id(service)
    context = getattr(service, "_context", None)
    if context is not None:
        name = object_ids.setdefault(context, name)
    return framework_scope(_OWNER, name)


def _new_frame(wrapped: Callable[..., Any], frame: Any, args: Arguments, kwargs: Keywords) -> None:
    """A reply begun before the user has finished is made from a copy of the context, which shares its id."""
    wrapped(*args, **kwargs)
    with _READING:
        if getattr(frame, "speculation", False) and (name := _scope.current().conversation_id):
            object_ids.setdefault(frame.context, name)


_CHAT = "pipecat.services.openai.base_llm"
_RESPONSES = "pipecat.services.openai.responses.llm"
_OTHER_SERVICES = {
    "pipecat.services.anthropic.llm": "AnthropicLLMService",
    "pipecat.services.aws.llm": "AWSBedrockLLMService",
    "pipecat.services.google.llm": "GoogleLLMService",
}
_LIVE_SERVICES = {
    "pipecat.services.openai.realtime.llm": "OpenAIRealtimeLLMService",  # Azure's inherits from it
    "pipecat.services.xai.realtime.llm": "GrokRealtimeLLMService",
    "pipecat.services.google.gemini_live.llm": "GeminiLiveLLMService",
}

INTEGRATION = Integration(
    name=_OWNER,
    distribution="pipecat-ai",
    patches=(
        Patch(_CHAT, "BaseOpenAILLMService.get_chat_completions", _reply),
        Patch(_CHAT, "BaseOpenAILLMService.run_inference", _out_of_band),
        Patch(_RESPONSES, "OpenAIResponsesHttpLLMService._process_context", _reply),
        Patch(_RESPONSES, "OpenAIResponsesLLMService._process_context", _reply),
        Patch(_RESPONSES, "_BaseOpenAIResponsesLLMService.run_inference", _out_of_band),
        *(Patch(module, f"{name}._process_context", _reply) for module, name in _OTHER_SERVICES.items()),
        *(Patch(module, f"{name}.run_inference", _out_of_band) for module, name in _OTHER_SERVICES.items()),
        *(Patch(module, f"{name}._connect", _live_session) for module, name in _LIVE_SERVICES.items()),
        Patch("pipecat.workers.runner", "WorkerRunner.run", as_entry, optional=True),
        Patch("pipecat.services.llm_service", "LLMService._generate_summary", _summary),
        Patch("pipecat.frames.frames", "LLMContextFrame.__init__", _new_frame),
        Patch(
            "pipecat.processors.aggregators.llm_response_universal",
            "LLMUserAggregator._run_speculative_inference",
            _speculate,
            optional=True,
        ),
    ),
    unwatched=("OpenAI Live, Nova Sonic and Ultravox, whose sessions are in formats of their own",),
)
