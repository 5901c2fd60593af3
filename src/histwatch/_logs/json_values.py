"""Reads the JSON values in a file, whether they are one a line or pretty-printed."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from histwatch._logs.options import Warn

MAX_CHARACTERS = 128 * 2**20  # of a line, or of a whole pretty-printed file
MAX_DEPTH = 200

_RECORD_START = '{"histwatch"'
_PADDING = "\ufeff\x00 \t\r\n"  # joined files keep their byte-order marks; a crash can leave zeros
_NEXT_VALUE = re.compile(f"[^{_PADDING}]")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "not UTF-8; save the file as UTF-8, or unpack it if it is compressed with anything but gzip"
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep, which is the limit"
TOO_LONG = f"longer than {MAX_CHARACTERS // 2**20} MB, which is the limit"


class BadJson(ValueError):
    """A file cannot be read as JSON. The message names the line and the cause."""


def read(file: BinaryIO, warn: Warn) -> Iterator[tuple[int, Any]]:
    """Each value, with the line that it starts on. Raises BadJson."""
    # Bad bytes are judged later, since a crash can cut the last line inside a character.
    with io.TextIOWrapper(file, "utf-8", "surrogateescape") as text:
        yield from _by_line(text, warn)


def parse(text: str) -> Any:
    try:
        return _checked(json.loads(text), text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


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
            yield number, parse(line)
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
            _checked(value, text[start:end])
        except json.JSONDecodeError as error:
            more_lines_follow = "\n" in text[error.pos :].rstrip()
            if is_first or more_lines_follow:
                raise _not_json(first_line + error.lineno - 1, error) from None
            warn(f"the value at line {number} is cut off, and was skipped")
            return
        except RecursionError:
            raise BadJson(f"line {number} is {_TOO_DEEP}") from None
        except ValueError as error:
            raise BadJson(f"line {number} is {error}") from None
        yield number, value


def _other_than_json(line: str, number: int, error: json.JSONDecodeError) -> BadJson:
    if _BAD_BYTE.search(line):
        return BadJson(f"line {number} is {_NOT_UTF8}")
    return _not_json(number, error)


def _not_json(number: int, error: json.JSONDecodeError) -> BadJson:
    cause = error.msg.removesuffix(" at")
    return BadJson(f"line {number} is not valid JSON ({cause} at column {error.colno})")


def _checked(value: Any, text: str) -> Any:
    if not text.isascii() and _BAD_BYTE.search(text):
        raise ValueError(_NOT_UTF8)
    brackets = text.count("{") + text.count("[")
    if brackets > MAX_DEPTH and _is_too_deep(value):  # counting brackets is much quicker than the walk
        raise ValueError(_TOO_DEEP)
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        below = []
        for container in level:
            items = container.values() if isinstance(container, dict) else container
            below += [item for item in items if isinstance(item, dict | list)]
        level = below
    return bool(level)
