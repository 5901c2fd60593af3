import hashlib
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiktoken.load
import tiktoken.registry

from histwatch._tokens import vocabulary
from histwatch._tokens.counter import counter_for
from histwatch.history import count_tokens


def run(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.fixture
def fail_download(monkeypatch, tmp_path):
    """Nothing is cached, and a download hangs until the fixture's value is called."""
    failing = threading.Event()

    def download(address):
        failing.wait()
        raise ConnectionError

    def fail():
        failing.set()
        return vocabulary.wait(60)

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tiktoken.load, "read_file", download)
    monkeypatch.setattr(tiktoken.registry, "ENCODINGS", {})
    monkeypatch.setattr(vocabulary, "_loads", {})
    monkeypatch.setattr(vocabulary, "_DOWNLOAD_WAIT_S", 0.01)
    yield fail
    fail()


def test_a_hanging_download_leaves_the_estimate_and_is_said_once(fail_download, monkeypatch, caplog):
    vocabulary.preload()
    assert vocabulary.status() == {"o200k_base": "loading", "cl100k_base": "downloaded on first use"}
    assert not vocabulary.wait(0) and not caplog.records
    monkeypatch.setattr(vocabulary, "_OVERDUE_S", 0)
    assert [counter_for("gpt-4o", "chat").has_vocabulary for _ in range(2)] == [False, False]
    assert caplog.text.count("has not arrived") == 1


def test_a_load_that_the_app_interrupts_as_it_starts_is_begun_again(fail_download, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", interrupted)
        vocabulary.preload()
    assert vocabulary.status()["o200k_base"] == "downloaded on first use"
    fail_download()
    assert vocabulary.status()["o200k_base"] == "failed (ConnectionError)"


def test_a_hanging_download_does_not_hold_up_the_apps_own_tiktoken(fail_download):
    vocabulary.preload()
    app = threading.Thread(target=tiktoken.list_encoding_names, daemon=True)
    app.start()
    app.join(30)
    assert not app.is_alive()


def test_a_failed_download_is_said_once_with_the_fix(fail_download, caplog):
    assert fail_download() is False
    vocabulary.preload()
    assert counter_for("gpt-4o", "chat").text("Hello there") > 0
    assert vocabulary.status()["o200k_base"] == "failed (ConnectionError)"
    assert caplog.text.count("TIKTOKEN_CACHE_DIR") == 1


@pytest.fixture
def network(monkeypatch, tmp_path):
    """Nothing is cached, downloads fail until `is_up` is set, and `now` is the time."""
    cache = Path(os.environ["TIKTOKEN_CACHE_DIR"])
    network = SimpleNamespace(is_up=False, now=0, threads=[], cache=cache)

    def download(address):
        network.threads.append(threading.current_thread())
        if not network.is_up:
            raise ConnectionError
        return (cache / hashlib.sha1(address.encode()).hexdigest()).read_bytes()

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tiktoken.load, "read_file", download)
    monkeypatch.setattr(tiktoken.registry, "ENCODINGS", {})
    monkeypatch.setattr(vocabulary, "_loads", {})
    monkeypatch.setattr(vocabulary, "monotonic", lambda: network.now)
    return network


def test_a_failed_download_is_tried_again_ever_more_rarely_and_not_on_the_apps_thread(network, caplog):
    attempts = []
    for network.now in (0, 9, 10, 69, 70):
        counter_for("gpt-4o", "chat")
        assert not vocabulary.wait(60)
        attempts.append(len(network.threads))
    assert attempts == [1, 1, 2, 2, 3]

    network.is_up = True
    network.now = 370
    counter_for("gpt-4o", "chat")
    assert vocabulary.wait(60) and counter_for("gpt-4o", "chat").exact
    assert threading.current_thread() not in network.threads
    assert len(caplog.records) == 1


def test_count_tokens_uses_a_vocabulary_that_reached_the_cache_after_a_failure(network, tmp_path):
    assert not vocabulary.wait(60)
    shutil.copytree(network.cache, tmp_path, dirs_exist_ok=True)
    count_tokens("Hello", model="gpt-4o")
    assert vocabulary.status()["o200k_base"] == "loaded"


def test_count_tokens_waits_for_a_cached_vocabulary_on_a_busy_machine():
    """Any wait of up to a minute runs out before the file is read."""
    counted, expected = run("""
import time, threading, tiktoken.load
from histwatch import history
read, wait = tiktoken.load.read_file_cached, threading.Event.wait
tiktoken.load.read_file_cached = lambda *args: time.sleep(0.2) or read(*args)
threading.Event.wait = lambda event, seconds=None: wait(event, seconds and (seconds if seconds > 60 else 0))
print(history.count_tokens("用户画像" * 99, model="gpt-4") - 7)
print(len(tiktoken.get_encoding("cl100k_base").encode("用户画像" * 99)))
""")
    assert counted == expected


def test_a_cached_vocabulary_is_ready_after_preload_and_cl100k_waits_to_be_needed():
    assert (
        run("""
from histwatch._tokens import vocabulary
from histwatch._tokens.counter import counter_for
vocabulary.preload()
print(counter_for("gpt-4o", "chat").exact, vocabulary.status()["cl100k_base"].startswith("cached"))
print(counter_for("gpt-4", "chat").has_vocabulary, vocabulary.wait(60), counter_for("gpt-4", "chat").exact)
""")
        == ["True"] * 5
    )


def test_estimating_does_not_import_tiktoken():
    assert run("""
import sys
from histwatch._tokens.counter import counter_for
print(counter_for("gpt-4o", "chat", "estimate").text("Hi"), "tiktoken" in sys.modules)
""") == ["1", "False"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_in_the_middle_of_a_load_loads_its_own():
    assert run("""
import os, threading, tiktoken.load
from histwatch._tokens import vocabulary
parent, reading, read = os.getpid(), threading.Event(), tiktoken.load.read_file_cached

def stuck_in_parent(*args):
    reading.set()
    return threading.Event().wait() if os.getpid() == parent else read(*args)

tiktoken.load.read_file_cached = stuck_in_parent
vocabulary.get(vocabulary.CL100K)
reading.wait()
if os.fork() == 0:
    vocabulary.get(vocabulary.CL100K)
    print(vocabulary.wait(60), tiktoken.get_encoding("cl100k_base").name)
else:
    os.wait()
""") == ["True", "cl100k_base"]
