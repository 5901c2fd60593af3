"""The facts that an app wants kept word for word: texts, and patterns whose matches are kept."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from histwatch import _scope
from histwatch._prompt import facts

Fact = str | re.Pattern[str]


@dataclass(frozen=True, slots=True)
class Facts:
    lines: Mapping[str, str] = field(default_factory=dict)  # by each text, how a summary states it
    patterns: Sequence[re.Pattern[str]] = ()

    def with_earlier(self, earlier_lines: Iterable[str]) -> "Facts":
        """These facts, and those of an earlier summary that have not got a new value since."""
        names = tuple(line.removesuffix(text) for text, line in self.lines.items() if line != text)
        earlier = {line: line for line in earlier_lines if not line.startswith(names)}
        return Facts({**earlier, **self.lines}, self.patterns)

    def texts_in(self, text: str) -> list[str]:
        return facts.texts_in(text, self.lines)

    def matches_in(self, text: str) -> list[str]:
        return facts.matches_in(text, self.patterns)


def facts_to_keep(given: Iterable[Fact]) -> Facts:
    """The facts given to the compactor, and those declared with `histwatch.facts` around the call."""
    # One fact may be given without a list. Iterating over a string would make a fact of each letter.
    if isinstance(given, str | re.Pattern):
        given = [given]
    named = dict(_scope.current().facts or {})
    # Iterating over a mapping would keep its names and lose its texts.
    if isinstance(given, Mapping):
        named.update((name, str(text)) for name, text in given.items())
        given = []
    lines = {}
    patterns = []
    for fact in given:
        if isinstance(fact, re.Pattern):
            patterns.append(fact)
        elif not isinstance(fact, str):
            raise TypeError(f"A fact must be a string or a compiled pattern, not {type(fact).__name__}")
        elif fact:
            lines[fact] = fact
    for name, text in named.items():
        # A text such as "peanuts" says little without its name.
        earlier_line = lines.get(text, text)
        lines[text] = f"{name}: {earlier_line}"
    return Facts(lines, patterns)
