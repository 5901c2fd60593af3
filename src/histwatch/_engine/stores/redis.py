"""State in Redis or Valkey, for many machines. A read and a write are one script each.

All keys of a service have one hash tag, so on a cluster they are on one node, and a script can reach them.
"""

import struct
import time
from collections.abc import Collection, Sequence
from typing import Any

from histwatch import _redis
from histwatch._engine.stores.backend import MAX_LEARNT, MAX_LINKED, VERSION_BYTES, Read, Write
from histwatch._guard import ours
from histwatch._state.live import LIVE_NS

KEPT_SECONDS = 24 * 3600  # after a conversation's last call
_KEPT_LINKED = 64  # conversations under one link, the newest
_LIVE_SECONDS = LIVE_NS // 10**9

# Keys and links are given as one text, with 16 hex digits for each.
_COMMON = """
local prefix = KEYS[1]
local function each(numbers) return string.gmatch(numbers, string.rep('.', 16)) end
"""

_READ = f"""{_COMMON}
local keys, states, entries, position = {{}}, {{}}, {{}}, '0'
for key in each(ARGV[1]) do keys[key] = true end
for link in each(ARGV[2]) do
  local linked = redis.call('ZRANGE', prefix .. 'l:' .. link, -{MAX_LINKED}, -1)
  for _, key in ipairs(linked) do keys[key] = true end
end
for key in pairs(keys) do
  local state = redis.call('GET', prefix .. 's:' .. key)
  if state then table.insert(states, key); table.insert(states, state) end
end
if ARGV[3] ~= '' then
  position = redis.call('ZRANGE', prefix .. 'order', -1, -1, 'WITHSCORES')[2] or '0'
  for _, key in ipairs(redis.call('ZRANGEBYSCORE', prefix .. 'order', '(' .. ARGV[3], '+inf')) do
    table.insert(entries, redis.call('HGET', prefix .. 'learnt', key) or '')
  end
end
return {{states, entries, position}}
"""

# ARGV: the hash for live values, the number of writes, six values for each, and then two for each entry.
_WRITE = f"""{_COMMON}
local entries_start = 3 + 6 * tonumber(ARGV[2])
for i = 3, entries_start - 1, 6 do
  local version = redis.call('GETRANGE', prefix .. 's:' .. ARGV[i], 0, {VERSION_BYTES - 1})
  local is_sent_again = version == string.sub(ARGV[i + 2], 1, {VERSION_BYTES})
  if version ~= '' and version ~= ARGV[i + 1] and not is_sent_again then return 0 end
end

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
for i = 3, entries_start - 1, 6 do
  local key = ARGV[i]
  redis.call('SET', prefix .. 's:' .. key, ARGV[i + 2], 'EX', {KEPT_SECONDS})
  for link in each(ARGV[i + 3]) do
    local name = prefix .. 'l:' .. link
    redis.call('ZADD', name, now, key)
    redis.call('ZREMRANGEBYRANK', name, 0, -{_KEPT_LINKED + 1})
    redis.call('EXPIRE', name, {KEPT_SECONDS})
  end
  for link in each(ARGV[i + 4]) do redis.call('ZREM', prefix .. 'l:' .. link, key) end
  if ARGV[i + 5] ~= '' then redis.call('HSET', prefix .. ARGV[1], key, ARGV[i + 5]) end
end
redis.call('EXPIRE', prefix .. ARGV[1], {2 * _LIVE_SECONDS})

if entries_start < #ARGV then
  local newest = redis.call('ZRANGE', prefix .. 'order', -1, -1, 'WITHSCORES')[2] or 0
  local position = math.max(now, tonumber(newest) + 1)
  for i = entries_start, #ARGV, 2 do
    redis.call('ZADD', prefix .. 'order', position, ARGV[i])
    redis.call('HSET', prefix .. 'learnt', ARGV[i], ARGV[i + 1])
  end
  for _, key in ipairs(redis.call('ZRANGE', prefix .. 'order', 0, -{MAX_LEARNT + 1})) do
    redis.call('ZREM', prefix .. 'order', key)
    redis.call('HDEL', prefix .. 'learnt', key)
  end
end
redis.call('EXPIRE', prefix .. 'order', {KEPT_SECONDS})
redis.call('EXPIRE', prefix .. 'learnt', {KEPT_SECONDS})
return 1
"""

_LIVE = f"""{_COMMON}
local reporter = redis.call('GET', prefix .. 'lease')
if reporter and reporter ~= ARGV[1] then return {{}} end
redis.call('SET', prefix .. 'lease', ARGV[1], 'PX', ARGV[2])
return {{redis.call('HVALS', prefix .. ARGV[3]), redis.call('HVALS', prefix .. ARGV[4])}}
"""

_RESIGN = f"""{_COMMON}
if redis.call('GET', prefix .. 'lease') == ARGV[1] then redis.call('DEL', prefix .. 'lease') end
"""


class RedisBackend:
    def __init__(self, address: str, space: int) -> None:
        self._address = address
        self._prefix = f"histwatch:{{{space:016x}}}:"
        self._client: Any = None
        self._scripts: dict[str, Any] = {}

    def read(self, keys: Collection[int], links: Collection[int], learnt_after: int | None) -> Read:
        after = "" if learnt_after is None else learnt_after
        states, entries, position = self._run(_READ, _as_text(keys), _as_text(links), after)
        by_key = {int(key, 16): state for key, state in zip(states[::2], states[1::2], strict=True)}
        return Read(by_key, entries, int(float(position)))

    def write(self, writes: Sequence[Write], learnt: dict[int, bytes]) -> bool:
        arguments: list[object] = [_live_hash(periods_ago=0), len(writes)]
        for write in writes:
            links = (_as_text(write.added_links), _as_text(write.removed_links))
            arguments += (_as_text([write.key]), write.expected, write.state, *links, write.live)
        for key, entry in learnt.items():
            arguments += (_as_text([key]), entry)
        return bool(self._run(_WRITE, *arguments))

    def live(self, reporter: str, lease_seconds: float) -> list[bytes]:
        periods = self._run(_LIVE, reporter, int(lease_seconds * 1_000), _live_hash(1), _live_hash(0))
        return [live for period in periods for live in period]

    def resign(self, reporter: str) -> None:
        self._run(_RESIGN, reporter)

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def _run(self, script: str, *arguments: object) -> Any:
        client = self._client = self._client or _redis.connect(self._address)
        run = self._scripts.get(script) or self._scripts.setdefault(script, client.register_script(script))
        try:
            with _redis.untraced():
                return run(keys=[self._prefix], args=arguments, client=client)
        except ours(Exception):
            self.close()  # after a failover, this connection leads to a replica, and a new one does not
            raise


def _as_text(numbers: Collection[int]) -> str:
    return struct.pack(f">{len(numbers)}Q", *numbers).hex()


def _live_hash(periods_ago: int) -> str:
    """A hash cannot expire its values one by one, so each period has a hash of its own."""
    return f"live:{int(time.time()) // _LIVE_SECONDS - periods_ago}"
