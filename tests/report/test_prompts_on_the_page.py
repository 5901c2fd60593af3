"""`report` with a prompts file. tests/e2e/test_page.py has the view in a browser."""

import re
import stat
from dataclasses import dataclass
from pathlib import Path

import openai
import pytest

import histwatch
from histwatch._report.views import prompt
from support.dialogue import assistant, user
from support.transport import Provider, chat_reply


@dataclass
class Files:
    calls: Path
    prompts: Path
    page: Path


@pytest.fixture
def files(tmp_path, watch):
    files = Files(tmp_path / "calls.jsonl", tmp_path / "prompts.db", tmp_path / "page.html")
    watch(record=files.calls, prompts=files.prompts)
    provider = Provider(openai)
    for tenant in ("north", "south"):
        history = []
        for turn in range(1, 5):
            history.append(user(f"Question {turn} from the {tenant}?"))
            answer = assistant(f"Answer {turn}.")
            provider.reply = chat_reply(
                choices=[{"index": 0, "message": answer, "finish_reason": "stop"}], usage=None
            )
            with histwatch.conversation(tenant), histwatch.labels(tenant=tenant):
                provider.client().chat.completions.create(model="gpt-4o", messages=history)
            history.append(answer)
    histwatch.flush()
    return files


@pytest.mark.parametrize("flag", [["--prompts"], []], ids=["as an option", "as a source"])
def test_the_page_holds_each_message_once_and_says_so_at_its_top(cli, files, flag):
    assert cli("report", files.calls, *flag, files.prompts, "--html", files.page)[0] == 0
    page = files.page.read_text("utf-8")
    assert "This page holds prompt text" in page.partition("<h1>")[0]
    assert "holds no prompt text" not in page
    assert page.count("Question 1 from the north?") == 1
    assert stat.S_IMODE(files.page.stat().st_mode) == 0o600


def test_no_text_is_on_the_page_unless_its_conversation_was_asked_for(cli, files):
    cli("report", files.calls, "--html", files.page)
    assert "Question 1" not in files.page.read_text("utf-8")
    cli("report", files.calls, files.prompts, "--where", "tenant=south", "--html", files.page)
    page = files.page.read_text("utf-8")
    assert ("from the south" in page, "from the north" in page) == (True, False)


def test_the_view_opens_at_the_turn_of_the_worst_finding(cli, files):
    provider = Provider(openai)
    with histwatch.conversation("west"), histwatch.facts(allergy="peanuts"):
        for text in ("No peanuts, please.", "Which gate?", "Thanks."):
            provider.client().chat.completions.create(model="gpt-4o", messages=[user(text)])
    histwatch.flush()
    cli("report", files.calls, files.prompts, "--conversation", "west", "--html", files.page)
    assert re.findall(r'"opensAt": ?(\w+)', files.page.read_text("utf-8")) == ["1"]


def test_a_full_page_says_what_it_left_out(cli, files, monkeypatch):
    monkeypatch.setattr(prompt, "_MAX_CHARACTERS", 100)
    cli("report", files.calls, files.prompts, "--html", files.page)
    page = files.page.read_text("utf-8")
    assert ("has no room for the later turns" in page, "Question 4" in page) == (True, False)


def test_a_prompts_file_needs_a_recording_and_a_page(cli, files):
    status, _, err = cli("report", files.prompts, "--html", files.page)
    assert (status, "name the recording" in err) == (2, True)
    status, out, err = cli("report", files.calls, files.prompts)
    assert (status, "add --html" in err, "Question" in out) == (0, True, False)
    assert cli("report", files.calls, files.prompts, "--html", files.prompts)[0] == 2
