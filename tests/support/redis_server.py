"""A real Redis on loopback, which a test can kill and start again."""

import shutil
import socket
import subprocess

import pytest

from support.processes import eventually, free_port


class RedisServer:
    def __init__(self, folder, *options, password=None):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server")
        pytest.importorskip("redis")
        self.port = free_port()
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        self._folder = folder
        self._options = [*options, *(["--requirepass", password] if password else [])]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = [
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--save",
            "",
            *self._options,
        ]
        self.process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL)
        eventually(lambda: socket.create_connection(("127.0.0.1", self.port)).close() is None)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        import redis

        return redis.Redis.from_url(self.url)
