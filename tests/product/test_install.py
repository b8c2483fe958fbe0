import os
import subprocess
import sys

import pytest


def python(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_help_imports_no_heavy_library():
    loaded = python(
        "import atexit, sys; from evenrank.cli.main import main\n"
        "atexit.register(lambda: print(*sys.modules)); main(['--help'])"
    )
    assert not {"numpy", "polars", "numba", "sklearn", "rich"} & set(loaded.split())


def test_kernels_run_where_nothing_is_writable():
    # Numba finds that a folder is writable by making a temporary file there.
    printed = python(
        "import tempfile\n"
        "def refuse(*_, **__): raise PermissionError\n"
        "tempfile.TemporaryFile = refuse\n"
        "from evenrank.metrics.pair_index import PairIndex\n"
        "import numpy as np\n"
        "index = PairIndex(np.zeros(3, int), np.arange(3.0), np.zeros(3, int), 1)\n"
        "print(index.count(np.array([0.0, 2, 1])).wrong.sum())"
    )
    assert float(printed) == 1


@pytest.mark.parametrize(
    ("module", "extra", "command"),
    [
        ("lightgbm", "trees", "train ranker table.csv --model trees -o model"),
        ("distributed", "dask", "train recommender table.csv --scheduler 127.0.0.1:0 -o model"),
        ("fastapi", "serve", "serve model"),
    ],
)
def test_a_missing_extra_is_named(cli, tmp_path, monkeypatch, module, extra, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text("user,item,label,x\na,1,0,1\na,2,1,2\nb,1,1,3\nb,2,0,1\n")
    monkeypatch.setitem(sys.modules, module, None)
    result = cli(*command.split())
    assert result.status == 2
    assert f"'{extra}' extra" in result.err
