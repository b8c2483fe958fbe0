"""Offsets that are certified for new lists: half of the lists fit them, and half test them.

The offsets are fitted to a tightened target, which leaves room for chance. `fairness.certifying`
then tests them, and ever weaker multiples of them, on the held-out half, and the weakest that still
passes is kept, as it costs the least score.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.truncation import Truncation
from evenrank.errors import InputError, option
from evenrank.fairness.certificate import STEPS
from evenrank.fairness.certifying import certify
from evenrank.fairness.constraints import Job
from evenrank.fairness.halves import split_in_halves
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import check_confidence
from evenrank.metrics.record import METRICS
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.reranking import apply_offsets, check_lists, fit_offsets, meet_target
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.tallies import Tallies


def certifiable(target: Target, confidence: float) -> Target:
    """The part of a target that a certificate tests, or an InputError if it cannot have one."""
    check_confidence(confidence)
    if not target.for_job(Job.CERTIFICATE).tallied:
        raise InputError(
            f"{option('max_per_provider')} holds in every list, which leaves nothing for "
            f"{option('confidence')} to certify"
        )
    # The re-ranker holds every group against the highest, whatever an audit's reference is.
    return target.with_constraints(target.tallied).replace(reference=None)


def with_certificate(
    result: Reranking, lists: Candidates, confidence: float, n_jobs: int | None
) -> Reranking:
    """The `result` with the same rows, but with certified offsets and their certificate."""
    target, seed = result.offsets.target, result.offsets.seed
    if lists.n_queries < 2:
        raise InputError(f"{option('confidence')} is about new lists, and one list cannot show it")
    halves = split_in_halves(lists, _content(lists), seed)
    strongest = replace(_tightened_offsets(result, halves.fitting, n_jobs), target=target)
    tested = halves.testing
    truncation = Truncation.of(tested, target.k, vouched=target.policy.whole_pool)
    # Groups that are only reported on need no figures.
    judged = tested if target.needs("group") else replace(tested, groups=None)

    def path() -> Iterator[AuditData]:
        has_offsets = any(table.any() for table in strongest.tables.values())
        for step in range(STEPS + 1 if has_offsets else 1):
            rows, ranks = _weakened(strongest, step).apply(tested, n_jobs=n_jobs)
            yield AuditData(judged.with_lists(rows, ranks), pool=truncation)

    # What the whole table cannot show, such as a group with no candidates, half of it cannot.
    doubts = (
        reasons.in_segment(doubt, check.segment)
        for check in result.outcomes
        if (doubt := check.doubt or (check.reason if np.isnan(check.value) else None))
    )
    fitted_rows, fitted_ranks = strongest.apply(halves.fitting, n_jobs=n_jobs)
    certificate = certify(
        path(),
        halves,
        _among_known(certifiable(target, confidence), result),
        confidence,
        fitted=check_lists(halves.fitting, target, fitted_rows, fitted_ranks),
        doubt=next(doubts, None),
        n_jobs=n_jobs,
    )
    offsets = _weakened(strongest, certificate.step)
    held_out = apply_offsets(tested, offsets, n_jobs).outcomes
    return replace(result, offsets=offsets, held_out=held_out, certificate=certificate)


def _tightened_offsets(result: Reranking, fitting: Candidates, n_jobs: int | None) -> Offsets:
    """Offsets for the tightened target, under a limit on changes that rises as far as it needs."""
    offsets, target = result.offsets, result.offsets.target.tightened()
    if offsets.max_changed is not None and offsets.max_changed < target.k:
        from_here = target.replace(max_changed=offsets.max_changed)
        met = meet_target(fitting, from_here, seed=offsets.seed, n_jobs=n_jobs)
        result = replace(result, offsets=replace(offsets, max_changed=met.offsets.max_changed))
    return fit_offsets(fitting, target, result, {}, n_jobs)


def _among_known(target: Target, result: Reranking) -> Target:
    """The `target` with its ratios raised to make up for the rows of unknown group.

    The tests see only the known. They have one bound, so the segment that needs most sets it.
    """
    raised: dict[str, float] = {}
    needed = Tallies(result.offered, target).needed_ratios((result.rows, result.ranks))
    for (metric, _), ratio in needed.items():
        keyword, rounded = str(METRICS[metric].threshold), min(math.ceil(1000 * ratio) / 1000, 1)
        raised[keyword] = max(rounded, raised.get(keyword, 0))
    return target.replace(**raised) if raised else target


def _weakened(offsets: Offsets, step: int) -> Offsets:
    """The offsets scaled down: unchanged at step 0, and 0 at the last step."""
    scale = 1 - step / STEPS
    tables = {name: scale * table for name, table in offsets.tables.items()}
    for_unknown = {name: scale * by_scope for name, by_scope in offsets.for_unknown.items()}
    return replace(offsets, tables=tables, for_unknown=for_unknown, jitter=scale * offsets.jitter)


def _content(lists: Candidates) -> list[np.ndarray]:
    """The columns by which copies of a list are recognised, so that they share a half."""
    user_groups = lists.user_groups and lists.user_groups.take(lists.queries)
    coded = [lists.groups, lists.categories, lists.segments, user_groups]
    # Adding 0.0 makes −0.0 and 0.0 one value.
    return [lists.order + 0.0, *(column.codes for column in coded if column is not None)]
