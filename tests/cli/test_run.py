import json
import os
import shlex
import signal
import subprocess
import sys
import venv

import pytest

from histwatch._cli import main
from histwatch._cli.run import why_no_calls
from support.processes import HISTWATCH, environment, run
from support.server import StandIn

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

CHAT = """
import openai

def chat(questions):
    client, messages = openai.OpenAI(), []
    for question in questions:
        messages.append({"role": "user", "content": question})
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
        messages.append({"role": "assistant", "content": reply.choices[0].message.content})
"""

COUNT_SIGNALS = """
import signal, sys
watched = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
print("ready", flush=True)
seen = []
while signal.SIGTERM not in seen:
    seen.append(signal.sigwait(watched))
    print("got", seen[-1].name, flush=True)
sys.exit(10 + len(seen))
"""


@pytest.fixture(autouse=True)
def no_vocabulary(monkeypatch):
    monkeypatch.setenv("HISTWATCH_TOKENIZER", "estimate")  # loading one would double these tests' time


def launch(code, *before, **options):
    command = [*before, *HISTWATCH, "run", "--", sys.executable, "-c", code]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "start_new_session": True, **options}
    return subprocess.Popen(command, env=environment(), text=True, preexec_fn=heed_ctrl_c, **options)


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run started in the background ignores it


def test_a_module_keeps_its_input_output_arguments_and_status_and_gets_a_summary(tmp_path):
    app = CHAT + "import sys\nchat(sys.stdin)\nprint(sys.argv[1:])\nsys.exit(7)"
    (tmp_path / "app.py").write_text(app)
    with StandIn() as server:
        done = run(
            *(*HISTWATCH, "run", "--", sys.executable, "-m", "app", "--record", "--", "-h"),
            lines=[f"A secret question, number {n}" for n in range(6)],
            cwd=tmp_path,
            status=7,
            OPENAI_BASE_URL=server.url,
        )
    assert done.stdout == "['--record', '--', '-h']\n"
    assert "turn 6, 6 calls" in done.stderr
    assert f"{server.billed[-1]} tokens (reported)" in done.stderr
    assert "nowhere to send" not in done.stderr
    assert "secret" not in done.stderr


def test_workers_append_to_one_recording_and_the_summary_has_only_this_run(tmp_path):
    (tmp_path / "worker.py").write_text(CHAT + "import os\nchat([f'secret {os.getpid()}', 'And then?'])")
    (tmp_path / "calls.jsonl").write_text('{"histwatch": "an earlier run"}\n')
    master = """
import subprocess, sys
for worker in [subprocess.Popen([sys.executable, "../worker.py"], cwd="sub") for _ in range(2)]:
    worker.wait()
"""
    (tmp_path / "sub").mkdir()
    with StandIn() as server:
        done = run(
            *(*HISTWATCH, "run", "--record", "calls.jsonl", "--", sys.executable, "-c", master),
            cwd=tmp_path,
            OPENAI_BASE_URL=server.url,
        )
    earlier, *lines = (tmp_path / "calls.jsonl").read_text().splitlines()
    assert "an earlier run" in earlier
    assert len(lines) == 4
    assert len({json.loads(line)["conversation_id"] for line in lines}) == 2
    assert "secret" not in "".join(lines)
    assert "2 conversations, 4 calls" in done.stderr


@pytest.mark.parametrize("ending", ["", "import a_missing_module"])
def test_the_apps_own_sitecustomize_still_runs(tmp_path, capfd, monkeypatch, ending):
    (tmp_path / "sitecustomize.py").write_text(f"print('its own')\n{ending}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    code = "import sys, openai; print(sys.modules['histwatch._engine.runtime'].active() is not None)"
    code += "" if ending else "; import sitecustomize; print(sitecustomize.__file__)"
    assert main(["run", "--", sys.executable, "-c", code]) == 0
    out, err = capfd.readouterr()
    assert out.splitlines() == ["its own", "True"] + ([] if ending else [str(tmp_path / "sitecustomize.py")])
    assert ("a_missing_module" in err) == bool(ending)
    assert "no model calls were seen" in err


@posix
def test_a_python_without_histwatch_runs_and_is_named(tmp_path, capfd):
    venv.create(tmp_path, symlinks=True)
    python = tmp_path / "bin" / "python"
    assert main(["run", "--", str(python), "-c", "print('ran'); raise SystemExit(3)"]) == 3
    out, err = capfd.readouterr()
    assert out == "ran\n"
    assert err.startswith(f"histwatch: {python} does not have histwatch installed")
    assert err.count("\n") == 1


@posix
def test_signals_reach_the_program():
    with launch(COUNT_SIGNALS) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "got SIGINT\n"
        process.terminate()
        assert process.wait(30) == 12


@posix
def test_ctrl_c_in_a_terminal_reaches_the_program_once():
    keyboard, terminal = os.openpty()
    take_terminal = (
        "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    with launch(COUNT_SIGNALS, sys.executable, "-c", take_terminal, stdin=terminal) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGSTOP)  # or a second SIGINT could merge with the first, unseen
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "got SIGINT\n"
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert process.wait(30) == 12
    os.close(keyboard)
    os.close(terminal)


@posix
def test_a_program_killed_by_a_signal_gives_the_status_that_a_shell_would():
    assert main(["run", "--", "sh", "-c", "kill -KILL $$"]) == 137


@posix
def test_an_ignored_signal_stays_ignored():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert main(["run", "--", "sh", "-c", "kill -HUP $$; exit 5"]) == 5
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "name a program to run"),
        (["--", "no-such-program"], 127, "cannot run no-such-program"),
        (["--", "app.py"], 127, "try `histwatch run -- python app.py`"),
        (["--record", pytest.__file__, "--", "true"], 2, "is not a recording"),
        (["--record", "no/such/folder.jsonl", "--", "true"], 2, "a directory that exists"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cause(capfd, arguments, status, cause):
    assert main(["run", *arguments]) == status
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line


def test_a_wrong_variable_stops_the_run_before_the_program_starts(capfd, monkeypatch):
    monkeypatch.setenv("HISTWATCH_WATERMARK", "lots")
    assert main(["run", "--", sys.executable, "-c", "print('started')"]) == 2
    out, err = capfd.readouterr()
    assert not out
    assert "HISTWATCH_WATERMARK must be" in err


def test_a_process_that_imports_no_client_loads_next_to_nothing(capfd):
    code = "import sys; print([name for name in sys.modules if name.startswith(('histwatch', 'opentele'))])"
    assert main(["run", "--", sys.executable, "-c", code]) == 0
    assert capfd.readouterr().out == "[]\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-c", "import colorsys"], "imported no client that is watched"),
        (["-c", "import xai_sdk"], "imported xai_sdk, which is not watched: it uses gRPC"),
        (["-I", "-c", "pass"], "No Python process was instrumented"),
    ],
)
def test_a_run_with_no_call_names_the_likely_cause(arguments, cause, capfd, tmp_path, monkeypatch):
    (tmp_path / "xai_sdk.py").touch()
    monkeypatch.chdir(tmp_path)
    assert main(["run", "--", sys.executable, *arguments]) == 0
    assert cause in capfd.readouterr().err


def test_a_watched_library_with_no_call_is_named_and_so_is_one_that_is_left_out():
    assert "imported requests, but sent no request" in why_no_calls(["requests"], ())[1]
    assert "HISTWATCH_DISABLE leaves out" in why_no_calls(["requests"], ["requests"])[1]


def test_a_plain_post_is_seen_and_its_prompt_is_kept_on_request(capfd, tmp_path):
    prompts = tmp_path / "my prompts"
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Which gate?"}]}
    with StandIn() as server:
        code = f"import requests; requests.post('{server.url}/chat/completions', json={body})"
        assert main(["run", "--prompts", str(prompts), "--", sys.executable, "-c", code]) == 0
    assert capfd.readouterr().err.endswith(f"histwatch show '{prompts}' --diff\n")
    assert main(["show", str(prompts)]) == 0
    assert "Which gate?" in capfd.readouterr().out


def test_the_hint_to_show_opens_the_turn_of_the_first_problem(capfd, tmp_path):
    code = """
import sys, histwatch, requests
with histwatch.conversation("-order 7"), histwatch.facts(allergy="peanuts"):
    for text in ("No peanuts, please.", "Which gate?", "Thanks."):
        requests.post(sys.argv[1], json={"model": "gpt-4o", "messages": [{"role": "user", "content": text}]})
"""
    with StandIn() as server:
        app = [sys.executable, "-c", code, f"{server.url}/chat/completions"]
        assert main(["run", "--prompts", str(tmp_path / "prompts"), "--", *app]) == 0
    hint = capfd.readouterr().err.rpartition("run: histwatch ")[2]
    assert main(shlex.split(hint)) == 0
    assert "Which gate?" in capfd.readouterr().out


def test_a_client_that_imports_an_http_library_on_its_way_is_patched(capfd):
    code = "import openai; print(hasattr(openai.OpenAI.request, '_self_wrapper'))"
    assert main(["run", "--", sys.executable, "-c", code]) == 0
    printed = capfd.readouterr()
    assert printed.out == "True\n"
    assert "cannot find" not in printed.err
