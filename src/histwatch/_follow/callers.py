"""What a process has learnt about the parts of its app that call a model, over all conversations."""

import re
import zlib
from dataclasses import dataclass

from histwatch._cache import Cache
from histwatch._follow.quotes import first_phrase
from histwatch._model import Scope
from histwatch._prompt.prompt import Prompt

_NUMBERS = re.compile(r"\d+")

_MAX_CALLERS = 1_024
_MAX_RECENT_INPUTS = 1_024
_INSTRUCTION_CHARS = 60  # state and memory usually come later in a system prompt
_TEMPLATE_CHARS = 24  # the same, where the instructions are in the first message
_EVERYWHERE = ""  # no conversation has this id
_IGNORED_SHARE = 0.2
_TIMES_IGNORED = 2  # once may be a handoff that the user undid


@dataclass(slots=True, eq=False)
class Caller:
    """The calls that have the same instructions and come from the same line of code."""

    name: str  # the same in every process
    instructions: int  # a hash of how they begin
    agent: str | None = None  # as its framework names it
    answers: bool = False  # one of its replies came back as history, with a new turn after it
    times_ignored: int = 0  # the chat went on without its reply
    has_opened_a_chat: bool = False  # it sent a prompt with no earlier turn, so it sends no examples
    opening: tuple[int, ...] = ()  # the first keys of the last chat that was met with earlier turns in it

    inputs: int = 0  # how often it was given a user's words
    fewest_turns_after_cut: int | None = None  # in a prompt from which history had left with no trace

    @property
    def is_side(self) -> bool:
        """A second app in the process may get some of the chat's questions by chance, but not most."""
        return not self.answers and self.times_ignored >= max(_TIMES_IGNORED, _IGNORED_SHARE * self.inputs)


@dataclass(slots=True)
class _Asked:
    caller: Caller
    is_in_chat: bool


class Callers:
    def __init__(self) -> None:
        self._by_name: Cache[int, Caller] = Cache(_MAX_CALLERS)
        self._callers_seen = 0
        self._has_discards = False
        self._recent_inputs: Cache[int, _Asked] = Cache(_MAX_RECENT_INPUTS)
        self._discarded_in: Cache[int, str] = Cache(_MAX_CALLERS)  # a conversation, by a question's key
        self.canned_replies: dict[int, Caller] = {}  # examples that the app wrote, by key

    def of(self, prompt: Prompt, scope: Scope) -> Caller:
        site = f"{scope.site.file}:{scope.site.line}" if scope.site else ""
        instructions = _NUMBERS.sub("", _instructions(prompt))  # a clock does not make another caller
        identity = f"{instructions}\n{site}\n{scope.agent}\n{bool(prompt.request.tools)}"
        number = zlib.crc32(identity.encode(errors="replace"))
        caller = self._by_name.get(number)
        if caller is None:
            caller = Caller(f"{number:08x}", hash(instructions if prompt.system else ""), scope.agent)
            self._by_name.put(number, caller)
            self._callers_seen += 1
        return caller

    def note_discarded(self, question: int, conversation: str) -> None:
        """Once, that may be a user's edit. If the same words come again, the app asks them on the side."""
        self._has_discards = True
        is_first = self._discarded_in.get(question) in (None, conversation)
        self._discarded_in.put(question, conversation if is_first else _EVERYWHERE)

    def is_app_question(self, question: int, conversation: str) -> bool:
        return self._has_discards and self._discarded_in.get(question) in (conversation, _EVERYWHERE)

    def forget_question(self, question: int) -> None:
        self._discarded_in.pop(question)

    def note_input(self, caller: Caller, prompt: Prompt, question: int) -> None:
        """A router or a memory keeper is given the user's words alone, just before or after the chat is."""
        newest = prompt.newest_input()
        if self._callers_seen < 2 or newest is None:
            return
        caller.inputs += question != 0
        is_in_chat = caller.answers or prompt.request.history != "resent" or prompt.has_earlier_turn()
        phrases = {question}
        if is_in_chat:  # the chat may add its own text after the user's words
            phrases.add(first_phrase(newest.message.text))
        for phrase in phrases - {0}:
            self._note_phrase(_Asked(caller, is_in_chat), phrase)

    def _note_phrase(self, asked: _Asked, phrase: int) -> None:
        other = self._recent_inputs.get(phrase)
        if other is None or other.caller is asked.caller or other.is_in_chat == asked.is_in_chat:
            self._recent_inputs.put(phrase, asked)
            return
        in_chat, alone = (asked, other) if asked.is_in_chat else (other, asked)
        alone.caller.times_ignored += _TIMES_IGNORED  # no handoff looks like this, so once is enough
        self._recent_inputs.put(phrase, in_chat)


def _instructions(prompt: Prompt) -> str:
    if prompt.system:
        return prompt.system[0].text[:_INSTRUCTION_CHARS].lstrip().partition("\n")[0]
    return prompt.at(0).message.text[:_TEMPLATE_CHARS] if prompt.items else ""
