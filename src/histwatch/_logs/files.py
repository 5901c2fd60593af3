"""Finds and opens the files of logs, and reads their JSON values, one a line or pretty-printed."""

import contextlib
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from rich.progress import Progress

from histwatch._formats.logged_values import BAD_BYTE, NOT_UTF8, TOO_DEEP, checked, parse_json
from histwatch._logs.options import Warn

_GZIP_START = b"\x1f\x8b"
MAX_CHARACTERS = 128 * 2**20  # of a line, or of a whole pretty-printed file

_RECORD_START = '{"histwatch"'
_PADDING = "\ufeff\x00 \t\r\n"  # joined files keep their byte-order marks; a crash can leave zeros
_NEXT_VALUE = re.compile(f"[^{_PADDING}]")
TOO_LONG = f"longer than {MAX_CHARACTERS // 2**20} MB, which is the limit"


def in_folder(folder: str) -> list[str]:
    """The files in it and below it, by name. Hidden files and hidden folders are left out."""
    paths = []
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [os.path.join(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(os.path.isfile, paths), key=_by_name_and_number)


def _by_name_and_number(path: str) -> list[str | int]:
    """A proxy may write a file for each request, and request-2 comes before request-10."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]


def _raise(error: OSError) -> None:
    raise error


@contextlib.contextmanager
def opened(path: str, progress: Progress | None) -> Iterator[BinaryIO]:
    """It is unpacked while it is read, so the limits on a line apply to the unpacked text."""
    with open(path, "rb", buffering=0) as raw, _watched(raw, progress) as watched:
        file = io.BufferedReader(watched)  # type: ignore[type-var]
        if not file.peek(len(_GZIP_START)).startswith(_GZIP_START):
            yield file
            return
        try:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file, mode="rb"))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"it is gzipped, but cut off or damaged ({error})") from None


@contextlib.contextmanager
def _watched(file: BinaryIO, progress: Progress | None) -> Iterator[BinaryIO]:
    size = os.fstat(file.fileno()).st_size
    if progress is None or not size:
        yield file
        return
    task = progress.add_task("Reading", total=size)
    try:
        yield progress.wrap_file(file, task_id=task)
    finally:
        progress.remove_task(task)


class BadJson(ValueError):
    """A file cannot be read as JSON. The message names the line and the cause."""


def read(file: BinaryIO, warn: Warn) -> Iterator[tuple[int, Any]]:
    """Each value, with the line that it starts on. Raises BadJson."""
    # Bad bytes are judged later, since a crash can cut the last line inside a character.
    with io.TextIOWrapper(file, "utf-8", "surrogateescape") as text:
        yield from _by_line(text, warn)


def is_cut_record(line: str) -> bool:
    """For a line that is not JSON. It need not be the last: a later run may have appended to the file."""
    if len(line) < 2:  # a lone "{" starts a pretty-printed file
        return False
    return line.startswith(_RECORD_START) or _RECORD_START.startswith(line)


def _by_line(text: io.TextIOWrapper, warn: Warn) -> Iterator[tuple[int, Any]]:
    is_first = True
    # A broken line is an error if another line follows it. If it is the last, a crash cut it off.
    broken: BadJson | None = None
    broken_number = 0
    for number, raw in enumerate(iter(lambda: text.readline(MAX_CHARACTERS + 1), ""), 1):
        if len(raw) > MAX_CHARACTERS:
            raise BadJson(f"line {number} is {TOO_LONG}")
        line = raw.strip(_PADDING)
        if not line:
            continue
        if broken:
            raise broken
        try:
            yield number, parse_json(line)
        except json.JSONDecodeError as error:
            if is_cut_record(line):
                warn(f"line {number} is cut off, and was skipped")
            elif not line.startswith(("{", "[")):
                raise _other_than_json(line, number, error) from None
            elif is_first:
                yield from _pretty_printed(raw + text.read(MAX_CHARACTERS), number, warn)
            else:
                broken = _not_json(number, error)
                broken_number = number
        except ValueError as error:
            raise BadJson(f"line {number} is {error}") from None
        is_first = False
    if broken:
        warn(f"line {broken_number} is cut off, and was skipped")


def _pretty_printed(text: str, first_line: int, warn: Warn) -> Iterator[tuple[int, Any]]:
    if len(text) > MAX_CHARACTERS:
        raise BadJson(f"it is pretty-printed and {TOO_LONG}; write one value a line")
    decoder = json.JSONDecoder()
    number = first_line
    start = 0
    end = 0
    while found := _NEXT_VALUE.search(text, end):
        number += text.count("\n", start, found.start())
        start = found.start()
        is_first = end == 0
        try:
            value, end = decoder.raw_decode(text, start)
            checked(value, text[start:end])
        except json.JSONDecodeError as error:
            more_lines_follow = "\n" in text[error.pos :].rstrip()
            if is_first or more_lines_follow:
                raise _not_json(first_line + error.lineno - 1, error) from None
            warn(f"the value at line {number} is cut off, and was skipped")
            return
        except RecursionError:
            raise BadJson(f"line {number} is {TOO_DEEP}") from None
        except ValueError as error:
            raise BadJson(f"line {number} is {error}") from None
        yield number, value


def _other_than_json(line: str, number: int, error: json.JSONDecodeError) -> BadJson:
    if BAD_BYTE.search(line):
        return BadJson(f"line {number} is {NOT_UTF8}")
    return _not_json(number, error)


def _not_json(number: int, error: json.JSONDecodeError) -> BadJson:
    cause = error.msg.removesuffix(" at")
    return BadJson(f"line {number} is not valid JSON ({cause} at column {error.colno})")
