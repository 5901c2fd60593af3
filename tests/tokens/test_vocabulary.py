import os
import subprocess
import sys
import threading

import pytest
import tiktoken.load
import tiktoken.registry

from histwatch._tokens import vocabulary
from histwatch._tokens.counter import counter_for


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
