"""Load tiktoken's vocabularies in the background, so that no call waits for a download."""

import hashlib
import importlib
import math
import os
import tempfile
import threading
from collections.abc import Callable
from time import monotonic

from histwatch._guard import ours, say_once
from histwatch._process import process

Encode = Callable[[str], list[int]]

O200K = "o200k_base"
CL100K = "cl100k_base"

# tiktoken caches a vocabulary under the SHA-1 of its address.
_ADDRESS = "https://openaipublic.blob.core.windows.net/encodings/{}.tiktoken"
_FILE_BYTES = {O200K: 3_613_922, CL100K: 1_681_126}

_DOWNLOAD_WAIT_S = 0.25
_CACHED_WAIT_S = 120.0  # reading takes under a second of CPU; this only bounds a stuck disk
_RETRY_AFTER_S = (10, 60, 300, 1800)  # after each failure; the last figure repeats
_OVERDUE_S = 30.0
_ADVICE = (
    "Until it is there, tokens that the provider does not report are estimated. Point TIKTOKEN_CACHE_DIR "
    'at a directory that holds it, or pass tokenizer="estimate".'
)


class _Load:
    """One attempt, in a thread of its own."""

    def __init__(self, name: str, earlier_failures: int) -> None:
        self.name = name
        self.encode: Encode | None = None
        self.failure: str | None = None
        self.failures = earlier_failures
        self.cached = _is_cached(name)
        self.started = monotonic()
        self._retry_at = math.inf
        self._process = process.id
        self._ended = threading.Event()

    def start(self) -> None:
        modules = ["tiktoken_ext.openai_public"]
        if not self.cached:
            modules.append("requests")  # tiktoken downloads with it
        try:
            # Imported here, not in the thread: a fork would leave the child an import lock held for ever.
            for module in modules:
                importlib.import_module(module)
            threading.Thread(target=self._run, name="histwatch-vocabulary", daemon=True).start()
        except ours(Exception) as error:
            self._fail(error)

    def _run(self) -> None:
        try:
            self.encode = _read(self.name)
            self._ended.set()
        except ours(Exception) as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self.failure = type(error).__name__
        self._retry_at = monotonic() + _RETRY_AFTER_S[min(self.failures, len(_RETRY_AFTER_S) - 1)]
        self.failures += 1
        self.warn(f"could not be loaded ({self.failure}), and will be tried again later")
        self._ended.set()

    def must_be_repeated(self) -> bool:
        if self.encode:
            return False
        if self.failure:
            return monotonic() >= self._retry_at
        process.notice_fork()
        return self._process != process.id  # Its thread did not survive a fork.

    def wait_until(self, deadline: float) -> None:
        # Waiting takes a lock, which a fork may have copied while it was held.
        if not self.encode and self._process == process.id:
            self._ended.wait(deadline - monotonic())

    def warn(self, what: str) -> None:
        say_once(("vocabulary", self.name), "tiktoken's %s vocabulary %s. %s", self.name, what, _ADVICE)


_loads: dict[str, _Load] = {}  # the latest attempt at each


def get(name: str) -> Encode | None:
    """The vocabulary's encoder, or None while it is missing. It starts to load it, and never waits."""
    load = _started(name)
    if not (load.encode or load.failure) and monotonic() - load.started > _OVERDUE_S:
        load.warn(f"has not arrived after {_OVERDUE_S:.0f} s")
    return load.encode


def loaded(name: str) -> Encode | None:
    """As `get`, but it loads nothing."""
    load = _loads.get(name)
    return load.encode if load else None


def preload(name: str = O200K) -> None:
    """Start to load it. Wait for it if it is on disk, and only briefly if this is its first download."""
    load = _started(name)
    if load.failure and not load.cached and _is_cached(name):  # Another program has fetched it since.
        load = _start_after(name, load)
    if load.cached:
        load.wait_until(load.started + _CACHED_WAIT_S)
    elif not load.failures:
        load.wait_until(load.started + _DOWNLOAD_WAIT_S)


def wait(seconds: float) -> bool:
    """For offline tools: whether o200k, and any other vocabulary asked for so far, is there in time."""
    deadline = monotonic() + seconds
    loads = [_started(name) for name in {O200K, *_loads}]
    for load in loads:
        load.wait_until(deadline)
    return all(load.encode for load in loads)


def status() -> dict[str, str]:
    """Each vocabulary's state, in words. It is "loaded" when all is well."""
    return {name: _state(name) for name in _FILE_BYTES}


def _state(name: str) -> str:
    load = _loads.get(name)
    if load is None:
        return "cached, loaded on first use" if _is_cached(name) else "downloaded on first use"
    if load.encode:
        return "loaded"
    return f"failed ({load.failure})" if load.failure else "loading"


def _started(name: str) -> _Load:
    load = _loads.get(name)
    if load is None or load.must_be_repeated():
        return _start_after(name, load)
    return load


def _start_after(name: str, last: _Load | None) -> _Load:
    """It takes no lock, which a fork or a finaliser could meet. At worst, two threads load one file."""
    load = _Load(name, last.failures if last else 0)
    if _loads.get(name) is not last:  # Another thread was quicker.
        return _loads[name]
    _loads[name] = load
    try:
        load.start()
    except BaseException:  # The app's time-out came during an import. No thread would ever end this load.
        _loads.pop(name, None)
        raise
    return load


def _is_cached(name: str) -> bool:
    """Whether tiktoken will find the whole file on disk. It downloads a cut one again."""
    directory = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR"))
    key = hashlib.sha1(_ADDRESS.format(name).encode(), usedforsecurity=False).hexdigest()
    try:
        if directory is None:
            directory = os.path.join(tempfile.gettempdir(), "data-gym-cache")
        return bool(directory) and os.path.getsize(os.path.join(directory, key)) == _FILE_BYTES[name]
    except ours(OSError):
        return False


def _read(name: str) -> Encode:
    """Not `tiktoken.get_encoding`, which holds a lock as it downloads: the app's own use would hang too."""
    from tiktoken import Encoding, registry
    from tiktoken_ext import openai_public  # type: ignore[import-untyped]

    if name not in registry.ENCODINGS:  # one copy serves the app and us
        registry.ENCODINGS.setdefault(name, Encoding(**getattr(openai_public, name)()))
    return registry.ENCODINGS[name].encode_ordinary
