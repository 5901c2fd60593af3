"""Split one message into the state, memory, documents and summaries that it carries.

Each kind of evidence makes claims, and where they overlap the stronger one wins. People type and paste
all kinds of text, so a user message needs better evidence than a system message.
"""

from collections.abc import Mapping, Sequence

from histwatch._cache import Cache
from histwatch._hashing import text_hash
from histwatch._model import MarkKind, Role
from histwatch._prompt.claims import Section, has_words_outside, resolve
from histwatch._prompt.headings import DeclaredHeading, find_heading_sections
from histwatch._prompt.markers import CERTAIN_TAGS, TAG, find_framework_sections, find_tagged_sections
from histwatch._prompt.marks import MAX_TEXT, Marks

__all__ = ["Section", "Splitter"]

_LONGEST_NOTICE = 40  # characters; every other framework's marker has a colon or a line break
_LONG_CHARS = 2_000  # a longer text is searched once, and then known by its hash
_MAX_LONG_TEXTS = 2_048


class Splitter:
    def __init__(self, user_markers: Mapping[MarkKind, Sequence[str]], marks: Marks) -> None:
        self._marks = marks
        self._long_texts: Cache[tuple[int, Role], list[Section]] = Cache(_MAX_LONG_TEXTS)
        self._certain_tags = dict(CERTAIN_TAGS)
        self._declared_headings: list[DeclaredHeading] = []
        for kind, texts in user_markers.items():
            for text in map(str.strip, texts):
                if tag := TAG.fullmatch(text):
                    self._certain_tags[tag["name"].lower()] = kind
                else:
                    self._declared_headings.append(DeclaredHeading.of(text, kind))

    def split(self, text: str, role: Role) -> tuple[Section, ...]:
        """The sections of a message, in order and not overlapping. Most messages have none."""
        text = text[:MAX_TEXT]
        claims: list[Section] = []  # weakest first
        if role in ("system", "user", "assistant"):  # A tool's result may hold any text.
            claims += (
                self._by_markers(text, role) if len(text) < _LONG_CHARS else self._of_long_text(text, role)
            )
        if self._marks.used:
            claims += self._marks.claims_in(text, role)
        if not claims:
            return ()
        return resolve(claims, len(text))

    def by_wording_alone(self, text: str) -> tuple[Section, ...]:
        """The sections of a system message, unless the app or one of its stores has named any text in it."""
        is_declared = self._declared_headings or self._certain_tags != CERTAIN_TAGS
        if is_declared or (self._marks.used and self._marks.claims_in(text[:MAX_TEXT], "system")):
            return ()
        return self.split(text, "system")

    def _of_long_text(self, text: str, role: Role) -> list[Section]:
        key = (text_hash(text), role)
        claims = self._long_texts.get(key)
        if claims is None:
            claims = self._by_markers(text, role)
            self._long_texts.put(key, claims)
        return claims

    def _by_markers(self, text: str, role: Role) -> list[Section]:
        # Most messages are one plain line. These quick tests spare them every search.
        may_have_headings = bool(self._declared_headings) or _has_heading_punctuation(text)
        may_have_tags = "<" in text and "</" in text
        if not (may_have_headings or may_have_tags or len(text) < _LONGEST_NOTICE):
            return []
        certain = find_framework_sections(text, role)
        tagged = find_tagged_sections(text, role, self._certain_tags) if may_have_tags else []
        ordinary: list[Section] = []
        if may_have_headings:
            has_app_text = bool(tagged or certain)
            ordinary = find_heading_sections(text, role, self._declared_headings, has_app_text=has_app_text)
        for each in tagged:
            if each.certain:
                certain.append(each.section)
            else:
                ordinary.append(each.section)
        if ordinary and role == "user":
            ordinary = _without_users_documents(text, ordinary, certain)
        return ordinary + certain


def _has_heading_punctuation(text: str) -> bool:
    if ":" in text or "：" in text:
        return True
    return "\n" in text or text.startswith(("[", "【"))


def _without_users_documents(text: str, ordinary: list[Section], certain: list[Section]) -> list[Section]:
    """If no words are left for the user, the documents are what the user sent."""
    if has_words_outside(text, ordinary + certain):
        return ordinary
    return [section for section in ordinary if section.kind not in ("retrieval", "wrapper")]
