"""The cost of a fix, against a plain count of the lists that it wrote."""

import json
import math
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
import pytest

from evenrank import BalancedSLIM, Reranker, Target, evaluate, load
from evenrank.data.candidates import Candidates
from evenrank.errors import DataWarning, InputError
from evenrank.models.reranker.cost import accounting
from evenrank.models.reranker.cost.ledger import Ledger
from evenrank.models.reranker.cost.plain_top import PlainTop
from evenrank.report.cost import cost_text

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

K = 4
COLUMNS = {"group": "size", "user_group": "sex", "provider": "seller"}
FLAGS = ["--group", "size", "--user-group", "sex", "--provider", "seller", "-k", K]
TARGETS = [
    {"min_impact": 0.9},
    {"min_exposure": 0.9},
    {"provider_floor": 0.6},
    {"max_per_provider": 1},
    {"capacity": 7},
    {"min_impact": 0.9, "max_per_provider": 2},
]
FIGURES = ["lists", "slots", "rows_changed", "most_changed", "slots_emptied", "lists_over_half"]


@cache
def offers(seed=0, users=40):
    """Lists of 2 to 12 rows, in which the sellers with low numbers score higher."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        for item in rng.choice(24, rng.integers(2, 13), replace=False).tolist():
            rows.append(
                {
                    "user": f"u{user}",
                    "item": item,
                    "score": rng.normal() - item % 6 / 2,
                    "seller": f"s{item % 6}",
                    "size": "large" if item % 6 < 3 else "small",
                    "sex": ["f", "m", None][user % 3],
                }
            )
    return pl.DataFrame(rows)


def past(users=40):
    """User n has n // 2 items, so two users have no history."""
    rows = [(f"u{user}", 100 + item) for user in range(users) for item in range(user // 2)]
    return pl.DataFrame(rows, ["user", "item"], orient="row")


def by_user(table, order):
    lists = {}
    for row in sorted(table.to_dicts(), key=order):
        lists.setdefault(row["user"], []).append(row)
    return lists


def counted(table, fixed, users=None, by_position=False, relevant=None):
    """The figures of `CostTotals` for these users, by their definitions."""
    pools = by_user(table.filter(pl.col("score") > -math.inf), lambda row: -row["score"])
    shown = by_user(fixed, lambda row: row["rank"])
    discounts = [1 / math.log2(rank + 2) for rank in range(K)]
    weights = discounts if by_position else [1] * K
    totals, changes, given_up, gap, ndcgs = Counter(), [], 0, 0, []
    for user in pools if users is None else users:
        pool, new = pools[user], shown.get(user, [])
        old = pool[:K]
        kept = len({row["item"] for row in old} & {row["item"] for row in new})
        changes.append(len(new) - kept)
        totals.update(
            lists=1,
            slots=len(old),
            slots_emptied=len(old) - len(new),
            lists_over_half=kept < len(old) / 2,
        )
        average = fmean(row["score"] for row in pool)
        for place, row in enumerate(old):
            now = new[place] if place < len(new) else pool[-1]
            given_up += weights[place] * (row["score"] - now["score"])
            gap += weights[place] * (row["score"] - average)
        if liked := (relevant or {}).get(user):
            hits = ([row["item"] in liked for row in rows] for rows in (old, new))
            ideal = sum(discounts[: len(liked)])
            ndcgs.append([np.dot(each, discounts[: len(each)]) / ideal for each in hits])
    before, after = np.mean(ndcgs, axis=0) if ndcgs else (None, None)
    return {
        **totals,
        "rows_changed": sum(changes),
        "most_changed": max(changes),
        "loss": given_up / gap,
        "ndcg_before": before,
        "ndcg_after": after,
    }


def assert_has(record, expected):
    assert {name: record[name] for name in expected} == pytest.approx(expected)


def fitted(table, target, **arguments):
    model = Reranker(k=K, **target)
    return model, model.fit_transform(table, **COLUMNS, **arguments)


def totals_of(cost):
    return {name: cost[name] for name in [*FIGURES, "loss"]}


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_the_cost_is_a_plain_count_overall_by_user_group_and_by_activity(target):
    table = offers().with_columns(
        score=pl.when(pl.int_range(pl.len()) % 11 == 5).then(-math.inf).otherwise("score")
    )
    model, fixed = fitted(table, target, history=past())
    cost, by_position = model.cost_, "min_exposure" in target
    assert_has(cost, counted(table, fixed, by_position=by_position))
    assert cost["loss"] > 0 and not cost["by_top_score"]
    assert [row["group"] for row in cost["by_user_group"]] == ["f", "m", None]
    for first, row in enumerate(cost["by_user_group"]):
        users = [f"u{user}" for user in range(first, 40, 3)]
        assert_has(row, counted(table, fixed, users, by_position))
    assert [row["fifth"] for row in cost["by_activity"]] == [1, 2, 3, 4, 5]
    for at, row in enumerate(cost["by_activity"]):
        users = [f"u{user}" for user in range(8 * at, 8 * at + 8)]
        assert_has(row, counted(table, fixed, users, by_position))


def test_providers_and_fifths_by_top_score_need_no_target_of_their_own():
    table = offers()
    model, fixed = fitted(table, {"min_impact": 0.9})
    pools = by_user(table, lambda row: -row["score"])
    before = Counter(row["seller"] for pool in pools.values() for row in pool[:K])
    after = Counter(fixed["seller"])
    for key, sign in [("gaining_providers", 1), ("losing_providers", -1)]:
        gains = sorted((sign * (before[name] - after[name]), name) for name in before | after)
        assert model.cost_[key] == [
            {"provider": name, "before": before[name], "after": after[name]}
            for gain, name in gains
            if gain < 0
        ]
    weakest = sorted(pools, key=lambda user: pools[user][0]["score"])[:8]
    assert_has(model.cost_["by_top_score"][0], counted(table, fixed, weakest))
    assert not model.cost_["by_activity"]


@pytest.mark.parametrize("seed", range(len(TARGETS)))
def test_shifting_scaling_turning_and_shuffling_the_scores_change_no_cost(seed):
    table, target, score = offers(seed), TARGETS[seed], pl.col("score")
    expected = totals_of(fitted(table, target)[0].cost_)
    of_list = pl.col("user").str.slice(1).cast(int) * 37 - 500
    for changed in (score + of_list, score * 1e6 ** (-1) ** seed):
        assert_has(fitted(table.with_columns(changed), target)[0].cost_, expected)
    turned = table.with_columns(-score).sample(fraction=1, shuffle=True, seed=seed)
    assert_has(fitted(turned, target, lower_is_better=True)[0].cost_, expected)


@pytest.mark.parametrize("pin", [1e4, 1e9])
def test_a_pinned_row_counts_as_the_nearest_one_that_is_not(pin):
    table = offers().filter(pl.len().over("user") > 6)
    ordinary = table.filter(pl.int_range(pl.len()).over("user") > 1)
    ends = ordinary.group_by("user").agg(top=pl.max("score"), foot=pl.min("score"))
    place = pl.int_range(pl.len()).over("user")

    def pinned(top, foot):
        score = pl.when(place == 0).then(top).when(place == 1).then(foot).otherwise("score")
        return table.join(ends, "user", maintain_order="left").with_columns(score=score)

    model, fixed = fitted(pinned(pin, -pin), {"min_impact": 0.8})
    level = pinned(pl.col("top") + 1e-9, pl.col("foot") - 1e-9)
    fixed = fixed.select("user", "item", "rank").join(level, ["user", "item"])
    assert_has(model.cost_, counted(level, fixed))
    assert len(model.cost_["by_top_score"]) == 5


SKEWED = {
    "lognormal": lambda rng, users: rng.lognormal(0, 4, len(users)),
    "chance times price": lambda rng, users: (
        rng.beta(0.3, 9, len(users)) * rng.lognormal(5, 3, len(users))
    ),
    "a few heavy users": lambda rng, users: rng.random(len(users)) * 1e9 ** (users % 8 == 0),
    "grades with noise": lambda rng, users: (
        rng.integers(0, 9, len(users)) + rng.random(len(users)) / 1e9
    ),
}


@pytest.mark.parametrize("kind", SKEWED)
def test_real_steps_count_in_full_however_uneven_and_in_any_unit(kind):
    users = offers()["user"].str.slice(1).cast(int).to_numpy()
    for unit in (1e-6, 1e3):
        table = offers().with_columns(score=unit * SKEWED[kind](np.random.default_rng(1), users))
        model, fixed = fitted(table, {"max_per_provider": 1})
        assert_has(model.cost_, counted(table, fixed))
        pools = by_user(table, lambda row: -row["score"])
        weakest = sorted(pools, key=lambda user: pools[user][0]["score"])[:8]
        assert_has(model.cost_["by_top_score"][0], counted(table, fixed, weakest))


@pytest.mark.parametrize("unit", [1e-12, 1, 1e6])
def test_pins_of_several_sizes_are_found_in_any_unit(unit):
    scores = np.array([1e9, 1e5, 6, 4, 3, 2, 1, -1e9 + 1, -1e9]) * unit
    # They count as 6, 6, 6, 4, 3, 2, 1, 1 and 0.
    assert cost_of(scores, [0, 4]).loss == pytest.approx(3 / (12 - 2 * 29 / 9))


def test_ranks_count_as_scores_and_give_no_fifths():
    ranks = pl.col("score").rank(descending=True).over("user")
    table = offers().with_columns(score=-ranks)
    model, fixed = fitted(table.with_columns(rank=-pl.col("score")).drop("score"), TARGETS[0])
    assert_has(model.cost_, counted(table, fixed.with_columns(score=-pl.col("original_rank"))))
    assert model.cost_["by_top_score"] == []


def test_with_no_gap_the_loss_is_undefined_and_the_rows_are_still_counted(cli, tmp_path):
    tied = fitted(offers().with_columns(score=0.1), {"max_per_provider": 1})[0].cost_
    assert tied["loss"] is None and tied["rows_changed"] > 0
    offers().filter(pl.int_range(pl.len()).over("user") < K).write_csv(path := tmp_path / "k.csv")
    run = cli("rerank", path, *FLAGS, "--max-per-provider", 1, "-o", tmp_path / "out.csv")
    said = " ".join(run.out.split())
    assert (
        "The loss is undefined" in said and "slots are left empty" in said and "(unknown)" in said
    )


def cost_of(scores, chosen, added=None, **fields):
    lists = Candidates(
        queries=np.zeros(len(scores), np.int32),
        n_queries=1,
        scores=np.array(scores, float),
        tie_keys=np.arange(len(scores)),
        is_added=None if added is None else np.arange(len(scores)) >= added,
    )
    target, ranks = Target(k=2, max_per_provider=1), np.arange(len(chosen)) + 1
    ledger = Ledger.of(lists, PlainTop.of(lists, target, 0), (np.array(chosen), ranks), target)
    return Ledger(**{"costs": ledger.costs, "has_hard_limits": True, **fields}).cost


def test_an_emptied_slot_is_no_gain_where_scores_are_negative():
    cost = cost_of([-1, -2, -3, -6], [0])
    assert (cost.loss, cost.slots_emptied, cost.rows_changed) == (pytest.approx(4 / 3), 1, 0)
    assert "133.3% of the gap" in (text := cost_text(cost, 2).text) and "less than random" in text


def test_rows_that_widening_added_leave_the_yardstick_alone():
    scores = [6, 4, 2, 0, -50, 9]
    assert cost_of(scores, [0, 2], added=4) == cost_of(scores[:4], [0, 2])
    assert cost_of(scores, [0, 4], added=4).loss == pytest.approx(54 / 4)
    higher = cost_of(scores, [5, 0], added=4)
    assert (higher.loss, higher.rows_changed) == (pytest.approx(-5 / 4), 1)
    pinned = [6, 4, 2, 0, -1e9, 1e9]
    assert [cost_of(pinned, [0, row], added=4).loss for row in (4, 5)] == [4 / 4, -2 / 4]


def test_each_part_costs_what_a_fit_of_it_alone_does_and_only_on_request(monkeypatch):
    table, parts = offers(), [{"min_impact": 0.9}, {"provider_floor": 0.6}]
    alone = [fitted(table, part)[0].cost_ for part in parts]
    model, _ = fitted(table, parts[0] | parts[1], cost_of_parts=True)
    assert [part["part"] for part in model.cost_["parts"]] == ["impact 0.9", "floor 0.6"]
    for part, cost in zip(model.cost_["parts"], alone, strict=True):
        assert_has(part, totals_of(cost))
        assert cost["parts"] == [part]
    monkeypatch.delattr(accounting, "meet_target")
    assert fitted(table, parts[0] | parts[1])[0].cost_["parts"] == []
    assert len(fitted(table, parts[0], cost_of_parts=True)[0].cost_["parts"]) == 1


def test_no_part_chooses_what_is_sold_out():
    table = offers().with_columns(stock=pl.when(pl.col("item") < 6).then(0).otherwise(99))
    model, fixed = fitted(table, {"capacity": "stock", "max_per_provider": 4}, cost_of_parts=True)
    assert_has(model.cost_, counted(table.filter(pl.col("stock") > 0), fixed))
    assert [part["rows_changed"] for part in model.cost_["parts"]] == [0, 0]


def test_a_part_that_needs_no_added_row_takes_none_however_high_they_score():
    items = pl.DataFrame(
        {"item": range(28), "seller": [f"s{n % 6}" for n in range(24)] + ["new"] * 4}
    )
    table = offers().drop("seller", "size").filter(pl.len().over("user") >= K)
    known = {(user, item): score for user, item, score, _ in table.rows()}
    model = Reranker(k=K, provider_floor=0.3, max_per_provider=K).fit(
        table,
        items=items,
        provider="seller",
        score_more=lambda *pairs: np.array(
            [known.get(pair, 9.0) for pair in zip(*pairs, strict=True)]
        ),
        cost_of_parts=True,
    )
    floor, cap = model.cost_["parts"]
    assert model.cost_["loss"] < 0 and model.cost_["gaining_providers"][0]["provider"] == "new"
    assert (floor["rows_changed"], cap["rows_changed"]) == (model.cost_["rows_changed"], 0)


def test_a_limit_that_rose_is_told(cli, tmp_path):
    rows = [(user, item, -item, "ab"[item // 4]) for user in range(6) for item in range(8)]
    table = pl.DataFrame(rows, ["user", "item", "score", "kind"], orient="row")
    table.write_csv(path := tmp_path / "lists.csv")
    for share, end in [(0.75, 3), (1, 4)]:
        flags = ["--group", "kind", "-k", K, "--min-share", f"b={share}", "-o", tmp_path / "o.csv"]
        cost = json.loads(cli("rerank", path, *flags, "--json").out)["cost"]
        assert (cost["raised_from"], cost["max_changed"]) == (2, end)
        text = " ".join(cli("rerank", path, *flags).out.split())
        assert f"The fit raised --max-changed from 2 to {end}, as a lower limit" in text
    model = Reranker(k=K, min_share={"b": 0.25}, max_changed=0).fit(table, group="kind")
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").cost_["raised_from"] == 0


def test_a_users_history_counts_for_each_of_their_lists_and_a_strange_one_is_refused():
    table = offers().with_columns(query="user", user=pl.col("user").str.slice(1).cast(int) // 4)
    history = pl.DataFrame(
        [(user, item) for user in range(10) for item in range(user)], ["user", "item"], orient="row"
    )
    model, fixed = fitted(table, TARGETS[0], history=history)
    lists, busiest = (each.with_columns(user="query") for each in (table, fixed)), range(32, 40)
    assert_has(model.cost_["by_activity"][4], counted(*lists, [f"u{n}" for n in busiest]))
    with pytest.raises(InputError, match="the history shares no user with the lists"):
        fitted(offers(), TARGETS[0], history=past().with_columns(user=pl.lit("nobody")))


@pytest.mark.parametrize("has_queries", [False, True])
def test_a_history_goes_by_user_whatever_its_own_queries_were(has_queries):
    table = offers().with_columns(query="user") if has_queries else offers()
    searched = past().with_columns(query=pl.format("u{}", pl.col("item") - 100))
    plain, with_queries = (fitted(table, TARGETS[3], history=each) for each in (past(), searched))
    assert with_queries[0].cost_ == plain[0].cost_


def test_users_with_no_history_are_the_least_active_however_many_they_are():
    history = past().filter(pl.col("user").is_in(["u38", "u39"]))
    fifths = fitted(offers(), TARGETS[3], history=history)[0].cost_["by_activity"]
    assert [(row["fifth"], row["lists"]) for row in fifths] == [(1, 38), (5, 2)]


def test_a_rerankers_file_names_no_group_of_a_few_users(tmp_path):
    sex = pl.when(pl.col("user") == "u7").then(pl.lit("only me")).otherwise(pl.lit("f"))
    model, _ = fitted(offers().with_columns(sex=sex), TARGETS[3])
    model.save(path := tmp_path / "model")
    women, alone = model.cost_["by_user_group"]
    assert alone["group"] == "only me" and b"only me" not in path.read_bytes()
    assert load(path).cost_["by_user_group"] == [women]


def test_a_file_keeps_the_cost_but_names_no_provider_unless_its_target_does(tmp_path):
    for target, names_providers in [(TARGETS[0], False), (TARGETS[2], True)]:
        model, _ = fitted(offers(), target)
        model.save(tmp_path / "model")
        left_out = {} if names_providers else {"gaining_providers": [], "losing_providers": []}
        assert model.cost_["gaining_providers"]
        assert load(tmp_path / "model").cost_ == model.cost_ | left_out | {"by_user_group": []}


def test_a_file_of_an_earlier_release_has_no_cost():
    folder = Path(__file__).parents[1] / "models" / "format4"
    for name in ["reranker-unserved.model", "recommender-unserved.model"]:
        assert load(folder / name).cost_ is None


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes the tables, and returns what is relevant to each user."""
    monkeypatch.chdir(tmp_path)
    offers().write_csv("offers.csv")
    past().write_csv("past.csv")
    # Some relevant items are no candidates, and some users have none.
    relevant = {f"u{user}": {*range(user % 5, 30, 3)} for user in range(35)}
    rows = [(user, item) for user, items in relevant.items() for item in items]
    pl.DataFrame(rows[::-1], ["user", "item"], orient="row").write_csv("test.csv")
    return relevant


def test_the_command_gives_ndcg_for_the_whole_each_part_and_each_payer(cli, files):
    tables = ["offers.csv", "--test", "test.csv", "--history", "past.csv", "-o", "out.csv"]
    target = [*FLAGS, "--min-impact", 0.9, "--max-per-provider", 2]
    said = json.loads(cli("rerank", *tables, *target, "--save", "model", "--json").out)
    cost, fixed = said["cost"], pl.read_csv("out.csv")
    assert_has(cost, counted(offers(), fixed, relevant=files))
    least_active = [f"u{user}" for user in range(8)]
    assert_has(cost["by_activity"][0], counted(offers(), fixed, least_active, relevant=files))
    assert_has(cost["parts"][0], counted(offers(), fitted(offers(), TARGETS[0])[1], relevant=files))
    audited = [each for each in said["audit"]["findings"] if each["metric"] == "ndcg"]
    assert cost["ndcg_after"] == pytest.approx(audited[0]["value"])
    assert json.loads(cli("show", "model", "--json").out)["cost"] == cost | {"by_user_group": []}
    text = " ".join(cli("show", "model").out.split())
    assert f"NDCG@4 goes from {cost['ndcg_before']:.3f} to {cost['ndcg_after']:.3f}" in text
    for words in ["Each part alone", "Least active fifth", "providers that gain"]:
        assert words in text

    applied = json.loads(cli("rerank", *tables, "--offsets", "model", "--json").out)["cost"]
    assert_has(applied, counted(offers(), pl.read_csv("out.csv"), relevant=files))
    assert len(applied["by_activity"]) == 5


def test_a_replay_gives_the_cost_of_the_live_lists(cli, files):
    live = ["--min-impact", 0.9, "--max-per-provider", 2, "--live", "--settle", 20]
    run = cli(
        "rerank", "offers.csv", *FLAGS, *live, "--history", "past.csv", "-o", "o.csv", "--json"
    )
    said, fixed = json.loads(run.out), pl.read_csv("o.csv")
    assert_has(said["cost"], counted(offers(), fixed))
    assert_has(said["courses"]["live"]["cost"], counted(offers(), fixed))
    unknown = [f"u{user}" for user in range(2, 40, 3)]
    assert_has(said["cost"]["by_user_group"][2], counted(offers(), fixed, unknown))
    assert len(said["cost"]["by_activity"]) == 5 and len(said["cost"]["parts"]) == 2


def test_lists_that_a_cap_takes_over_the_limit_are_counted_and_told(cli, files):
    command = ["rerank", "offers.csv", *FLAGS, "--max-per-provider", 1, "--max-changed", 1]
    cost = json.loads(cli(*command, "-o", "out.csv", "--json").out)["cost"]
    fixed, users = pl.read_csv("out.csv"), offers().filter(pl.len().over("user") > K)["user"]
    over = sum(counted(offers(), fixed, [user])["rows_changed"] > 1 for user in set(users))
    assert (cost["max_changed"], cost["raised_from"], cost["lists_over_limit"]) == (1, None, over)
    text = " ".join(cli(*command, "-o", "out.csv").out.split())
    assert over > 1 and f"Caps or capacities took {over} lists over --max-changed 1." in text


@pytest.fixture(scope="module")
def shop():
    """User n has bought 3 + n // 12 items."""
    rng, odds = np.random.default_rng(0), 1 / np.arange(2, 42)
    rows = [
        (f"u{user}", item)
        for user in range(60)
        for item in rng.choice(40, 3 + user // 12, replace=False, p=odds / odds.sum()).tolist()
    ]
    items = pl.DataFrame({"item": range(40), "seller": [f"s{item // 8}" for item in range(40)]})
    return pl.DataFrame(rows, ["user", "item"], orient="row"), items


def changes(plain, fixed, users):
    return len(fixed.filter(pl.col("user").is_in(users)).join(plain, ["user", "item"], "anti"))


def test_a_recommender_knows_its_users_activity_and_saves_the_cost(shop, tmp_path):
    log, items = shop
    model = BalancedSLIM(l1=0.1, l2=1).fit(log)
    assert model.cost_ is None
    plain = model.recommend(k=K)
    target = {"k": K, "provider_floor": 0.7, "max_per_provider": 2}
    fixed = model.meet(**target, items=items, provider="seller", cost_of_parts=True).recommend()
    assert [row["rows_changed"] for row in model.cost_["by_activity"]] == [
        changes(plain, fixed, [f"u{user}" for user in range(first, first + 12)])
        for first in range(0, 60, 12)
    ]
    loser = model.cost_["losing_providers"][0]
    slots = (sum(each["item"] < 8) for each in (plain, fixed))
    assert (loser["provider"], loser["before"], loser["after"]) == ("s0", *slots)
    assert len(model.cost_["parts"]) == 2 and len(model.fix_.offered) == 0
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").cost_ == model.cost_


def test_an_evaluation_tells_who_pays_in_held_out_ndcg_over_all_folds(shop):
    log, items = shop
    sex = {f"u{user}": "fm"[user % 2] for user in range(50)}
    result = evaluate(
        BalancedSLIM(l1=0.1, l2=1, neighbors="items"),
        log,
        k=K,
        folds=2,
        provider_floor=0.7,
        items=items,
        provider="seller",
        user_group=sex,
    ).to_dict()
    cost, (_, plain, fixed) = result["cost"], result["systems"]
    assert (cost["ndcg_before"], cost["ndcg_after"]) == pytest.approx(
        (plain["ndcg"], fixed["ndcg"])
    )
    ndcg = {each["group"]: each["value"] for each in fixed["findings"] if each["metric"] == "ndcg"}
    women, _, unknown = cost["by_user_group"]
    assert women["ndcg_after"] == pytest.approx(ndcg["f"]) and unknown["lists"] == 20
    assert cost["rows_changed"] == sum(fix["cost"]["rows_changed"] for fix in fixed["fixes"])
    assert sum(row["lists"] for row in cost["by_activity"]) == cost["lists"] == 120


def test_the_terminal_says_that_the_audit_counts_users_with_no_list(cli, tmp_path):
    offers().write_csv(lists := tmp_path / "lists.csv")
    later = offers().group_by("user").agg(pl.col("item").min())
    strangers = later.head(3).with_columns(user=pl.format("other {}", "user"))
    for test, is_said in [(later, False), (pl.concat([later, strangers]), True)]:
        test.write_csv(path := tmp_path / "later.csv")
        flags = ["--max-per-provider", 1, "--test", path, "-o", tmp_path / "o.csv"]
        text = cli("rerank", lists, *FLAGS, *flags).out
        assert ("audit also counts" in text) == ("3 users who have no list" in text) == is_said


@pytest.mark.parametrize("has_queries", [False, True])
def test_a_history_that_matches_few_users_is_noted_or_for_its_spelling_refused(has_queries):
    table = offers().with_columns(query=pl.format("of {}", "user")) if has_queries else offers()
    users = [f"u{number}" for number in range(40)]

    def fit(others):
        history = pl.DataFrame({"user": users[:3] + others, "item": 100})
        Reranker(K, max_per_provider=1).fit(table, provider="seller", history=history)

    with pytest.warns(DataWarning, match="nothing for the users of 37 of 40 lists, such as"):
        fit(["someone else"])
    with pytest.raises(InputError, match="writes 37 of the ids differently, such as 'U"):
        fit([user.upper() for user in users[3:]])


def test_user_groups_that_are_named_beside_saved_offsets_are_shown(cli, tmp_path):
    offers().write_csv(lists := tmp_path / "lists.csv")
    model, output = tmp_path / "model", ["-o", tmp_path / "o.csv", "--json"]
    fit = cli("rerank", lists, *FLAGS, "--max-per-provider", 1, "--save", model, *output)
    applied = cli("rerank", lists, "--offsets", model, "--user-group", "sex", *output)
    first, second = (json.loads(run.out)["cost"]["by_user_group"] for run in (fit, applied))
    assert first == second and len(first) > 1
