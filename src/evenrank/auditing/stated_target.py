"""What an audit adds to its checks when the user states the target.

Nothing that the target names may go unjudged, so a figure that could not be measured becomes an
inconclusive check, and lists that were left short withhold every pass. An exact audit of top-k
lists also has to reach the re-ranker's verdict, which `ExactAgreement` sees to.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import numpy as np

from evenrank import reasons
from evenrank.auditing.pool_evidence import PoolEvidence
from evenrank.data.audit_data import AuditData
from evenrank.data.truncation import Truncation
from evenrank.fairness.checks import PASS, Check, Identity
from evenrank.fairness.constraints import Capacity, Equity
from evenrank.fairness.judging import check_target
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import METRICS


def absent_categories(target: Target, asked: Sequence[Check]) -> list[Check]:
    """An undefined check for each of `only_categories` that no row has, if others were measured."""
    equity = target.find(Equity)
    measured = [check for check in asked if check.category is not None]
    if equity is None or not measured:
        return []
    return [
        Check(
            metric=equity.metric,
            bound=equity.bound(equity.metric),
            value=nan,
            attribute=measured[-1].attribute,
            category=category,
            undefined=reasons.NO_GROUP_SHOWN,
        )
        for category in equity.absent_among([str(check.category) for check in measured])
    ]


def skipped_attributes(m: Measurement, asked: Sequence[Check]) -> Iterator[Check]:
    """An undefined check where a metric was judged for some columns of groups and not for all.

    Pairs, for one, are not counted for a crossing with too many groups.
    """
    judged: dict[str, list[Check]] = {}
    for check in asked:
        is_of_groups = check.bound and not (check.bound.is_share or METRICS[check.metric].of_market)
        if is_of_groups and check.segment is None:
            judged.setdefault(check.metric, []).append(check)
    for metric, checks in judged.items():
        covered = {check.attribute for check in checks}
        for side in (m.groups, m.user_groups):
            attributes = [groups.attribute for groups in side]
            if covered.isdisjoint(attributes):
                continue
            for attribute in attributes:
                if attribute not in covered:
                    yield Check(
                        metric=metric,
                        bound=checks[0].bound,
                        value=nan,
                        attribute=attribute,
                        undefined=reasons.NOT_MEASURABLE,
                    )


def without_pool(check: Check) -> Check:
    """Undefined if it divides by all the candidates: on top lists, it neither passes nor fails."""
    if not METRICS[check.metric].needs_pool:
        return check
    return replace(
        check, value=nan, interval=None, undefined=reasons.ONLY_CHOSEN_ROWS, failure=None
    )


def count_short_lists(m: Measurement, evidence: PoolEvidence) -> int:
    """The lists whose top k has fewer rows than their candidates allow. 0 if those are unknown."""
    if evidence.usable_rows is None:
        return 0
    # With positions, a list's places are a sum of floats.
    return int(np.count_nonzero(m.placement.places(m.k) < evidence.usable_rows - 1e-9))


@dataclass(frozen=True)
class ExactAgreement:
    """The three ways in which the re-ranker's verdict differs from an audit's figures alone.

    Attributes:
        m: The measurement of the lists, joined with their pool.
        target: The user's target.
        evidence: What is known of the candidates.
    """

    m: Measurement
    target: Target
    evidence: PoolEvidence

    def is_of_one_part(self, check: Check) -> bool:
        """Whether a check is about one of several crossed columns. Jobs hold the crossing only."""
        if check.bound is None or check.bound.is_share or METRICS[check.metric].of_market:
            return False
        if not any(check.metric == constraint.metric for constraint in self.target.tallied):
            return False
        sides = filter(None, [self.m.lists.groups, self.m.lists.user_groups])
        crossed = {side.attribute: side.parts for side in sides}
        parts = {part.attribute for parts in crossed.values() for part in parts}
        return check.attribute in parts - crossed.keys()

    def doubt(self, check: Check) -> reasons.Reason | None:
        """The re-ranker's doubt about a pass, if the candidates themselves look truncated.

        A pipeline passes its candidates as the pool whatever they are, so that is no guarantee.
        """
        if self.target.policy.whole_pool:
            return None
        catalogue = self.m.lists.catalogue
        truncation, metric = self._truncation[check.segment], METRICS[check.metric]
        is_retested = metric.needs_pool and truncation.needs_retest
        return truncation.doubt(
            metric,
            "rerank",
            has_catalogue=bool(catalogue and catalogue.is_listed),
            passes_retest=not is_retested or check.identity not in self._unmet_in_complete_lists,
        )

    @cached_property
    def _unmet_in_complete_lists(self) -> set[Identity]:
        """The target's ratios that do not pass once the suspect lists of candidates are gone."""
        lists = self.m.lists.take_lists(self._truncation[None].complete)
        ratios = [each for each in self.target.tallied if METRICS[each.metric].needs_pool]
        if not (ratios and len(lists)):
            return set()
        target = self.target.with_constraints(ratios).replace(whole_pool=True)
        checks = check_target(AuditData(lists), target, self.m.settings)
        # The re-ranker makes up for blank groups over all the lists, and not again in these.
        return {
            check.identity
            for check in checks
            if check.verdict != PASS
            and not (check.doubt and check.doubt.code == "unknown_keep_gap")
        }

    @cached_property
    def _truncation(self) -> dict[str | None, Truncation]:
        if self.evidence.truncation is not None:
            return self.evidence.truncation
        # The audited table's own ties are judged in their worst order, so any strict one will do.
        lists = self.m.lists
        return Truncation.by_segment(lists.with_scores(np.arange(len(lists), 0.0, -1)), self.m.k)

    def fill_checks(self) -> list[Check]:
        """The check that capacities were not kept by leaving slots empty. It needs the pool."""
        capacity, m = self.target.find(Capacity), self.m
        wanted = self.evidence.usable_rows
        if capacity is None or wanted is None:
            return []
        filled = np.minimum(m.placement.places(m.k), wanted)
        short_lists = count_short_lists(m, self.evidence)
        n_lists = m.audit_data.n_given_lists
        check = capacity.judge_fill(filled.sum(), wanted.sum(), n_lists, short_lists)
        template = METRICS[check.metric].sentence
        assert isinstance(template, str)
        return [replace(check, describe=lambda: template.format(value=check.value, k=m.k))]
