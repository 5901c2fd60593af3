import pytest

from histwatch._engine.sharing import Sharing
from histwatch._settings import Settings
from support.dialogue import Worker
from support.redis_server import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path, password="hunter2") as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    return str(tmp_path / "chats.db") if request.param == "sqlite" else request.getfixturevalue("server").url


@pytest.fixture
def join():
    """`join(store)` is one more worker that uses the store."""
    opened = []

    def worker_of(store, service="shop", **settings):
        worker = Worker(**settings)
        opened.append(Sharing(is_allowed=True))
        shared = opened[-1].open(Settings().updated(store=store, **settings), service, may_wait=True)
        worker.analyzer.use_store(shared)
        return worker

    yield worker_of
    for sharing in opened:
        sharing.leave()
