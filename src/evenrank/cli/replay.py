"""`evenrank rerank --live`: replay a log list by list, beside frozen offsets and hindsight."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED
from evenrank.cli.column_options import ScoredTables
from evenrank.cli.options import option
from evenrank.cli.show import OutputFlags
from evenrank.errors import InputError

if TYPE_CHECKING:
    from evenrank.fairness.target import Target

_NO_ACCURACY = (
    "a replay measures no accuracy. Write its lists with -o, and give those to `evenrank audit` "
    "with this flag"
)
_WHY_NOT = {
    "offsets": "live lists go by running totals, not by saved offsets. Leave out one of the two",
    "confidence": "a certificate is for saved offsets, and a replay saves none. Leave out --live",
    **dict.fromkeys(["test", "label", "favorable"], _NO_ACCURACY),
}


@dataclass
class ReplayFlags:
    """The flags of `evenrank rerank` for a live replay."""

    live: Annotated[
        bool, option("Answer the lists in turn, from running totals, with no fit.", None, "--live")
    ] = False
    settle: Annotated[
        int | None, option("With --live: the target holds from list N on.  [default: 1000]", "N")
    ] = None
    window: Annotated[
        int | None, option("With --live: hold the target over about the last W lists.", "W")
    ] = None
    capacity_every: Annotated[
        str | None,
        option(
            "With --live: renew and pace capacities every N lists, or span such as 1d.", "PERIOD"
        ),
    ] = None
    period: Annotated[
        str | None, option("With --capacity-every: the column of the lists' times.", "COLUMN")
    ] = None

    def check(self, **others: object) -> None:
        """Refuse these flags without --live, and the flags that cannot go with --live.

        `others` has the values of those flags, by the flags' names.
        """
        if not self.live and (self.settle, self.window) != (None, None):
            raise InputError("--settle and --window go with --live")
        if not self.live and self.capacity_every is not None:
            raise InputError("--capacity-every goes with --live")
        if self.capacity_every is None and self.period is not None:
            raise InputError("--period goes with --live and --capacity-every")
        if self.live and (given := [name for name, value in others.items() if value is not None]):
            raise InputError(f"--live cannot go with --{given[0]}: {_WHY_NOT[given[0]]}")


def replay_log(
    table: Path,
    output: Path | None,
    save: Path | None,
    target: "Target",
    *,
    history: Path | None,
    replaying: ReplayFlags,
    tables: ScoredTables,
    showing: OutputFlags,
    running: options.RunFlags,
) -> None:
    """Replay `table`, write the lists to `output` and the totals to `save`, and show the result.

    The `target` names the columns too. Exits with status 3 unless the totals meet it at the end.
    """
    from evenrank.data.activity import read_history
    from evenrank.data.files import check_table_output, write_table
    from evenrank.data.roles import ORDER
    from evenrank.evaluation.live import replay
    from evenrank.models.live import LiveReranker
    from evenrank.models.live.settings import LiveSettings
    from evenrank.report.document import Text
    from evenrank.report.live import replay_document
    from evenrank.runtime.native_output import native_output_dropped

    target = target.with_roles(target.roles.overridden({"period": replaying.period}))
    settings = LiveSettings.of(
        target, replaying.settle, replaying.window, running.seed, replaying.capacity_every
    )
    # The settings keep only the columns that this target needs, since a file may name some for
    # other jobs. A flag's column is read all the same, so that a mistyped one is refused.
    reader = tables.reader(settings.roles.overridden(tables.roles.stated()))
    lists = reader.read(tables.source(table), ORDER)
    check_table_output(output, lists.source)
    past = read_history(lists, tables.optional_source(history))
    with native_output_dropped():
        result = replay(lists, settings, running.jobs, past and past.activity)
    kept_as_written = [*lists.roles.ids, *lists.roles.attributes]
    write_table(
        lists.ranked(result.rows, result.ranks), output, kept_as_written, encoding=tables.encoding
    )
    if save is not None:
        LiveReranker(result.state).save(save)
    document = replay_document(result, table.name).add(*map(Text, reader.rewriting.sentences()))
    data = {**result.to_dict(), **reader.rewriting.to_dict()}
    showing.show(document, data, to_stderr=output is None)
    if not result.satisfied:
        raise typer.Exit(TARGET_MISSED)
