"""Keep a process's profiles level with those in a shared store, entry by entry. The last writer wins."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args, get_origin

import msgspec

from histwatch._engine.stores.packing import packed, unpacked
from histwatch._hashing import value_hash
from histwatch._state.profile import Profiles
from histwatch._values import Value, decoder_of, encode


class _Entry(Value):
    table: str
    key_and_value: msgspec.Raw  # the value is None if the entry was removed


def _decoder(table_type: Any) -> Any:
    key, value = get_args(table_type)
    return decoder_of(tuple[key, value | None])  # type: ignore[valid-type]


_ENTRY = decoder_of(_Entry)
_TABLES = {
    field.name: _decoder(field.type)
    for field in msgspec.structs.fields(Profiles)
    if get_origin(field.type) is dict
}


class Learnt:
    def __init__(self, profiles: Profiles) -> None:
        self.position = 0  # of the newest entry that has been read
        self._tables: dict[str, dict[Any, Any]] = {name: getattr(profiles, name) for name in _TABLES}
        self._in_store: dict[str, dict[Any, Any]] = {name: {} for name in _TABLES}
        self._unsaved: list[tuple[str, Any, Any]] = []

    def take(self, entries: Iterable[bytes], position: int) -> None:
        if position < self.position:  # the store has lost its data, so all is written again
            self._in_store = {name: {} for name in _TABLES}
        self.position = position
        for data in entries:
            entry = unpacked(data, _ENTRY)
            if entry:
                key, value = _TABLES[entry.table].decode(entry.key_and_value)
                _set(self._tables[entry.table], key, value)
                _set(self._in_store[entry.table], key, _copied(entry.table, key, value))

    def changes(self) -> dict[int, bytes]:
        self._unsaved = list(self._changed())
        return {
            value_hash((table, key)): packed(_Entry(table, msgspec.Raw(encode((key, value)))))
            for table, key, value in self._unsaved
        }

    def note_saved(self) -> None:
        for table, key, value in self._unsaved:
            _set(self._in_store[table], key, _copied(table, key, value))

    def undo(self) -> None:
        for table, key, _ in self._unsaved:
            _set(self._tables[table], key, _copied(table, key, self._in_store[table].get(key)))

    def _changed(self) -> Iterator[tuple[str, Any, Any]]:
        for name, table in self._tables.items():
            in_store = self._in_store[name]
            if table == in_store:
                continue
            yield from ((name, key, value) for key, value in table.items() if in_store.get(key) != value)
            yield from ((name, key, None) for key in in_store.keys() - table.keys())


def _copied(table: str, key: Any, value: Any) -> Any:
    """A deep copy, many times quicker than `copy.deepcopy`."""
    return _TABLES[table].decode(encode((key, value)))[1]


def _set(table: dict[Any, Any], key: Any, value: Any) -> None:
    table.pop(key, None)
    if value is not None:
        table[key] = value
