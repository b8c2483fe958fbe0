"""A metric is described in one place, and everything else follows from that."""

import polars as pl
import pytest
from verdicts.samples import (
    K,
    even_lists,
    findings,
    page_headlines,
    page_text,
    printed,
    unwrapped,
    with_sellers,
)

from evenrank import audit
from evenrank.metrics.record import METRICS, MetricResult, metric
from evenrank.metrics.standing import against_reference

DEFINITION = "A group’s rate of first places, divided by the highest group’s."


@pytest.fixture
def register():
    def first_place_ratio(m):
        for groups in m.groups:
            rates = m.units.rows.mean(m.placement.selected(1), groups)
            yield against_reference(m, MetricResult.by_group(groups, rates))

    sentence = "{group} comes first at {value:.2f} times the rate of {highest_group}"
    describe = metric("First-place ratio", DEFINITION, threshold="min_impact", sentence=sentence)
    yield lambda: describe(first_place_ratio)
    METRICS.pop("first_place_ratio", None)


def test_a_new_metric_is_judged_and_shown_everywhere(run, register):
    # Each seller has one place in every top three, but the first is always a's.
    lists = with_sellers(even_lists())
    leads = (pl.col("seller") == "a") & (pl.col("score") > 10)
    lists = lists.with_columns(pl.col("score") + 5 * leads)
    assert audit(lists, group="seller", k=K, min_exposure=0.4).verdict == "pass"

    register()
    result = audit(lists, group="seller", k=K, min_exposure=0.4)
    values = {
        finding.group: (finding.value, finding.verdict)
        for finding in result.select("first_place_ratio")
    }
    assert values == {"a": (1, "pass"), "b": (0, "fail"), "c": (0, "fail")}
    assert result.verdict == "fail"

    command = "audit t.csv --group seller -k 3 --min-exposure 0.4 --check"
    data = printed(run(f"{command} --json", t=lists))
    assert data["verdict"] == "fail"
    assert [finding["value"] for finding in findings(data, "first_place_ratio")] == [1, 0, 0]
    shown = run(f"{command} --report page.html")
    assert shown.status == 3
    assert page_headlines("page.html") == ["fail"]
    for text in (unwrapped(shown.out), page_text("page.html")):
        assert "“b” comes first at 0.00 times the rate of “a”" in text
        assert "First-place ratio" in text
    assert DEFINITION in page_text("page.html")
