"""What a store holds under which key, and whose it is. A store is any mutable mapping of strings.

    owner:ada    "ref-1f… 9c…"     the names in her histories
    index:9c…    "ref-7a… 03…"     the names that a summary replaced, with the index of the summary before
    block:ref-…  a moved text
    summary:ada  her saved summary, which lists her last documents

So all of a user's texts can be reached from the user's key.
"""

import threading
from collections.abc import Iterable, Mapping, MutableMapping

from histwatch._process import process
from histwatch.history._masking import block_key, reference_for, references_in
from histwatch.history._sizing import Sized
from histwatch.history._summary import names_in

Store = MutableMapping[str, str]

_SUMMARY = "summary:"
_OWNER = "owner:"
_INDEX = "index:"
_SHORTEST_MOVED_TEXT = 100  # in characters; every placeholder is longer

_mapping_lock = threading.Lock()


def check_key(key: str) -> None:
    # A key of None or "" would become one memory that all users share.
    if not isinstance(key, str) or not key:
        raise ValueError(f"key must be a string that names the user or the conversation, not {key!r}")


def summary_key(key: str) -> str:
    check_key(key)
    return _SUMMARY + key


def index_key(name: str) -> str:
    return _INDEX + name


def key_of(name: str) -> str:
    """Where the store keeps what a reference or the name of an index stands for."""
    return block_key(name) if name.startswith("ref-") else index_key(name)


def names_in_history(sized: Sized) -> list[str]:
    """What the history points to in the store, and the references that its whole texts would have there."""
    names = [name for message in sized.messages for name in names_in(message)]

    def note_reference(text: str) -> str:
        if len(text) >= _SHORTEST_MOVED_TEXT:
            names.append(reference_for(text))
        return text

    for item, message in zip(sized.request.items, sized.messages, strict=True):
        if message.role in ("user", "tool"):
            sized.wire_format.rewrite_text(item, note_reference)
    return names


def remember_owner(store: Store, key: str, names: Iterable[str]) -> None:
    wanted = set(names)
    while wanted:
        listed = store.get(_OWNER + key)
        known = set((listed or "").split())
        if wanted <= known or replace_if_unchanged(store, _OWNER + key, listed, " ".join(known | wanted)):
            return


def forget(store: Store, key: str, names: Iterable[str]) -> int:
    """Delete the key's summary and all that only it, or these names, lead to. Returns the number of texts."""
    saved = summary_key(key)
    indexes = {name: text.split() for name, text in _under(_INDEX, store).items()}
    held = _names_by_key(store)
    own = _reached([*names, *held.pop(key, [])], indexes)
    others = _reached([name for listed in held.values() for name in listed], indexes)
    # An app that passes its full history leaves an index for each earlier summary.
    own |= {name for name, listed in indexes.items() if own.issuperset(listed)}
    gone = own - others
    keys = [found for found in (saved, *map(key_of, gone), _OWNER + key) if found in store]
    if hasattr(store, "erase"):
        store.erase(keys)
    else:
        # What leads to the texts goes last, so that after a failure a second try still finds them.
        for found in sorted(keys):
            store.pop(found, None)
    return sum(not found.startswith((_INDEX, _OWNER)) for found in keys)


def _names_by_key(store: Store) -> dict[str, list[str]]:
    names = {key: references_in(summary) for key, summary in _under(_SUMMARY, store).items()}
    for key, listed in _under(_OWNER, store).items():
        names.setdefault(key, []).extend(listed.split())
    return names


def _reached(names: list[str], indexes: Mapping[str, list[str]]) -> set[str]:
    reached = set()
    while names:
        name = names.pop()
        if name not in reached:
            reached.add(name)
            names += indexes.get(name, [])
    return reached


def _under(prefix: str, store: Store) -> dict[str, str]:
    """The texts whose keys start with the prefix, by the rest of the key."""
    if hasattr(store, "starting_with"):
        texts = store.starting_with(prefix)
    else:
        texts = {key: store.get(key, "") for key in list(store) if key.startswith(prefix)}
    return {key.removeprefix(prefix): text for key, text in texts.items()}


def replace_if_unchanged(store: Store, key: str, old: str | None, new: str) -> bool:
    # Our own store does this in one transaction, which also holds between processes.
    if hasattr(store, "replace_if_unchanged"):
        return bool(store.replace_if_unchanged(key, old, new))
    with _mapping_lock:
        if store.get(key) != old:
            return False
        store[key] = new
        return True


def _renew_lock() -> None:
    """The thread that held the lock does not exist in a forked child."""
    global _mapping_lock
    _mapping_lock = threading.Lock()


process.after_fork(_renew_lock)
