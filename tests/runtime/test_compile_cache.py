import ast
import os
import pickle
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numba
import pytest

import evenrank
from evenrank.runtime import compile_cache
from evenrank.runtime.jit import kernel

PACKAGE = Path(evenrank.__file__).parent
INNER = """
from evenrank.runtime.jit import kernel
@kernel(forceinline=True)
def step(): return {}
"""
OUTER = """
from evenrank.kernels.deep.inner import step
from evenrank.runtime.jit import kernel
@kernel()
def advance(x): return x + step()
"""
CALLER = """
from evenrank.kernels.outer import advance
print(advance(10), len(advance.stats.cache_hits))
"""


def test_a_change_to_an_inlined_kernel_is_seen(tmp_path):
    copy = tmp_path / "evenrank"
    shutil.copytree(PACKAGE / "runtime", copy / "runtime")
    (copy / "__init__.py").touch()
    (copy / "kernels/deep").mkdir(parents=True)
    (copy / "kernels/outer.py").write_text(OUTER)

    def result_and_hits(step):
        (copy / "kernels/deep/inner.py").write_text(INNER.format(step))
        environment = os.environ | {"NUMBA_CACHE_DIR": "", "PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-B", "-c", CALLER]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert result_and_hits(1) == ["11", "0"]
    assert result_and_hits(1) == ["11", "1"]
    assert result_and_hits(2) == ["12", "0"]
    assert len(list(copy.glob("kernels/__pycache__/*"))) == 1


def test_kernels_import_nothing_that_the_stamp_leaves_out():
    imported = set()
    for source in PACKAGE.glob("kernels/**/*.py"):
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {prefix + alias.name for alias in node.names}
    internal = {name.removeprefix("evenrank.") for name in imported if name.startswith("evenrank")}
    outside = {name for name in internal if not name.startswith(("kernels.", "runtime.jit."))}
    # Numba cannot compile these, so no kernel holds them.
    assert outside <= {"runtime.blocks.run_blocks", "runtime.blocks.spans"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    yield tmp_path
    monkeypatch.undo()
    numba.config.reload_config()


def double(x):
    return 2 * x


def is_loaded_from_disk():
    fresh = kernel()(double)
    assert fresh(21) == 42
    return bool(fresh.stats.cache_hits)


def flip_a_bit(content):
    at = len(content) // 4
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


LOST_CLASS = b"cevenrank.kernels.topk\nNoSuchClass\n."
DAMAGE = {
    "empty": lambda _: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda _: b"garbage" * 100,
    "one bit": flip_a_bit,
    "lost class": lambda _: LOST_CLASS,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_rebuilt(folder, damage):
    assert not is_loaded_from_disk()
    (file,) = folder.glob("*/*")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk()


def test_a_whole_file_that_names_a_lost_class_is_rebuilt(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(compile_cache, "dumps", lambda _: LOST_CLASS)
        assert not is_loaded_from_disk()
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk()


def test_an_earlier_releases_damaged_cache_is_ignored(folder):
    numba.njit(cache=True)(double)(21)
    for file in folder.glob("*/*.nb[ic]"):
        file.write_bytes(pickle.dumps(numba.__version__) + LOST_CLASS)
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk()


def test_a_file_that_cannot_be_read_or_replaced_is_bypassed(folder):
    assert not is_loaded_from_disk()
    (file,) = folder.glob("*/*")
    file.unlink()
    file.mkdir()
    assert not is_loaded_from_disk()
    assert list(folder.glob("*/*")) == [file]


def test_a_folder_that_stops_being_writable_is_bypassed(folder):
    fresh = kernel()(double)
    (inside,) = folder.iterdir()
    inside.rmdir()
    inside.touch()
    assert fresh(21) == 42


def left_of(pair):
    return pair.left


def test_named_tuples_are_told_apart_by_their_fields(folder):
    for fields in ("left right", "right left"):
        assert kernel()(left_of)(namedtuple("Pair", fields)(left=1, right=2)) == 1
    assert len(list(folder.glob("*/*"))) == 2
