import re
import runpy
import sys
from pathlib import Path

import pytest

from support.processes import run
from support.server import StandIn

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]}
RUN_ELSEWHERE = {"production.md"}  # its samples need receivers and other tools: see support/recipes.py


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def samples(name):
    return re.findall(r"^```python\n(.*?)^```", text_of(name), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", [name for name in PAGES if samples(name) and name not in RUN_ELSEWHERE])
def test_a_pages_samples_run_in_order(name, tmp_path):
    script = tmp_path / "test_page.py"
    script.write_text("\n".join(samples(name)), encoding="utf-8")
    runner = ["-m", "pytest"] if "def test_" in script.read_text(encoding="utf-8") else []
    with StandIn() as model:
        done = run(
            sys.executable,
            *runner,
            script,
            cwd=tmp_path,
            OPENAI_BASE_URL=model.url,
            OTEL_SDK_DISABLED=name == "README.md",
        )
    assert "histwatch failed" not in done.stderr


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"]\((?!http)(.+?)\)", text_of(name))
    ):
        path = PAGES[name].parent / target if target else PAGES[name]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", text_of(path.name), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_table_of_findings_is_what_their_classes_say():
    script = runpy.run_path(str(PAGES["README.md"].parent / "scripts" / "findings_table.py"))
    assert script["table"]() + "\n" in text_of("findings.md"), "run scripts/findings_table.py"
