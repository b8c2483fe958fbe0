"""A market's figures against their definitions, and the ways in which they must not pass."""

import json
import math
from collections import Counter
from itertools import groupby, permutations, product
from statistics import mean

import numpy as np
import polars as pl
import pytest
from audit import brute_force
from audit.tables import applicants, interval_of, top_lists

from evenrank import audit
from evenrank.auditing.reading import read_audit_data
from evenrank.auditing.run import judge
from evenrank.data.candidate_table import TableReader
from evenrank.data.roles import ORDER, Roles
from evenrank.errors import InputError
from evenrank.evaluation.headline import Headline
from evenrank.fairness.judging import check_target
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.record import METRICS

ITEMS = pl.DataFrame({"item": range(24), "seller": [f"s{at % 3}" for at in range(20)] + ["x"] * 4})


def outcomes(table, k):
    """For each list, the items of its top k under every order of its ties."""
    for rows in brute_force.lists_of(table):
        ranked = sorted((r for r in rows if r["score"] > -math.inf), key=lambda r: -r["score"])
        runs = [permutations(run) for _, run in groupby(ranked, lambda row: row["score"])]
        yield [[row["item"] for run in order for row in run][:k] for order in product(*runs)]


def tallies(table, k, owner):
    return [[Counter(map(owner, top)) for top in tops] for tops in outcomes(table, k)]


def total(tallied, who, over=mean):
    return sum(over(count[who] for count in counts) for counts in tallied)


def shown(tallied, everyone):
    return mean(
        1 - math.prod(mean(not count[who] for count in counts) for counts in tallied)
        for who in everyone
    )


@pytest.mark.parametrize("seed", range(10))
def test_figures_and_verdicts_equal_brute_force(seed):
    table, k = brute_force.random_table(seed), 1 + seed % 4
    if seed % 2:
        table = table.with_columns(pl.col("score").replace(0, -math.inf))
    items = ITEMS if seed % 3 == 0 else ITEMS[:20]
    sizes = Counter(items["seller"])
    by_seller, by_item = tallies(table, k, lambda at: f"s{at % 3}"), tallies(table, k, int)
    slots = {who: total(by_seller, who) for who in sizes}
    filled, top = sum(slots.values()), max(total(by_item, at) for at in range(20))
    fair = {who: filled * size / len(items) for who, size in sizes.items()}
    apart = sum(abs(one - other) for one, other in product(slots.values(), repeat=2))
    expected = {
        "provider_gini": apart / (2 * len(slots) * filled),
        "providers_shown": shown(by_seller, sizes),
        "items_shown": shown(by_item, items["item"]),
        "top_item_share": top / 12,
        "provider_floor": min(slots[who] / fair[who] for who in sizes),
        "capacity_used": top / math.ceil(top),
        "rows_per_provider": max(total([orders], who) for orders in by_seller for who in sizes),
    }
    floor, cap = 0.9 * expected["provider_floor"], math.ceil(expected["rows_per_provider"])
    target = {"provider_floor": floor, "capacity": math.ceil(top), "max_per_provider": cap}
    result = audit(table, items=items, provider="seller", k=k, resamples=50, **target)
    assert {name: result.find(name).value for name in expected} == pytest.approx(expected)
    assert {interval_of(result.find(name)) for name in expected} == {(None, None)}

    always = {
        "provider_floor": all(total(by_seller, who, min) >= floor * fair[who] for who in sizes),
        "capacity_used": all(total(by_item, at, max) <= math.ceil(top) for at in range(20)),
        "rows_per_provider": all(
            n <= cap for orders in by_seller for c in orders for n in c.values()
        ),
    }
    for name, holds in always.items():
        assert result.find(name).verdict == ("pass" if holds else "inconclusive"), name


@pytest.mark.parametrize("seed", range(3))
def test_a_share_of_exposure_equals_brute_force(seed):
    table = brute_force.random_table(seed)
    lists = brute_force.lists_of(table)
    of_group, every = (
        brute_force.held_by(lists, belongs, 3, brute_force.discount)
        for belongs in (lambda row: row["group"] == "a", bool)
    )
    result = audit(table, group="group", k=3, min_share={"A": 0.9}, share_of="exposure")
    assert result.find("exposure_share", "a").value == pytest.approx(of_group / every)
    assert [each.verdict for each in result.select("exposure_share")] == ["fail", None, None]


@pytest.mark.parametrize(
    "target", [{"provider_floor": 0.5}, {"max_per_provider": 1}, {"capacity": 5}]
)
def test_ties_at_the_cut_leave_a_limit_open(target):
    rows = list(product(range(10), range(4)))
    table = pl.DataFrame(rows, ["query", "item"], orient="row")
    table = table.with_columns(score=1.0, seller=pl.col("item") % 2)
    result = audit(table, items=table["item", "seller"].unique(), provider="seller", k=2, **target)
    assert result.verdict == "inconclusive" and "ties" in result.summary


@pytest.fixture(scope="module")
def market():
    """Every list has items 0 to 5 in that order, so seller c is in no top 2."""
    table = pl.DataFrame(list(product(range(30), range(6))), ["query", "item"], orient="row")
    sellers = pl.col("item").replace_strict(dict(enumerate(["a", "b", "a", "b", "<c>", "<c>"])))
    return table.with_columns(score=-pl.col("item"), seller=sellers)


def test_top_lists_alone_hide_who_got_nothing(market):
    top, asked = top_lists(market, 2), {"provider": "seller", "k": 2, "provider_floor": 0.5}
    assert audit(top, **asked).verdict == "inconclusive"
    for more in ({"pool": market}, {"baseline": market}, {"items": market["item", "seller"]}):
        assert audit(top, **asked, **more).find("provider_floor", "<c>").verdict == "fail"


def test_equal_shares(market):
    table = market.with_columns(pl.col("seller").replace("<c>", "a"))
    floors = [
        audit(table, provider="seller", k=2, provider_floor=1, provider_shares=rule)
        for rule in ("catalogue", "equal")
    ]
    assert [floor.find("provider_floor").value for floor in floors] == pytest.approx([0.75, 1])
    assert [floor.verdict for floor in floors] == ["fail", "pass"]


def test_a_baseline_is_paired_though_its_worst_provider_is_another(market):
    other = market.with_columns(score=pl.col("item"))
    result = audit(market, baseline=other, provider="seller", k=4, provider_floor=0.5)
    assert result.find("provider_floor").group == "<c>"
    rows = {row["metric"]: row for row in result.to_frame().to_dicts()}
    assert [rows["provider_floor"][name] for name in ("baseline", "change")] == [0.75, -0.75]
    gini = rows["provider_gini"]
    assert gini["change"] == pytest.approx(1 / 3 - 1 / 6) and gini["change_low"] is None
    page = result._repr_html_()
    assert "Lorenz" in page and ">Baseline<" in page and "<c>" not in page


def test_providers_that_are_the_groups_too(market):
    result = audit(market, group="seller", provider="seller", k=2, provider_floor=0.5)
    assert "Provider floor" in repr(result) and "Lorenz" in result._repr_html_()


def test_the_command(market, cli, tmp_path):
    market.write_csv(table := tmp_path / "lists.csv")
    plain = cli("audit", table, "--provider", "seller", "-k", 2)
    assert plain.status == 0 and "Gini of providers" in plain.out and "<c>" in plain.out
    flags = "--provider seller --group seller -k 2 --max-share a=0.2 --capacity 30 --check --json"
    judged = cli("audit", table, *flags.split())
    data = json.loads(judged.out)
    verdicts = {
        (finding["metric"], finding["group"]): finding["verdict"] for finding in data["findings"]
    }
    assert (verdicts["slot_share", "a"], verdicts["capacity_used", "0"]) == ("fail", "pass")
    assert judged.status == 3
    worst = {"provider": "<c>", "items": 2, "slots": 0, "fair_slots": 20, "served": 0}
    assert data["providers"]["worst"][0] == worst
    assert data["providers"]["lorenz"]["slots"] == [0, 0, 0.5, 1]


def test_a_share_belongs_to_the_column_that_has_its_group():
    table = applicants().with_columns(
        age=pl.col("item").mod(2).replace_strict({0: "old", 1: "new"})
    )
    shares = {"min_share": {"old": 0.3, "female & old": 0.01}, "max_share": {"male": 0.2}}
    result = audit(table, group=["gender", "age"], **shares)
    judged = {
        (share.attribute, share.group): share.verdict for share in result.select("slot_share")
    }
    assert {key: verdict for key, verdict in judged.items() if verdict} == {
        ("age", "old"): "pass",
        ("gender & age", "female & old"): "pass",
        ("gender", "male"): "fail",
    }
    assert "needs at most 0.2" in result._repr_html_()
    with pytest.raises(InputError, match="one column at a time"):
        audit(table.with_columns(age="gender"), group=["gender", "age"], min_share={"male": 0.1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"group": "seller", "min_share": {"d": 0.1}}, "no group 'd'; the groups are .*'a'"),
        ({"min_share": {"a": 0.1}}, "group="),
        ({"provider_floor": 0.5}, "provider="),
        ({"max_per_provider": 1}, "provider="),
        ({"capacity": "places"}, "no column 'places'"),
        ({"provider": "owner"}, "no column 'owner'"),
        ({"by": "region"}, "no column 'region'"),
    ],
)
def test_a_target_that_cannot_be_measured_is_refused(market, arguments, message):
    with pytest.raises(InputError, match=message):
        audit(market, **arguments)


def test_a_stated_target_never_vanishes(market):
    audit_data = read_audit_data(TableReader(Roles(group="seller")).read(market, ORDER), 2)
    shares = {"a": 0.1, "nobody": 0.1}
    target = Target(k=2, min_share=shares, provider_floor=0, capacity="places")
    checks = check_target(audit_data, target, MetricSettings())
    assert {(check.metric, check.group): check.verdict for check in checks} == {
        ("slot_share", "a"): "pass",
        ("slot_share", "nobody"): "inconclusive",
        ("provider_floor", None): "inconclusive",
        ("capacity_used", None): "inconclusive",
    }
    assert Headline.of(checks, 2, "Here", None).verdict == "inconclusive"
    assert len(judge(audit_data, target, MetricSettings()).asked) == 4


def test_the_interval_of_a_share_covers():
    rng, queries = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    misses = 0
    for _ in range(40):
        # Whole lists lean one way, around a true share of 0.3.
        is_small = rng.random(120) < rng.beta(0.6, 1.4, 30)[queries]
        table = pl.DataFrame({"query": queries, "small": is_small, "score": rng.random(120)})
        share = audit(table, group="small", k=2, resamples=200).find("slot_share", "true")
        misses += not share.low <= 0.3 <= share.high
    assert misses <= 4


@pytest.mark.parametrize("has_empty_list", [False, True])
def test_users_who_are_only_in_the_test_table_move_no_figure_of_the_market(has_empty_list):
    shown = [[0, 1], [0, 2], [0, 3], [4, 5], *[[]] * has_empty_list]
    lists = pl.DataFrame({"user": range(len(shown)), "item": shown})
    test = pl.DataFrame({"user": range(10), "item": range(10)})
    users = pl.DataFrame({"user": range(10), "region": ["north", "south"] * 5})
    keywords = {"items": ITEMS, "users": users, "provider": "seller", "by": "region", "k": 2}
    keywords |= {"capacity": 3, "provider_floor": 0.1, "max_per_provider": 2, "exact": True}
    alone, tested = (audit(lists, **keywords, test=each) for each in (None, test))

    def figures(result):
        of_market = (each for each in result.findings if METRICS[each.metric].of_market)
        return {(each.metric, each.segment): (each.value, each.n) for each in of_market}

    assert figures(tested) == figures(alone)
    assert tested.find("top_item_share").value == 3 / len(shown)
