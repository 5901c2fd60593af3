"""Keeps the text of each main call's prompt in a local file. It is the only sink that sees text."""

import sqlite3
import threading
import time
from collections import deque

from opentelemetry.context import Context

from histwatch._guard import ours, say_once
from histwatch._model import Reply, Request
from histwatch._process import process
from histwatch._prompt.listing import Lister
from histwatch._record import CallRecord
from histwatch._sinks import prompts_file

# Threads wait here and not inside SQLite, where one can lose its place again and again.
_lock = threading.RLock()
process.hold_during_fork(lambda: _lock)  # a child that is forked during a write would find the file locked

_FLUSH_WAITS = 0.25  # seconds: enough for other workers' writes. A reader may keep the file for hours.


class PromptsSink:
    def __init__(self, path: str, lister: Lister) -> None:
        self._path = path
        self._lister = lister
        self._writer = prompts_file.Writer(path)
        self._waiting: deque[tuple[CallRecord, Request]] = deque()

    def emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        # A side call with a caller corrects that caller's first calls.
        if record.kind != "main" and not record.caller:
            return
        with _lock:
            self._waiting.append((record, request))
            if len(self._waiting) > 1:
                # The garbage collector ended a stream while this thread was in the loop below.
                return
            try:
                while self._waiting:
                    self._keep(*self._waiting[0])
                    self._waiting.popleft()
            finally:
                self._waiting.clear()

    def flush(self, deadline: float) -> None:
        """Move in the calls that wait beside the file. Those that cannot be moved yet are safe there."""
        gives_up = time.monotonic() + _FLUSH_WAITS
        try:
            while time.monotonic() < deadline:
                with _lock:
                    has_moved = self._writer.catch_up()
                if has_moved:
                    continue
                if not self._writer.is_behind or time.monotonic() > gives_up:
                    return
                time.sleep(0.005)
        except ours(sqlite3.Error, OSError) as error:
            self._say_why_not(error)

    def _keep(self, record: CallRecord, request: Request) -> None:
        try:
            self._writer.append(
                record,
                request.history == "resent",
                list(self._lister.uncounted(request)) if record.kind == "main" else [],
                lambda message: self._lister.counted(message, request),
            )
        except ours(sqlite3.Error, OSError) as error:
            self._say_why_not(error)

    def _say_why_not(self, error: Exception) -> None:
        say_once(
            ("prompts", self._path, str(error)),
            "histwatch cannot keep a prompt in %s (%s). The file must be a prompts file, and it holds "
            "at most %d MB. Move it away to start a new one. The app is unaffected. This is logged once.",
            self._path,
            error,
            prompts_file.MAX_BYTES // 2**20,
        )
