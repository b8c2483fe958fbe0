"""`evenrank demo`: run `examples.demo`, and write its tables and its report to a folder."""

import shlex
from pathlib import Path
from typing import Annotated

from evenrank.cli import options
from evenrank.cli.app import app
from evenrank.cli.options import option
from evenrank.cli.show import OutputFlags, tell
from evenrank.errors import InputError

# An empty file that marks a folder as the demo's, so that a later run may overwrite it.
_MARK = ".evenrank-demo"


@app.command(epilog="Example: evenrank demo -o evenrank-demo")
def demo(
    running: options.RunFlags,
    folder: Annotated[
        Path, option("For the tables and the report.", "DIR", "-o", "--output")
    ] = Path("evenrank-demo"),
) -> None:
    """Audit a synthetic job board, fix it, hold the fix on drifting traffic, and monitor it.

    Needs no network. Leaves its tables and a report, and prints the commands for each step.
    """
    from evenrank.data.files import write_table
    from evenrank.examples.demo.page import demo_document
    from evenrank.examples.demo.run import run_demo

    _prepare_folder(folder)
    tell("Training and auditing. The first run also compiles, so it takes longer.")
    result = run_demo(running.seed, running.jobs)
    for name, table in result.tables.items():
        write_table(table, folder / f"{name}.csv", private=False)
    document = demo_document(result, shlex.quote(str(folder)))
    OutputFlags(report=folder / "report.html").show(document, {})


def _prepare_folder(folder: Path) -> None:
    """Create and mark `folder`, and check that its files can be written, before the slow work.

    A folder with other files is refused, as the demo could overwrite a user's `jobs.csv`.
    """
    from evenrank.data.files import check_writable

    if folder.is_dir() and any(folder.iterdir()) and not (folder / _MARK).exists():
        raise InputError(f"{folder} holds other files; give the demo a folder of its own with -o")
    folder.mkdir(parents=True, exist_ok=True)
    for path in (folder / _MARK, *folder.glob("*.csv"), folder / "report.html"):
        check_writable(path)
    (folder / _MARK).touch()
