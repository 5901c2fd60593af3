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
    r"conversation\b|conversations|\bchat\b|dialogue|transcript|\bmemor(?:y|ies)\b|\bfacts?\b"
    r"|follow.up question|对话|聊天|记忆"
)
_SAME_SENTENCE = r"[^.。\n]{0,120}?"
_WORK_THEN_SUBJECT = re.compile(f"(?:{_WORK}){_SAME_SENTENCE}(?:{_SUBJECT})")
_SUBJECT_THEN_WORK = re.compile(f"(?:{_SUBJECT}){_SAME_SENTENCE}(?:{_WORK})")
_TRANSCRIPT_LINE = re.compile(
    r"^\W{,8}(?:user|human|assistant|ai|用户|助手)\W{,3}[:：]", re.IGNORECASE | re.MULTILINE
)

_MEMORY = re.compile(r"memor(?:y|ies)|记忆", re.IGNORECASE)

_ROLE_CHARS = 120
_TASK_CHARS = 300  # an instruction states its task at its start, or after the text that it is about
_TRANSCRIPT_CHARS = 4_000


def system_prompt_asks_for_side_work(prompt: Prompt) -> bool:
    start = [Message("system", message.text[: 4 * _TASK_CHARS]) for message in prompt.system[:1]]
    return _asks_for_side_work(instructions_in(start, prompt.splitter)[:_TASK_CHARS], prompt)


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
    return any(_asks_for_side_work(end, prompt) for end in {text[:_TASK_CHARS], text[-_TASK_CHARS:]})


def _asks_for_side_work(instruction: str, prompt: Prompt) -> bool:
    instruction = instruction.lower()
    if _WORK_THEN_SUBJECT.search(instruction):
        return True
    last = prompt.last()
    if last is None or not _SUBJECT_THEN_WORK.search(instruction):
        return False
    # In this order the words also describe many assistants, so a schema or a transcript is needed too.
    if prompt.request.structured_reply:
        return True
    return bool(_TRANSCRIPT_LINE.search(last.message.text[:_TRANSCRIPT_CHARS]))
