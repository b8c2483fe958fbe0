"""Each command here works for ever, so it ends only if Ctrl-C ends it."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")

HANG_GUARD_SECONDS = 120
PROGRAM = """
import ctypes, signal, sys, threading
from pathlib import Path
from evenrank.cli.app import app
from evenrank.cli.main import main
from evenrank.runtime.blocks import run_blocks
from evenrank.runtime.interrupt import scratch_file

def ready():
    print("ready", flush=True)

def in_python(*_):
    ready()
    while True:
        pass

def in_compiled_code(*_):
    # Locking a mutex twice blocks for ever, whatever signals arrive.
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_mutex_init(mutex, None)
    libc.pthread_mutex_lock(mutex)
    threading.Timer(0.1, ready).start()
    libc.pthread_mutex_lock(mutex)

def in_threads():
    list(run_blocks(in_compiled_code, None, range(2), n_jobs=2))

def in_a_callback():
    ctypes.CFUNCTYPE(None)(in_python)()
    threading.Event().wait()

def in_an_import():
    try:
        in_python()
    except KeyboardInterrupt as error:
        raise ImportError from error

@app.command()
def work(where: str, writer: str):
    if writer == "output":
        from evenrank.data.files import atomic_path as writing
    with writing("out") if writer == "output" else scratch_file(Path("out.part")) as scratch:
        scratch.write_text("half")
        globals()[where]()

signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@pytest.mark.parametrize(
    ("where", "writer"),
    [
        ("in_threads", "output"),
        ("in_compiled_code", "scratch"),
        ("in_a_callback", "scratch"),
        ("in_an_import", "scratch"),
    ],
)
def test_ctrl_c_ends_a_command_quietly_and_keeps_the_earlier_output(tmp_path, where, writer):
    (tmp_path / "out").write_text("earlier")
    command = [sys.executable, "-c", PROGRAM, "work", where, writer]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.readline().startswith("ready")
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=HANG_GUARD_SECONDS)[1] == ""
        finally:
            process.kill()
    assert process.returncode == 130
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out": "earlier"}
