"""Under a target, that target alone is watched, with its policy and in its segments."""

import json
from dataclasses import dataclass

import polars as pl
import pytest
from monitor.logs import K, evidence, make_log, simulation, top_only, watch, with_everything

from evenrank import Reranker, Target, audit, monitor
from evenrank.auditing.monitor.plan import Plan
from evenrank.auditing.monitor.result import check_key
from evenrank.errors import InputError
from evenrank.fairness.constraints import ProviderCap

COLUMNS = {"period": "week", "group": "sex", "user_group": "age", "category": "genre"}
BIASED = with_everything(make_log([2] * 3, 100))


def under(log, **keywords):
    return monitor(log, target=Target(k=K, columns=COLUMNS, **keywords))


def worst_in_audit(log, metric, **keywords):
    """By attribute and segment, the worst value that an audit judges."""
    values = {}
    for found in audit(log, k=K, resamples=50, checks=metric, **keywords).findings:
        if found.metric == metric and found.verdict and found.value is not None:
            values.setdefault((metric, found.attribute, found.segment), []).append(found.value)
    return {key: (max if "gap" in metric else min)(found) for key, found in values.items()}


def latest(result):
    return {check_key(reading): reading.value for reading in result.periods[-1].readings}


@pytest.mark.parametrize(
    ("keywords", "metrics"),
    [
        ({"min_impact": 0.01}, ["impact_ratio"]),
        ({"min_impact": 0.01, "checks": "scoring_impact_ratio"}, ["scoring_impact_ratio"]),
        ({"equity": 0.3, "min_accuracy": 0.5}, ["ndcg_ratio", "equity"]),
        ({"tolerance": 0.3, "constraint": "in_group"}, ["in_group_gap"]),
        ({"tolerance": 0.3, "constraint": "user_group"}, ["user_group_gap"]),
    ],
)
def test_no_default_threshold_raises_an_alarm(keywords, metrics):
    result = under(BIASED, **keywords)
    assert sorted(check.metric for check in result.checks) == sorted(metrics)
    assert (result.status, result.blind_spots) == ("no alarm", ())


def test_only_the_named_categories_are_watched():
    is_harmed = (pl.col("genre") == "farce") & (pl.col("age") == "old")
    log = with_everything(make_log([0] * 3, 200)).with_columns(pl.col("score") - 2 * is_harmed)
    assert under(log, equity=0.5).causes[0].category == "farce"
    quiet = under(log, equity=0.5, only_categories=["War"])
    assert (quiet.alarm, set(quiet.to_frame()["category"])) == (None, {"war"})
    plain = monitor(log, k=K, **COLUMNS, equity=0.5, only_categories="war")
    assert (plain.alarm, set(plain.to_frame()["category"])) == (None, {None, "war"})
    assert (
        "no candidate is in 'noir'" in under(log, equity=1, only_categories=["war", "noir"]).summary
    )


def test_what_the_target_names_is_a_blind_spot_or_a_refusal():
    unlabelled = under(BIASED.drop("label"), min_impact=0.01, min_accuracy=0.8)
    assert "NDCG" in unlabelled.blind_spots[0]
    with pytest.raises(InputError, match="needs user_group= and category="):
        monitor(BIASED, target=Target(equity=0.1), period="week", group="sex")
    with pytest.raises(InputError, match="state a target"):
        monitor(BIASED, target=Target(), period="week", group="sex")
    with pytest.raises(InputError, match="item="):
        watch(BIASED.drop("item"), capacity=3)
    with pytest.raises(TypeError, match="unexpected keyword argument 'baseline'"):
        watch(BIASED, baseline=BIASED)


def test_a_kind_of_constraint_that_has_no_test_is_refused():
    @dataclass(frozen=True, kw_only=True)
    class Stranger(ProviderCap):
        pass

    target = Target(max_per_provider=1)
    vars(target)["constraints"] += (Stranger(max_per_provider=2),)
    with pytest.raises(InputError, match="no sequential test"):
        Plan.of(target)


def test_a_file_drives_the_command_and_flags_override_it(cli, tmp_path):
    BIASED.write_csv(log := tmp_path / "log.csv")
    Target(k=K, min_impact=0.8, columns=COLUMNS).save(target := tmp_path / "target.toml")
    ran = cli("monitor", log, "--target", target, "--check", "--json")
    assert ran.status == 3
    assert json.loads(ran.out)["causes"] == monitor(log, target=target).to_dict()["causes"]
    assert cli("monitor", log, "--target", target, "--strict", "--min-impact", 0.01).status == 0


THREE = make_log([0] * 3, 300, shares=(0.47, 0.5, 0.03))


def with_x_moved(by):
    return with_everything(THREE).with_columns(pl.col("score") + by * (pl.col("sex") == "x"))


@pytest.mark.parametrize("metric", ["impact_ratio", "parity_gap"])
@pytest.mark.parametrize("by", [-3, 3])
def test_a_small_group_can_be_set_aside(metric, by):
    log, asked = with_x_moved(by), {"min_group_share": 0.05, "tolerance": 0.2}
    assert watch(log, checks=metric, tolerance=0.2).alarm is not None
    result = watch(log, checks=metric, **asked)
    assert (result.status, result.blind_spots) == ("no alarm", ())
    assert "Set aside, as under 5% of those whose sex is known: 'x'." in result.notes
    expected = worst_in_audit(log.filter(week=3), metric, group="sex", **asked)
    assert latest(result) == pytest.approx(expected)


def test_a_share_is_watched_however_small_its_group():
    result = under(with_x_moved(-3), min_share={"x": 0.03}, min_group_share=0.05)
    assert result.causes[0].group == "x"


def test_setting_all_but_one_group_aside_is_a_blind_spot():
    result = watch(make_log([2, 2], shares=(0.1, 0.9)), min_group_share=0.2)
    assert (result.status, "fewer than two groups" in result.summary) == ("not watched", True)


def test_ratios_are_against_the_reference():
    log = with_x_moved(3)
    result = under(log, min_impact=0.8, reference="m")
    assert result.status == "no alarm"
    expected = worst_in_audit(log.filter(week=3), "impact_ratio", group="sex", reference="m")
    assert latest(result) == pytest.approx(expected)
    assert under(log, min_impact=0.8, reference="x").causes[0].versus == "x"


def test_a_reference_that_has_not_come_yet_is_a_blind_spot():
    log = with_x_moved(0).filter((pl.col("week") == 3) | (pl.col("sex") != "x"))
    result = watch(log, checks="impact_ratio", reference="x", skip_last=True)
    assert (result.status, "anything of 'x'" in result.summary) == ("not watched", True)


def test_the_user_can_vouch_for_short_lists():
    log, is_short = make_log([0, 0]), pl.col("query") < 30
    log = pl.concat([top_only(log.filter(is_short)), log.filter(~is_short)])
    assert watch(log).blind_spots
    assert not watch(log, whole_pool=True).blind_spots


def opposite_biases(segment):
    """Women trail in the east and lead in the west, which evens out."""
    log = with_everything(make_log([0] * 4, 200)).with_columns(
        region=pl.when(segment % 2 == 0).then(pl.lit("east")).otherwise(pl.lit("west"))
    )
    shift = pl.when(pl.col("region") == "east").then(-0.7).otherwise(0.7)
    return log.with_columns(pl.col("score") + shift * (pl.col("sex") == "f"))


@pytest.mark.parametrize("segment", [pl.col("query"), pl.col("item")], ids=["lists", "rows"])
@pytest.mark.parametrize("metric", ["impact_ratio", "exposure_ratio", "parity_gap"])
def test_each_segment_has_the_audits_figures_and_its_own_alarm(metric, segment):
    log, asked = opposite_biases(segment), {"checks": metric, "tolerance": 0.15}
    assert watch(log, **asked).alarm is None
    result = watch(log, by="region", **asked)
    expected = worst_in_audit(log.filter(week=4), metric, group="sex", by="region")
    assert latest(result) == pytest.approx(expected)
    causes = {cause["segment"]: cause for cause in result.to_dict()["causes"]}
    assert causes.keys() == {"east", "west"}
    assert "in segment “east”" in causes["east"]["sentence"]
    assert result.to_frame()["segment"].to_list() == [None, "east", "west"] * 4


def test_segments_share_the_false_alarm_rate():
    log = opposite_biases(pl.col("query"))
    parts = [log, log.filter(region="east"), log.filter(region="west")]
    alone = [evidence(watch(part, checks="impact_ratio")) for part in parts]
    expected = [
        max(whole / 2, east / 8, west / 8) for whole, east, west in zip(*alone, strict=True)
    ]
    assert evidence(watch(log, by="region", checks="impact_ratio")) == pytest.approx(expected)


def test_a_later_segment_leaves_the_past_as_it_was():
    log, is_late = opposite_biases(pl.col("query")), pl.col("week") > 2
    log = log.with_columns(
        region=pl.when(is_late & (pl.col("query") < 50)).then(pl.lit("alps")).otherwise("region")
    )
    assert watch(log, by="region").periods[:2] == watch(log.filter(~is_late), by="region").periods


def test_a_segment_that_cannot_be_watched_is_named():
    log, regions = make_log([0] * 3, 100), pl.Series(["tiny"] * 3 + ["men"] * 37 + ["rest"] * 60)
    log = log.with_columns(region=regions.gather(log["query"]))
    log = log.filter((pl.col("region") != "men") | (pl.col("sex") == "m"))
    said = " ".join(watch(log, by="region", checks="impact_ratio").blind_spots)
    assert "In segment 'tiny': there are too few lists: 9" in said
    assert "In segment 'men': by sex, group 'f' has no candidates" in said
    assert "rest" not in said


@pytest.mark.parametrize("by_row", [False, True])
def test_segments_on_the_bound_seldom_raise_an_alarm(by_row):
    logs = (simulation.segment_log([0.8] * 12, run, 4, 25, by_row) for run in range(8))
    assert sum(simulation.watch_segments(log).alarm is not None for log in logs) <= 1


def test_a_slip_in_one_segment_of_many_is_caught():
    result = simulation.watch_segments(simulation.segment_log([0.95] * 3 + [0.4] * 6, 0))
    assert (result.causes[0].segment, result.causes[0].since) == ("0", 3)


def test_a_reranked_log_is_ordered_by_its_new_ranks():
    target = Target(k=K, min_exposure=0.9, columns={"group": "sex", "score": "score"})
    pool = make_log([1.5] * 3, 100).with_columns(query=pl.col("query") + 100 * pl.col("week"))
    lists = Reranker(target=target).fit_transform(pool)
    assert monitor(pool, target=target, period="week").status == "alarm"
    result = monitor(lists, target=target, period="week", pool=pool)
    assert (result.status, result.blind_spots) == ("no alarm", ())
    assert latest(result) == latest(
        monitor(lists.drop("score"), target=target, period="week", pool=pool)
    )


def test_the_log_need_not_have_columns_that_the_target_does_not_need():
    target = Target(k=K, min_impact=0.8, columns=COLUMNS | {"provider": "seller", "label": "y"})
    assert monitor(make_log([2, 2]), target=target).alarm == 1


def test_the_tail_of_a_reranked_list_is_not_its_pool():
    columns = {"group": "sex", "period": "week"}
    target = Target(k=K, min_impact=0.5, whole_pool=True, columns=columns)
    pool = make_log([0] * 3, 100).with_columns(query=pl.col("query") + 100 * pl.col("week"))
    lists = Reranker(target=target).fit_transform(pool)
    result = monitor(lists, target=target, k=K - 1)
    assert (result.status, "pool=" in result.summary) == ("not watched", True)
    assert monitor(lists, target=target, k=K - 1, pool=pool).blind_spots == ()
