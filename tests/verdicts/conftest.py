from pathlib import Path

import pytest


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run a command in a folder of its own, where each keyword's frame is a CSV file by name."""
    monkeypatch.chdir(tmp_path)

    def run_on(command, **tables):
        for name, table in tables.items():
            table.write_csv(Path(f"{name}.csv"))
        return cli(*command.split())

    return run_on
