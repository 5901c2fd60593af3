"""A client for Redis or Valkey, for one server or a cluster."""

import contextlib
from collections.abc import Iterator
from typing import Any

from opentelemetry import context

SCHEMES = ("redis", "rediss")
MISSING = 'A Redis address needs redis-py. Install it with: pip install "histwatch[redis]"'

_TIMEOUT_SECONDS = 1.0  # an address can set its own, as in redis://host?socket_timeout=5


def is_address(value: object) -> bool:
    return isinstance(value, str) and value.partition("://")[0].lower() in SCHEMES


def shown(address: str) -> str:
    """Without the password, which can stand before the host or in the query."""
    scheme, _, rest = address.partition("://")
    before_query, _, query = rest.partition("?")
    # A password that is not escaped can hold "?" or "@". Then we cannot tell where the host is.
    host = "" if "@" in query else before_query.rpartition("@")[2]
    return f"{scheme}://{host}"


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """The app's own instrumentor of redis-py must not make spans of our commands."""
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        yield
    finally:
        context.detach(token)


def connect(address: str) -> Any:
    """It asks the server whether it is part of a cluster, so it raises if the server does not answer."""
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    options: dict[str, Any] = {
        "socket_timeout": _TIMEOUT_SECONDS,
        "socket_connect_timeout": _TIMEOUT_SECONDS,
        "retry": Retry(NoBackoff(), 1),  # once, for a connection that the server has closed
    }
    client: Any = redis.Redis.from_url(address, **options)
    with untraced():
        try:
            client.execute_command("CLUSTER", "KEYSLOT", "histwatch")
        except redis.ResponseError:
            return client
        client.close()
        return redis.RedisCluster.from_url(address, **options)
