"""A new format, finding and log source are one file each. Nothing else in the package has to change."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import histwatch
from support import made_up

APP = """
import histwatch, openai
from support.transport import Provider

histwatch.instrument(record="calls.jsonl", tokenizer="estimate")
client = Provider(openai).client()
for way, said in (("To the left.", "Thank you."), ("Over there.", "WHERE?!")):
    lines = [{"who": "guest", "says": "Where is the harbour?"}, {"who": "bot", "says": way}]
    body = {"model": "parrot-1", "lines": [*lines, {"who": "guest", "says": said}]}
    with histwatch.conversation(said[0]):
        client.post("/parley", body=body, cast_to=object)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A copy of the package with the three files, which Python finds first, and a recording made with it."""
    folder = tmp_path_factory.mktemp("extended")
    package = shutil.copytree(Path(histwatch.__file__).parent, folder / "histwatch")
    (package / "_formats" / "parley.py").write_text(made_up.FORMAT_SOURCE)
    (package / "_findings" / "shouting.py").write_text(made_up.FINDING_SOURCE)
    (package / "_logs" / "sources" / "minutes.py").write_text(made_up.LOG_SOURCE)
    shutil.copytree(Path(made_up.__file__).parent, folder / "support")
    assert run(folder, "-c", APP).returncode == 0
    return folder


def run(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def test_a_live_call_in_the_new_format_raises_the_new_finding(folder):
    calm, loud = map(json.loads, (folder / "calls.jsonl").read_text().splitlines())
    assert (loud["api"], loud["turn"]) == ("parley", 2)
    assert [[finding["code"] for finding in call["findings"]] for call in (calm, loud)] == [[], ["shouting"]]


def test_the_page_shows_the_new_finding_with_its_title_and_fix(folder):
    assert run(folder, "-m", "histwatch", "report", "calls.jsonl", "--html", "page.html").returncode == 0
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert "The user shouts" in page and "Answer sooner." in page


@pytest.mark.parametrize(("conversation", "status"), [("T", 0), ("W", 1)])
def test_the_gate_fails_on_the_new_finding(folder, conversation, status):
    check = ("-m", "histwatch", "check", "calls.jsonl", "--fail-on", "shouting")
    assert run(folder, *check, "--conversation", conversation).returncode == status


def test_the_gate_finds_the_new_finding_in_a_log_of_the_new_source(folder):
    minutes = [["user", "Hello."], ["assistant", "Hi."], ["user", "WHERE?!"], ["assistant", "Here."]]
    (folder / "minutes.json").write_text(json.dumps({"meeting": "monday", "minutes": minutes}))
    done = run(folder, "-m", "histwatch", "check", "minutes.json", "--fail-on", "shouting")
    assert done.returncode == 1, done.stderr
    assert "monday" in done.stdout and "7 capitals" in done.stdout
