"""A Redis primary and its standby on loopback, behind one address that can move between them."""

import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import redis

PROGRAM = shutil.which("redis-server") or shutil.which("valkey-server")


class Forwarder:
    """Passes connections on to a port. While `is_flowing` is clear, it holds all bytes back."""

    def __init__(self, target):
        self._target, self._sockets, self.is_flowing = target, [], threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.is_flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def move_to(self, target):
        """End all connections, with whatever is held back. New ones go to `target`."""
        self._target, ended, self._sockets = target, self._sockets, []
        for end in ended:
            _shut(end)
        self.is_flowing.set()

    def close(self):
        _shut(self._listener)
        self._listener.close()
        self.move_to(None)

    def _accept(self):
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._connect, args=[caller], daemon=True).start()

    def _connect(self, caller):
        with caller, socket.socket() as server, suppress(OSError):
            if self._target is None:
                return
            server.connect(("127.0.0.1", self._target))
            self._sockets += [caller, server]
            replies = threading.Thread(target=self._pump, args=[server, caller], daemon=True)
            replies.start()
            self._pump(caller, server)
            replies.join()

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                self.is_flowing.wait()
                sink.sendall(chunk)
        _shut(sink)


class RedisPair(ExitStack):
    """`front` leads the clients at `url` to the primary, and `link` leads the standby to it."""

    def __init__(self, folder):
        super().__init__()
        self._primary, port = self._start(folder, "--repl-diskless-sync-delay", 0)
        self.front, self.link = Forwarder(port), Forwarder(port)
        self.callback(self.front.close)
        self.callback(self.link.close)
        _, self._standby_port = self._start(folder, "--replicaof", "127.0.0.1", self.link.port)
        self.url = f"redis://127.0.0.1:{self.front.port}"
        with redis.Redis("127.0.0.1", port) as client:
            client.set("ready", 1)
            assert client.wait(1, 4000) == 1

    def fail_over(self, seconds_lost, meanwhile=lambda: None):
        """Kill the primary, and promote a standby that lacks the writes of its last seconds."""
        self.link.is_flowing.clear()
        time.sleep(seconds_lost)
        meanwhile()
        self._primary.kill()
        self._primary.wait()
        self.link.move_to(None)
        with redis.Redis("127.0.0.1", self._standby_port) as client:
            client.replicaof("NO", "ONE")
        self.front.move_to(self._standby_port)

    def _start(self, folder, *flags):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = taken.getsockname()[1]
        flags = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder, *flags]
        command = [PROGRAM, *map(str, flags), "--dbfilename", f"{port}.rdb"]
        process = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.callback(process.kill)
        assert any("ready to accept" in line.lower() for line in process.stdout)
        return process, port


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
