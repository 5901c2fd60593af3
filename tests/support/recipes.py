"""Programs made from the text of docs/production.md. Each holds one chat of three turns."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/production.md"

_CHAT = """
messages = []
for question in ("Where is gate 4?", "And gate 5?", "Is there a bakery?"):
    messages.append({"role": "user", "content": question})
    messages.append({"role": "assistant", "content": answer("session-7", messages)})
"""


def _sample(heading, language):
    section = PAGE.read_text(encoding="utf-8").split(f"# {heading}\n")[1]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


def _aimed_at(receiver, text):
    return re.sub(r"http://localhost:\d+", receiver, text)


def program(heading, receiver):
    """The lines under a heading, with the receiver's URL in place of the page's own."""
    answer = _sample("Give an id, and ask streams for usage", "python")
    return _aimed_at(receiver, _sample(heading, "python")) + answer + _CHAT


def variables(heading, receiver):
    return dict(re.findall(r"(\w+)=(\S+)", _aimed_at(receiver, _sample(heading, "sh"))))
