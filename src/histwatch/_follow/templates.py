"""Which caller makes a call: a call site, an agent's name, and one of the templates that they send.

Ana is a vet.  You sell kites.  Answer briefly.      these two share most of their text,
Ben is a cook. You sell kites.  Answer briefly.      so they are one template
Summarise this chat.                                 and this is another, from the same line of code
"""

from array import array
from collections.abc import Sequence

from histwatch._hashing import text_hash, value_hash
from histwatch._prompt.observation import Observation
from histwatch._prompt.pieces import (
    are_instructions,
    is_a_date,
    opening_of,
    sentences_of,
    shapes_of,
    without_numbers,
)
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.repeated_block import is_heading
from histwatch._prompt.system_prompt import instructions_in
from histwatch._state.profile import Profiles, Template
from histwatch._values import keep

_MAX_TEMPLATES = 1_024
_MAX_KNOWN_PROMPTS = 4_096
_MAX_COMPARED = 32  # the newest templates of one call site

_OPENING_LINES = 4
_OPENING_CHARS = 400
_FIRST_MESSAGE_CHARS = 24  # the same, where there is no system prompt
_MIN_TEMPLATE_CHARS = 200  # a shorter first message is more likely a person's own

# How much of their text two prompts must share. A profile can be several times as long as the instructions.
_ALWAYS = 0.8
_IF_THE_REST_IS_DATA = 0.3
_IF_AN_END_IS_SHARED_TOO = 0.15


class Templates:
    """It remembers which template a prompt had, only to save comparing them again."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], str] = {}

    def name_caller(self, seen: Observation, profiles: Profiles) -> None:
        """Fill in who makes the call."""
        prompt = seen.prompt
        site = seen.scope.site
        place = (site and site.file, site and site.line, seen.scope.agent, bool(prompt.request.tools))
        first_message = "" if prompt.system or not prompt.items else prompt.message(0).text
        key = (place, text_hash(first_message) if first_message else prompt.system_digest)
        template = profiles.templates.get(self._known.get(key, ""))
        if template is None:
            template = _template_of(prompt, first_message, value_hash((place, not prompt.system)), profiles)
            keep(self._known, key, template.name, _MAX_KNOWN_PROMPTS)
        seen.caller = template.name
        seen.instructions = template.opening if prompt.system else 0
        if not prompt.system:  # Its chats may each open with a person's words, and still be built alike.
            template = _of_whole_place(template.place, profiles)
        seen.template = template.name
        prompt.lead_ins = template.lead_ins


def _of_whole_place(place: int, profiles: Profiles) -> Template:
    name = f"{place:x}"
    if name not in profiles.templates:
        keep(profiles.templates, name, Template(name, place, opening=0), _MAX_TEMPLATES)
    return profiles.templates[name]


def _template_of(prompt: Prompt, first_message: str, place: int, profiles: Profiles) -> Template:
    opening = text_hash(_opening_words(prompt, first_message))
    name = f"{value_hash((place, opening)):016x}"[-8:]  # so workers that share nothing mostly agree on it
    template = profiles.templates.get(name)
    if template is None:
        if not prompt.system and len(first_message) < _MIN_TEMPLATE_CHARS:
            return Template(name, place, opening)
        text = first_message or instructions_in(prompt.system, prompt.splitter)
        template = _most_alike(Template(name, place, opening), sentences_of(text), profiles)
    keep(profiles.templates, template.name, template, _MAX_TEMPLATES)
    return template


def _opening_words(prompt: Prompt, first_message: str) -> str:
    """Prompts that open alike are one template, however much text the app then pastes in."""
    if not prompt.system:
        return without_numbers(first_message[:_FIRST_MESSAGE_CHARS])
    lines = prompt.system[0].text[:_OPENING_CHARS].lstrip().split("\n")[:_OPENING_LINES]
    # Many different prompts open with today's date, or with "# Role".
    telling = (line for line in lines if line and not is_a_date(line) and not _is_a_bare_heading(line))
    return opening_of(without_numbers(next(telling, lines[0])))


def _is_a_bare_heading(line: str) -> bool:
    return is_heading(line) and line.startswith(("#", "<")) and line.count(" ") <= 1


def _most_alike(new: Template, sentences: Sequence[str], profiles: Profiles) -> Template:
    """The known template of these sentences, or else `new`, made from them."""
    shapes = shapes_of(sentences)
    others = [template for template in profiles.templates.values() if template.place == new.place]
    shares = [(_share(other, sentences, shapes), other) for other in others[-_MAX_COMPARED:]]
    share, best = max(shares, key=lambda pair: pair[0], default=(0.0, new))
    if share:
        return best
    new.fixed = array("q", sorted(set(shapes)))
    new.chars = sum(map(len, sentences))
    new.ends = (*shapes[:1], *shapes[-1:])
    return new


def _share(template: Template, sentences: Sequence[str], shapes: Sequence[int]) -> float:
    """How much of the longer text is in both. It is 0 if that is too little for one template."""
    fixed = set(template.fixed)
    rest = [sentence for sentence, shape in zip(sentences, shapes, strict=True) if shape not in fixed]
    if len(rest) == len(sentences):
        return 0.0
    chars = sum(map(len, sentences))
    share = (chars - sum(map(len, rest))) / max(chars, template.chars)
    if share >= _ALWAYS or template.ends == (shapes[0], shapes[-1]):
        return share
    if are_instructions(rest):
        return 0.0
    if template.variants > 1 and fixed.issubset(shapes):  # It has all that the others have in common.
        return share
    shares_an_end = shapes[0] in template.ends or shapes[-1] in template.ends
    return share if share >= (_IF_AN_END_IS_SHARED_TOO if shares_an_end else _IF_THE_REST_IS_DATA) else 0.0
