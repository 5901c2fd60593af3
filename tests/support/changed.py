"""`copy.replace` for Python before 3.13: it takes a dataclass or a msgspec Struct."""

import dataclasses

import msgspec


def replace(value, /, **changes):
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **changes)
    return dataclasses.replace(value, **changes)
