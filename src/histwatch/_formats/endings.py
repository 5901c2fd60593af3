"""How a call ended: its error, whether that was a context overflow, and why the model stopped.

A provider's words can quote the prompt, so only class names and the codes listed here are passed on.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from histwatch._formats.values import count, elements, fields, string
from histwatch._model import Reply

OTHER = "_OTHER"  # OpenTelemetry's value for an error that has no known type

# From the openai and anthropic clients' types.
_ERROR_CODES = frozenset({
    "api_error", "context_length_exceeded", "insufficient_quota", "invalid_prompt", "invalid_request_error",
    "overloaded_error", "rate_limit_error", "rate_limit_exceeded", "server_error", "timeout_error",
})  # fmt: skip
_FINISH_REASONS = frozenset({
    "cancelled", "compaction", "completed", "content_filter", "end_turn", "failed", "function_call",
    "incomplete", "length", "max_output_tokens", "max_tokens", "model_context_window_exceeded", "pause_turn",
    "refusal", "stop", "stop_sequence", "tool_calls", "tool_use",
})  # fmt: skip

_WORD_KEYS = ("code", "type", "message", "Message", "detail", "msg", "error_msg")
_MAX_MESSAGE = 2_000  # characters searched; what follows is, if anything, an echo of the prompt

# Each server has its own sentence for an overflow. All have a word for the size, and one for too much.
_SIZE = (
    r"context (?:length|window|size|limit|overflow)|\btokens\b|token (?:count|limit|length|number)"
    r"|(?:input|prompt|seq|sequence|model|current|messages?) len|input characters"
    r"|length of (?:the |your )?(?:messages|prompt|input)|(?:prompt|input|conversation) exceed|context of \d"
    r"|上下文|(?:输入|提示词|消息|对话|prompt|input).{0,8}(?:长度|token)|token.{0,2}(?:数|长度|超)"
)
_TOO_MUCH = (
    r"exceed|too (?:long|large|big|many)|(?:longer|larger|greater|more|less|fewer) than|overflow|\bis full"
    r"|\bmax(?:imum)?\b|\blimit\b|reduce|not fit|[<>]=? ?\d|should be \[|but your? "
    r"|\bis over\b|超过|超出|超限|大于|上限|最大|最多"
)
# Both at once.
_TOO_LONG = (
    r"(?:prompt|input|messages?|conversation|history|context) (?:is |are |was )?too (?:long|large|big)"
    r"|(?:输入|提示词|消息|对话|上下文|prompt|input).{0,8}(?:过长|超长|太长)"
)
_ABOUT_THE_PROMPT = r"context|input|prompt|messages|上下文|输入|提示词"
_ABOUT_THE_REPLY = r"REPLY|(?:completion|output|budget) tokens|maximum tokens (?:value|you)|输出"
# The reply was cut short, or its cap is wrong by itself. These errors can name the prompt too.
_ONLY_ABOUT_THE_REPLY = r"length limit was reached|(?:REPLY|budget tokens):? (?:input should|must) be [a-z]"
_NOT_ABOUT_SIZE = (
    r"rate ?limit|per (?:sec|min|hour|day|month)|daily|monthly|\btp[md]\b|throttl|quota|please wait"
    r"|usage limit|enqueued"
    r"|credit|balance|billing|每分钟|每日|频率|限流|配额|额度|余额"
)
_REPLY_ARGUMENT = r"max_?(?:completion_?|output_?|new_?)?tokens"

_NUMBER = r"(?<![\d,.])(\d{1,3}(?:,\d{3}){1,2}|\d{1,9})(?![\da-z]|[,.]\d)"
# The number is the request's own size, or is not in tokens.
_NOT_A_LIMIT = r"(?!\)?(?: tokens)?\)? ?(?:[+>/]|exceed|超|char|byte|[kmg]b|个?字|messages|images))"
_FILLER = (
    r"(?:[ (（]|is|of|for|the|this|only|model'?s?|context|window|length|len|size|seq(?:uence)?|input|prompt"
    r"|total|tokens?|number|allowed|available|supported|[为是了的数]|模型|支持|允许|上下文|输入|长度)"
)
_BOUND = r"max(?:imum)?|limit|at most|supports up to|model'?s|>|<=|n ctx|context of|\[1,|最大|最多|上限|限制"
# Where a limit stands, the surest place first.
_LIMITS = (
    rf"(?:{_BOUND})(?:{_FILLER}|[:：=]){{0,16}}{_NUMBER}{_NOT_A_LIMIT}",
    rf"(?:exceed(?:s|ed)?|than|only|is over|超过|超出){_FILLER}{{0,16}}{_NUMBER}{_NOT_A_LIMIT}",
    rf"{_NUMBER}(?:[ -]tokens?)? (?:maximum|limit)",
)
_SIMPLIFIED = str.maketrans(
    "輸詞對話過長數於為許鐘頻額餘", "输词对话过长数于为许钟频额余"
)  # from traditional Chinese
_MINIMAX_CODE = "(2013)"  # Its refusal ends with "exceeds limit (2013)", which is an error's number.


def finish_reasons(*reasons: object, own: Collection[str] = ()) -> tuple[str, ...]:
    """`own` has the reasons that only the caller's format has."""
    return tuple([r if r in _FINISH_REASONS or r in own else OTHER for r in map(string, reasons) if r])


def with_error(reply: Reply, body: object, own_codes: Collection[str] = ()) -> Reply:
    """The reply, ended by an error that came as data: in a stream, or in a body sent with status 200."""
    error = fields(_innermost(body))
    codes = [string(error.get(key)) for key in ("code", "type", "status")]
    known = [code for code in codes if code in _ERROR_CODES or code in own_codes]
    return _ended(reply, known[0] if known else OTHER, body)


def with_exception(reply: Reply, error: BaseException) -> Reply:
    kind = type(error).__name__
    if getattr(error, "status_code", None) == 429:
        return replace(reply, error=kind)
    return _ended(reply, kind, getattr(error, "body", None) or str(error))


def with_status(reply: Reply, status: int, body: object) -> Reply:
    """The reply, ended by an HTTP error. OpenTelemetry names such an error by its status."""
    if status == 429:
        return replace(reply, error=str(status))
    return _ended(reply, str(status), body)


def _innermost(body: object) -> object:
    body = next(iter(elements(body)), body)  # Gemini sends a list of one
    return fields(body).get("error") or body


def _ended(reply: Reply, kind: str, body: object) -> Reply:
    inner = _innermost(body)
    error = fields(inner)
    upstream = fields(error.get("metadata")).get("raw")  # OpenRouter passes on its provider's words here
    said = (kind, inner, upstream, *map(error.get, _WORD_KEYS))
    words = "\n".join(string(value)[:_MAX_MESSAGE] for value in said)
    if not _is_overflow(words):
        return replace(reply, error=kind)
    limit = count(error.get("n_ctx")) or _limit_in(words)  # llama.cpp gives it a field
    return replace(reply, error=kind, overflow=True, limit=limit)


def _is_overflow(error: str) -> bool:
    words = _plain_words(error)
    if re.search(_NOT_ABOUT_SIZE, words) or re.search(_ONLY_ABOUT_THE_REPLY, words):
        return False
    if re.search(_ABOUT_THE_REPLY, words) and not re.search(_ABOUT_THE_PROMPT, words):
        return False
    if re.search(_TOO_LONG, words):
        return True
    sentences = re.split(r"\. |。|\n", words)
    return any(re.search(_SIZE, sentence) and re.search(_TOO_MUCH, sentence) for sentence in sentences)


def _limit_in(refusal: str) -> int | None:
    words = _plain_words(refusal).replace(_MINIMAX_CODE, "")
    for pattern in _LIMITS:
        if match := re.search(pattern, words):
            return int(match[1].replace(",", "")) or None
    return None


def _plain_words(error: str) -> str:
    """Codes and class names, such as `context_length_exceeded` and `ContextOverflowError`, become words."""
    pieces = re.split(_REPLY_ARGUMENT, error.translate(_SIMPLIFIED), flags=re.IGNORECASE)
    spaced = [re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", piece).replace("`", "").lower() for piece in pieces]
    return "REPLY".join(spaced)
