"""A real Redis or Valkey on loopback, which a test can kill and start again."""

import shutil
import socket
import subprocess

import redis

PROGRAM = shutil.which("redis-server") or shutil.which("valkey-server")
PASSWORD = "open-sesame"


class RedisServer:
    """It saves to `folder` only when it is told to."""

    def __init__(self, folder):
        self.folder, self._process = folder, None
        # A bound socket that does not listen keeps others off the port while the server is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def start(self, *flags):
        options = {"bind": "127.0.0.1", "port": self.port, "dir": self.folder, "save": ""}
        options["requirepass"] = PASSWORD
        words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        self._process = subprocess.Popen(
            [PROGRAM, *words, *flags], stdout=subprocess.PIPE, text=True
        )
        assert any("ready to accept" in line.lower() for line in self._process.stdout)

    def kill(self):
        with self._process:
            self._process.kill()

    def restart(self, *flags):
        self.kill()
        self.start(*flags)

    def command(self, *words):
        with redis.Redis.from_url(self.url) as client:
            return client.execute_command(*words)

    def close(self):
        self.kill()
        self._reservation.close()
