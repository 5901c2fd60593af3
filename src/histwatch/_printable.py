"""Others' text, made safe for a terminal or a log."""

import re


def printable(text: str) -> str:
    """With control codes and the like spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def printable_url(url: str) -> str:
    """Without the password or query that it may hold."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)
