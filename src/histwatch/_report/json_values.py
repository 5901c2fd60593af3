"""A file -> the JSON values in it, whether they are one a line or pretty-printed."""

import io
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

MAX_CHARACTERS = 128 * 2**20  # of a line, or of a whole pretty-printed file
MAX_DEPTH = 200

Warn = Callable[[str], None]

_RECORD_START = '{"histwatch"'
_PADDING = "\ufeff\x00 \t\r\n"  # joined files keep their byte-order marks; a crash can leave zeros
_NEXT_VALUE = re.compile(f"[^{_PADDING}]")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "not UTF-8; save the file as UTF-8, or unpack it if it is compressed"
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep, which is the limit"
TOO_LONG = f"longer than {MAX_CHARACTERS // 2**20} MB, which is the limit"


def read(file: BinaryIO, warn: Warn) -> Iterator[tuple[int, Any]]:
    """Each value, with the line that it starts on. A ValueError names the line and the cause."""
    # Bad bytes are judged later, since a crash can cut the last line inside a character.
    with io.TextIOWrapper(io.BufferedReader(file), "utf-8", "surrogateescape") as text:  # type: ignore[type-var]
        yield from _by_line(text, warn)


def parse(text: str) -> Any:
    try:
        return _checked(json.loads(text), text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def is_cut_record(line: str) -> bool:
    """For a line that is not JSON. It need not be the last: a later run may have appended to the file."""
    return line.startswith(_RECORD_START) or (len(line) > 1 and _RECORD_START.startswith(line))


def _by_line(text: io.TextIOWrapper, warn: Warn) -> Iterator[tuple[int, Any]]:
    broken, started = None, False
    for number, raw in enumerate(iter(lambda: text.readline(MAX_CHARACTERS + 1), ""), 1):
        if len(raw) > MAX_CHARACTERS:
            raise ValueError(f"line {number} is {TOO_LONG}")
        if not (line := raw.strip(_PADDING)):
            continue
        if broken:
            raise broken
        try:
            yield number, parse(line)
        except json.JSONDecodeError as error:
            if is_cut_record(line):
                warn(f"line {number} is cut off, and was skipped")
            elif not line.startswith(("{", "[")):
                raise (
                    ValueError(f"line {number} is {_NOT_UTF8}")
                    if _BAD_BYTE.search(line)
                    else _not_json(number, error)
                ) from None
            elif not started:
                yield from _by_value(raw + text.read(MAX_CHARACTERS), number, warn)
            else:
                broken, last = _not_json(number, error), number
        except ValueError as error:
            raise ValueError(f"line {number} is {error}") from None
        started = True
    if broken:
        warn(f"line {last} is cut off, and was skipped")


def _by_value(text: str, number: int, warn: Warn) -> Iterator[tuple[int, Any]]:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it is pretty-printed and {TOO_LONG}; write one value a line")
    decoder, first_line, start, end = json.JSONDecoder(), number, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        number += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, stop = decoder.raw_decode(text, start)
            _checked(value, text[start:stop])
        except json.JSONDecodeError as error:
            if not end or "\n" in text[error.pos :].rstrip():
                raise _not_json(first_line + error.lineno - 1, error) from None
            warn(f"the value at line {number} is cut off, and was skipped")
            return
        except (ValueError, RecursionError) as error:
            cause = _TOO_DEEP if isinstance(error, RecursionError) else error
            raise ValueError(f"line {number} is {cause}") from None
        end = stop
        yield number, value


def _not_json(number: int, error: json.JSONDecodeError) -> ValueError:
    return ValueError(
        f"line {number} is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    )


def _checked(value: Any, text: str) -> Any:
    if not text.isascii() and _BAD_BYTE.search(text):
        raise ValueError(_NOT_UTF8)
    if text.count("{") + text.count("[") > MAX_DEPTH:
        level = [value]
        for _ in range(MAX_DEPTH):
            inside = (item.values() if isinstance(item, dict) else item for item in level)
            level = [
                item
                for items in inside
                if not isinstance(items, str)
                for item in items
                if isinstance(item, dict | list)
            ]
        if level:
            raise ValueError(_TOO_DEEP)
    return value
