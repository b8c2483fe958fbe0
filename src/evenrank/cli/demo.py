"""`evenrank demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import app
from evenrank.errors import InputError

_MARK = ".evenrank-demo"


@app.command(epilog="Example: evenrank demo -o evenrank-demo")
def demo(
    folder: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="For the tables and the report.")
    ] = Path("evenrank-demo"),
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> None:
    """Audit a synthetic job board, mend it with each method, and audit it again.

    Needs no network. Leaves its tables and a report, and prints the commands for each step.
    """
    from evenrank.cli.show import show
    from evenrank.data.files import write_table
    from evenrank.evaluate.demo import run_demo
    from evenrank.report.demo import demo_document

    # The demo's file names are ones that users' own tables may have.
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _MARK).exists():
        raise InputError(f"{folder} holds other files; give the demo a folder of its own with -o")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    typer.echo("Training and auditing. The first run also compiles, so it takes longer.", err=True)
    result = run_demo(seed, jobs)
    for name, table in result.tables.items():
        write_table(table, folder / f"{name}.csv")
    show(demo_document(result, shlex.quote(str(folder))), {}, report=folder / "report.html")
