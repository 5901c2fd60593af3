"""Words that ask a model to work on a conversation, and not to answer in it. This is the weakest evidence."""

import re

from histwatch._model import Message
from histwatch._prompt.message import REPLY, text_outside
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.system_prompt import instructions_in

_WORK = (
    r"(?:summari[sz]|condens|compress|extract|rephras|rewrit|reformulat|consolidat|analy[sz]|classif|compar)"
    r"|(?:create|write|produce|generate|give|provide|extend|update|suggest)\b[^.\n]{0,30}\b(?:summary|title)"
    r"|总结|概括|提取|改写|压缩|(?:生成|写|起)[^。\n]{0,10}(?:摘要|标题)"
)
_SUBJECT = (
    r"conversations?\b|\bchat\b|dialog|transcript|\bmemor(?:y|ies)\b|\bfacts?\b"
    r"|follow.up question|对话|聊天|记忆"
)
_SIDE_WORK = re.compile(rf"(?:{_WORK})[^.。\n]{{0,120}}?(?:{_SUBJECT})")  # in one sentence
_MEMORY = re.compile(r"memor(?:y|ies)|记忆", re.IGNORECASE)

_ROLE_CHARS = 120
_TASK_CHARS = 300  # an instruction states its task at its start, or after the text that it is about


def system_prompt_asks_for_side_work(prompt: Prompt) -> bool:
    start = [Message("system", message.text[: 4 * _TASK_CHARS]) for message in prompt.system[:1]]
    return bool(_SIDE_WORK.search(instructions_in(start, prompt.splitter)[:_TASK_CHARS].lower()))


def keeps_memories(prompt: Prompt) -> bool:
    """Its instructions open by speaking of memories, and each of its tools is for them."""
    if not prompt.system or not _MEMORY.search(prompt.system[0].text[:_ROLE_CHARS]):
        return False
    request = prompt.request
    return all(_MEMORY.search(request.parse_tool(tool).name) for tool in request.tools)


def last_message_asks_for_side_work(prompt: Prompt, min_chars: int = 0) -> bool:
    last = prompt.last()
    if last is None or last.kind == REPLY:
        return False
    text = text_outside(last.message.text, last.sections)
    if len(text) < min_chars:
        return False
    return any(_SIDE_WORK.search(end.lower()) for end in {text[:_TASK_CHARS], text[-_TASK_CHARS:]})
