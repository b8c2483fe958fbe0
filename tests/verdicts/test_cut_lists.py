"""Lists cut a little below their top k, and short lists among whole ones, in every job."""

import numpy as np
import polars as pl
import pytest

from evenrank import FairObjective, FairRanker, Reranker, Target, audit, load, monitor
from tests.verdicts.shop import lowest_ratio, searches, top

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
AS_IF_CUT = "end at 8, as if cut there"
RATIO = {"k": 4, "min_impact": 0.8}


@pytest.fixture(scope="module")
def pool():
    return searches([60] * 900, gap=0.35)


@pytest.fixture(scope="module")
def log(pool):
    """Each top 8. Its own top 4 looks even, and that of the pool is not."""
    logged = top(pool, 8)
    assert lowest_ratio(top(pool, 4), pool) < 0.6 < 0.85 < lowest_ratio(top(pool, 4), logged)
    return logged


def notes(checks):
    return " ".join(str(check["note"]) for check in checks)


def impact(table, **keywords):
    return audit(table, group="seller", **RATIO | keywords).find("impact_ratio", "new")


@pytest.mark.parametrize("order", [{}, {"score": "score"}, {"position": "rank"}, {"exact": True}])
def test_an_audit_needs_the_pool_or_the_users_word(pool, log, order):
    assert AS_IF_CUT in impact(log, **order).note
    assert impact(log, whole_pool=True, **order).verdict == "pass"
    with_pool = impact(log, pool=pool, **order)
    assert with_pool.value == pytest.approx(lowest_ratio(top(pool, 4), pool))


def test_short_lists_and_dropped_rows_do_not_hide_the_cut(log):
    shorter = log.filter((pl.col("query") % 4 > 0) | (pl.col("rank") <= 5 + pl.col("query") % 3))
    assert AS_IF_CUT in impact(shorter, min_impact=0.5).note
    dropped = log.filter((pl.col("rank") != 6) | (pl.col("query") % 2 == 0))
    assert AS_IF_CUT in impact(dropped, min_impact=0.5).note


def test_ordinary_pools_pass():
    equal, many = searches([8] * 900), searches(np.random.default_rng(0).integers(6, 13, 900))
    unshown = equal.with_columns(rank=pl.when(pl.col("rank") <= 6).then("rank")).drop("score")
    graded = equal.with_columns(rank=pl.col("item") % 3)
    for table in equal.drop("rank"), many, searches([13] * 900), unshown:
        assert impact(table).verdict == "pass"
        assert Reranker(**RATIO).fit(table, group="seller").satisfied_
    assert impact(graded, score="score").verdict == "pass"


def test_a_baseline_shows_the_pool_only_if_it_is_not_cut_too(pool, log):
    assert AS_IF_CUT in impact(top(log, 4), baseline=log).note
    assert impact(log, baseline=pool, min_impact=0.3).verdict == "pass"


def test_one_segment_can_be_cut(pool):
    is_app = pl.col("query") % 3 == 0
    table = pool.filter(~is_app | (pl.col("rank") <= 8)).with_columns(app=is_app)
    keywords = {"group": "seller", "by": "app"}
    audited = audit(table, k=4, min_impact=0.3, **keywords)
    assert audited.find("impact_ratio", "new", segment="false").verdict == "pass"
    assert AS_IF_CUT in audited.find("impact_ratio", "new", segment="true").note
    checks = Reranker(k=4, min_impact=0.3).fit(table, **keywords).checks_
    assert [check["segment"] for check in checks if check["verdict"] != "pass"] == ["true"]


def test_a_floor_needs_a_catalogue(log):
    table = log.with_columns(shop=pl.col("item") % 5)
    target = Target(k=4, provider_floor=0.5, columns={"provider": "shop"})
    assert "hides the providers" in notes(Reranker(target=target).fit(table).checks_)
    assert audit(table, target=target).verdict == "inconclusive"
    items = table.select("item", "shop")
    assert Reranker(target=target).fit(table, items=items).satisfied_
    assert audit(table, target=target, items=items).verdict == "pass"


def test_the_monitor_names_the_blind_spot(pool, log):
    def blind_spots(table, **keywords):
        table = table.with_columns(week=pl.col("query") // 300)
        result = monitor(table, period="week", group="seller", **RATIO, **keywords)
        return " ".join(result.blind_spots)

    assert AS_IF_CUT in blind_spots(log)
    assert AS_IF_CUT not in blind_spots(log, whole_pool=True)
    assert AS_IF_CUT not in blind_spots(log, pool=pool.with_columns(week=pl.col("query") // 300))


@pytest.mark.parametrize("confidence", [None, 0.9])
def test_the_reranker_and_its_certificate(log, tmp_path, confidence):
    model = Reranker(**RATIO, confidence=confidence).fit(log, group="seller")
    model.save(tmp_path / "model")
    assert AS_IF_CUT in notes(load(tmp_path / "model").checks_[-1:])
    assert not model.satisfied_
    assert model.set_params(whole_pool=True).fit(log, group="seller").satisfied_


def test_an_exact_audit_agrees_with_the_reranker(log):
    target = Target(**RATIO, columns={"group": "seller"})
    fixed = Reranker(target=target).fit_transform(log)
    assert audit(fixed, target=target, pool=log, exact=True).verdict == "inconclusive"
    assert audit(fixed, target=target, pool=log, exact=True, whole_pool=True).verdict == "pass"


def test_a_rerankers_output_is_no_pool_at_any_length(pool):
    written = Reranker(k=20, min_impact=0.95).fit_transform(pool, group="seller")
    assert "end at 20" in notes(Reranker(**RATIO).fit(written, group="seller").checks_)
    assert "end at 20" in impact(written, min_impact=0.5).note


def test_commands_take_whole_pool(run, log):
    rerank = "rerank t.csv --group seller -k 4 --min-impact 0.8 -o out.csv"
    for command in rerank, f"{rerank} --live --settle 100":
        refused = run(command, t=log)
        assert refused.status == 3
        assert "--whole-pool" in refused.out + refused.err
        assert run(f"{command} --whole-pool").status == 0
    Reranker(k=4, min_impact=0.5).fit(log.drop("rank"), group="seller").save("offsets")
    apply = "rerank t.csv --offsets offsets -o out.csv"
    assert AS_IF_CUT in " ".join(run(apply).out.split())
    assert "meet the target" in " ".join(run(f"{apply} --whole-pool").out.split())


def test_live_totals_show_lists_of_one_length(log):
    def live(table, whole_pool=None, **columns):
        model = Reranker(**RATIO, whole_pool=whole_pool).live(100, group="seller", **columns)
        model.transform(table)
        return model

    assert AS_IF_CUT in notes(live(log.drop("score")).checks_)
    assert AS_IF_CUT in notes(live(log, rank="rank").checks_)
    assert live(log.drop("score"), whole_pool=True).satisfied_
    assert live(log.drop("rank")).satisfied_
    assert live(searches(np.random.default_rng(0).integers(6, 13, 901)).drop("score")).satisfied_


class TestRankers:
    @pytest.fixture(scope="class")
    def labelled(self):
        table = searches([8] * 500)
        noise = np.random.default_rng(1).normal(size=table.height)
        return table.rename({"score": "skill"}).with_columns(label=pl.col("skill") + noise > 0)

    @pytest.mark.parametrize("confidence", [None, 0.9])
    def test_a_table(self, labelled, confidence):
        model = FairRanker(k=4, min_impact=0.7, confidence=confidence)
        assert AS_IF_CUT in notes(model.fit(labelled, "label", group="seller").checks_)
        assert model.fit(labelled.drop("rank"), "label", group="seller").satisfied_
        assert model.set_params(whole_pool=True).fit(labelled, "label", group="seller").satisfied_

    def test_arrays(self, labelled):
        columns = {"query": labelled["query"], "group": labelled["seller"]}
        model = FairRanker(k=4, min_impact=0.7)
        model.fit(labelled.select("skill", "rank"), labelled["label"], **columns)
        assert AS_IF_CUT in notes(model.checks_)
        FairObjective(labelled["label"], k=4, min_impact=0.7, whole_pool=True, **columns)

    def test_the_command(self, run, labelled):
        command = "train ranker t.csv --group seller -k 4 --min-impact 0.7 -o model"
        assert run(command, t=labelled).status == 3
        assert run(f"{command} --whole-pool").status == 0


class TestShortListsAmongWholeOnes:
    """Of 700 lists, 300 have 1 to 4 rows: they pass nobody over, and hold a third of the places."""

    @pytest.fixture(scope="class")
    def table(self):
        sizes = np.append(np.random.default_rng(2).integers(1, 5, 300), [20] * 400)
        return searches(sizes, gap=0.7).drop("rank")

    @staticmethod
    def in_whole_lists(chosen, table):
        return lowest_ratio(*(part.filter(pl.col("query") >= 300) for part in (chosen, table)))

    def test_the_reranker_meets_the_ratio_in_the_whole_ones_too(self, table):
        target = Target(**RATIO, columns={"group": "seller"})
        model = Reranker(target=target)
        fixed = model.fit_transform(table)
        assert model.satisfied_
        assert min(lowest_ratio(fixed, table), self.in_whole_lists(fixed, table)) >= 0.8
        assert self.in_whole_lists(model.transform(table), table) == pytest.approx(0.8, abs=0.02)
        assert audit(fixed, target=target, pool=table, exact=True).verdict == "pass"

        vouched = Reranker(target=target, whole_pool=True).fit_transform(table)
        assert self.in_whole_lists(vouched, table) < 0.78
        assert audit(vouched, target=target, pool=table, exact=True).verdict == "inconclusive"

    def test_where_both_cannot_hold_all_the_lists_meet_it_and_do_not_pass(self, table):
        skewed = table.with_columns(
            seller=pl.when(pl.col("query") < 300).then(pl.lit("old")).otherwise("seller")
        )
        model = Reranker(k=4, min_impact=0.95)
        fixed = model.fit_transform(skewed, group="seller")
        assert self.in_whole_lists(fixed, skewed) < 0.95 <= lowest_ratio(fixed, skewed)
        assert model.checks_[0]["verdict"] == "inconclusive"

    def test_certified_offsets_hold_in_the_whole_ones(self, table):
        model = Reranker(k=4, min_impact=0.6, confidence=0.99).fit(table, group="seller")
        assert model.certified_
        new = searches([20] * 3000, gap=0.7, seed=5).drop("rank")
        assert lowest_ratio(model.transform(new), new) >= 0.6

    def test_live_totals_do_not_pass_on_the_short_ones(self, table):
        order = pl.col("query") * 37 % 700
        for whole_pool in None, True:
            live = Reranker(**RATIO, whole_pool=whole_pool).live(100, group="seller")
            chosen = live.transform(table.sort(order, maintain_order=True))
            assert self.in_whole_lists(chosen, table) < 0.8 <= lowest_ratio(chosen, table)
            assert live.satisfied_ == bool(whole_pool)
