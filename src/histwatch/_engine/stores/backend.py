"""What a shared store asks of SQLite or Redis. They keep bytes, and know nothing of what is in them."""

from collections.abc import Collection, Sequence
from typing import Protocol

from msgspec import Struct

VERSION_BYTES = 8  # a state begins with its checksum, which is also its version
MAX_LINKED = 8  # conversations that are read for one link, the newest
MAX_LEARNT = 32_768  # entries of profiles


class Write(Struct):
    key: int
    expected: bytes  # the version that was read; empty if there was none
    state: bytes
    added_links: Collection[int]
    removed_links: Collection[int]
    live: bytes  # empty if it has had no main call


class Read(Struct):
    states: dict[int, bytes]  # by key
    learnt: list[bytes]  # oldest first
    position: int  # of the newest entry that is learnt; 0 if there is none


class Backend(Protocol):
    def read(self, keys: Collection[int], links: Collection[int], learnt_after: int | None) -> Read:
        """The states with these keys or links, and what has been learnt after a position, if one is given."""

    def write(self, writes: Sequence[Write], learnt: dict[int, bytes]) -> bool:
        """All of it, or nothing and False if any state is not of the expected version."""

    def live(self, reporter: str, lease_seconds: float) -> list[bytes]:
        """What was written as `live` lately. It is empty if another reporter's lease has not ended."""

    def resign(self, reporter: str) -> None:
        """End this reporter's lease."""

    def close(self) -> None: ...
