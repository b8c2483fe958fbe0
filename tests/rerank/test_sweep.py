"""`evaluate` on a re-ranker, against separate fits and plain counts."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from rerank.markets import market

from evenrank import Reranker, Target, evaluate
from evenrank.cli.options import shares_by_group, swept_shares
from evenrank.data import candidate_table
from evenrank.errors import InputError, TargetMissedWarning
from evenrank.report import html

K = 4
LISTS, ITEMS = market(0, lists=60)
LATER = LISTS.filter(pl.col("score") + np.cos(np.arange(len(LISTS))) > 1).select("query", "item")
PAST = LISTS.filter(pl.col("item") <= pl.col("query")).select("query", "item")
MARKET = {"items": ITEMS, "provider": "seller"}


def top_k(lists):
    return lists.filter(pl.col("score").rank("ordinal", descending=True).over("query") <= K)


def plain_ndcg(chosen, later=LATER):
    """By the rows of `later`, over the lists that have one."""
    ranked = chosen.with_columns(rank=pl.col("score").rank(descending=True).over("query"))
    hits = ranked.join(later, on=["query", "item"])
    found = []
    for query, count in later["query"].value_counts().rows():
        ranks = hits.filter(pl.col("query") == query)["rank"].to_numpy()
        found.append((1 / np.log2(1 + ranks)).sum() / (1 / np.log2(2 + np.arange(K)))[:count].sum())
    return np.mean(found)


def plain_loss(chosen):
    best = top_k(LISTS)["score"].sum()
    at_random = K * LISTS.group_by("query").agg(pl.col("score").mean())["score"].sum()
    return (best - chosen["score"].sum()) / (best - at_random)


def without_ndcg(cost):
    """A fit has no test table."""
    if isinstance(cost, list):
        return list(map(without_ndcg, cost))
    if not isinstance(cost, dict):
        return cost
    return {key: without_ndcg(value) for key, value in cost.items() if "ndcg" not in key}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {"lists": LISTS, "items": ITEMS, "later": LATER, "past": PAST}.items():
        table.write_csv(f"{name}.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("swept", "fits"),
    [
        (
            {"provider_floor": [0.3, 0.8], "max_changed": [1, None]},
            [
                {"provider_floor": floor, "max_changed": limit}
                for floor in (0.3, 0.8)
                for limit in (1, None)
            ],
        ),
        (
            {"min_share": {"small": [0.3, 0.4]}},
            [{"min_share": {"small": share}} for share in (0.3, 0.4)],
        ),
        ({"capacity": np.array([12, 9])}, [{"capacity": 12}, {"capacity": 9}]),
    ],
)
def test_each_setting_is_a_separate_fit(swept, fits):
    columns = {**MARKET, "group": "size", "user_group": "sex", "history": PAST}
    found = evaluate(Reranker(K, random_state=3), LISTS, test=LATER, **columns, **swept).to_dict()
    assert found["satisfied"]
    for setting, keywords in zip(found["settings"], fits, strict=True):
        model = Reranker(K, random_state=3, **keywords)
        chosen = model.fit_transform(LISTS, **columns)
        assert (setting["outcomes"], setting["held_out"]) == (model.outcomes_, model.held_out_)
        assert without_ndcg(setting["cost"]) == without_ndcg(model.cost_)
        assert len(setting["cost"]["by_activity"]) == 5
        changed = chosen.join(top_k(LISTS), on=["query", "item"], how="anti")
        assert setting["cost"]["rows_changed"] == len(changed) > 0
        assert setting["cost"]["most_changed"] == changed["query"].value_counts()["count"].max()
        assert setting["cost"]["most_changed"] <= (setting["cost"]["max_changed"] or K)
        assert setting["cost"]["loss"] == pytest.approx(plain_loss(chosen))
        assert setting["cost"]["ndcg_after"] == pytest.approx(plain_ndcg(chosen))
    assert found["tradeoff"]["points"][0]["accuracy"] == pytest.approx(plain_ndcg(top_k(LISTS)))


def test_a_limit_that_had_to_rise_is_shown():
    result = evaluate(Reranker(K), LISTS, provider_floor=[0.2, 0.9], max_changed=1, **MARKET)
    loose, tight = (setting["cost"] for setting in result.to_dict()["settings"])
    assert (loose["max_changed"], loose["raised_from"], tight["raised_from"]) == (1, None, 1)
    assert repr(result).count(", up from 1") == 1
    assert "had to rise for “floor 0.9”." in result.summary


@pytest.mark.parametrize("id_type", [pl.Int64, pl.String])
def test_settings_share_the_pairs_that_score_more_gave(id_type):
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(60, 40)) + 2 * (ITEMS["seller"] < "s4").to_numpy()
    queries, items = np.divmod(np.arange(scores.size), 40)
    pairs = pl.DataFrame({"query": queries, "item": items, "score": scores.ravel()})
    later = pairs.filter(generator.random(len(pairs)) < 0.3).drop("score")
    pairs, later, catalogue = (
        table.with_columns(pl.col("item").cast(id_type)) for table in (pairs, later, ITEMS)
    )
    lists = pairs.filter(pl.col("score").rank(descending=True).over("query") <= 8)
    asked = []

    def score_more(queries, items):
        asked.extend(zip(queries, items, strict=True))
        return scores[queries, items.astype(int)]

    keywords, floors = (
        {"items": catalogue, "provider": "seller", "score_more": score_more},
        [0.5, 0.7],
    )
    found = evaluate(Reranker(K), lists, provider_floor=floors, test=later, **keywords).to_dict()
    assert found["satisfied"] and "re-ranking meets every setting." in found["summary"]
    assert len(set(asked)) == len(asked) < sum(each["pairs_scored"] for each in found["settings"])
    for setting, floor in zip(found["settings"], floors, strict=True):
        model = Reranker(K, provider_floor=floor)
        chosen = model.fit_transform(lists, **keywords)
        assert len(chosen.join(lists, on=["query", "item"], how="anti")) > 0
        assert (setting["outcomes"], setting["pairs_scored"]) == (
            model.outcomes_,
            model.pairs_scored_,
        )
        assert setting["cost"]["ndcg_before"] == pytest.approx(plain_ndcg(top_k(lists), later))
        assert setting["cost"]["ndcg_after"] == pytest.approx(plain_ndcg(chosen, later))
    labelled = lists.with_columns(label=pl.col("score") > 3)
    found = evaluate(Reranker(K), labelled, provider_floor=floors[0], **keywords).to_dict()
    assert found["tradeoff"]["accuracy"]["name"] == "Loss"


def test_without_labels_the_loss_is_plotted_against_the_swept_figure():
    result = evaluate(Reranker(K, max_per_provider=3), LISTS, capacity=[12, 9], **MARKET)
    found = result.to_dict()
    assert found["tradeoff"]["accuracy"] == {"name": "Loss", "higher_is_better": False}
    points = found["tradeoff"]["points"]
    most = top_k(LISTS)["item"].value_counts()["count"].max()
    assert [point["fairness"] for point in points] == pytest.approx([most, 12, 9])
    assert 0 == points[0]["accuracy"] < points[1]["accuracy"] < points[2]["accuracy"]
    assert all("3 per provider" in point["label"] for point in points[1:])
    parts = {part["part"] for part in found["fix"]["cost"]["parts"]}
    assert parts == set(found["tested"].split(", "))


def test_equity_is_plotted_by_its_worst_category():
    columns = {"items": ITEMS, "user_group": "sex", "category": "kind"}
    found = evaluate(Reranker(K), LISTS, equity=[0.3, 0.2], **columns).to_dict()
    for setting, point in zip(found["settings"], found["tradeoff"]["points"][1:], strict=True):
        assert point["fairness"] == min(outcome["reached"] for outcome in setting["outcomes"])


def test_the_verdict_names_its_setting_and_its_lists():
    model, shares = Reranker(K, max_changed=None), {"small": [0.01, 0.99]}
    with pytest.warns(TargetMissedWarning, match="not met at small ≥ 0.99") as warned:
        result = evaluate(model, LISTS, items=ITEMS, group="size", min_share=shares)
    assert len(warned) == 1
    assert (result.verdict, result.satisfied) == ("pass", False)
    assert result.summary.startswith(
        "On new lists, saved offsets hold “small ≥ 0.01”, and miss “small ≥ 0.99”. "
        "On the 60 given lists, re-ranking meets “small ≥ 0.01”, and misses “small ≥ 0.99”. "
        "For small ≥ 0.01, on the half of the lists"
    )
    assert "Not met at small ≥ 0.99" in repr(result)
    points = result.to_dict()["tradeoff"]["points"]
    assert [point["frontier"] for point in points] == [True, True, False]
    assert "group 'small' has too few candidates" in str(warned[0].message)


def test_floors_that_only_the_given_lists_meet_say_how_to_hold_them():
    result = evaluate(Reranker(K), LISTS, provider_floor=[0.8, 0.9], max_changed=None, **MARKET)
    assert (result.verdict, result.satisfied) == ("fail", True)
    assert result.summary.startswith(
        "On new lists, saved offsets miss every setting. On the 60 given lists, re-ranking meets "
        "every setting. To hold a target on new lists, refit each batch or re-rank live."
    )


def test_the_held_out_half_is_judged_by_half_of_a_capacity():
    capacity, half = 13, 7
    result = evaluate(Reranker(K), LISTS, items=ITEMS, capacity=capacity)
    used = result.to_dict()["settings"][0]["held_out"][0]["reached"]
    assert 1 < used < capacity / half  # So the half would keep the whole capacity.
    assert result.verdict == "fail" and f"is {used:.3f}, and needs" in result.summary
    assert [str(capacity), f"{half * used:.3f}", "FAIL"] in [
        line.split()[1:] for line in repr(result).splitlines()
    ]


def test_the_lower_of_two_ceilings_is_the_stricter():
    shares = {"large": [0.95, 0.9]}
    found = evaluate(Reranker(K), LISTS, items=ITEMS, group="size", max_share=shares).to_dict()
    assert (found["verdict"], found["tested"]) == ("pass", "large ≤ 0.9")


def test_the_settings_share_the_chance_of_a_false_pass():
    def lower_end(*shares):
        swept = {"min_share": {"small": list(shares)}}
        found = evaluate(Reranker(K), LISTS, items=ITEMS, group="size", **swept).to_dict()
        return float(found["settings"][0]["summary"].split("(interval ")[1].split()[0])

    assert lower_end(0.2, 0.21) < lower_end(0.2)


def test_copies_of_one_users_list_earn_no_pass():
    lists = LISTS.rename({"query": "user"})
    copies = pl.concat(lists.with_columns(query=20 * pl.col("user") + copy) for copy in range(20))
    keywords = {"items": ITEMS, "group": "size", "min_share": {"large": 0.43}}
    assert evaluate(Reranker(K), copies.drop("user"), **keywords).verdict == "pass"
    assert evaluate(Reranker(K), copies, **keywords).verdict == "inconclusive"


def test_a_note_on_the_table_is_given_once():
    items = ITEMS.with_columns(size=pl.when(pl.col("item") > 0).then("size"))
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("default")
        evaluate(Reranker(K), LISTS, items=items, group="size", min_share={"small": [0.1, 0.2]})
    assert sum("rows have no group" in str(note.message) for note in notes) == 1


def test_a_single_list_leaves_none_to_hold_out():
    one = LISTS.filter(pl.col("query") == 1)
    result = evaluate(Reranker(K), one, max_per_provider=[2, 1], **MARKET)
    assert (result.verdict, result.satisfied) == ("inconclusive", True)
    assert "too few lists" in repr(result)


def test_the_limit_on_changes_makes_no_setting_stricter():
    found = evaluate(Reranker(K), LISTS, max_per_provider=[3, 2], max_changed=[1, None], **MARKET)
    assert found.to_dict()["tested"].startswith("2 per provider")


def test_a_fitted_model_brings_its_columns_and_is_not_changed():
    model = Reranker(K, provider_floor=0.3).fit(LISTS, **MARKET)
    offsets = model.offsets_
    (setting,) = evaluate(model, LISTS, items=ITEMS).to_dict()["settings"]
    assert setting["outcomes"] == model.outcomes_
    evaluate(model, LISTS, items=ITEMS, provider_floor=[0.5])
    assert (model.provider_floor, model.offsets_) == (0.3, offsets)


def test_the_command_gives_the_functions_result_from_one_reading(cli, files, monkeypatch):
    read, read_table = [], candidate_table.read_table

    def counted(source, **keywords):
        read.append(source if isinstance(source, str) else None)
        return read_table(source, **keywords)

    monkeypatch.setattr(candidate_table, "read_table", counted)
    # test_tradeoff.py has the drawing, which is slow.
    monkeypatch.setattr(html, "plot_svg", lambda plot, *_, **__: "<svg/>")
    where, derive = "query < 30", {"maker": "upper(seller)"}
    Target(K, provider_floor=0.9, columns={"provider": "maker"}, derive=derive).save("target.toml")
    keywords = {"provider_floor": [0.3, 0.5], "max_changed": ["half", None], "where": where}
    sides = {"target": "target.toml", "items": "items.csv", "test": "later.csv"}
    sides["history"] = "past.csv"
    result = evaluate(Reranker(), "lists.csv", **sides, **keywords)
    assert (read.count("lists.csv"), read.count("later.csv")) == (1, 1)
    flags = [part for name, path in sides.items() for part in (f"--{name}", path)]
    flags += ["--provider-floor", "0.3,50%", "--max-changed", "half,none", "--where", where]
    run = cli("evaluate", "reranker", "lists.csv", *flags, "--json", "--report", "page.html")
    found, expected = json.loads(run.out), result.to_dict()
    assert (run.status, len(found["settings"]), found["fix"]["lists"]) == (0, 4, 30)
    assert found["verdict"] != "pass"  # Which only --check and --strict turn into a status.
    assert all(found[key] == expected[key] for key in ("summary", "settings", "tradeoff"))
    page = (files / "page.html").read_text()
    assert "svg/" in page and "floor 0.5, max changed none" in page
    assert "fifth by activity" in page


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (["--min-share", "small=0.01", "--check"], 0),
        (["--min-share", "small=0.01,0.9"], 3),
        (["--min-share", "small=0.25", "--check"], 4),
        (["--min-share", "small=0.25", "--strict"], 3),
        (["--min-share", "small=0.25", "--max-changed", "2,all"], 2),
        (["--min-share", "small=0.25", "--favorable", "yes"], 2),
        ([], 2),
    ],
)
def test_exit_status(cli, files, flags, status):
    common = ["lists.csv", "--items", "items.csv", "--group", "size", "-k", K]
    assert cli("evaluate", "reranker", *common, *flags).status == status


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({}, InputError, "state a target"),
        ({"capacity": range(1, 10**12)}, InputError, "settings to compare; the limit is 200"),
        ({"capacity": range(1, 16), "max_per_provider": range(1, 16)}, InputError, "225 settings"),
        ({"capacity": [5, "places"]}, InputError, "several numbers, or one column"),
        ({"min_share": {"small": []}}, InputError, "min_share= takes a value, or a list"),
        ({"provider_floor": [0.1, None]}, InputError, "provider_floor= takes a value, or a list"),
        ({"capacity": 5, "folds": 2}, TypeError, "unexpected keyword argument 'folds'"),
    ],
)
def test_bad_arguments_are_named_before_any_file_is_read(keywords, error, message):
    with pytest.raises(error, match=message):
        evaluate(Reranker(K), "missing.csv", **keywords)


def test_a_certificate_is_refused():
    with pytest.raises(InputError, match="leave out confidence="):
        evaluate(Reranker(K, min_impact=0.8, confidence=0.95), LISTS)


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("a=0.2,30%", {"a": [0.2, 0.3]}),
        ("a=0.2, 0.3,b=0,0.1", {"a": [0.2, 0.3], "b": [0, 0.1]}),
        ("a=0.2,10,000+=0.3", {"a": [0.2], "10,000+": [0.3]}),
        ("a=0.2,18-24=0.3", {"a": [0.2], "18-24": [0.3]}),
    ],
)
def test_a_flag_lists_several_shares_for_a_group(text, shares):
    assert swept_shares("--min-share", [text]) == shares


def test_only_a_sweep_takes_several_shares():
    with pytest.raises(InputError, match="takes groups and numbers"):
        shares_by_group("--min-share", ["a=0.2,0.3"])


def test_who_pays_most_goes_by_the_loss_and_not_by_ndcg():
    columns = {**MARKET, "user_group": "sex", "history": PAST, "test": LATER}
    result = evaluate(Reranker(K), LISTS, provider_floor=[0.2, 0.4, 0.6, 0.8], **columns)
    payers = repr(result).split("Who pays most, by the loss")[1].splitlines()
    is_other_by_ndcg = []
    for setting in result.to_dict()["settings"]:
        rows = setting["cost"]["by_user_group"] + setting["cost"]["by_activity"]
        worst = max(rows, key=lambda row: row["loss"])
        line = next(line for line in payers if line.startswith(setting["name"]))
        assert line.split()[-2] == f"{worst['loss']:.1%}"
        by_ndcg = min(rows, key=lambda row: row["ndcg_after"] / row["ndcg_before"])
        is_other_by_ndcg.append(by_ndcg is not worst)
    assert any(is_other_by_ndcg)
