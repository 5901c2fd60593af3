"""Copy a record on the path of every call, where `dataclasses.replace` takes several times as long."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct, structs

_Record = TypeVar("_Record")


def copied(record: _Record) -> _Record:
    """A shallow copy of a dataclass with two fields or more. The caller then sets the fields that differ."""
    if isinstance(record, Struct):
        return structs.replace(record)
    record_class: Any = type(record)
    copy: _Record = record_class(*_values_of(record_class)(record))
    return copy


@functools.cache
def _values_of(record_class: Any) -> Callable[[Any], tuple[Any, ...]]:
    return operator.attrgetter(*[field.name for field in dataclasses.fields(record_class)])
