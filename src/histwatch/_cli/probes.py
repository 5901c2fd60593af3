"""For `histwatch doctor`: whether the endpoint, the store and the vocabulary can be used."""

import contextlib
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from histwatch import _redis
from histwatch._printable import printable, printable_url
from histwatch._tokens import vocabulary

_ANSWER_SECONDS = 2
_LONGEST_WAIT_SECONDS = 4  # looking up a host's name keeps to no time limit, nor do older exporters
_VOCABULARY_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    is_problem: bool = False

    def __str__(self) -> str:
        return f"PROBLEM: {self.text}" if self.is_problem else self.text


class Probe:
    """A check that starts at once, on a thread that nobody has to wait for."""

    def __init__(self, check: Callable[[], Result], shown: str) -> None:
        self._result = Result(
            f"{shown} gave no answer in {_LONGEST_WAIT_SECONDS} s. Check the address and the network.", True
        )
        self._deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        self._thread = threading.Thread(target=self._run, args=(check, shown), daemon=True)
        self._thread.start()

    def _run(self, check: Callable[[], Result], shown: str) -> None:
        try:
            self._result = check()
        except Exception as error:  # its message may quote a password
            self._result = Result(
                f"{shown} cannot be used ({type(error).__name__}). Check the address.", True
            )

    def result(self) -> Result:
        self._thread.join(max(0, self._deadline - time.monotonic()))
        return self._result


def of_receiver(signal: Literal["traces", "metrics"], url: str) -> Probe:
    from histwatch._sinks import otlp

    shown = printable_url(url)

    def check() -> Result:
        reason = otlp.why_refused(signal, url, _ANSWER_SECONDS)
        if reason is None:
            return Result(f"{shown} answers")
        if signal == "metrics" and otlp.takes_no_metrics(reason):
            return Result(f"{shown} takes no metrics, as is usual for Jaeger and Phoenix. Alerts need them.")
        advice = "Check that an OTLP/HTTP receiver listens there, usually on port 4318."
        if "code: 401" in reason or "code: 403" in reason:
            advice = "Put its key in OTEL_EXPORTER_OTLP_HEADERS."
        return Result(f"{shown} does not take {signal}. {advice}\n    {printable(reason)}", True)

    return Probe(check, shown)


def of_store(store: str | None) -> Probe:
    if store is None:
        return Probe(_check_temporary_folder, "The temporary folder")
    if store == "memory":
        return Probe(lambda: Result("memory: processes share nothing"), store)
    if _redis.is_address(store):
        return Probe(lambda: _check_redis(store), _redis.shown(store))
    return Probe(lambda: _check_file(Path(store)), store)


def _check_temporary_folder() -> Result:
    try:
        with tempfile.TemporaryDirectory():
            return Result("none is set: the workers of one server share a private temporary folder")
    except OSError:
        return Result("workers cannot make a temporary folder to share. Set TMPDIR or HISTWATCH_STORE.", True)


def _check_file(path: Path) -> Result:
    """It makes no file, which would then belong to the user who ran the check."""
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        return Result(f"{path} cannot be written. Let this user write the file and its folder.", True)
    if not path.exists():
        return Result(f"{path} will be made at the first call")
    try:
        with contextlib.closing(sqlite3.connect(path, _ANSWER_SECONDS)) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.Error as error:
        return Result(f"{path} cannot be opened ({error}). Name another file in HISTWATCH_STORE.", True)
    return Result(f"{path} opens")


def _check_redis(address: str) -> Result:
    """The store writes through scripts, which a replica or a user's permissions can refuse."""
    import redis

    shown = _redis.shown(address)
    try:
        with _redis.connect(address) as client:
            client.eval("return redis.call('SET', KEYS[1], '', 'EX', 1)", 1, "histwatch:doctor")
    except redis.AuthenticationError:
        return Result(f"{shown} refuses the password. Correct it in HISTWATCH_STORE.", True)
    except redis.ResponseError:
        return Result(
            f"{shown} refuses to write. It must not be a replica or full, and must allow EVAL.", True
        )
    except (redis.ConnectionError, redis.TimeoutError):
        return Result(f"{shown} does not answer. Check that Redis or Valkey listens there.", True)
    return Result(f"{shown} answers")


def of_vocabulary(tokenizer: str) -> list[Result]:
    if tokenizer == "estimate":
        return [Result("none: HISTWATCH_TOKENIZER is estimate")]
    is_there = vocabulary.wait(_VOCABULARY_SECONDS)
    results = [Result(f"{name}: {state}") for name, state in vocabulary.status().items()]
    if not is_there:
        advice = "Point TIKTOKEN_CACHE_DIR at a directory that holds it, or set HISTWATCH_TOKENIZER=estimate."
        results.append(Result(f"the vocabulary is missing, so some counts are estimates. {advice}", True))
    return results
