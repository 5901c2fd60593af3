"""Check a message that has its expected sections written in, as «kind|text»."""

import re

from histwatch._prompt.marks import Marks
from histwatch._prompt.sections import Splitter


def check(case, role, marks=None, **user_markers):
    text = shown = re.sub(r"«\w+\||»", "", case)
    for section in reversed(Splitter(user_markers, marks or Marks()).split(text, role)):
        inside = shown[section.start : section.end]
        shown = f"{shown[: section.start]}«{section.kind}|{inside}»{shown[section.end :]}"
    assert shown == case, f"{shown!r} != {case!r}"
