"""Verdicts that are worked out for all checks at once are those of the checks themselves."""

import math

import numpy as np
import pytest

from evenrank import reasons
from evenrank.data.truncation import Truncation
from evenrank.fairness.checks import VERDICTS
from evenrank.fairness.constraints import Equity, ExposureRatio, GroupShares, ImpactRatio
from evenrank.fairness.counts import Counts
from evenrank.fairness.unknown_groups import Selection, UnknownRows

KINDS = [
    Equity(equity=1),
    ImpactRatio(min_impact=0.5),
    ExposureRatio(min_exposure=0.5),
    GroupShares(min_share={"a": 0.1, "b": 0.2}, max_share={"c": 0.3}),
]


def random_counts(rng, constraint):
    """Small whole numbers, so that ties, empty cells and values on the bound are common."""
    n_names = rng.integers(5) if constraint.is_ratio else 3
    n_categories = 3 if isinstance(constraint, Equity) else 1
    sizes = rng.choice([0, 4, 4, 4, 8, 8, 8], (4, 1, n_names)).astype(float)
    tallies = rng.integers(5, size=(4, n_categories, n_names)) * (sizes > 0)
    blanks = rng.choice([0, 0, 5, 200], 4)
    slots = tallies[:, 0].sum(axis=1) + blanks // 2
    unknown = [
        UnknownRows(Selection(rows, rows // 2, 9, 1), bool(rows), (rows // 2, total))
        for rows, total in zip(blanks, slots, strict=True)
    ]
    truncation = [
        Truncation.from_totals(suspect_lists=9, suspect_share=share, full=0, beside=0)
        for share in rng.choice([0, 0, 0.2, 0.9], 4)
    ]
    axes = {"names": list("abcd")[:n_names], "segments": list("wxyz"), "sizes": sizes}
    axes |= {"categories": list("pqr")[:n_categories], "slots": slots, "exposure": slots}
    return Counts(
        **axes,
        tallies=tallies,
        set_aside=rng.random(n_names) < 0.15,
        offered=rng.integers(4, size=n_names),
        unknown=unknown,
        truncation=truncation,
        in_complete_lists=Counts(**axes, tallies=tallies // 2),
        doubt=reasons.COUNTED_AMONG_BEST if rng.random() < 0.1 else None,
    )


def verdicts_of(table):
    return [VERDICTS[place] for place in table.verdicts]


@pytest.mark.parametrize("constraint", KINDS, ids=lambda kind: kind.metric)
def test_a_table_has_the_verdicts_of_its_checks(constraint):
    rng, seen = np.random.default_rng(0), set()
    for _ in range(150):
        table = constraint.judge(random_counts(rng, constraint))
        in_x = table.withhold_passes(lambda check: {"x": reasons.NO_ROWS}.get(check.segment))
        for each in (table, in_x, table.with_doubt(reasons.NO_ROWS)):
            assert verdicts_of(each) == [check.verdict for check in each]
            assert each.all_pass == (set(verdicts_of(each)) == {"pass"})
        seen.update(verdicts_of(table))
    assert seen == set(VERDICTS)


def test_a_ratio_is_that_of_a_plain_count():
    rng, equity = np.random.default_rng(1), KINDS[0]
    for _ in range(150):
        counts = random_counts(rng, equity)
        for check, cell in zip(equity.judge(counts), np.ndindex(4, 3), strict=True):
            rows = zip(counts.names, counts.tallies[cell], counts.sizes_at(*cell), strict=True)
            rows = [row for row, aside in zip(rows, counts.set_aside, strict=True) if not aside]
            rates = sorted((got / size, name, size) for name, got, size in rows if size)
            assert check.n == sum(size for *_, size in rows)
            if len(rates) < max(len(rows), 2) or not rates[-1][0]:
                assert math.isnan(check.value)
                continue
            (lowest, behind, size), (highest, ahead, other_size) = rates[0], rates[-1]
            assert (check.value, check.group, check.versus) == (lowest / highest, behind, ahead)
            assert check.fewest == min(size, other_size)
