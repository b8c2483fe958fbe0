"""The comparison from start to finish, and its result."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evenrank.auditing.result import Audit
from evenrank.data.interactions import Interactions
from evenrank.errors import InputError, note
from evenrank.evaluation.frontier import Axis, Point, Tradeoff
from evenrank.evaluation.headline import Headline
from evenrank.evaluation.recommender.audits import Auditor, score_pairs
from evenrank.evaluation.recommender.bounds import bounded_axis, strictness
from evenrank.evaluation.recommender.splits import Split, wanted_in
from evenrank.evaluation.recommender.systems import POPULAR, Plan, System, compare
from evenrank.fairness.checks import INCONCLUSIVE, PASS, SEVERITY, Finding, all_pass
from evenrank.models.set_aside import describe_set_aside


@dataclass(frozen=True)
class Measured:
    """A system and the audit of its lists. Its other figures are means over the folds."""

    system: System
    audit: Audit
    item_coverage: float

    @property
    def name(self) -> str:
        return self.system.name

    @property
    def ndcg(self) -> float:
        value = self.audit.find("ndcg").value
        return math.nan if value is None else value

    @property
    def imbalance(self) -> float:
        return _mean([balance.imbalance for balance in self.system.balances])

    @property
    def headline(self) -> Headline:
        """A target is judged on users whom its offsets were not fitted to, in every fold."""
        fixes, k = self.system.fixes, self.audit.settings["k"]
        if not fixes:
            return Headline(self.audit.verdict, f"{self.name}, held out: {self.audit.summary}")
        where = f"For {self.name}, on the half of the users that its offsets were not fitted to"
        where += f" (the worst of {len(fixes)} folds)" * (len(fixes) > 1)
        checks = [check for fix in fixes for check in fix.held_out_intervals]
        if not checks:
            return Headline(INCONCLUSIVE, "There are too few users to hold any out.")
        exact = [check for fix in fixes for check in (*fix.outcomes, *fix.held_out)]
        headline = Headline.of(
            checks, k, where, None if all_pass(exact) else "some lists missed it"
        )
        target = fixes[0].offsets.target
        aside = describe_set_aside(
            [*dict.fromkeys(a for fix in fixes for a in fix.set_aside)], target
        )
        headline = headline._replace(summary=" ".join([headline.summary, *aside]))
        if headline.verdict == PASS or not target.market_metrics:
            return headline
        # Offsets seldom hold a floor or a capacity, which says nothing of a model's own users.
        fitted = "meet" if all(fix.satisfied for fix in fixes) else "miss"
        own = f"The fitted lists, which a model stores for its known users, {fitted} the target."
        return headline._replace(summary=f"{headline.summary} {own}")

    def equities(self, *, of_categories: bool) -> list[Finding]:
        """E@k of each category, or else that of the groups of items."""
        findings = self.audit.select("equity")
        return [finding for finding in findings if (finding.category is not None) == of_categories]

    def to_dict(self) -> dict[str, Any]:
        system = self.system
        return {
            "name": self.name,
            "settings": system.settings and asdict(system.settings),
            "target": system.target and system.target.to_dict(),
            "satisfied": all(fix.satisfied for fix in system.fixes) if system.fixes else None,
            "verdict": self.headline.verdict,
            "ndcg": self.ndcg,
            "item_coverage": self.item_coverage,
            "imbalance": self.imbalance,
            "findings": self.audit.to_dict()["findings"],
            "fixes": [fix.to_dict() for fix in system.fixes],
        }


@dataclass(frozen=True, kw_only=True)
class RecommenderEvaluation:
    """Every system's figures. The best of those asked for is `tested`: its audit has a baseline."""

    data: Interactions
    split: str
    k: int
    systems: list[Measured]
    tested: Measured
    pairwise: Audit | None
    tradeoff: Tradeoff | None

    @property
    def baseline(self) -> Measured:
        return next(each for each in self.systems if each.system is self.tested.system.baseline)

    @property
    def satisfied(self) -> bool:
        """Whether every target was met on every fold."""
        return all(fix.satisfied for each in self.systems for fix in each.system.fixes)

    def to_dict(self) -> dict[str, Any]:
        """The tested system's audit, with every system's figures under `systems`."""
        return {
            **self.tested.audit.to_dict(),
            **self.tested.headline._asdict(),
            "tested": self.tested.name,
            "split": self.split,
            "systems": [each.to_dict() for each in self.systems],
            "pairwise": self.pairwise and self.pairwise.to_dict(),
            "tradeoff": self.tradeoff and self.tradeoff.to_dict(),
        }


class Inequity(NamedTuple):
    """Each system's mean |ln E@k| by name, and how many figures that is over."""

    means: dict[str, float]
    figures: int


def measure_inequity(systems: Sequence[Measured], *, of_categories: bool) -> Inequity:
    """Over the figures that every model has, so that none gains by showing a group nothing."""
    logs = {
        each.name: {
            (finding.group, finding.versus, finding.category): abs(math.log(finding.value))
            for finding in each.equities(of_categories=of_categories)
            if finding.value
        }
        for each in systems
    }
    trained = [own for name, own in logs.items() if name not in POPULAR]
    shared = [key for key in trained[0] if all(key in own for own in trained)]
    means = {name: _mean([own.get(key, math.nan) for key in shared]) for name, own in logs.items()}
    return Inequity(means, len(shared))


def evaluate(split: Split, plan: Plan, auditor: Auditor) -> RecommenderEvaluation:
    """Train the plan's systems on each fold of the auditor's data, and audit their lists."""
    relevant = wanted_in(auditor.data, split, plan.params)
    if split.rated_until is not None:
        auditor = replace(auditor, data=auditor.data.rated_until(split.rated_until))
    data = auditor.data
    if not any(mask.any() for mask in relevant):
        raise InputError("no held-out interaction counts as liked, so there is nothing to find")
    _note_cold_starts(data, split)
    drawn = auditor.drawn_pairs(relevant[0])
    systems = compare(
        data,
        auditor.market,
        split.folds,
        plan,
        None if drawn is None else partial(score_pairs, drawn),
    )

    audits: dict[System, Audit] = {}

    def measure(system: System) -> Measured:
        if system not in audits:
            audits[system] = auditor.held_out(system.lists, relevant)
        return Measured(system, audits[system], _item_coverage(system, len(auditor.market.items)))

    asked = [system for system in systems if system.asked]
    tested = max(asked, key=lambda own: _merit(measure(own))) if asked[1:] else asked[0]
    baseline, trained = tested.baseline, ~np.logical_and.reduce(split.folds)
    assert baseline is not None
    full = auditor.held_out(tested.lists, relevant, baseline.lists, trained, tested.target)
    audits |= {tested: full, baseline: full.baseline or full}
    measured = list(map(measure, systems))
    model = tested.model or tested
    compared = model.pair_scores, model.baseline.pair_scores if model.baseline else None
    swept = len(plan.targets) > 1 or any(len(plan.values(n)) > 1 for n in ("l1", "l2", "balance"))
    return RecommenderEvaluation(
        data=data,
        split=split.description,
        k=plan.k,
        systems=measured,
        tested=measured[systems.index(tested)],
        pairwise=None if drawn is None else auditor.pairwise(drawn, *compared),
        tradeoff=_tradeoff(data, plan, measured[1:]) if swept else None,
    )


def _merit(each: Measured) -> tuple[float, ...]:
    """The best verdict on its target, then the strictest target, and then the most accurate."""
    accuracy, target = np.nan_to_num(each.ndcg), each.system.target
    if target is None:
        return (accuracy,)
    fitted = all(fix.satisfied for fix in each.system.fixes)
    return fitted, SEVERITY[each.headline.verdict], *strictness(target), accuracy


def _note_cold_starts(data: Interactions, split: Split) -> None:
    held_out = split.folds[0]
    cold = np.setdiff1d(data.user_codes[held_out], data.user_codes[~held_out])
    if len(cold):
        where = " of the first fold" if len(split.folds) > 1 else ""
        note(
            f"{len(cold):,} users in the test data{where} have no training interactions; "
            "every system gives them the most popular items"
        )


def _item_coverage(system: System, item_count: int) -> float:
    shown = [np.unique(lists.items[lists.items >= 0]).size for lists in system.lists]
    return _mean(shown) / item_count


def _tradeoff(data: Interactions, plan: Plan, systems: list[Measured]) -> Tradeoff:
    """Fairness is what the targets bound, or else the nearest to an outcome that the data has."""
    values: list[float]
    if bounded := bounded_axis(plan.targets, [each.system for each in systems]):
        axis, values = bounded
    elif data.user_groups is not None and data.categories is not None:
        axis = Axis(f"Mean |ln E@{plan.k}| of categories", False)
        values = list(measure_inequity(systems, of_categories=True).means.values())
    elif data.item_groups is not None:
        axis = Axis(f"Mean |ln E@{plan.k}| of item groups", False)
        values = list(measure_inequity(systems, of_categories=False).means.values())
    elif any(each.system.balances for each in systems):
        axis, values = Axis("Neighbourhood imbalance", False), [each.imbalance for each in systems]
    else:
        axis, values = Axis("Share of items shown", True), [each.item_coverage for each in systems]
    points = [
        Point(each.name, each.ndcg, value) for each, value in zip(systems, values, strict=True)
    ]
    return Tradeoff(accuracy=Axis(f"NDCG@{plan.k}", True), fairness=axis, points=points)


def _mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else math.nan
