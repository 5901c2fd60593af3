"""What words say about the text beside them, in English and Chinese.

A title announces a section: "User profile" is memory, and "Question" stands before the user's own words.
The other patterns tell instructions, data and a person's own words apart.
"""

import re
from dataclasses import dataclass

from histwatch._prompt.claims import Kind

_QUESTION_MARKS = ("?", "？", "؟")
BULLET = r"(?:[-*•+] |\d{1,3}[.)、] ?)"

# The label that an app puts before the user's own words.
ASKS = re.compile(
    r"(?:(?:current|new|latest|user|user's|customer|follow[- ]up) ){0,2}(?:question|query)"
    r"|(?:(?:current|new|latest|user|user's|customer|follow[- ]up) ){1,2}(?:message|input|request)"
    r"|(?:用户的?|当前)?(?:问题|提问)|(?:用户|当前)(?:消息|输入)",
    re.IGNORECASE,
)
# How a line of instructions starts.
INSTRUCTS = re.compile(
    r"(?:you(?:r| are(?! (?:now )?\w+ing )| have| can| may| must| should| will| need)"
    r"|(?:always|never)(?! \w{1,20}[^\Wsu]s\b)|do not|don't|please|verify|check|confirm"  # not "Always flies"
    r"|use|using|answer|respond|reply|be|keep|when|whenever|if|only|make sure|ensure|remember|refer"
    r"|based on|given the|ask|help|follow|save|store|update|track|call|avoid|greet|continue"
    r"|summari[sz]e|write)(?= [^:=])"
    r"|important:|请|你(?:是|可以|应|必须|需要|有|的任务)|不要|务必|如果|根据|基于|始终|总结",
    re.IGNORECASE,
)
# How an app tells the model a fact.
_PRESENTS_A_FACT = re.compile(r"your |(?:you )?(?:remember|know|are (?:now )?\w+ing) ", re.IGNORECASE)
# A word in the title of a block of instructions.
GUIDANCE = re.compile(
    r"\b(?:instructions?|guidelines?|rules?|polic(?:y|ies)|examples?|format|schema|task|tools?|constraints"
    r"|output|respon[ds]e?|return|reply|answer)\b|规则|要求|指令|说明|示例|格式|任务|回答",
    re.IGNORECASE,
)
# A word that tells a summary from a transcript.
SUMMARISES = re.compile(r"summary|recap|摘要|总结|概要|提要", re.IGNORECASE)
# A label that speaks of the present.
PRESENT = re.compile(r"\b(?:current|currently|so far|right now)\b|当前|目前", re.IGNORECASE)
# A key of JSON or of a printed dict that names a stage.
STAGE_KEY = re.compile(r"""[{,] ?["'](?:current_)?(?:stage|step|phase|slots)["'] ?:""")
# How JSON, a printed dict or list, or `key=value` starts, with or without a code fence.
LITERAL = re.compile(r"""\s{0,40}(?:```\w{0,8}\s+)?(?:\{\s*["'}]|\[\s*[{"'\]]|\w{1,30}=)""")
# How a person starts to speak about themselves.
FIRST_PERSON = re.compile(r"(?:i|my|we|our)\b|我", re.IGNORECASE)

# Ordinary titles are matched whole, so "Memory guidelines" and "How to update the state" name nothing.
_WHO = "(?:user|customer|client|caller|patient)"
_TALK = "(?:conversation|chat|dialog|dialogue|session|interaction|call|discussion|message|turn)"
_EARLIER = "(?:past|previous|prior|earlier|older|last)"
_WHICH = (
    f"(?:(?:the|a|this|your|their|our|some|any|all|{_EARLIER}|current|latest|recent|running|relevant|related"
    "|known|stored|saved|retrieved|recalled|remembered|important|key|personal|available|existing"
    "|provided|brief|long term|short term|core|persistent) ){0,4}"
)
_ABOUT = f"(?:about|of|on|for|with|regarding) {_WHICH}{_WHO}"
_TITLES: tuple[tuple[Kind, str], ...] = (
    (
        "summary",
        f"{_TALK}s? (?:history )?(?:summary|recap)|(?:summary|recap) of {_WHICH}{_TALK}(?: history)?"
        f"|(?:summary|recap) of {_WHICH}(?:messages|turns)|(?:summary|recap|{_TALK}) so far"
        "|(?:history|running|previous|earlier) summary|(?:conversation|chat|dialog|dialogue|message) history"
        "|(?:之前|此前|先前|历史)?的?(?:对话|会话|聊天)(?:历史|内容|记录)?的?(?:摘要|总结|概要)"
        "|历史摘要|前情提要|(?:对话|会话|聊天)(?:历史|记录)|历史(?:对话|消息)",
    ),
    (
        "memory",
        f"(?:{_WHO} (?:s )?)?{_WHICH}memor(?:y|ies)"
        f"(?: (?:context|content|bank|blocks?|entries|{_ABOUT}|about \\w+))?"
        f"|{_WHO} (?:s )?(?:profile|preferences|info|information|details|facts|background|context|data"
        "|history|notes|bio)"
        f"|(?:facts|notes|information|info|details|context|profile|preferences|background) {_ABOUT}"
        f"|about th(?:e|is) {_WHO}|(?:known|remembered|stored|saved) (?:facts|preferences)"
        "|(?:what|things|facts) (?:(?:you|we|i) (?:already )?(?:know|remember|recall)|is known) about .{1,40}"
        f"|(?:(?:{_WHO} )?(?:summary|summaries|notes|context|memories|information|facts|details)"
        f" (?:of|from) {_WHICH})?{_EARLIER} (?:conversation|chat|session|interaction|call|visit)s"
        "|(?:用户|客户|顾客)的?(?:画像|档案|资料|信息|偏好|背景|记忆)"
        "|(?:长期|历史|核心)?记忆(?:内容|信息)?"
        "|关于(?:该|这位)?(?:用户|客户)(?:的(?:记忆|信息))?",
    ),
    (
        "state",
        f"(?:(?:{_TALK}|workflow|flow|task|agent|app|application|order|booking|{_WHO}) )?"
        f"(?:state|stage|slots|slot values)(?: of the {_TALK})?"
        "|current (?:\\w+ )?(?:state|stage|step|phase|status)"
        f"|(?:{_TALK}|workflow) (?:phase|status|variables|progress)|working memory|scratchpad"
        "|(?:collected|gathered|filled|missing) (?:slots|fields|information|info|details|data)"
        "|(?:collected|gathered|progress) so far"
        "|(?:当前|目前)的?(?:对话|会话|任务|流程|订单)?(?:状态|阶段|步骤|进度)"
        "|(?:对话|会话|任务|流程)(?:状态|阶段|进度)"
        "|状态|槽位(?:信息|值)?|已收集的?(?:信息|槽位)",
    ),
    (
        "retrieval",
        "context(?: (?:information|documents|passages))?|documents?"
        "|(?:web )?search results?"
        "|knowledge base"
        "|(?:retrieved|relevant) (?:information|knowledge|content|docs)"
        "|(?:reference|source) (?:documents|materials?)"
        "|参考(?:资料|文档|信息|内容)|(?:检索|搜索)到?的?(?:结果|内容|文档|资料)"
        "|知识库(?:内容)?|已知信息|相关(?:文档|资料)|上下文",
    ),
)
_TITLE = re.compile(
    f"{_WHICH}(?:相关的?|已知的)?(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _TITLES)
    + ")(?: so far| to date| until now| earlier|如下)?"
)
# A sentence that introduces a title, and the purpose that may follow it.
_LEAD_IN = re.compile(
    r"(?:here (?:is|are|s)|(?:below|the following|following|these|this) (?:is|are)"
    r"|(?:answer .{0,40}?)?(?:use|using|consider|given|based (?:only )?on|you have(?: access to)?)"
    r" (?:only )?the following) (?P<english>.+?)"
    r"(?: (?:to (?!date)|that |which |you (?:can|may|have) |when ).*)?"
    r"|(?:以下是|下面是|这是)(?P<chinese>.+)"
)
# A remark in brackets, punctuation, and the joints of snake_case and camelCase.
_NOT_WORDS = re.compile(r" ?[(（][^()（）]*[)）]|[\W_]+|(?<=[a-z])(?=[A-Z])")
_MIN_SPECIFIC_CHINESE_CHARS = 4  # most Chinese words have two characters, so this is two words


@dataclass(frozen=True, slots=True)
class Title:
    kind: Kind
    vague: bool  # a single word, such as "Context", which people also write for other reasons
    in_sentence: bool  # "Here is ...", which a model also writes


def is_a_question(text: str) -> bool:
    return text.rstrip().endswith(_QUESTION_MARKS)


def gives_an_order(sentence: str) -> bool:
    words = sentence.lstrip(" \t\r\n*-•0123456789.)、")
    if _PRESENTS_A_FACT.match(words):
        return False
    return words.startswith("You ") or INSTRUCTS.match(words) is not None


def read_title(text: str) -> Title | None:
    """What a heading, label or tag name announces."""
    words = _words(text)
    lead_in = _LEAD_IN.fullmatch(words)
    if lead_in:
        words = lead_in["english"] or lead_in["chinese"]
    found = _TITLE.fullmatch(words)
    if not found:
        return None
    kind = next(kind for kind, _ in _TITLES if kind == found.lastgroup)
    return Title(kind, vague=_is_one_word(words), in_sentence=bool(lead_in))


def _words(text: str) -> str:
    """In lower case, with one space between words."""
    if not _is_plain_phrase(text):
        text = _NOT_WORDS.sub(" ", text)
    return " ".join(text.lower().split())


def _is_plain_phrase(text: str) -> bool:
    """Words that spaces already separate. A capital inside one, as in "McKay", starts no new word."""
    return " " in text and text.replace(" ", "").isalpha()


def _is_one_word(words: str) -> bool:
    words = words.removeprefix("the ")
    if words.isascii():
        return " " not in words
    return len(words) < _MIN_SPECIFIC_CHINESE_CHARS
