"""Keeps the text of each main call's prompt in a local file. It is the only sink that sees text."""

import sqlite3
import threading
from collections import deque

from opentelemetry.context import Context

from histwatch._guard import say_once
from histwatch._model import Reply, Request
from histwatch._process import process
from histwatch._prompt.listing import Lister
from histwatch._record import CallRecord
from histwatch._sinks import prompts_file

# Threads wait here and not inside SQLite, where one can lose its place again and again.
_lock = threading.RLock()
process.hold_during_fork(_lock)  # a child that is forked during a write would find the file locked


class PromptsSink:
    def __init__(self, path: str, lister: Lister) -> None:
        self._path = path
        self._lister = lister
        self._waiting: deque[tuple[CallRecord, Request]] = deque()

    def emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        if (
            record.kind != "main" and not record.caller
        ):  # with a caller, it corrects that caller's first calls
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

    def _keep(self, record: CallRecord, request: Request) -> None:
        try:
            prompts_file.append(
                self._path,
                record,
                request.history == "resent",
                list(self._lister.uncounted(request)) if record.kind == "main" else [],
                lambda message: self._lister.counted(message, request),
            )
        except (sqlite3.Error, OSError) as error:
            say_once(
                ("prompts", self._path, str(error)),
                "histwatch cannot keep a prompt in %s (%s). The file must be a prompts file, and it holds "
                "at most %d MB. Move it away to start a new one. The app is unaffected. This is logged once.",
                self._path,
                error,
                prompts_file.MAX_BYTES // 2**20,
            )
