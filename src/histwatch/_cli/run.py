"""`histwatch run`: instrument an unmodified program, and summarise its calls when it ends."""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from histwatch import _capture
from histwatch._capture import reach
from histwatch._instrument import check_disabled
from histwatch._printable import printable
from histwatch._settings import Settings
from histwatch._sinks import prompts_file

if TYPE_CHECKING:
    from histwatch._report.verdict import Verdict

HELP = "Run a Python program with histwatch switched on, then show its conversations."
CALLS_FILE = "calls.jsonl"

_STARTUP = Path(__file__).with_name("startup")
# The exit statuses that a shell gives.
_CANNOT_EXECUTE = 126
_NOT_FOUND = 127
_STANDARD_HTTP = "urllib.request"
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--record FILE] [--prompts FILE] -- COMMAND [ARGUMENT ...]"
    parser.add_argument(
        "--record", metavar="FILE", help="append the calls to FILE, as JSON Lines with no prompts"
    )
    parser.add_argument(
        "--prompts", metavar="FILE", help="keep the prompts' text in FILE, for `histwatch show`"
    )
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        metavar="COMMAND",
        help="such as: python app.py, or gunicorn app:app",
    )


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise ValueError("name a program to run, as in: histwatch run -- python app.py")
    settings = _checked_settings(args)

    with tempfile.TemporaryDirectory(prefix="histwatch-", ignore_cleanup_errors=True) as folder:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, (str(_STARTUP), os.environ.get("PYTHONPATH")))),
            "HISTWATCH_RECORD": settings.record or os.path.join(folder, CALLS_FILE),
            "_HISTWATCH_RUN": folder,
            "_HISTWATCH_CLIENTS": " ".join(_watched_packages()),
            "_HISTWATCH_PATCHED": " ".join(_patched_modules()),
            "_HISTWATCH_NOTED": " ".join(_telling_modules()),
        }
        if settings.prompts:
            environment["HISTWATCH_PROMPTS"] = settings.prompts
        try:
            status = _run_to_end(command, environment)
        except OSError as error:
            hint = f"; try `histwatch run -- python {command[0]}`" if command[0].endswith(".py") else ""
            print(f"histwatch: cannot run {command[0]}: {error.strerror}{hint}", file=sys.stderr)
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_EXECUTE
        # The status is the program's, even if stderr has gone or a second Ctrl-C cuts the summary short.
        with contextlib.suppress(OSError, KeyboardInterrupt):
            try:
                _summarise(Path(folder), settings)
            except ValueError as error:
                print(f"histwatch: cannot summarise this run: {error}", file=sys.stderr)
    return status


def _patched_modules() -> set[str]:
    return {patch.module for integration in _capture.integrations() for patch in integration.patches}


def _checked_settings(args: argparse.Namespace) -> Settings:
    """A wrong setting fails now, and not in each worker."""
    settings = Settings.from_environment().updated(record=args.record, prompts=args.prompts)
    check_disabled(settings.disable)
    if settings.record:
        _check_is_recording(settings.record)
    if settings.prompts:
        prompts_file.check_can_append(settings.prompts)
    return settings


def _check_is_recording(path: str) -> None:
    """Refuse another kind of file. In `histwatch run --record app.py`, the recording's name is missing."""
    open(path, "ab").close()
    if not os.path.isfile(path):  # a pipe or a terminal
        return
    with open(path, "rb") as file:
        start = file.read(4096).strip()
    if start and b'{"hist' not in start:
        raise ValueError(f"{path} is not a recording, so no calls are added to it; name another file")


def _lines_of(path: Path) -> list[str] | None:
    return path.read_text("utf-8").splitlines() if path.exists() else None


def _summarise(folder: Path, settings: Settings) -> None:
    calls = folder / CALLS_FILE
    if not calls.exists():
        # startup/sitecustomize.py writes these two files.
        advice = _lines_of(folder / "advice")
        notes = advice or why_no_calls(_lines_of(folder / "imported"), settings.disable)
        print(*dict.fromkeys(notes), sep="\n", file=sys.stderr)
        return

    from rich.console import Console

    from histwatch._logs import read_calls
    from histwatch._report import conversations
    from histwatch._report.summary import summarise
    from histwatch._report.views import terminal

    summary = summarise(conversations.group(read_calls(calls)), with_what_if=True)
    terminal.print_report(summary, Console(stderr=True))
    if settings.prompts:
        place = _place_of(summary.verdict, settings.prompts)
        show = shlex.join(["histwatch", "show", settings.prompts, *place, "--diff"])
        print(printable(f"To see what changed in a prompt, run: {show}"), file=sys.stderr)


def _place_of(verdict: "Verdict", prompts_path: str) -> list[str]:
    """The options of `histwatch show` for the call where the problem to fix first began."""
    from histwatch._report.prompts import read_prompts

    if verdict.first_fix is None:
        return []
    began = verdict.first_fix.finding.first.call
    try:
        prompts = read_prompts(prompts_path)  # it may hold earlier runs too, so it has its own names
    except (ValueError, OSError):
        return []
    for prompt in prompts:
        heading = prompt.heading
        if heading.turn and prompt.record.started_ns == began.started_ns:
            agent = [f"--agent={heading.curve}"] if heading.curve else []
            return [f"--conversation={heading.conversation}", *agent, f"--turn={heading.turn}"]
    return []


def _watched_packages() -> list[str]:
    """Importing any of these makes a process instrument itself."""
    clients = _capture.integrations_in("clients") + _capture.integrations_in("transports")
    return sorted({patch.module.partition(".")[0] for client in clients for patch in client.patches})


def _telling_modules() -> list[str]:
    """Other modules whose import may explain why no call was seen."""
    return [*(client.module for client in reach.UNSEEN), _STANDARD_HTTP]


def why_no_calls(imported: Collection[str] | None, disabled: Collection[str]) -> list[str]:
    """`imported` is None if no Python process ran our startup code."""
    causes = _causes(imported, disabled)
    return [
        "histwatch: no model calls were seen.",
        *(f"  {cause}" for cause in causes),
        "  `histwatch doctor` lists the clients that are watched.",
    ]


def _causes(imported: Collection[str] | None, disabled: Collection[str]) -> list[str]:
    if imported is None:
        return [
            "No Python process was instrumented. This happens when Python is started with -E, -I or -S, "
            "when PYTHONPATH is replaced, or when the program runs in a container."
        ]
    causes = [
        f"The program imported {client.module}, which is not watched: it {client.reason}."
        for client in reach.UNSEEN
        if client.module in imported
    ]
    watched = [package for package in _watched_packages() if package in imported]
    if switched_off := [package for package in watched if package in disabled]:
        causes.append(f"The program imported {', '.join(switched_off)}, which HISTWATCH_DISABLE leaves out.")
    if causes:
        return causes
    if watched:
        return [
            f"The program imported {', '.join(watched)}, but sent no request that histwatch knows as a chat "
            "call. Embeddings, batches and replies from a cache are not counted."
        ]
    if _STANDARD_HTTP in imported:
        return [f"The program imported no client that is watched. Calls with {_STANDARD_HTTP} are not seen."]
    return ["The program imported no client that is watched."]


def _run_to_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run it in our place, with our streams and signals. Gives its exit status, as a shell would."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []  # signals that came before the program had started

    def pass_on(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif not _program_got_it_too(number):
            child.send_signal(number)

    earlier_handlers = {}
    for name in _PASSED_ON:
        known = getattr(signal, name, None)
        # An ignored signal, as under nohup, stays ignored in the program only if we set no handler for it.
        if known is not None and signal.getsignal(known) != signal.SIG_IGN:
            earlier_handlers[known] = signal.signal(known, pass_on)
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        for number in early:
            child.send_signal(number)
        status = child.wait()
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _program_got_it_too(number: int) -> bool:
    """The terminal sends Ctrl-C to the program too. For many servers, a second one means "quit now"."""
    return signal.Signals(number).name in _FROM_KEYBOARD and _in_foreground()


def _in_foreground() -> bool:
    if os.name == "nt":
        return True  # every process on a console gets its Ctrl-C
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
