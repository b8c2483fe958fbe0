"""`LiveChecks`: the verdict on some running totals. A check is built only if it is read."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from evenrank.fairness.check_table import FAILS, CheckTable
from evenrank.fairness.checks import VERDICTS, Check
from evenrank.models.reranker.outcomes import describe_misses, outcome_name

_MOST_NAMED = 3


@dataclass(frozen=True)
class LiveChecks:
    """The verdict on some running totals.

    Attributes:
        tables: Every check of the target.
        are_mild: For each table, marks the ratios that the controller has given up on, since its
            highest offsets gained no ground.
    """

    tables: list[CheckTable]
    are_mild: list[np.ndarray | bool]

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """All the checks."""
        return tuple(check for table in self.tables for check in table)

    @property
    def is_met(self) -> bool:
        """Whether every check passes."""
        return all(table.all_pass for table in self.tables)

    @property
    def are_out_of_reach(self) -> np.ndarray:
        """bool[checks], whether each is a failed ratio that the controller has given up on."""
        return np.concatenate([np.zeros(0, bool), *self._out_of_reach_by_table()])

    @cached_property
    def out_of_reach(self) -> tuple[Check, ...]:
        """Those checks."""
        marked = zip(self.tables, map(np.flatnonzero, self._out_of_reach_by_table()), strict=True)
        return tuple(table.check(at) for table, places in marked for at in places.tolist())

    def _out_of_reach_by_table(self) -> Iterator[np.ndarray]:
        for table, is_mild in zip(self.tables, self.are_mild, strict=True):
            yield (table.verdicts == FAILS) & is_mild

    def count_verdicts(self) -> Counter[tuple[str, str]]:
        """The number of checks by metric and verdict, for each verdict."""
        counts: Counter[tuple[str, str]] = Counter()
        for table in self.tables:
            for place, verdict in enumerate(VERDICTS):
                counts[table.metric, verdict] += int(np.count_nonzero(table.verdicts == place))
        return counts

    def with_tables(self, change: Callable[[CheckTable], CheckTable]) -> "LiveChecks":
        """With a `change` made to each table, such as a doubt."""
        return replace(self, tables=list(map(change, self.tables)))

    def with_checks(self, checks: Iterable[Check]) -> "LiveChecks":
        """With these checks in the place of its own, one for one."""
        rest = iter(checks)
        return self.with_tables(lambda old: CheckTable.of(old.metric, [*islice(rest, len(old))]))

    def describe_miss(self, lists: int) -> str:
        """The warning for totals that miss the target after so many lists."""
        misses = [check for table in self.tables for check in table.misses()]
        message = f"after {lists:,} lists the target is not met: {describe_misses(misses)}"
        if not (hopeless := self.out_of_reach):
            return message
        names = ", ".join(map(outcome_name, hopeless[:_MOST_NAMED]))
        if len(hopeless) > _MOST_NAMED:
            names += f" and {len(hopeless) - _MOST_NAMED:,} more"
        return (
            f"{message}. High offsets did not mend the {names}, so it looks out of reach, and "
            "they are now mild. Give each list more candidates, or loosen the target"
        )
