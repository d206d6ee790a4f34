"""A real Redis on loopback, which a test may kill, pause and start again."""

import os
import socket
import subprocess

import redis

from support.cache import ROOT
from support.serving import Process, eventually


def free_port():
    """Below the range that the system hands out, so that it stays free while its owner restarts."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2), "little") % 20000
        with socket.socket() as first, socket.socket() as second:
            try:
                first.bind(("127.0.0.1", port)), second.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
            return port


class Redis(Process):
    def __init__(self, folder, *options, password=None):
        folder.mkdir()
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.option = f"--redis={self.url}"
        self.command = [os.environ.get("ANNEAL_TEST_REDIS") or ROOT / "build/tools/redis-server", "--save", ""]
        self.command += ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder, *options]
        self.command += ["--requirepass", password] if password else []
        self.client = redis.Redis("127.0.0.1", self.port, password=password, retry=None, protocol=2)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        eventually(self.answers)

    def answers(self):
        assert self.process.poll() is None, "Redis has ended"
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False

    def keys(self, *kinds):
        return [key.decode() for kind in kinds for key in self.client.keys(f"anneal:1:{kind}:*")]
