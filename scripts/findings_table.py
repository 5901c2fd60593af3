"""Write the table of docs/findings.md from the findings' own classes: `python scripts/findings_table.py`."""

import re
from pathlib import Path

from histwatch._findings import KINDS

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"
HEADER = "| Code | Problem | Raised when | What to do |\n|---|---|---|---|\n"


def table() -> str:
    rows = [
        f"| `{kind.code}` | {kind.title} | {kind.raised_when} | {kind.fix} |\n" for kind in KINDS.values()
    ]
    return HEADER + "".join(rows)


if __name__ == "__main__":
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(re.sub(re.escape(HEADER) + r"(\|.*\n)*", lambda _: table(), page), encoding="utf-8")
