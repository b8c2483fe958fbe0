"""Whether lists that a saved model chose miss its target by more than chance would explain.

Saved offsets aim at the bound, so a plain count of new lists falls on its wrong side about half of
the time. A hard limit allows for no chance. Ratios and shares are judged by the audit's intervals,
and a floor, which has none, by Poisson tests of each provider's slots and of all that they lack.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import gammaincc, gammaln, ndtr, xlogy

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.names import name_key
from evenrank.data.truncation import Truncation
from evenrank.fairness.checks import FAIL, PASS, Check
from evenrank.fairness.constraints import ProviderFloor
from evenrank.fairness.judging import check_target
from evenrank.fairness.target import Target
from evenrank.metrics.market import rows_of_providers
from evenrank.metrics.measurement import MetricSettings

_FALSE_ALARMS = 0.05  # divided among a target's checks
_HIGHEST_CONFIDENCE = 0.9999


def misses_beyond_chance(
    lists: Candidates,
    rows: np.ndarray,
    ranks: np.ndarray,
    target: Target,
    counted: Sequence[Check],
    n_jobs: int | None = None,
) -> tuple[Check, ...]:
    """Those of the `counted` checks that the lists miss beyond chance.

    Nothing is measured unless a plain count misses.

    Args:
        lists: The candidates, with the groups and providers that the target needs.
        rows: The chosen rows.
        ranks: Their ranks, from 1.
        target: The saved target.
        counted: Its checks of the chosen rows by a plain count, as `Constraint.judge` gives them.
        n_jobs: Threads.
    """
    soft = [constraint for constraint in target.tallied if not constraint.is_hard]
    soft_metrics = {constraint.metric for constraint in soft}
    by_chance = [check for check in counted if check.metric in soft_metrics]
    unmet = {check.metric for check in by_chance if check.verdict != PASS}
    alpha = _FALSE_ALARMS / max(len(by_chance), 1)
    failed: set[tuple[str | None, ...]] = set()
    floor = target.find(ProviderFloor)
    if floor is not None and floor.metric in unmet:
        segments = _segments_below_floor(lists, rows, floor, alpha)
        failed |= {(floor.metric, None, segment, None) for segment in segments}
    if rates := [each for each in soft if each is not floor and each.metric in unmet]:
        # Offsets hold the crossed groups against the highest, whatever an audit's reference is.
        of_rates = target.with_constraints(rates).replace(reference=None)
        settings = MetricSettings(confidence=min(1 - alpha, _HIGHEST_CONFIDENCE), n_jobs=n_jobs)
        measured = check_target(_as_audit_data(lists, rows, ranks, target.k), of_rates, settings)
        failed |= {_key(check) for check in measured if check.verdict == FAIL}
    return tuple(
        check
        for check in counted
        if (
            check.verdict != PASS and _key(check) in failed
            if check.metric in soft_metrics
            else check.verdict == FAIL
        )
    )


def _key(check: Check) -> tuple[str | None, ...]:
    """What a counted check shares with the audit's checks of the same bound."""
    group = name_key(check.group) if check.bound and check.bound.is_share else None
    return check.metric, check.category, check.segment, group


def _as_audit_data(lists: Candidates, rows: np.ndarray, ranks: np.ndarray, k: int) -> AuditData:
    """The chosen rows among their candidates. A doubt about the pool cannot excuse a miss."""
    chosen = replace(
        lists.with_lists(rows, ranks),
        groups=lists.groups and replace(lists.groups, parts=()),
        user_groups=lists.user_groups and replace(lists.user_groups, parts=()),
    )
    return AuditData(chosen, pool=Truncation.of(chosen, k, vouched=True))


def _segments_below_floor(
    lists: Candidates, rows: np.ndarray, floor: ProviderFloor, alpha: float
) -> Iterator[str | None]:
    """The segments, and None for all the lists, in which providers are significantly short."""
    assert lists.catalogue is not None and lists.providers is not None
    shares = lists.catalogue.shares(floor.provider_shares)
    scopes: dict[str | None, np.ndarray] = {None: rows}
    if lists.segments is not None:
        codes = lists.segments.codes[rows]
        scopes |= {name: rows[codes == code] for code, name in enumerate(lists.segments.names)}
    for segment, chosen in scopes.items():
        owed = floor.floor * shares * len(chosen)
        if floor_p_value(lists.queries[chosen], lists.providers[chosen], owed) < alpha:
            yield segment


def floor_p_value(queries: np.ndarray, providers: np.ndarray, owed: np.ndarray) -> float:
    """The chance of lists this short, if each provider gets what it is `owed` on average.

    `queries` and `providers` go by chosen row. Half of the chance is for the provider that is
    furthest short, and half for the slots that all lack together.
    """
    if not (owed > 0).any():
        return 1.0
    lists, owners, together = rows_of_providers(queries, providers)
    slots = np.bincount(owners, together, len(owed))
    # A provider's rows in one list come and go together, which widens the spread of its slots.
    # Small providers may do so more than the large ones, which have most of the slots.
    squares = np.bincount(owners, np.square(together), len(owed))
    of_each = squares[slots > 0] / slots[slots > 0]
    dispersion = max(squares.sum() / slots.sum(), of_each.mean()) if len(of_each) else 1.0
    means = owed[owed > 0] / dispersion
    of_worst = len(means) * gammaincc(slots[owed > 0] / dispersion + 1, means).min()

    # A Poisson count falls short of its mean by the mean times the chance of its mode, on average.
    modes = np.floor(means)
    expected = dispersion * (means * np.exp(xlogy(modes, means) - means - gammaln(modes + 1))).sum()
    # By the Efron-Stein inequality, the variance is at most the sum over the lists of the squares
    # of what each makes up. That allows for providers that come together. Those that got nothing
    # do not show in it, so it is at least what that sum would be for independent counts.
    lacking = np.maximum(owed - slots, 0)
    made_up = np.clip((owed - slots)[owners] + together, 0, together)
    if_apart = dispersion**2 * (means * gammaincc(modes + 1, means) * np.minimum(means, 1) ** 2)
    variance = max(np.square(np.bincount(lists, made_up)).sum(), if_apart.sum())
    of_total = ndtr((expected - lacking.sum()) / np.sqrt(variance))
    return min(2 * float(min(of_worst, of_total)), 1.0)
