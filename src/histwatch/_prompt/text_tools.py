"""Tool calls and their results, where an app writes them as plain text."""

import re

_CALL_CHARS = 4_000  # a call is at the end of a reply

_JSON_NAME = re.compile(r"""["'](?:name|tool|tool_name|function|action)["']\s*:""")
_JSON_ARGUMENTS = re.compile(r"""["'](?:arguments|args|parameters|params|(?:action_|tool_)?input)["']\s*:""")
_CLOSING_TAG = re.compile(r"</(?:tool_call|tool_use|function_calls?|function|invoke|use_mcp_tool)>\Z")
_REACT = re.compile(r"^Action ?:.*\n+Action Input ?:", re.MULTILINE)
_ONLY_A_CALL = re.compile(r"(?:```tool_code\s|\[TOOL_CALLS\]|\[\w+\(\w+=)")  # Gemma, Mistral and Llama
_FINAL_ANSWER = re.compile(r"final[_ ]answer", re.IGNORECASE)

# Qwen-Agent, Hermes, ReAct agents, smolagents, mini-swe-agent and Cline.
_RESULT_OPENING = re.compile(
    r"(?:<(?:tool_response|tool_result|tool_output|function_results|observation|returncode)\b"
    r"|(?:Call id: \S+\n)?Observation ?\d* ?:|观察(?:结果)?[:：]|\[[^\n]{1,200}\] Result:|exitcode: \d"
    r"|(?i:\W{,3}(?:tool|function)[ _](?:call[ _])?(?:result|output|response)s?[]:>])"
    r"|\W?(?:工具|函数)(?:调用|执行|返回)*(?:结果|返回|输出)[]】:：])"
)
# People write such labels too, so these count only after a reply that ends with code or data.
_RESULT_LABEL = re.compile(
    r"(?:(?:(?:command|tool|function|code|execution|api|search) (?:\S+ )?)?(?:results?|output|returned)"
    r"(?: (?:of|from|for) \S+)?:|✿RESULT✿|(?:执行|运行|查询|搜索)结果[:：])",
    re.IGNORECASE,
)
_CODE_ENDINGS = ("}", "]", ">", "```")
_NEXT_INPUT = "\nNew task:\n"  # smolagents sends the last result and the next input as one message


def is_tool_call(reply: str) -> bool:
    text = reply[-_CALL_CHARS:].rstrip()
    if "Action Input" in text and _REACT.search(text):
        return not _FINAL_ANSWER.search(text)
    if _ONLY_A_CALL.match(text):
        return True
    # Code in a fence after other words is more likely an example for a person.
    is_only_a_fence = text.startswith("```") and text.endswith("```")
    if not (text.endswith(("}", "]", ">")) or is_only_a_fence) or _FINAL_ANSWER.search(text):
        return False
    if _CLOSING_TAG.search(text):
        return True
    return bool(_JSON_NAME.search(text) and _JSON_ARGUMENTS.search(text))


def _is_output_of_code(text: str, reply: str) -> bool:
    return reply.rstrip().endswith(_CODE_ENDINGS) and _RESULT_LABEL.match(text) is not None


def result_length(text: str, reply: str) -> int:
    """How many characters at the start of a user message are a tool's answer to the reply before it."""
    opening = text.lstrip()
    if not (_RESULT_OPENING.match(opening) or is_tool_call(reply) or _is_output_of_code(opening, reply)):
        return 0
    next_input = text.rfind(_NEXT_INPUT)
    return next_input if next_input > 0 else len(text)
