"""A store in Redis or Valkey, for workers on several machines. For a cluster, each command has one key."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

from histwatch import _redis
from histwatch.history._store import OwnStore, decoded, encoded

_PREFIX = "histwatch-history:"
_KEYS_A_SCAN = 1_000

# The arguments: whether there is an old text, that text, the new one, and then the options of SET.
_REPLACE_IF_UNCHANGED = """
if redis.call('GET', KEYS[1]) ~= (ARGV[1] == '1' and ARGV[2]) then return 0 end
redis.call('SET', KEYS[1], unpack(ARGV, 3))
return 1
"""


class RedisStore(OwnStore):
    """It connects when it is first used, so an app can start while the server is down."""

    def __init__(self, address: str, lifetime: float | None = None) -> None:
        if find_spec("redis") is None:
            raise ImportError(_redis.MISSING)
        self.lifetime = lifetime
        self._address = address
        self._lifetime_ms = math.ceil(lifetime * 1000) if lifetime else None
        self._client: Any = None

    def __getitem__(self, key: str) -> str:
        return self.texts_of([key])[key]

    def __setitem__(self, key: str, text: str) -> None:
        with self._connection() as client:
            client.set(_full(key), encoded(text), px=self._lifetime_ms)

    def __delitem__(self, key: str) -> None:
        with self._connection() as client:
            deleted = client.delete(_full(key))
        if not deleted:
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys(""))

    def __len__(self) -> int:
        return len(self._keys(""))

    def texts_of(self, keys: Sequence[str]) -> dict[str, str]:
        with self._connection() as client, client.pipeline(transaction=False) as commands:
            for key in keys:
                commands.get(_full(key))
            texts = commands.execute()
        return {key: _text(text) for key, text in zip(keys, texts, strict=True) if text is not None}

    def starting_with(self, prefix: str) -> dict[str, str]:
        return self.texts_of(self._keys(prefix))

    def replace_if_unchanged(self, key: str, old: str | None, new: str) -> bool:
        expiry = ("PX", self._lifetime_ms) if self._lifetime_ms else ()
        arguments = (int(old is not None), encoded(old or ""), encoded(new), *expiry)
        with self._connection() as client:
            return bool(client.eval(_REPLACE_IF_UNCHANGED, 1, _full(key), *arguments))

    def renew(self, keys: Sequence[str]) -> None:
        with self._connection() as client:
            for key in keys:
                if client.pttl(_full(key)) > 0:
                    client.pexpire(_full(key), self._lifetime_ms)

    def erase(self, keys: Sequence[str]) -> None:
        with self._connection() as client:
            for key in keys:
                client.delete(_full(key))

    def _keys(self, prefix: str) -> list[str]:
        with self._connection() as client:
            found = set(client.scan_iter(match=f"{_PREFIX}{prefix}*", count=_KEYS_A_SCAN))
        return [_text(key).removeprefix(_PREFIX) for key in found]

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        from redis.exceptions import RedisClusterException, RedisError

        try:
            if self._client is None:
                self._client = _redis.connect(self._address)
            with _redis.untraced():
                yield self._client
        except (RedisError, RedisClusterException) as error:
            # The error's own message can quote a command, and so a text.
            shown = _redis.shown(self._address)
            raise OSError(f"The store {shown} cannot be used: {type(error).__name__}") from None


def _full(key: str) -> bytes:
    return encoded(_PREFIX + key)


def _text(stored: bytes | str) -> str:
    """An address with `decode_responses` gives strings."""
    return stored if isinstance(stored, str) else decoded(stored)
