import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import time

import pytest
from opentelemetry.context import Context

import histwatch
from histwatch._engine.analyzer import Analyzer
from histwatch._formats import chat
from histwatch._model import Reply, Scope
from histwatch._prompt.listing import Lister
from histwatch._prompt.marks import Marks
from histwatch._report.prompts import read_prompts
from histwatch._settings import Settings
from histwatch._sinks import prompts_file
from histwatch._sinks.prompts import PromptsSink
from support.dialogue import assistant, system, user
from support.processes import environment, eventually, run

SETTINGS = Settings(tokenizer="estimate")


def keep(path, prompts, conversation="chat"):
    analyzer = Analyzer(SETTINGS, Marks())
    sink = PromptsSink(str(path), Lister(SETTINGS, Marks()))
    for messages in prompts:
        request = chat.FORMAT.parse_request({"model": "gpt-4o", "messages": messages})
        record = analyzer.analyse(request, Reply(), Scope(conversation, "explicit", side=False))
        sink.emit(record, request, Reply(), Context())
    sink.flush(time.monotonic() + 10)
    return sink


def chat_of(turns):
    """The system prompt changes on every call, and the user always says the same."""
    history = []
    for turn in range(turns):
        history.append(user("yes"))
        yield [system(f"It is minute {turn}."), *history]
        history.append(assistant(f"Answer {turn}."))


def texts(path):
    return [[message.text for message in kept.messages()] for kept in prompts_file.read(str(path))]


def test_each_prompt_comes_back_as_it_was_sent(tmp_path):
    prompts = [*chat_of(5), [user("你好 \ud83d\x00"), assistant("Answer 1."), user("yes")]]
    keep(tmp_path / "p", prompts, conversation="\udc80")
    assert texts(tmp_path / "p") == [[message["content"] for message in prompt] for prompt in prompts]


def test_turns_are_counted_over_all_workers(tmp_path):
    history = []
    for turn in range(1, 7):  # each call has a new worker, which sees only the last two turns
        history.append(user(f"Question {turn}?"))
        keep(tmp_path / "p", [[system("You sell tickets."), *history[-3:]]])
        history.append(assistant(f"Answer {turn}."))
    assert [prompt.heading.turn for prompt in read_prompts(str(tmp_path / "p"))] == [1, 2, 3, 4, 5, 6]


def test_the_file_grows_with_the_chat_and_not_with_its_square(tmp_path):
    keep(tmp_path / "short", chat_of(60))
    keep(tmp_path / "long", chat_of(180))
    assert (tmp_path / "long").stat().st_size < 4 * (tmp_path / "short").stat().st_size  # the square is 9


@pytest.mark.parametrize("exists", [False, True])
def test_only_the_owner_can_read_it(tmp_path, exists):
    path = tmp_path / "p"
    if exists:
        path.touch(0o644)
    keep(path, chat_of(1))
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_full_file_keeps_what_it_has_and_says_so_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(prompts_file, "MAX_BYTES", 64 * 1024)
    keep(tmp_path / "p", [[user(f"{n} " * 5000)] for n in range(20)])
    assert (tmp_path / "p").stat().st_size <= 64 * 1024
    assert texts(tmp_path / "p")[0] == ["0 " * 5000]
    assert caplog.text.count("is full") == 1


def test_another_kind_of_file_is_left_as_it_is(tmp_path, caplog):
    script, database = tmp_path / "app.py", tmp_path / "shop.db"
    script.write_text("print('hello')\n")
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    for path in (script, database):
        before = (path.read_bytes(), path.stat().st_mode)
        keep(path, chat_of(1))
        assert (path.read_bytes(), path.stat().st_mode) == before
        assert f"cannot keep a prompt in {path}" in caplog.text


def test_a_later_format_is_refused_by_name(tmp_path):
    keep(tmp_path / "p", chat_of(1))
    with contextlib.closing(sqlite3.connect(tmp_path / "p")) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(ValueError, match=r"format version 2.*upgrade histwatch"):
        texts(tmp_path / "p")


def test_the_recording_cannot_be_the_prompts_file(tmp_path):
    with pytest.raises(ValueError, match="two files"):
        histwatch.instrument(record=tmp_path / "calls", prompts=tmp_path / "calls")


LOCKS = {
    "a reader": "BEGIN; SELECT * FROM calls",
    "a writer": "BEGIN IMMEDIATE",
    "a writer that commits": "BEGIN EXCLUSIVE",
}


@contextlib.contextmanager
def locked(path, by="a reader"):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(LOCKS[by])
        yield


def as_texts(prompts):
    return [[message["content"] for message in prompt] for prompt in prompts]


@pytest.mark.parametrize("by", LOCKS)
def test_a_lock_loses_no_prompt_though_the_app_ends_before_it(tmp_path, by, caplog):
    path, prompts = tmp_path / "p", list(chat_of(6))
    keep(path, prompts[:2])
    with locked(path, by):
        keep(path, prompts[2:5])
    waiting = [tmp_path / "p-waiting", *(tmp_path / "p-waiting").iterdir()]
    assert [file.stat().st_mode & 0o777 for file in waiting] == [0o700, 0o600, 0o600, 0o600]
    assert sum(file.read_bytes().count(b"Answer 0.") for file in waiting[1:]) == 1
    assert texts(path) == as_texts(prompts[:5])

    keep(path, prompts[5:])
    assert os.listdir(tmp_path) == ["p"]
    assert sorted(texts(path), key=len) == as_texts(prompts)
    assert not caplog.text


def test_a_call_that_was_moved_in_just_before_a_kill_does_not_come_twice(tmp_path):
    path, prompts = tmp_path / "p", list(chat_of(3))
    keep(path, prompts[:1])
    with locked(path):
        keep(path, prompts[1:])
    shutil.copytree(tmp_path / "p-waiting", tmp_path / "left")
    keep(path, [])
    (tmp_path / "left").rename(tmp_path / "p-waiting")
    assert texts(path) == as_texts(prompts)
    keep(path, [])
    assert (texts(path), os.listdir(tmp_path)) == (as_texts(prompts), ["p"])


APP = """
import sqlite3, sys
import httpx, openai
import histwatch

histwatch.instrument(prompts=sys.argv[1], tokenizer="estimate")
reply = {"choices": [{"message": {"role": "assistant", "content": "Hello"}}]}
http = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=reply)))
client = openai.OpenAI(api_key="none", http_client=http)
reader = sqlite3.connect(sys.argv[1], isolation_level=None)
reader.executescript("BEGIN; SELECT * FROM calls")
client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "Hi"}])
reader.close()
"""


def test_the_file_is_whole_by_itself_once_the_app_has_ended(tmp_path):
    keep(tmp_path / "p", [[user("Before")]])
    run(sys.executable, "-c", APP, tmp_path / "p")
    shutil.copy(tmp_path / "p", tmp_path / "copy")
    assert texts(tmp_path / "copy") == [["Before"], ["Hi"]]
    with contextlib.closing(sqlite3.connect(tmp_path / "copy")) as connection:
        # With a write-ahead log, it would not open in a read-only folder.
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


WORKER = """
import sys
from test_prompts import chat_of, keep
keep(sys.argv[1], chat_of(int(sys.argv[3])), conversation=sys.argv[2])
"""


def start_worker(path, name, turns):
    folders = os.pathsep.join([os.path.dirname(__file__), os.path.dirname(os.path.dirname(__file__))])
    command = [sys.executable, "-c", WORKER, str(path), name, str(turns)]
    return subprocess.Popen(command, env=environment(PYTHONPATH=folders))


def test_workers_share_a_file_and_one_may_be_killed(tmp_path):
    path = tmp_path / "p"
    killed = start_worker(path, "killed", 100_000)
    try:
        eventually(lambda: path.exists() and path.stat().st_size > 40_000)
    finally:
        killed.kill()
        killed.wait()
    workers = [start_worker(path, name, 10) for name in ("north", "south")]
    assert [worker.wait() for worker in workers] == [0, 0]

    lengths = {}
    for kept in prompts_file.read(str(path)):
        lengths.setdefault(kept.record.conversation_id, []).append(len(kept.messages()))
    assert lengths["north"] == lengths["south"] == list(range(2, 22, 2))
    assert lengths["killed"] == list(range(2, 2 * len(lengths["killed"]) + 2, 2))
    assert path.read_bytes().count(b"Answer 3.") == 1
