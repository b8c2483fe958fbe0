import os
from pathlib import Path
from typing import NamedTuple

import pytest

from evenrank.cli.main import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("EVENRANK_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set EVENRANK_DATA to the folder of real data sets")
    return Path(folder).resolve()


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; a traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run
