"""Split one message into the state, memory, documents and summaries that it carries.

Each kind of evidence makes claims, and a stronger claim is laid over a weaker. People paste and type all
sorts, so a user message needs better evidence than a system message.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from histwatch._analysis import markers
from histwatch._analysis.markers import Kind
from histwatch._analysis.marks import MAX_TEXT, MIN_BYTES, Marks
from histwatch._model import MarkKind, Role

Basis = Literal["marked", "inferred"]


class Section(NamedTuple):
    kind: Kind
    start: int
    end: int
    basis: Basis = "marked"


class _Heading(NamedTuple):
    start: int
    body: int
    line_end: int
    level: int  # of a Markdown heading, else _LABEL
    title: str
    inline: str  # what follows on the same line
    kind: Kind | None
    vague: bool = False
    own: bool = False  # one of the user's markers
    basis: Basis = "marked"


_LABEL = 7
_MAX_CANDIDATES = 5_000  # headings or tags read in one message; a real prompt has hundreds at most
_PROSE = ("retrieval", "summary")  # kinds that run over several paragraphs

# Patterns that start with a newline run on "\n" + text: a literal start makes the search many times faster.
_FRAMEWORK = re.compile(
    r"\n[ ]{0,8}(?:" + "|".join(f"({marker.opening})" for marker in markers.FRAMEWORK_MARKERS) + ")"
)
_CLOSINGS = [re.compile(r"\Z" if m.closing is None else m.closing) for m in markers.FRAMEWORK_MARKERS]
_TITLE_LINE = (
    r"(?P<hashes>#{1,6})[ \t]{0,4}(?P<markdown>[^\n:：#][^\n:：]{0,119})(?:[:：]|(?=\n|\Z))"
    r"|(?:\*\*|[\[【]|[=-]{2,40} ?)(?P<boxed>\w[^\n:：*\]】=]{0,79}?)(?:】|(?:\*\*|\]| ?[=-]{2,40})[ \r]{0,4}(?=\n|\Z))"
)
_LABELLED = r"(?P<label>[^\n:：.!?。]{1,120})[:：](?:\*\*)?"
_LINE_HEADING = re.compile(rf"\n[ \t]{{0,24}}(?![ \t])(?P<all>{_TITLE_LINE}|{_LABELLED})")
_SENTENCE_HEADING = re.compile(rf"(?:[.!?] |。)(?P<all>{_LABELLED})")
_TAG = re.compile(r"<(/?)([^\W\d][\w:. -]{0,60}?)(?:\s+[\w:-]{1,40}=[^<>]{0,400})?>")
_LINE = re.compile(r"[^\n]+|\n(?=\n)")  # an empty line matches as its newline
_BULLET = r"(?:[-*•+] |\d{1,3}[.)、] ?)"
_ITEM = re.compile(rf"{_BULLET}|[\[\]{{}}\"'<|]|```")
_FIELD = re.compile(r"[\w ]{1,30}[:：=]")
_LITERAL = re.compile(r"""\s{0,40}(?:```\w{0,8}\s{1,4})?(?:\{\s{0,40}["'}]|\[\s{0,40}[{"'\]])|\s?\w{1,30}=""")
_SHORT_ITEMS = re.compile(rf"(?:\r?\n[ \t]{{0,8}}{_BULLET}[^\n]{{1,{MIN_BYTES}}}(?=\n|\Z)){{1,20}}")
_OPENS_ITEM = re.compile(rf"(?:\A|\n)[ \t]{{0,8}}{_BULLET}\Z")
_FIRST_PERSON = re.compile(r"\s{0,8}(?:(?:i|my|we|our)\b|我)", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d]")

_PAINTS = [(kind, basis) for kind in get_args(Kind) for basis in get_args(Basis)]
_RUNS = re.compile(b"|".join(re.escape(bytes([n + 1])) + b"+" for n in range(len(_PAINTS))))


class Splitter:
    def __init__(self, user_markers: Mapping[MarkKind, Sequence[str]], marks: Marks) -> None:
        self._marks = marks
        self._tags = dict(markers.CERTAIN_TAGS)
        self._headings: list[tuple[re.Pattern[str], Kind]] = []
        for kind, texts in user_markers.items():
            for text in map(str.strip, texts):
                if tag := _TAG.fullmatch(text):
                    self._tags[tag[2].lower()] = kind
                else:
                    whole = r"(?:[:：]|(?=[* \r]{0,8}(?:\n|\Z)))" if text[-1].isalnum() else ""
                    lead = r"(?<!\w)" if text[-1] in ":：" else r"^[ \t]{0,24}"
                    pattern = rf"{lead}(?P<all>(?:#{{1,6}} |\*\*)?{re.escape(text)}{whole})"
                    self._headings.append((re.compile(pattern, re.MULTILINE), kind))

    def split(self, text: str, role: Role) -> tuple[Section, ...]:
        """The sections of a message, in order and not overlapping. Most messages have none."""
        text = text[:MAX_TEXT]
        claims: list[Section] = []  # weakest first
        if role in ("system", "user", "assistant"):
            claims += self._by_markers(text, role)
        if self._marks.used:
            if role in ("system", "user"):
                claims += self._by_provenance(text, role)
            if role == "system":  # elsewhere a word or two is more likely someone's own
                claims += [Section(*match) for match in self._marks.find_short(text)]
            claims += [Section(*match) for match in self._marks.find(text)]
        return _layered(claims, len(text)) if claims else ()

    def _by_markers(self, text: str, role: Role) -> list[Section]:
        ordinary: list[Section] = []
        certain = list(_by_frameworks(text))
        if ":" in text or "：" in text or "\n" in text or "【" in text or self._headings:
            ordinary += _by_headings(text, role, self._find_headings(text, role), certain)
        if "</" in text:
            for section, sure in self._by_tags(text, role):
                (certain if sure else ordinary).append(section)
        if role == "user" and ordinary and not _has_words_outside(text, ordinary + certain):
            # Nothing is left of the turn, so these are the user's own documents or notes.
            ordinary = [section for section in ordinary if section.kind not in ("retrieval", "wrapper")]
        return ordinary + certain

    def _find_headings(self, text: str, role: Role) -> list[_Heading]:
        padded = "\n" + text
        found: dict[int, _Heading] = {}
        patterns = (_LINE_HEADING, _SENTENCE_HEADING) if role == "system" else (_LINE_HEADING,)
        for pattern in patterns:
            for _, match in zip(range(_MAX_CANDIDATES), pattern.finditer(padded), strict=False):
                start, body = match.start("all") - 1, match.end() - 1
                parts = match.groupdict()
                title = parts["label"] or parts["markdown"] or parts["boxed"]
                found[start] = _read_heading(text, role, start, body, title)
                if role == "assistant":
                    break
        for pattern, kind in self._headings if role != "assistant" else ():
            for _, match in zip(range(_MAX_CANDIDATES), pattern.finditer(text), strict=False):
                heading = _read_heading(text, role, *match.span("all"), "")
                found[heading.start] = heading._replace(kind=kind, own=True, basis="marked")
        return sorted(found.values())

    def _by_tags(self, text: str, role: Role) -> Iterator[tuple[Section, bool]]:
        """Outermost pairs of tags, and whether each is beyond doubt."""
        opened: dict[str, re.Match[str]] = {}
        pairs: list[tuple[Section, bool]] = []
        for _, tag in zip(range(_MAX_CANDIDATES), _TAG.finditer(text), strict=False):
            name = tag[2].lower()
            if not tag[1]:
                opened[name] = tag  # an earlier one that never closed was only mentioned
                continue
            if not (opening := opened.pop(name, None)) or opening.end() == tag.start():
                continue
            start = opening.start()
            kind = self._tags.get(name) or _ordinary_tag(text, role, opening)
            holds_others = bool(pairs) and pairs[-1][0].start > start
            if name == "context" and name not in self._tags and holds_others:
                continue
            if kind or name in ("example", "examples"):
                while pairs and pairs[-1][0].start > start:
                    pairs.pop()
            if kind:
                start = max(start, pairs[-1][0].end) if pairs else start
                pairs.append((Section(kind, start, tag.end()), name in self._tags))
        return iter(pairs)

    def _by_provenance(self, text: str, role: Role) -> list[Section]:
        matches = self._marks.find_returned(text)
        if role == "user":  # a store may hold what this user said, and they may say it again
            matches = [m for m in matches if not _in_sentence(text, m.start)]
            if len(matches) == 1 and not _has_words_outside(text, [Section(*matches[0])]):
                return []
        sections: list[Section] = []
        for kind, start, end in matches:
            if bullet := _OPENS_ITEM.search(text, max(start - 16, 0), start):
                start = bullet.start()
                if short := _SHORT_ITEMS.match(text, end):  # too short to look for, but in the same list
                    end = short.end()
            if sections and sections[-1].kind == kind and not _WORD.search(text, sections[-1].end, start):
                start = sections.pop().start
            sections.append(Section(kind, start, end))
        return sections


def _by_frameworks(text: str) -> Iterator[Section]:
    padded, position = "\n" + text, 0
    while opening := _FRAMEWORK.search(padded, position):
        index = opening.lastindex or 1
        closing = _CLOSINGS[index - 1].search(padded, opening.end())
        kind = markers.FRAMEWORK_MARKERS[index - 1].kind
        if not closing and kind == "wrapper":  # reworded, so its end is unknown, and the user's words follow
            return
        position = closing.end() if closing else len(padded)
        yield Section(kind, opening.start(index) - 1, position - 1)


def _ordinary_tag(text: str, role: Role, opening: re.Match[str]) -> Kind | None:
    start = opening.start()
    if role == "assistant" or markers.INSTRUCTS.match(text[opening.end() : opening.end() + 80].lstrip()):
        return None
    if opening[2] == "summary":  # elsewhere it is HTML, or the format of an answer
        return "summary" if start == 0 else None
    if not (title := markers.read_title(opening[2])):
        return None
    pasted = role == "user" and title.vague and start > 0 and text[start - 1] != "\n"
    return None if pasted else title.kind


def _read_heading(text: str, role: Role, start: int, body: int, words: str) -> _Heading:
    line_end = text.find("\n", body, body + 20_000)  # bounded, as one line can hold many labels
    line_end = min(len(text), body + 20_000) if line_end < 0 else line_end
    inline = text[body : min(line_end, body + 400)].strip(" \t\r*")
    marks = text[start : start + 6]
    level = len(marks) - len(marks.lstrip("#")) or _LABEL
    heading = _Heading(start, body, line_end, level, words.strip(" \t\r*#"), inline, None)
    if title := markers.read_title(words):
        if role == "assistant" and (title.kind != "summary" or title.sentence or start):
            return heading
        return heading._replace(kind=title.kind, vague=title.vague)
    if role != "assistant" and markers.ASKS.fullmatch(heading.title):
        return heading._replace(kind="wrapper")
    if _LITERAL.match(text, body) and not markers.GUIDANCE.search(words) and role == "system":
        if markers.PRESENT.search(words) or markers.STAGE_KEY.search(inline):
            return heading._replace(kind="state", basis="inferred")
    return heading


def _by_headings(text: str, role: Role, headings: list[_Heading], certain: list[Section]) -> list[Section]:
    if not any(heading.kind for heading in headings):
        return []
    by_start = {heading.start: heading for heading in headings}
    ask = next((heading for heading in reversed(headings) if heading.kind == "wrapper"), None)
    last_at_level = {heading.level: heading.start for heading in headings}
    sections: list[Section] = []
    done = 0
    for heading in headings:
        asked = role == "user" and ask is not None and ask.start > heading.start
        if heading.start < done or not heading.kind or heading.kind == "wrapper":
            continue
        if not (heading.own or _is_credible(text, role, heading, asked)):
            continue
        closed = any(
            last_at_level.get(n, 0) > heading.start for n in range(1, heading.level + 1) if n < _LABEL
        )
        end = _section_end(text, role, heading, by_start, closed or asked)
        if heading.inline or end > heading.line_end:
            sections.append(Section(heading.kind, heading.start, end, heading.basis))
            done = end
    if ask and role == "user" and ask.start >= done and (sections or certain):
        sections.append(Section("wrapper", ask.start, ask.body))
    return sections


def _is_credible(text: str, role: Role, heading: _Heading, asked: bool) -> bool:
    """Does the app seem to have put data under this heading, rather than instructions or the user's talk?"""
    opening = text[heading.body : heading.body + 200].lstrip(" \t\r\n*-•")
    if heading.kind != "summary" and (heading.vague or heading.level < _LABEL or role == "user"):
        if markers.INSTRUCTS.match(opening):
            return False
    if role == "system":  # "## Context" heads the background of many a fixed prompt
        return not (heading.vague and heading.level < _LABEL and heading.title.lower() == "context")
    if heading.kind == "summary":
        return asked or (heading.start == 0 and bool(markers.SUMMARISES.search(heading.title)))
    if _FIRST_PERSON.match(opening):
        return False
    if asked:
        return True
    if heading.vague:
        return False
    return bool(_LITERAL.match(text, heading.body)) or (heading.kind != "state" and not heading.inline)


def _section_end(
    text: str, role: Role, heading: _Heading, by_start: dict[int, _Heading], closed: bool
) -> int:
    """A section runs to the next heading, or to where its block ends and other talk resumes."""
    prose = heading.kind in _PROSE
    end = heading.line_end
    listed = bool(_ITEM.match(heading.inline))
    complete = heading.inline[:1] in "{[" and heading.inline[-1:] in "}]"
    if heading.inline and not prose and (complete or not listed):
        return end
    begun, gap = bool(heading.inline), False
    indent = heading.start - text.rfind("\n", 0, heading.start) - 1
    for line in _LINE.finditer(text, end):
        if not (content := line[0].lstrip()):
            gap = begun
            continue
        depth = len(line[0]) - len(content)
        following = by_start.get(line.start() + depth)
        if following and _interrupts(following, heading, begun, gap):
            break
        item = bool(_ITEM.match(content)) or depth > indent
        if begun and not item and not (following and following.level < _LABEL):
            if role == "user" and heading.kind == "summary":
                pass
            elif (gap or not prose) and markers.INSTRUCTS.match(content):
                break
            elif role == "user" and not closed and content.rstrip()[-1] in "?？":
                break
            elif not prose and (listed if not gap else not closed) and (gap or not _FIELD.match(content)):
                break
        begun, gap, listed, end = True, False, item, line.end()
    return end


def _interrupts(following: _Heading, heading: _Heading, begun: bool, gap: bool) -> bool:
    if following.own or following.kind == "wrapper":
        return True
    if following.kind and following.kind != heading.kind and following.basis == "marked":
        if not (following.vague and following.inline):  # "State: Ohio" in a profile
            return True
    if following.level < _LABEL:
        return following.level <= heading.level and (
            begun or heading.kind not in _PROSE or heading.level < _LABEL
        )
    if heading.level < _LABEL or not begun:
        return False
    if markers.GUIDANCE.search(following.title) and (gap or not following.inline):
        return True
    return gap and heading.kind not in _PROSE


def _in_sentence(text: str, start: int) -> bool:
    before = text[max(start - 4, 0) : start].rstrip(" ")
    return bool(before) and (
        before[-1].isalpha() or (before[-1] in ",，.。!" and not before[-2:-1].isdigit())
    )


def _has_words_outside(text: str, sections: list[Section]) -> bool:
    position = 0
    for section in sorted(sections, key=lambda section: section.start):
        if _WORD.search(text, position, section.start):
            return True
        position = max(position, section.end)
    return bool(_WORD.search(text, position))


def _layered(claims: list[Section], length: int) -> tuple[Section, ...]:
    if len(claims) == 1:
        return (claims[0],)
    canvas = bytearray(length)
    for kind, start, end, basis in claims:
        canvas[start:end] = bytes([_PAINTS.index((kind, basis)) + 1]) * (end - start)
    runs = [(_PAINTS[canvas[run.start()] - 1], run.span()) for run in _RUNS.finditer(canvas)]
    return tuple(Section(kind, start, end, basis) for (kind, basis), (start, end) in runs)
