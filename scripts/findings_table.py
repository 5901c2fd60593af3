"""Write the table of docs/reference/findings.md from the findings' own classes."""

import re
from pathlib import Path

from histwatch._findings import KINDS

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "findings.md"
HEADER = "| Code | Problem | What to do |\n|---|---|---|\n"
RULES = "../../src/histwatch/_findings"


def table() -> str:
    rows = [
        f"| [`{kind.code}`]({RULES}/{kind.code}.py) | {kind.title} | {kind.fix} |\n"
        for kind in KINDS.values()
    ]
    return HEADER + "".join(rows)


if __name__ == "__main__":
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(re.sub(re.escape(HEADER) + r"(\|.*\n)*", lambda _: table(), page), encoding="utf-8")
