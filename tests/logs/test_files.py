"""Files that a crash has cut, and files that are too large."""

import gzip
import json
import sys

import pytest

from histwatch._logs import files
from support.exports import chatgpt
from support.logs import conversations, transcript
from support.processes import run


def line(name):
    said = [{"role": "user", "content": '谢谢 "Ann"'}, {"role": "assistant", "content": "Hi"}]
    return json.dumps({"id": name, "stream": False, "top_p": -1.5e-07, "user": None, "messages": said})


def read(tmp_path, text):
    (tmp_path / "log").write_text(text)
    warnings = []
    return sorted(conversations(tmp_path / "log", warnings)), [one.partition(": ")[2] for one in warnings]


@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_line_that_is_cut_at_any_place_is_skipped_with_a_warning(tmp_path, position):
    for kept in range(1, len(line("cut"))):
        lines = [line("a"), line("b")]
        lines.insert(position, line("cut")[:kept])
        warning = f"line {position + 1} is cut off, and was skipped"
        assert read(tmp_path, "\n".join(lines)) == (["a", "b"], [warning]), kept


@pytest.mark.parametrize("before", [[], ["a"]])
def test_where_the_next_run_wrote_on_in_the_same_line_its_value_is_kept(tmp_path, before):
    for kept in range(1, len(line("cut"))):
        start = line("cut")[:kept]
        found, warnings = read(tmp_path, "\n".join([*map(line, before), start + line("b"), line("c")]))
        is_inside = start.rstrip().endswith((":", "[", "},"))  # it then reads as a part of the cut value
        assert (found, len(warnings)) == ([*before, *([] if is_inside else ["b"]), "c"], 1), kept


def test_many_cut_lines_get_one_warning(tmp_path):
    _, warnings = read(tmp_path, "\n".join([line("a"), *[line("cut")[:30]] * 9, line("b")]))
    assert warnings == ["9 lines are cut off, and were skipped; the first is line 2"]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_list_that_is_past_the_limit_is_read_item_by_item(tmp_path, monkeypatch, indent):
    monkeypatch.setattr(files, "MAX_CHARACTERS", 1_500_000)
    chats = [chatgpt() | {"conversation_id": f"{number:02}", "title": "x" * 100_000} for number in range(60)]
    text = json.dumps(chats, indent=indent) + "\n" + json.dumps({"id": "last", "messages": transcript(1)})
    assert read(tmp_path, text) == ([*(f"{number:02}" for number in range(60)), "last"], [])


UNDER_A_CAP = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
runpy.run_module("histwatch", run_name="__main__")
"""
SMALL_BUT_LARGE_INSIDE = {
    "lists": (b'{"messages":[', b"[],"),
    "objects, pretty-printed": (b'{\n"messages":[', b'{"a":{}},\n'),
    "wide text": ('{"messages":"😀'.encode(), b"aaa"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("kind", SMALL_BUT_LARGE_INSIDE)
def test_the_limits_hold_under_one_gigabyte(tmp_path, kind):
    start, repeated = SMALL_BUT_LARGE_INSIDE[kind]
    (tmp_path / "log").write_bytes(gzip.compress(start) + gzip.compress(repeated * 2**20) * 40)
    done = run(sys.executable, "-c", UNDER_A_CAP, "report", tmp_path / "log", status=2)
    assert done.stderr.count("\n") == 1
    assert "more than 512 MB of memory" in done.stderr


def test_a_chat_with_too_many_messages_is_refused(tmp_path):
    with pytest.raises(ValueError, match="50,002 messages, and the limit is 50,000"):
        read(tmp_path, json.dumps(transcript(25_001)))
