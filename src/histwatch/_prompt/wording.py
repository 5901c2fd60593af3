"""Patterns that tell instructions, data and a person's own words apart, in English and Chinese."""

import re

MAX_CANDIDATES = 2_000  # headings or tags read in one message; a real prompt has hundreds at most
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
    r"(?:you(?:r| are(?! (?:talking|speaking|chatting) )| have| can| may| must| should| will| need)"
    r"|(?:always|never)(?! \w{1,20}[^\Wsu]s\b)|do not|don't|please|verify|check|confirm"  # not "Always flies"
    r"|use|using|answer|respond|reply|be|keep|when|whenever|if|only|make sure|ensure|remember|refer"
    r"|based on|given the|ask|help|follow|save|store|update|track|call|avoid|greet|continue)(?= [^:=])"
    r"|important:|请|你(?:是|可以|应|必须|需要|有|的任务)|不要|务必|如果|根据|基于|始终",
    re.IGNORECASE,
)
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
