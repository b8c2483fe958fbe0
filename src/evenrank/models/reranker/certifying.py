"""Offsets that are certified for new lists: half of the lists fit them, and half test them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.pool import Pool
from evenrank.errors import InputError, option
from evenrank.fairness.certificate import STEPS
from evenrank.fairness.certifying import centre_of, certify
from evenrank.fairness.constraints import Job
from evenrank.fairness.halves import split_in_halves
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import check_confidence
from evenrank.metrics.record import within
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.reranking import apply_offsets, check_lists, fit_offsets
from evenrank.models.reranker.result import Reranking


def certifiable(target: Target, confidence: float) -> Target:
    """The part of a target that a certificate tests. A cap for each list always holds."""
    check_confidence(confidence)
    if not target.for_job(Job.CERTIFICATE).tallied:
        raise InputError(
            f"{option('max_per_provider')} holds in every list, which leaves nothing for "
            f"{option('confidence')} to certify"
        )
    return target.with_constraints(target.tallied)


def with_certificate(
    result: Reranking, lists: Candidates, confidence: float, n_jobs: int | None
) -> Reranking:
    """The same rows, with the weakest offsets on the way from the centre that are certified."""
    target, seed = result.offsets.target, result.offsets.seed
    if lists.n_queries < 2:
        raise InputError(f"{option('confidence')} is about new lists, and one list cannot show it")
    halves = split_in_halves(lists, _content(lists), seed)
    centre = replace(fit_offsets(halves.fitting, centre_of(target), seed, n_jobs), target=target)
    tested = halves.testing
    pool = Pool.of(tested, target.k, vouched=target.whole_pool)
    # Groups that are only looked on at need no figures.
    bare = tested if target.is_on_groups else replace(tested, groups=None)

    def path() -> Iterator[AuditData]:
        for step in range(STEPS + 1 if any(own.any() for own in centre.tables.values()) else 1):
            chosen = _weakened(centre, step).apply(tested, n_jobs=n_jobs)
            yield AuditData(bare.with_lists(*chosen), pool=pool)

    # What the whole table cannot show, such as a group with no candidates, half of it cannot.
    doubts = (
        f"{why}{within(own.segment)}"
        for own in result.outcomes
        if (why := own.doubt or (own.note if np.isnan(own.value) else None))
    )
    certificate = certify(
        path(),
        halves,
        certifiable(target, confidence),
        confidence,
        fitted=check_lists(halves.fitting, target, *centre.apply(halves.fitting, n_jobs=n_jobs)),
        doubt=next(doubts, None),
        n_jobs=n_jobs,
    )
    offsets = _weakened(centre, certificate.step)
    held_out = apply_offsets(tested, offsets, n_jobs).outcomes
    return replace(result, offsets=offsets, held_out=held_out, certificate=certificate)


def _weakened(offsets: Offsets, step: int) -> Offsets:
    share = 1 - step / STEPS
    tables = {name: share * table for name, table in offsets.tables.items()}
    return replace(offsets, tables=tables, jitter=share * offsets.jitter)


def _content(lists: Candidates) -> list[np.ndarray]:
    coded = [lists.groups, lists.categories, lists.segments]
    coded.append(lists.user_groups and lists.user_groups.take(lists.queries))
    return [lists.order + 0.0, *(own.codes for own in coded if own is not None)]
