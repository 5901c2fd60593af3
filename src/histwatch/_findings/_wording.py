"""Put a finding into words: its evidence from a template and values, and advice that fits the framework.

A template is a text for `str.format`, with three more marks:

    [has|had]           the first while the problem goes on, and the second once it has stopped
    <, mostly {part}>   left out if a value in it is None
    {turns:,} turn(s)   "1 turn", or "2 turns"

`{when}` is "turn 3" if the value `turn` is 3, and "this call" if it is None. `{When}` opens a sentence.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from histwatch._measure.main_call import MainCall

_TENSES = re.compile(r"\[([^|]*)\|([^]]*)\]")
_OPTIONAL = re.compile(r"<([^<>]*)>")  # the innermost
_COUNTED = re.compile(r"(\{(\w+):,\} [\w {}]+)\(s\)")
_NAME = re.compile(r"\{(\w+)")

_RECIPE = "run histwatch's Compactor in {hook}; docs/fixing.md has the recipe"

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


def filled(template: str, values: Mapping[str, object], stopped: bool) -> str:
    """A value that is None may as well be absent, as it is in a recording."""
    given = tuple([(name, value == 1) for name, value in values.items() if value is not None])
    return _plain_format(template, given, stopped).format_map(values)


@lru_cache(maxsize=256)
def _plain_format(template: str, given: tuple[tuple[str, bool], ...], stopped: bool) -> str:
    """The template without our own marks. `given` has each value's name, and whether it is 1."""
    is_one = dict(given)
    when = "turn {turn}" if "turn" in is_one else "this call"

    text = template.replace("{when}", when).replace("{When}", when.capitalize())
    text = _TENSES.sub(r"\2" if stopped else r"\1", text)
    while mark := _OPTIONAL.search(text):
        is_whole = all(name in is_one for name in _NAME.findall(mark[1]))
        text = text.replace(mark[0], mark[1] if is_whole else "")
    return _COUNTED.sub(lambda mark: mark[1] if is_one[mark[2]] else f"{mark[1]}s", text)


def with_advice(fix: str, call: MainCall) -> str:
    """The fix, and the setting or recipe of whoever owns the history."""
    if call.provider_holds_history:
        return f"{fix} The provider holds this history: turn on its own compaction or truncation."
    owner = call.scope.owner
    if owner is None:
        return fix
    return f"{fix} In {owner}, {_ADVICE.get(owner, 'try instrument(auto_trim=True)')}."
