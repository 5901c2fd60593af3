import re
import runpy
import sys
from pathlib import Path

import pytest

from support.processes import run
from support.server import StandIn

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page
    for pattern in ("*.md", "docs/**/*.md", "examples/*/README.md")
    for page in sorted(ROOT.glob(pattern))
}
RUN_ELSEWHERE = {"docs/production.md"}  # its samples need receivers and other tools: see support/recipes.py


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
            headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_table_of_findings_is_what_their_classes_say():
    script = runpy.run_path(str(ROOT / "scripts" / "findings_table.py"))
    assert script["table"]() + "\n" in text_of("docs/reference/findings.md"), "run scripts/findings_table.py"


def test_the_reference_has_every_public_option_variable_and_function():
    reference = "".join(text_of(name) for name in PAGES if name.startswith("docs/reference/"))
    surface = (ROOT / "tests/public_surface.txt").read_text(encoding="utf-8")
    names = re.findall(r"^(?:command|variable|python histwatch).*?([\w-]+)(?:\).*)?$", surface, re.MULTILINE)
    words = set(re.findall(r"[\w-]+", " ".join(re.findall("`(.+?)`", reference))))
    assert len(names) > 100
    assert set(names) - words <= {"__init__", "text"}
