"""`evenrank rerank --live`: replay a log, one list at a time."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED
from evenrank.cli.options import option
from evenrank.cli.show import Showing
from evenrank.errors import InputError

if TYPE_CHECKING:
    from evenrank.fairness.target import Target


@dataclass
class Replaying:
    live: Annotated[
        bool, option("Answer the lists in turn, from running totals, with no fit.", None, "--live")
    ] = False
    settle: Annotated[
        int | None, option("With --live: the target holds from list N on.  [default: 1000]", "N")
    ] = None
    window: Annotated[
        int | None, option("With --live: hold the target over about the last W lists.", "W")
    ] = None

    def check(self, **others: object) -> None:
        """Refuse what needs --live, and those `others` that cannot go with it."""
        if not self.live and (self.settle, self.window) != (None, None):
            raise InputError("--settle and --window go with --live")
        if self.live and (given := [name for name, own in others.items() if own is not None]):
            raise InputError(f"--live cannot go with --{given[0]}")


def replay_log(
    table: Path,
    output: Path | None,
    save: Path | None,
    target: "Target",
    *,
    replaying: Replaying,
    tables: options.ScoredTables,
    showing: Showing,
    running: options.Running,
) -> None:
    from evenrank.data.files import check_table_output, write_table
    from evenrank.data.roles import ORDER
    from evenrank.evaluation.live import replay
    from evenrank.models.live import LiveReranker
    from evenrank.models.live.settings import LiveSettings
    from evenrank.models.reranker.fitted import list_roles
    from evenrank.report.live import replay_document
    from evenrank.runtime.native_output import native_output_dropped

    reader = tables.reader(list_roles(target))
    timing = replaying.settle, replaying.window
    settings = LiveSettings.of(target, reader.roles, *timing, running.seed)
    lists = reader.read(tables.source(table), ORDER)
    check_table_output(output, lists.source)
    with native_output_dropped():
        result = replay(lists, settings, running.jobs)
    keys = [*lists.roles.ids, *lists.roles.attributes]
    write_table(lists.ranked(result.rows, result.ranks), output, keys)
    if save is not None:
        LiveReranker(result.state).save(save)
    showing.show(replay_document(result, table.name), result.to_dict(), to_stderr=output is None)
    if not result.satisfied:
        raise typer.Exit(TARGET_MISSED)
