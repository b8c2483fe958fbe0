"""Audits under a stated target, and exact ones, against the re-ranker and plain counts."""

import json
import warnings
from collections import Counter

import numpy as np
import polars as pl
import pytest
from audit.tables import applicants, counts, people

from evenrank import Reranker, Target, audit
from evenrank.errors import InputError
from evenrank.metrics.of_pairs import MOST_GROUPS

K = 4
COLUMNS = {
    "score": "prediction",
    "group": "size",
    "user_group": "income",
    "category": "department",
    "provider": "seller",
}
KINDS = {
    "impact": {"min_impact": 0.9},
    "exposure": {"min_exposure": 0.9},
    "equity": {"equity": 0.1},
    "one category": {"equity": 0.05, "only_categories": ["produce"]},
    "slots": {"min_share": {"small": 0.4}, "max_share": {"large": 0.35}},
    "share of exposure": {"min_share": {"small": 0.4}, "share_of": "exposure"},
    "floor": {"provider_floor": 0.7},
    "equal floor": {"provider_floor": 0.6, "provider_shares": "equal"},
    "cap": {"max_per_provider": 1},
    "capacity": {"capacity": 14},
    "column of capacities": {"capacity": "stock"},
    "too little capacity": {"capacity": 5, "max_per_provider": 2},
    "out of reach": {"min_share": {"small": 0.99}},
    "market": {
        "provider_floor": 0.5,
        "max_per_provider": 2,
        "equity": 0.1,
        "only_categories": "produce",
    },
}


def shop(seed=0, users=80, length=12):
    """Scored candidates and their items. Large sellers' items score higher, and so does produce
    for users of high income. A few users are in a third, tiny group."""
    generator, size = np.random.default_rng(seed), 40
    items = pl.DataFrame(
        {
            "item": np.arange(size),
            "seller": [f"seller {item % 7}" for item in range(size)],
            "size": [("small", "medium", "large")[item % 3] for item in range(size)],
            "origin": [("local", "imported")[item // 3 % 2] for item in range(size)],
            "department": [("produce", "dairy", "drinks")[item // 2 % 3] for item in range(size)],
            "stock": generator.integers(8, 20, size),
        }
    )
    user = np.repeat(np.arange(users), length)
    item = np.concatenate([generator.choice(size, length, replace=False) for _ in range(users)])
    income = np.where(user < 4, "middle", np.where(user % 2, "high", "low"))
    liking = 0.6 * (item % 3) + 0.8 * (income == "high") * (item // 2 % 3 == 0)
    candidates = pl.DataFrame(
        {
            "user": user,
            "item": item,
            "income": income,
            "region": np.where(user // 2 % 2, "north", "south"),
            "prediction": liking + generator.normal(size=len(user)),
        }
    )
    return candidates, items


def reranked(target, candidates, items):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some targets are out of reach on purpose.
        model = Reranker(target=target)
        return model.fit_transform(candidates, items=items), model


def worst_figures(checks):
    """The lowest ratio, or the one figure, for each thing that is checked."""
    figures = {}
    for check in checks:
        metric, value = check["metric"], check["value"]
        if metric == "equity" and check["verdict"] == "fail" and value is None:
            value = 0.0
        elif metric == "equity" and value:
            value = min(value, 1 / value)
        group = check["group"] if metric.endswith("_share") else None
        values = figures.setdefault((metric, group, check["category"], check.get("segment")), [])
        if value is not None:
            values.append(value)
    return {key: min(values, default=None) for key, values in figures.items()}


def assert_agreement(target, candidates, items, *, has_figures=True):
    fixed, model = reranked(target, candidates, items)
    result = audit(fixed, target=target, pool=candidates, items=items, exact=True)
    verdicts = {check["verdict"] for check in model.checks_}
    assert result.verdict == min(verdicts, key=["fail", "inconclusive", "pass"].index)
    audited = worst_figures(each.to_dict() for check in result.asked for each in check.findings)
    counted = worst_figures(model.checks_)
    assert audited.keys() == counted.keys()
    defined = {key: value for key, value in counted.items() if value is not None}
    assert not has_figures or {key: audited[key] for key in defined} == pytest.approx(defined)
    return result


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("policy", "columns"),
    [
        ({}, {}),
        ({}, {"by": "region"}),
        ({"min_group_share": 0.1}, {"by": "region"}),
    ],
    ids=["overall", "segments", "small groups"],
)
def test_an_exact_audit_agrees_with_the_reranker(kind, policy, columns):
    target = Target(K, columns=COLUMNS | columns, **KINDS[kind], **policy)
    assert_agreement(target, *shop())


@pytest.mark.parametrize("kind", ["impact", "exposure", "floor"])
@pytest.mark.parametrize("whole_pool", [False, True])
@pytest.mark.parametrize("short_lists", [20, 60, 80])
def test_they_agree_on_candidates_that_look_truncated(kind, whole_pool, short_lists):
    candidates, items = shop()
    is_kept = (pl.int_range(pl.len()).over("user") < K) | (pl.col("user") >= short_lists)
    candidates = candidates.filter(is_kept).join(items, on="item")
    target = Target(K, columns=COLUMNS, whole_pool=whole_pool, **KINDS[kind])
    # Where nobody at all is passed over, an audit leaves the impact ratio undefined.
    has_figures = whole_pool or (kind, short_lists) != ("impact", 80)
    result = assert_agreement(target, candidates, None, has_figures=has_figures)
    assert whole_pool or result.verdict != "pass"


def test_they_agree_on_crossed_groups_and_show_each_column_apart():
    candidates, items = shop()
    # Most small sellers' items have no known origin, so they are in no crossed group.
    is_hidden = (pl.col("size") == "small") & (pl.col("item") > 5)
    items = items.with_columns(origin=pl.when(~is_hidden).then("origin"))
    target = Target(K, min_impact=0.9, columns=COLUMNS | {"group": ["size", "origin"]})
    result = assert_agreement(target, candidates, items)
    assert result.verdict == "inconclusive" and "could hide a miss" in result.summary
    assert {summary.worst.attribute for summary in result.asked} == {"size & origin"}
    assert result.find("impact_ratio", "small", attribute="size").verdict == "fail"


def test_they_agree_where_a_segment_keeps_only_one_group():
    candidates, items = shop()
    is_rare = (pl.col("region") == "north") & (pl.col("income") == "low") & (pl.col("user") > 8)
    candidates = candidates.filter(~is_rare, pl.col("income") != "middle")
    target = Target(K, equity=0.2, min_group_share=0.1, columns=COLUMNS | {"by": "region"})
    assert assert_agreement(target, candidates, items).verdict == "inconclusive"


def test_they_agree_though_the_target_names_people():
    target = Target(K, min_impact=0.9, columns=COLUMNS | {"person": "item"})
    assert assert_agreement(target, *shop()).data["people"] is None


def test_masked_candidates_leave_no_slot_to_fill():
    candidates, items = shop()
    is_masked = (pl.col("user") < 10) & (pl.int_range(pl.len()).over("user") >= 2)
    masked = candidates.with_columns(
        prediction=pl.when(is_masked).then(-np.inf).otherwise("prediction")
    )
    result = assert_agreement(Target(K, capacity=14, columns=COLUMNS), masked, items)
    assert (result.verdict, result.find("slots_filled").value) == ("pass", 1)


def test_exact_figures_are_plain_counts_with_no_interval():
    candidates, items = shop()
    target = Target(K, min_impact=0.9, columns=COLUMNS)
    fixed, _ = reranked(target, candidates, items)
    result = audit(fixed, target=target, pool=candidates, items=items, exact=True)
    size_of = dict(items["item", "size"].iter_rows())
    shown, offered = (Counter(map(size_of.get, table["item"])) for table in (fixed, candidates))
    rates = {size: shown[size] / offered[size] for size in offered}
    for size, rate in rates.items():
        assert result.find("impact_ratio", size).value == pytest.approx(rate / max(rates.values()))
    assert {(finding.low, finding.high) for finding in result.findings} == {(None, None)}
    assert result.summary.startswith(
        "The check passes: these very lists meet the target. The target is an impact ratio of at "
        "least 0.9."
    )
    assert result.summary.endswith("this says nothing of any other lists.")
    assert "interval" not in repr(result)
    assert "95%" not in result._repr_html_().split("</style>")[1].replace('.95%"', "")


def test_only_a_target_and_exact_add_to_the_settings():
    table, target = applicants(), Target(5, min_impact=0.2, columns={"group": "gender"})
    plain = audit(table, group="gender", k=5, min_impact=0.2)
    assert not {"target", "exact"} & plain.settings.keys() and plain.target is None
    stated = audit(table, target=target, exact=True)
    assert stated.settings == plain.settings | {"exact": True, "target": target.to_keywords()}
    assert stated.target == target


def test_the_verdict_is_about_the_target_alone():
    table, target = applicants(), Target(min_impact=0.2, columns={"group": "gender"})
    plain, stated = audit(table, group="gender", min_impact=0.2), audit(table, target=target)
    assert (plain.verdict, stated.verdict) == ("fail", "pass")
    assert stated.findings == plain.findings
    assert [check.worst.metric for check in stated.asked] == ["impact_ratio"]
    assert "would fail" in stated.summary and "no part of the verdict" in repr(stated)
    assert audit(table, target=target, min_impact=0.99).verdict == "fail"


def test_without_a_target_a_qualifier_narrows_its_own_metric():
    candidates, items = shop()
    result = audit(candidates, items=items, k=K, only_categories="dairy", **COLUMNS)
    asked = [finding for check in result.asked for finding in check.findings]
    assert {finding.category for finding in asked} == {None, "dairy"}
    assert {finding.metric for finding in asked} >= {"impact_ratio", "exposure_ratio", "equity"}
    gaps = audit(applicants(), group="gender", constraint="in_group").asked
    assert [each.worst.metric for each in gaps if "gap" in each.worst.metric] == ["in_group_gap"]


@pytest.mark.parametrize("is_stated", [False, True])
def test_a_category_that_no_row_has_cannot_pass(is_stated):
    candidates, items = shop()
    columns = {role: COLUMNS[role] for role in ("score", "user_group", "category")}
    for names, verdict in [(["dairy"], "pass"), (["dairy", "diary"], "inconclusive")]:
        stated = {"k": K, "equity": 9, "only_categories": names}
        arguments = {"target": Target(**stated)} if is_stated else stated
        result = audit(candidates, items=items, exact=True, **columns, **arguments)
        assert result.verdict == verdict
    assert "“diary”" in result.summary and any("'drinks'" in note for note in result.notes)


def test_a_gap_without_labels_is_inconclusive():
    target = Target(min_impact=0.1, tolerance=1, constraint="cross_group")
    assert audit(applicants(), target=target, group="gender").verdict == "pass"
    result = audit(applicants().drop("label"), target=target, group="gender")
    assert result.verdict == "inconclusive" and "cross-group gap" in result.summary


def test_a_gap_that_one_attribute_does_not_allow_is_inconclusive():
    table = applicants().with_columns(team=pl.col("item") % MOST_GROUPS)
    target = Target(tolerance=1, constraint="marginal")
    assert audit(table, target=target, group="gender", exact=True).verdict == "pass"
    crossed = audit(table, target=target, group=["gender", "team"], exact=True)
    assert crossed.verdict == "inconclusive" and "by gender & team is undefined" in crossed.summary


@pytest.mark.parametrize(
    ("stated", "columns", "message"),
    [
        ({}, {"group": "size"}, "state a target"),
        ({"min_impact": 0.8}, {"user_group": "income"}, "group of what is ranked"),
        ({"min_share": {"small": 0.1}}, {}, "group of what is ranked"),
        ({"equity": 0.1}, {"user_group": "income", "group": "size"}, "needs user_group= and cat"),
        ({"provider_floor": 0.1}, {"group": "size"}, "provider="),
        ({"min_share": {"tiny": 0.1}}, {"group": "size"}, "no group 'tiny'"),
        ({"min_impact": 0.8}, {"group": "colour"}, "'colour'"),
    ],
)
def test_a_target_that_cannot_be_judged_is_refused(stated, columns, message):
    candidates, items = shop()
    with pytest.raises(InputError, match=message):
        audit(candidates, target=Target(columns=columns, **stated), items=items, score="prediction")


def test_columns_that_the_target_does_not_need_may_be_absent():
    candidates, items = shop()
    columns = COLUMNS | {"label": "bought", "period": "week", "features": ["price"]}
    target = Target(K, max_per_provider=K, columns=columns)
    table = candidates.drop("income")
    assert audit(table, target=target, items=items["item", "seller"]).verdict == "pass"
    with pytest.raises(InputError, match="'income'"):
        audit(table, target=target, items=items, user_group="income")


@pytest.mark.parametrize("as_people", [False, True])
def test_decisions_are_judged_under_a_target(as_people):
    table = counts(f=(41, 100), m=(50, 100))
    columns = {"group": "sex", "selected": "hired", "provider": "agency"}
    if as_people:
        table = people(table)
    else:
        columns["count"] = "applied"
    target = Target(k=3, min_impact=0.8, columns=columns)
    assert audit(table, target=target).verdict == "inconclusive"
    result = audit(table, target=target, exact=True)
    assert (result.verdict, result.find("impact_ratio", "f").value) == ("pass", pytest.approx(0.82))
    assert "these very decisions" in result.summary and "top" not in result.summary
    missed = audit(table, target=target, exact=True, min_impact=0.821)
    assert missed.verdict == "fail" and "(0.820, which is below 0.821)" in missed.summary


@pytest.mark.parametrize(
    "stated",
    [
        {"min_exposure": 0.8},
        {"min_share": {"f": 0.2}},
        {"provider_floor": 0.5},
        {"max_per_provider": 1},
        {"capacity": 3},
        {"equity": 0.1},
        {"min_accuracy": 0.8},
    ],
    ids=lambda stated: next(iter(stated)),
)
def test_what_needs_a_top_k_is_refused_on_decisions(stated):
    target = Target(min_impact=0.5, **stated)
    with pytest.raises(InputError, match=f"{next(iter(stated))}= is about each list's top k"):
        audit(people(counts(f=(4, 9), m=(5, 9))), target=target, group="sex", selected="hired")


def test_a_filing_takes_a_target_of_impact_ratios_only():
    table, columns = counts(female=(41, 100), male=(50, 100)), {"selected": "hired"}
    arguments = {"group": "sex", "count": "applied", "layout": "nyc-ll144", "exact": True}
    result = audit(table, target=Target(min_impact=0.8, columns=columns), **arguments)
    assert result.verdict == "pass" and "interval" not in repr(result)
    with pytest.raises(InputError, match="tolerance= cannot go with"):
        audit(table, target=Target(min_impact=0.8, tolerance=0.1, columns=columns), **arguments)


def test_top_lists_pass_a_ratio_only_with_their_pool():
    candidates, items = shop()
    target = Target(K, min_impact=0.9, columns=COLUMNS)
    fixed, _ = reranked(target, candidates, items)
    alone = audit(fixed, target=target, items=items, exact=True)
    assert alone.verdict == "inconclusive" and any("pool=" in note for note in alone.notes)
    arguments = {"target": target, "items": items, "exact": True, "whole_pool": True}
    assert audit(fixed, **arguments).verdict == "inconclusive"
    vouched = audit(fixed, pool=candidates, **arguments)
    assert vouched.verdict == "pass" and "vouched for" in vouched.summary
    assert not any("pool=" in note for note in vouched.notes)


def test_the_candidates_of_other_lists_are_refused():
    candidates, items = shop()
    target = Target(K, min_impact=0.9, columns=COLUMNS)
    fixed, _ = reranked(target, candidates, items)
    other = shop(seed=1)[0]
    strays = fixed.join(other, on=["user", "item"], how="anti").height
    with pytest.raises(InputError, match=f"the pool lacks {strays} listed rows"):
        audit(fixed, target=target, pool=other, items=items, exact=True)


def test_weighted_clicks_cannot_be_counted_exactly():
    log = applicants().with_columns(shown=pl.col("score").rank("ordinal").over("query"))
    with pytest.raises(InputError, match="are estimates"):
        audit(log, group="gender", position="shown", propensity="estimate", exact=True)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'min_impcat'"):
        audit(applicants(), group="gender", min_impcat=0.8)


class TestOrder:
    """The re-ranker's output keeps the column that ordered the candidates, beside its new rank."""

    @pytest.fixture(params=["score", "rank"])
    def case(self, request):
        candidates, items = shop()
        place = pl.col("prediction").rank("ordinal", descending=True).over("user")
        candidates = candidates.with_columns(place=place).join(items["item", "size"], on="item")
        order = {"score": "prediction"} if request.param == "score" else {"rank": "place"}
        target = Target(K, min_exposure=0.99, columns={"group": "size", **order})
        return target, candidates, reranked(target, candidates, None)[0]

    @staticmethod
    def exposure_share(lists):
        weights = 1 / np.log2(1 + lists["rank"].to_numpy())
        return weights[(lists["size"] == "small").to_numpy()].sum() / weights.sum()

    @pytest.mark.parametrize("has_pool", [False, True])
    def test_it_is_read_as_it_was_written(self, case, has_pool):
        target, candidates, fixed = case
        shuffled = fixed.select(reversed(fixed.columns)).sample(fraction=1, shuffle=True, seed=0)
        share = {"min_share": {"small": 0}, "share_of": "exposure"}
        result = audit(shuffled, target=target, pool=candidates if has_pool else None, **share)
        assert result.data["columns"]["rank"] == "rank"
        found = result.find("exposure_share", "small").value
        assert found == pytest.approx(self.exposure_share(fixed))

    def test_a_baseline_is_read_by_its_own_columns(self, case):
        target, candidates, fixed = case
        result = audit(fixed, target=target, baseline=candidates, exact=True, whole_pool=True)
        assert (result.verdict, result.baseline.verdict) == ("pass", "fail")
        swapped = audit(candidates, target=target, baseline=fixed, exact=True, whole_pool=True)
        assert (swapped.verdict, swapped.baseline.verdict) == ("fail", "pass")

    def test_the_old_column_may_have_been_dropped(self, case):
        target, candidates, fixed = case
        lists = fixed["user", "item", "rank"]
        assert audit(lists, target=target, pool=candidates, exact=True).verdict == "pass"

    def test_long_lists_with_two_orders_are_refused_until_one_is_named(self, case):
        target, candidates, _ = case
        table = candidates.with_columns(rank=13 - pl.col("place")).select(
            "rank", pl.exclude("rank")
        )
        with pytest.raises(InputError, match=r"order the lists differently.*rank='rank'"):
            audit(table, target=target)
        by_score = audit(table, target=target, score="prediction", whole_pool=True)
        expected = audit(candidates, target=target, whole_pool=True)
        assert by_score.select("exposure_ratio") == expected.select("exposure_ratio")
        assert audit(table, target=target, rank="rank").data["columns"]["rank"] == "rank"

    def test_a_rank_that_agrees_is_no_rival(self, case):
        target, candidates, _ = case
        assert audit(candidates.with_columns(rank="place"), target=target).verdict == "fail"

    def test_the_old_order_is_not_judged_by_a_keyword_or_a_position(self, case):
        target, candidates, fixed = case
        with pytest.raises(InputError, match="drop column 'rank'"):
            audit(fixed, target=target, pool=candidates, score="prediction")
        with pytest.raises(InputError, match="name it with position="):
            audit(fixed, target=target.replace(position="place"), pool=candidates)


def test_the_command_checks_what_rerank_wrote(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    candidates, items = shop()
    candidates.write_csv("candidates.csv")
    items.write_csv("items.csv")
    target = Target(K, columns=COLUMNS, **KINDS["market"])
    target.save("target.toml")
    shared = ["--target", "target.toml", "--items", "items.csv"]
    assert cli("rerank", "candidates.csv", *shared, "-o", "fixed.csv").status == 0
    checking = [*shared, "--exact", "--strict"]
    run = cli("audit", "fixed.csv", "--pool", "candidates.csv", *checking, "--json")
    printed = json.loads(run.out)
    assert (run.status, printed["verdict"]) == (0, "pass")
    assert Target.from_keywords(printed["settings"]["target"]) == target
    assert "of parity in “produce”" in printed["summary"]
    assert cli("audit", "candidates.csv", *checking).status == 3
    assert cli("audit", "fixed.csv", *checking, "--max-per-provider", 1).status == 3
    overwriting = cli("audit", "fixed.csv", *checking, "--report", "target.toml")
    assert overwriting.status == 2 and Target.load("target.toml") == target
