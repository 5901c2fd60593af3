"""How to bound a history that a framework or a provider assembles."""

from histwatch._measure.main_call import MainCall

_RECIPE = "run histwatch's Compactor in {hook}; docs/remedies.md has the recipe"

# By `history.owner`. Each name was read from the framework's installed source.
_ADVICE = {
    "langgraph": _RECIPE.format(hook="a wrap_model_call middleware"),
    "langchain": "put trim_messages before the model",
    "openai-agents": _RECIPE.format(hook="RunConfig(call_model_input_filter=)"),
    "pydantic-ai": _RECIPE.format(hook="ProcessHistory"),
    "pipecat": _RECIPE.format(hook="a FrameProcessor before the LLM service"),
    "llamaindex": "lower token_limit on the Memory",
    "autogen": "give the agent model_context=TokenLimitedChatCompletionContext(...)",
    "livekit": "call ChatContext.truncate(max_items=)",
    "strands": "give the agent a SummarizingConversationManager",
    "crewai": "shorten the messages in a before_llm_call hook",
    "smolagents": "shorten the observations of older steps in step_callbacks",
    "agno": "set num_history_runs on the agent",
    "google-adk": "give the App an EventsCompactionConfig",
    "agent-framework": "give the agent a compaction strategy, such as SummarizationStrategy",
}


def with_advice(fix: str, call: MainCall) -> str:
    """The fix, and the setting or recipe of whoever owns the history."""
    if call.provider_holds_history:
        return f"{fix} The provider holds this history: turn on its own compaction or truncation."
    owner = call.scope.owner
    if owner is None:
        return fix
    return f"{fix} In {owner}, {_ADVICE.get(owner, 'try instrument(auto_trim=True)')}."
