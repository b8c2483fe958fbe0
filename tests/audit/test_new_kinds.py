"""A kind of constraint that the audit has never heard of is judged and shown all the same."""

from dataclasses import dataclass
from math import inf

import pytest
from audit.tables import applicants

from evenrank import Target, audit
from evenrank.errors import InputError
from evenrank.fairness import target as target_module
from evenrank.fairness import target_file
from evenrank.fairness.bound import Bound
from evenrank.fairness.constraints import KINDS, Constraint
from evenrank.keywords import KEYWORDS, Keyword
from evenrank.metrics.record import METRICS, Metric, MetricResult


def first_place_rate(m):
    for groups in m.groups:
        yield MetricResult.by_group(groups, m.units.rows.mean(m.placement.selected(1), groups))


@dataclass(frozen=True, kw_only=True)
class FirstPlaces(Constraint):
    min_first: float

    thresholds = ("min_first",)
    roles = ("group",)
    missing_roles = "first places need {group}"

    @property
    def metrics(self):
        return ("first_place_rate",)

    def bound(self, metric, group=None):
        return Bound(metric, self.min_first, inf)

    def clauses(self, k):
        return [f"a first place for {self.min_first:g} of each group"]


@pytest.fixture
def target(monkeypatch):
    metric = Metric(
        "first_place_rate",
        first_place_rate,
        "First-place rate",
        "The share of a group’s rows that head their list.",
        threshold="min_first",
        on_request=True,
    )
    monkeypatch.setitem(METRICS, metric.name, metric)
    monkeypatch.setitem(KEYWORDS, "min_first", Keyword("number", "X", "A trial."))
    monkeypatch.setattr(target_module, "KINDS", (*KINDS, FirstPlaces))
    monkeypatch.setattr(target_file, "_TOP_KEYS", [*target_file._TOP_KEYS, "min_first"])
    return Target.from_keywords({"min_first": 0.03})


@pytest.mark.parametrize("exact", [False, True])
def test_it_is_judged_and_shown(target, exact):
    table = applicants()
    segmented = table.with_columns(office=table["query"] % 2)
    result = audit(segmented, target=target, group="gender", by="office", exact=exact)
    firsts = table.sort("score").group_by("query").last()
    rate = (firsts["gender"] == "female").sum() / (table["gender"] == "female").sum()
    assert result.find("first_place_rate", "female").value == pytest.approx(rate)
    assert [check.worst.verdict for check in result.asked] == ["fail", "fail"]
    assert "The target is a first place for 0.03 of each group." in result.summary
    assert "First-place rate, in segments" in repr(result)
    assert "First-place rate: needs at least 0.03" in result._repr_html_()


def test_it_is_refused_where_it_cannot_be_measured(target):
    with pytest.raises(InputError, match="first places need group="):
        audit(applicants(), target=target)
    with pytest.raises(InputError, match="min_first= is about each list's top k"):
        audit(applicants(), target=target, group="gender", cutoff=0)
