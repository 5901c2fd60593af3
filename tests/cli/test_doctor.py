import importlib.metadata
import os
import platform
import socket
import sqlite3
import sys
from unittest import mock

import pytest

from histwatch import _capture
from histwatch._capture import Integration, Patch, patching, reach
from histwatch._capture.clients import openai
from histwatch._cli import main, probes
from histwatch._tokens import vocabulary
from support.otlp import Receiver
from support.redis_server import RedisServer


def passing(wrapped, _, args, kwargs):
    return wrapped(*args, **kwargs)


@pytest.fixture(autouse=True)
def own_environment():
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def doctor(monkeypatch, capsys, tmp_path):
    """Examine one made-up integration, whose distribution is pytest's."""
    monkeypatch.syspath_prepend(tmp_path)

    def examine(*patches, distribution="pytest"):
        integration = Integration("sample", distribution, patches, unwatched=("its WebSocket",))
        monkeypatch.setattr(_capture, "integrations", lambda: (integration,))
        assert main(["doctor"]) == 0
        return capsys.readouterr().out

    return examine


PRESENT = Patch("colorsys", "rgb_to_hsv", passing)


def test_it_reports_the_real_client_the_vocabulary_and_the_endpoint(doctor):
    with Receiver() as receiver:
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url.replace("//", "//me:secret@")
        output = doctor(*openai.INTEGRATION.patches, distribution="openai")
    assert f"(openai {importlib.metadata.version('openai')}): patched" in output
    assert "o200k_base: loaded" in output
    assert f"{receiver.url}/v1/traces answers" in output
    assert f"{receiver.url}/v1/metrics answers" in output
    assert (len(receiver.headers), receiver.spans, receiver.metrics) == (2, [], [])
    assert "secret" not in output


def test_it_lists_unwatched_paths_and_leaves_nothing_patched(doctor):
    assert ": patched\n    not watched: its WebSocket\n" in doctor(PRESENT)
    assert not patching.is_applied(PRESENT)


def test_a_target_that_has_moved_is_named(doctor):
    output = doctor(PRESENT, Patch("colorsys", "moved", passing), Patch("colorsys", "rare", passing, True))
    assert ": partly patched\n    not patched: this version has no colorsys.moved\n" in output
    assert "rare" not in output


def test_a_broken_install_is_named_and_its_noise_is_kept_out(doctor, tmp_path):
    (tmp_path / "broken.py").write_text("print('banner')\nraise RuntimeError('bad build')")
    output = doctor(Patch("broken", "call", passing))
    assert ": not patched\n    not patched: broken (RuntimeError: bad build)\n" in output
    assert "banner" not in output


def test_a_missing_extra_is_not_a_fault(doctor, tmp_path):
    (tmp_path / "plugin.py").write_text("import its_extra")
    assert ": patched\n    not in use: plugin needs its_extra\n" in doctor(
        PRESENT, Patch("plugin", "f", passing)
    )


def test_it_says_what_is_not_installed_and_that_spans_go_nowhere(doctor):
    output = doctor(PRESENT, distribution="absent-distribution")
    assert "not installed: sample" in output
    assert "nowhere" in output and "OTEL_EXPORTER_OTLP_ENDPOINT" in output


def test_a_wrong_variable_is_named(monkeypatch, capsys):
    monkeypatch.setenv("HISTWATCH_WATERMARK", "soon")
    assert main(["doctor"]) == 2
    assert "HISTWATCH_WATERMARK" in capsys.readouterr().err


def test_it_lists_clients_that_have_no_wrapper_as_watched_or_not(doctor, monkeypatch):
    carried = (reach.Carried("openai", ("sample", "absent")), reach.Carried("wrapt", ("absent",)))
    monkeypatch.setattr(reach, "CARRIED", carried)
    monkeypatch.setattr(reach, "UNSEEN", (reach.Unseen("rich", "rich", "uses gRPC"),))
    output = doctor(PRESENT)
    assert ": watched through sample\n" in output
    assert ": not watched: it needs absent to be patched\n" in output
    assert ": not watched: it uses gRPC\n" in output


def test_it_says_what_is_left_out(doctor):
    os.environ["HISTWATCH_DISABLE"] = "sample"
    assert ": left out by HISTWATCH_DISABLE\n" in doctor(PRESENT)


def test_a_module_of_the_standard_library_has_pythons_version(doctor):
    assert f"(colorsys {platform.python_version()}): patched" in doctor(PRESENT, distribution="colorsys")


@pytest.fixture
def checks(cli, monkeypatch):
    """`checks(STORE=...)` gives the status with --strict, and the output. Without it the status is 0."""
    monkeypatch.setattr(_capture, "integrations", tuple)

    def run(**settings):
        os.environ.update({f"HISTWATCH_{name}": str(value) for name, value in settings.items()})
        status, output, errors = cli("doctor", "--strict")
        assert "secret" not in output + errors
        assert ("PROBLEM" in output) == (status == 1)
        return status, output

    return run


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    ("statuses", "status", "words"),
    [
        ({"/v1/metrics": 404}, 0, "takes no metrics"),
        ({"/v1/traces": 404}, 1, "does not take traces. Check that an OTLP/HTTP receiver"),
        ({"/v1/traces": 401}, 1, "Put its key in OTEL_EXPORTER_OTLP_HEADERS"),
    ],
)
def test_it_says_what_the_endpoint_refuses(statuses, status, words, checks):
    os.environ["OTEL_EXPORTER_OTLP_HEADERS"] = "key=secret"
    with Receiver(statuses) as receiver:
        found, output = checks(ENDPOINT=receiver.url)
    assert (found, words in output) == (status, True)
    assert [headers["key"] for headers in receiver.headers] == ["secret", "secret"]


def test_servers_that_are_down_are_problems_but_change_the_status_only_if_strict(checks, cli, closed_port):
    place = f"me:secret@127.0.0.1:{closed_port}"
    status, output = checks(ENDPOINT=f"http://{place}?key=secret", STORE=f"redis://{place}")
    assert status == 1
    assert f"PROBLEM: http://127.0.0.1:{closed_port}/v1/traces" in output
    assert f"PROBLEM: redis://127.0.0.1:{closed_port} does not answer" in output
    del os.environ["HISTWATCH_ENDPOINT"]
    assert cli("doctor")[0] == 0


def test_it_stops_waiting_for_a_store_that_never_answers(checks, monkeypatch):
    monkeypatch.setattr(probes, "_LONGEST_WAIT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        _, output = checks(STORE=f"redis://127.0.0.1:{silent.getsockname()[1]}?socket_timeout=600")
    assert "gave no answer in 0.3 s" in output


def test_a_real_redis_must_take_the_password_and_a_write(checks, tmp_path):
    with RedisServer(tmp_path, password="secret") as server:
        assert f"redis://127.0.0.1:{server.port}/0 answers" in checks(STORE=server.url)[1]
        assert "refuses the password" in checks(STORE=server.url.replace("secret", "old-secret"))[1]
        server.client().config_set("maxmemory", 1)
        assert "refuses to write" in checks(STORE=server.url)[1]


def test_a_redis_address_needs_the_extra(cli, closed_port, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    monkeypatch.setenv("HISTWATCH_STORE", f"redis://127.0.0.1:{closed_port}")
    status, _, errors = cli("doctor")
    assert (status, 'pip install "histwatch[redis]"' in errors) == (2, True)


def test_a_file_store_is_opened_but_never_made(checks, tmp_path):
    path = tmp_path / "chats.db"
    assert "will be made" in checks(STORE=path)[1]
    assert not path.exists()
    sqlite3.connect(path).execute("CREATE TABLE chats (id)").connection.close()
    assert f"{path} opens" in checks(STORE=path)[1]
    path.write_text("These are my notes. " * 20)
    assert "PROBLEM" in checks(STORE=path)[1]


def test_the_default_store_and_memory_are_no_problem(checks):
    assert "temporary folder" in checks()[1]
    assert checks(STORE="memory")[0] == 0


def test_a_missing_vocabulary_is_a_problem_unless_estimates_are_wanted(checks, monkeypatch):
    def offline(name):
        raise OSError

    monkeypatch.setattr(vocabulary, "_loads", {})
    monkeypatch.setattr(vocabulary, "_read", offline)
    assert "PROBLEM: the vocabulary is missing" in checks()[1]
    assert checks(TOKENIZER="estimate")[0] == 0
