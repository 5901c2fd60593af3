"""Tool calls and their results, where an app writes them as plain text.

assistant: {"look": "shelf 4"}      it ends with data, so a program may answer it
user:      {"pots": 3}              data too, so it is a result
user:      Shelf says: 3 pots       a result, once this wrapper has answered data twice
user:      And the next shelf?      a person
"""

import re

from histwatch._hashing import text_hash
from histwatch._prompt.pieces import without_numbers

_CALL_CHARS = 4_000  # a call is at the end of a reply
_WRAPPER_CHARS = 10  # a tool's name may come after these
_LABEL_CHARS = 80
_FENCE = "```"

_FORM_KEYS = 3  # later keys of JSON are more often those of one tool's arguments

_FILLED_KEY = re.compile(r"""["'](\w+)["']\s*:\s*(?!\s|null|None|false|""|\[\]|\{\})""")
_LAST_TAG = re.compile(r"</([\w:-]+)>\Z|<([\w:-]+) [^<>]*/>\Z")
_CALL_LINE = re.compile(r"(?:\w+ ?[:：] ?)?\[?([\w.]+)[(\[].*[)\]]")
_DATA_OPENING = re.compile(r"""\{\s*["']|\[|<[\w:-]+[ >]|```""")
_LABEL = re.compile(rf"[^\n?？。，,]{{2,{_LABEL_CHARS}}}?(?:[:：]|\n)|[^\w\s]{{2}}")

_JSON_NAME = re.compile(r"""["'](?:name|tool|tool_name|function|action)["']\s*:""")
_JSON_ARGUMENTS = re.compile(r"""["'](?:arguments|args|parameters|params|(?:action_|tool_)?input)["']\s*:""")
_SCHEMA = re.compile(
    r"""["'](?:parameters|input_schema|inputSchema)["']\s*:\s*\{[^{}]{0,400}?["']properties["']"""
)
_CLOSING_TAG = re.compile(r"</(?:tool_call|tool_use|function_calls?|function|invoke|use_mcp_tool)>\Z")
_REACT = re.compile(r"^Action ?:.*\n+Action Input ?:", re.MULTILINE)
_ONLY_A_CALL = re.compile(r"(?:```tool_code\s|\[TOOL_CALLS\]|\[\w+\(\w+=)")  # Gemma, Mistral and Llama
_FINAL_ANSWER = re.compile(r"final[_ ]answer", re.IGNORECASE)

# A call in plain words does not show that an answer is due. Then only these labels tell a result.
_RESULT_OPENING = re.compile(
    r"<tool_res|(?:Call id: \S+\n)?Observation ?\d* ?:|观察(?:结果)?[:：]"
    r"|(?i:\W{,3}(?:tool|function)[ _](?:call[ _])?(?:result|output|response)s?[]:>])"
    r"|\W?(?:工具|函数)(?:调用|执行|返回)*(?:结果|返回|输出)[]】:：]"
)
_NEXT_INPUT = "\nNew task:\n"  # smolagents sends the last result and the next input as one message


def is_tool_call(reply: str) -> bool:
    text = reply[-_CALL_CHARS:].rstrip()
    if "Action Input" in text and _REACT.search(text):
        return not _FINAL_ANSWER.search(text)
    if _ONLY_A_CALL.match(text):
        return True
    # Code in a fence after other words is more likely an example for a person.
    is_only_a_fence = text.startswith(_FENCE) and text.endswith(_FENCE)
    if not (text.endswith(("}", "]", ">")) or is_only_a_fence) or _FINAL_ANSWER.search(text):
        return False
    if _CLOSING_TAG.search(text):
        return True
    return bool(_JSON_NAME.search(text) and _JSON_ARGUMENTS.search(text)) and not _defines_a_tool(text)


def _defines_a_tool(text: str) -> bool:
    """A definition has a name and parameters, as a call does, but no program answers it."""
    return "properties" in text and "description" in text and _SCHEMA.search(text) is not None


def result_length(text: str, reply: str) -> int:
    """How many characters at the start of a user message are a tool's answer to the reply before it."""
    opening = text.lstrip()
    if not (_RESULT_OPENING.match(opening) or is_tool_call(reply)):
        return 0
    next_input = text.rfind(_NEXT_INPUT)
    return next_input if next_input > 0 else len(text)


def form_of(reply: str) -> int:
    """A hash of the keys, tag, language or function with which a reply ends. 0 if it ends in prose."""
    end = reply[-_CALL_CHARS:].rstrip()
    if not end.endswith(("}", "]", ">", ")", _FENCE)) or _defines_a_tool(end):
        return 0
    if ends_with_code(reply):
        return text_hash(_FENCE + _language(reply))
    if end.rstrip("`] \n").endswith("}"):
        return text_hash("{" + " ".join(_FILLED_KEY.findall(end)[:_FORM_KEYS]))
    line = end.rpartition("\n")[2]
    named = _LAST_TAG.search(line) or _CALL_LINE.fullmatch(line)
    return text_hash(end[-1] + named[named.lastindex or 0]) if named else 0


def ends_with_code(reply: str) -> bool:
    return reply.rstrip().endswith(_FENCE) and _language(reply) != "json"


def _language(reply: str) -> str:
    code = reply.rpartition(_FENCE)[0].rpartition(_FENCE)[2]
    return code.partition("\n")[0]


def is_data(text: str) -> bool:
    return _DATA_OPENING.match(text.lstrip()) is not None


def wrapper_of(text: str) -> int:
    """A hash of the label or the data with which a text opens. 0 if it opens as a sentence does."""
    text = text.lstrip()
    if text.startswith("["):
        return text_hash("[")  # a speaker's name or a time may follow
    label = _LABEL.match(text)
    if not (label or is_data(text)):
        return 0
    return text_hash(
        without_numbers(label[0] if label else text[:_LABEL_CHARS])[:_WRAPPER_CHARS].partition(">")[0]
    )
