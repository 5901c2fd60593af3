"""A CallRecord as a line of JSON, and back.

msgspec reads a line of this release in one step. Only what it refuses is looked at here: a later release's
words and lone surrogates are mended, and for the rest the error names the field. It never quotes the value.
"""

import json
import re
from typing import Any

import msgspec
from msgspec import inspect

from histwatch._guard import ours
from histwatch._record import FORMAT_VERSION, PART_NAMES, UNKNOWN, VERSION_KEY, CallRecord


class _OtherVersion(msgspec.Struct, tag_field=VERSION_KEY, tag=0):
    """msgspec insists on the version only where it has two types to choose from."""


_decode = msgspec.json.Decoder(CallRecord | _OtherVersion).decode
_RECORD = inspect.type_info(CallRecord)

# msgspec says "Object missing required field `fix` - at `$.findings[0]`".
_PLACE = re.compile(r" - at `\$(.*)`$")
_MISSING = re.compile(r"missing required field `(\w+)`")
_EXPECTED = {
    inspect.StrType: "text",
    inspect.BoolType: "true or false",
    inspect.FloatType: "a finite number",
    inspect.VarTupleType: "a list",
}


def encodable(text: str) -> str:
    """Replace lone surrogates. A single one would make an exporter drop its whole batch."""
    if text.isascii():
        return text
    return text.encode(errors="replace").decode()


def to_json(record: CallRecord) -> dict[str, Any]:
    """A field that is None is left out."""
    return _without_none(msgspec.to_builtins(record, enc_hook=dict))


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for name, value in values.items():
        if type(value) is dict:
            known[name] = _without_none(value)
        elif type(value) in (tuple, list):
            known[name] = [_without_none(item) if type(item) is dict else item for item in value]
        elif value is not None:
            known[name] = value
    return known


def to_line(record: CallRecord) -> bytes:
    """In ASCII, which holds lone surrogates too and reads the same in every encoding. It has no newline."""
    values = to_json(record)
    try:
        line = msgspec.json.encode(values)
        if line.isascii():
            return line
    except UnicodeEncodeError:
        pass
    return json.dumps(values, separators=(",", ":")).encode()


def from_line(line: bytes | str) -> CallRecord:
    """The quick way to read a recording. A ValueError names what is wrong with the line."""
    try:
        call = _decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        call = None
    if type(call) is CallRecord:
        return _with_known_parts(call)
    try:
        values = json.loads(line)
    except ours(ValueError, RecursionError):
        raise ValueError("not a recorded call: it is not JSON") from None
    return from_json(values)


def from_json(values: object) -> CallRecord:
    """The call on one parsed line. A ValueError names what is wrong with it."""
    version = values.get(VERSION_KEY) if isinstance(values, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f'not a recorded call: it has no format version under "{VERSION_KEY}"')
    if version > FORMAT_VERSION:
        raise ValueError(
            f"recorded in format version {version}, but this histwatch reads up to version "
            f"{FORMAT_VERSION}; upgrade histwatch"
        )
    return from_values(values, strict=True)


def from_values(values: object, strict: bool) -> CallRecord:
    """Unless `strict`, a number or a flag may be text, as some backends give it."""
    try:
        call = msgspec.convert(values, CallRecord, strict=strict)
        msgspec.json.encode(call)  # the quickest way to find a lone surrogate
    except (msgspec.ValidationError, UnicodeError):
        try:
            call = msgspec.convert(_mended(values, _RECORD), CallRecord, strict=strict)
        except msgspec.ValidationError as error:
            raise ValueError(_in_plain_words(str(error))) from None
    return _with_known_parts(call)


def _with_known_parts(call: CallRecord) -> CallRecord:
    """A later release may have more parts. Their tokens go to `other`, so that the parts still add up."""
    unexplained = call.input_tokens - call.parts.total
    if unexplained > 0:
        call.parts.other += unexplained
    if call.growth.part not in PART_NAMES:
        call.growth.part = None
    return call


def _mended(value: Any, kind: inspect.Type) -> Any:
    """With no nulls and no lone surrogates, and with UNKNOWN for a word that only a later release knows."""
    match _unless_none(kind), value:
        case inspect.StructType(fields=fields), dict():
            present = [field for field in fields if value.get(field.name) is not None]
            return {field.name: _mended(value[field.name], field.type) for field in present}
        case inspect.VarTupleType(item_type=item_type), list():
            return [_mended(item, item_type) for item in value]
        case inspect.DictType(value_type=value_type), dict():
            return {encodable(key): _mended(item, value_type) for key, item in value.items()}
        case inspect.LiteralType(values=words), str():
            return value if value in words else UNKNOWN
        case _, str():
            return encodable(value)
    return value


def _unless_none(kind: inspect.Type) -> inspect.Type:
    """`int`, for `int | None`."""
    return kind.types[0] if isinstance(kind, inspect.UnionType) else kind


def _in_plain_words(message: str) -> str:
    """Such as "parts.history must be a whole number, 0 or more"."""
    place = _PLACE.search(message)
    steps = re.findall(r"\w+|\[.*?\]", place[1] if place else "") + _MISSING.findall(message)
    kind = _RECORD
    for step in steps:
        kind = _unless_none(_inside(kind, step))
    name = ".".join(step for step in steps if step.isidentifier())
    return f"{name or 'a call'} must be {_expected(kind)}"


def _inside(kind: inspect.Type, step: str) -> inspect.Type:
    match kind:
        case inspect.StructType(fields=fields):
            return next(field.type for field in fields if field.name == step)
        case inspect.VarTupleType(item_type=inner) | inspect.DictType(value_type=inner):
            return inner
    return kind


def _expected(kind: inspect.Type) -> str:
    match kind:
        case inspect.IntType(ge=0):
            return "a whole number, 0 or more"
        case inspect.IntType():
            return "a whole number"
        case inspect.LiteralType(values=words):
            return f"one of {', '.join(map(str, words))}"
    return _EXPECTED.get(type(kind), "an object")
