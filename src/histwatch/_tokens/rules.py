"""What each family of models adds around the text of a request.

OpenAI documents little of this. The figures are fitted on recorded requests: see docs/tokens.md.
"""

import re
from typing import NamedTuple

from histwatch._model import Api
from histwatch._tokens.vocabulary import CL100K, O200K

PER_MESSAGE = 4  # the role and its delimiters

_NAMESPACE = "# Tools\n\n## functions\n\nnamespace functions {{\n\n{}}} // namespace functions"
_CHANNEL = "### Tool definitions\n{}"


class Rules(NamedTuple):
    per_request: int = 3
    per_assistant: int = 0
    tool_frame: str | None = None  # what surrounds the declarations; None where tools are counted as JSON
    tools: int = 0
    serial_tools: int = 0  # for parallel_tool_calls=False
    output_schema: int = 0
    joins_system: bool = False  # schemas extend the system message, or else make one
    primes_reply: bool = False  # a forced tool is written into the start of the reply
    per_call: int = 0  # for a tool call and its result together
    parallel_calls: int | None = None  # for calls made together, where they are rewritten as one


PLAIN = Rules()
_GPT4 = Rules(tool_frame=_NAMESPACE, primes_reply=True)
_GPT4_CHAT = _GPT4._replace(tools=-1, serial_tools=16, joins_system=True, per_call=4, parallel_calls=20)
_GPT4_RESPONSES = _GPT4._replace(tools=-3, serial_tools=21, output_schema=1, per_call=5)
_O = Rules(per_request=2, tool_frame=_NAMESPACE, per_call=4)
_O_CHAT = _O._replace(tools=4, parallel_calls=20)
_O_RESPONSES = _O._replace(tools=3)
_GPT5 = Rules(per_request=2, per_assistant=2, tool_frame=_CHANNEL)
_GPT5_CHAT = _GPT5._replace(tools=93, per_call=10, parallel_calls=26)
_GPT5_RESPONSES = _GPT5._replace(tools=11, serial_tools=78, per_call=11)

# By bare name: the vocabulary (None where it is not public), and the rules for chat and for Responses.
_FAMILIES = (
    (r"gpt-4o|gpt-4\.[15]|chatgpt-4o", O200K, _GPT4_CHAT, _GPT4_RESPONSES),
    (r"gpt-3\.?5-turbo|gpt-4(-|$)", CL100K, _GPT4_CHAT, _GPT4_RESPONSES),
    (r"o[134](-|$)|codex-mini", O200K, _O_CHAT, _O_RESPONSES),
    (r"gpt-5([-.]|$)", O200K, _GPT5_CHAT, _GPT5_RESPONSES),
    (r"gpt-[6-9]([-.]|$)", None, _GPT5_CHAT, _GPT5_RESPONSES),
)


def rules_for(name: str, api: Api) -> tuple[str | None, Rules]:
    """A bare model name's own vocabulary, if we know it, and its rules."""
    if api in ("chat", "responses"):
        for pattern, vocabulary, chat, responses in _FAMILIES:
            if re.match(pattern, name):
                return vocabulary, chat if api == "chat" else responses
    return None, PLAIN
