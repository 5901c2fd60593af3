"""Finds and opens the files of logs, and reads their JSON values, one a line or pretty-printed."""

import contextlib
import gzip
import io
import json
import os
import re
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, cast

from rich.progress import Progress

from histwatch._formats.logged_values import (
    BAD_BYTE,
    NOT_UTF8,
    TOO_DEEP,
    TOO_LARGE,
    Footprint,
    checked,
    decoded,
    parse_json,
)
from histwatch._logs.options import Warn

_BUFFER_BYTES = 2**18  # each read moves the progress bar, which costs as much as a few calls
_GZIP_START = b"\x1f\x8b"
MAX_CHARACTERS = 128 * 2**20  # of one value, or of one item of a long list
_WINDOW = 2**20  # characters that are read at a time
_LINES_AHEAD = 4  # two lines, and a blank one after each
_NEAR = 8  # characters; a cut inside an escape such as \u5ba2 is noticed where the escape starts

_RECORD_START = '{"histwatch"'
_PADDING = "\ufeff\x00 \t\r\n"  # joined files keep their byte-order marks; a crash can leave zeros
_NEXT_VALUE = re.compile(f"[^{_PADDING}]")
_UNFINISHED_WORD = re.compile(r"\\?u[\da-fA-F]{0,4}|tr?u?|fa?l?s?|nu?l?|[.eE]?[+-]?")
_OBJECT_START = re.compile(r'\{"')
_DECODER = json.JSONDecoder()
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
        file = io.BufferedReader(watched, _BUFFER_BYTES)  # type: ignore[type-var]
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


class _PastLimit(BadJson):
    """A value is too large to be parsed whole."""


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
    cut = _CutLines()
    ahead: deque[str] = deque()  # lines that were read to see what the first one is
    is_first = True
    number = 0
    while line := ahead.popleft() if ahead else text.readline(_WINDOW):
        number += 1
        if len(line) == _WINDOW:
            line, problem = _gathered(line, _rest_of_line(line, ahead, text))
            if problem and not line[:_WINDOW].lstrip(_PADDING).startswith("["):
                raise BadJson(f"line {number} is {problem}")
            if problem:
                yield from _Window(text, line + "".join(ahead), number).values(warn)
                break
        raw = line if is_first else ""
        line = line.strip(_PADDING)
        if not line:
            continue
        try:
            yield number, parse_json(line)
        except json.JSONDecodeError as error:
            if not line.startswith(("{", "[")):
                raise _other_than_json(line, number, error) from None
            if is_first and not is_cut_record(line) and not _whole_values_follow(text, ahead):
                yield from _Window(text, raw + "".join(ahead), number).values(warn)
                break
            for value in cut.whole_values_in(line, number, error):
                yield number, value
        except ValueError as error:
            raise BadJson(f"line {number} is {error}") from None
        is_first = False
    cut.tell(warn)


def _rest_of_line(piece: str, ahead: deque[str], text: io.TextIOWrapper) -> Iterator[str]:
    while not piece.endswith("\n") and (piece := ahead.popleft() if ahead else text.readline(_WINDOW)):
        yield piece


def _gathered(start: str, more: Iterator[str]) -> tuple[str, str | None]:
    """The text as one. It ends where it has passed a limit, which is then named."""
    footprint = Footprint()
    pieces = []
    for piece in chain([start], more):
        pieces.append(piece)
        footprint.add(piece)
        if footprint.characters > MAX_CHARACTERS:
            return "".join(pieces), TOO_LONG
        if not footprint.fits:
            return "".join(pieces), TOO_LARGE
    return "".join(pieces), None


def _whole_values_follow(text: io.TextIOWrapper, ahead: deque[str]) -> bool:
    """Whether an unfinished first line was cut. Inside pretty-printed JSON, a comma parts two values."""
    ahead.extend(islice(iter(lambda: text.readline(_WINDOW), ""), _LINES_AHEAD))
    lines = [line for raw in ahead if (line := raw.strip(_PADDING))]
    if not lines or (lines[1:] and not lines[1].startswith(("{", "["))):
        return False
    return isinstance(decoded(lines[0]), dict | list)


class _CutLines:
    """The lines of one file that a crash cut off."""

    def __init__(self) -> None:
        self._count = 0
        self._first = 0

    def whole_values_in(self, line: str, number: int, error: json.JSONDecodeError) -> list[Any]:
        """A program that starts again may write on in the same line, so parsing fails near its first key."""
        near = _OBJECT_START.finditer(line, max(error.pos - _NEAR, 1), error.pos + _NEAR)
        whole = max((_whole_halves(line, found.start(), error) for found in near), key=len, default=[])
        if not (whole or _ends_early(error) or is_cut_record(line)):
            raise _not_json(number, error)
        if len(whole) < 2:
            self._count += 1
            self._first = self._first or number
        return whole

    def tell(self, warn: Warn) -> None:
        if self._count == 1:
            warn(f"line {self._first} is cut off, and was skipped")
        elif self._count:
            warn(f"{self._count:,} lines are cut off, and were skipped; the first is line {self._first}")


def _whole_halves(line: str, start: int, error: json.JSONDecodeError) -> list[Any]:
    # A line can also be cut just after an object inside it, which is no value of the file.
    if _ends_early(error) and line[:start].rstrip().endswith((":", ",", "[")):
        return []
    return [half for half in map(decoded, (line[:start], line[start:])) if not isinstance(half, str)]


def _ends_early(error: json.JSONDecodeError) -> bool:
    """Whether more text could have made it JSON."""
    if error.msg.startswith("Unterminated string"):
        return True
    return _UNFINISHED_WORD.fullmatch(error.doc, error.pos) is not None


class _Window:
    """Values that are not one a line. A list that is past a limit is read item by item."""

    def __init__(self, file: io.TextIOWrapper, start: str, line: int) -> None:
        self._file = file
        self._text = start + file.read(_WINDOW)
        self._position = 0
        self._line = line  # of the position

    def values(self, warn: Warn) -> Iterator[tuple[int, Any]]:
        is_first = True
        while opening := self._next_character():
            line = self._line
            try:
                if opening == "[":
                    yield from self._list()
                else:
                    yield line, self._value()
            except json.JSONDecodeError as error:
                if is_first or not _ends_early(error):
                    lines = self._text.count("\n", self._position, error.pos)
                    raise _not_json(self._line + lines, error) from None
                warn(f"the value at line {line} is cut off, and was skipped")
                return
            is_first = False

    def _list(self) -> Iterator[tuple[int, Any]]:
        with contextlib.suppress(_PastLimit):
            yield self._line, self._value()
            return
        while self._next_character() != "]":
            self._move_to(self._position + 1)  # past the opening bracket or a comma
            is_list = self._next_character() == "["
            line = self._line
            item = self._value()
            yield line, [item] if is_list else item  # a bare list would be taken for a list of values
            if self._next_character() not in (",", "]"):
                raise json.JSONDecodeError("Expecting ',' delimiter", self._text, self._position)
        self._move_to(self._position + 1)

    def _value(self) -> Any:
        while True:
            try:
                return self._parsed()
            except json.JSONDecodeError as error:
                if not _ends_early(error):
                    raise
            if not self._read_more():
                return self._parsed()  # raises again, since the file ends here

    def _parsed(self) -> Any:
        try:
            value, end = _DECODER.raw_decode(self._text, self._position)
            checked(value, self._text[self._position : end])
        except json.JSONDecodeError:
            raise
        except RecursionError:
            raise BadJson(f"line {self._line} is {TOO_DEEP}") from None
        except ValueError as error:
            raise BadJson(f"line {self._line} is {error}") from None
        self._move_to(end)
        return value

    def _next_character(self) -> str:
        """Moves to it, past any padding. Empty at the end of the file."""
        while not (found := _NEXT_VALUE.search(self._text, self._position)):
            self._move_to(len(self._text))
            if not self._read_more():
                return ""
        self._move_to(found.start())
        return found[0]

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """The window grows fourfold, so that a long value is parsed only a few times."""
        kept = self._text[self._position :]
        pieces = islice(iter(lambda: self._file.read(_WINDOW), ""), 3 * len(kept) // _WINDOW + 1)
        self._text = ""  # so that its memory is free
        self._text, problem = _gathered(kept, pieces)
        self._position = 0
        has_grown = len(self._text) > len(kept)
        if problem and not has_grown:
            raise _PastLimit(f"the value at line {self._line} is {problem}; write one value a line")
        return has_grown


def _other_than_json(line: str, number: int, error: json.JSONDecodeError) -> BadJson:
    if BAD_BYTE.search(line):
        return BadJson(f"line {number} is {NOT_UTF8}")
    return _not_json(number, error)


def _not_json(number: int, error: json.JSONDecodeError) -> BadJson:
    cause = error.msg.removesuffix(" at")
    return BadJson(f"line {number} is not valid JSON ({cause} at column {error.colno})")
