"""Tables whose lists, or people, are not what their columns first suggest."""

import numpy as np
import polars as pl
import pytest

from evenrank import FairRanker, Reranker, Target, audit, monitor
from evenrank.errors import DataWarning, InputError

K, SIZE, N_LISTS = 3, 12, 60
_RANDOM = np.random.default_rng(8)
_ROWS = np.arange(N_LISTS * SIZE)
LISTS = pl.DataFrame(
    {
        "week": _ROWS // (20 * SIZE),
        "query": _ROWS // SIZE,
        "item": _ROWS,
        "sex": _RANDOM.choice(["f", "m"], len(_ROWS)),
        "score": _RANDOM.normal(size=len(_ROWS)),
    }
)


def place(*lists):
    return pl.col("score").rank("ordinal", descending=True).over(*lists)


def shown(times=3):
    """Each search is shown that many times, in another order each time."""
    log = LISTS.join(pl.DataFrame({"day": range(times)}), how="cross")
    noise = np.random.default_rng(1).normal(size=len(log))
    return log.with_columns(pl.col("score") + noise).with_columns(rank=place("query", "day"))


def reranker():
    return Reranker(K, min_impact=0.8)


def ratio(result):
    return min(finding.value for finding in result.select("impact_ratio"))


def counted_ratio(table, chosen):
    rates = table.with_columns(rate=chosen).group_by("sex").agg(pl.mean("rate"))["rate"]
    return rates.min() / rates.max()


JOBS = {
    "audit": lambda table: audit(table, group="sex", k=K),
    "monitor": lambda table: monitor(table, group="sex", k=K, period="week"),
    "fit": lambda table: reranker().fit_transform(table, group="sex"),
    "offsets": lambda table: reranker().fit(LISTS, group="sex").transform(table),
    "live": lambda table: reranker().live(group="sex").transform(table),
}
VISITS = LISTS.with_columns(user=pl.col("query") // 2, rank=place("query"))
SHUFFLED = {"fraction": 1, "shuffle": True, "seed": 0}
MERGED = {
    "an opening's id": (LISTS.rename({"query": "Req No"}).sample(**SHUFFLED), "'Req No'"),
    "some other id": (LISTS.rename({"query": "panel_id"}), "'panel_id'"),
    "a job taken for the item": (LISTS.drop("item").rename({"query": "job_id"}), "job_id|places"),
    "no id but ranks": (VISITS.drop("query", "user"), "start again"),
    "showings by rank": (shown().drop("score", "day"), "several places"),
    "showings by score": (shown().drop("rank"), "'day'"),
    "showings with other items": (
        shown().drop("score").with_columns(item=pl.int_range(pl.len())).sample(**SHUFFLED),
        "start again.*'day'",
    ),
    "visits with an id": (VISITS.drop("rank").rename({"query": "session_id"}), "'session_id'"),
    "visits by rank": (VISITS.sort("query", "rank").drop("query"), "several visits"),
    "visits that share an item": (
        VISITS.drop("query", "rank").with_columns(pl.col("item") % (2 * SIZE - 1)),
        "several visits",
    ),
    "the same list on two days": (
        LISTS.rename({"query": "user"}).join(pl.DataFrame({"date": [1, 2]}), how="cross"),
        "'date'.*several visits",
    ),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("case", MERGED)
def test_lists_are_not_merged(job, case):
    table, words = MERGED[case]
    with pytest.raises(InputError, match=words) as refusal:
        JOBS[job](table)
    assert any(name in str(refusal.value) for name in ("query=", "impression="))


@pytest.mark.parametrize("case", ["some other id", "showings by score", "visits with an id"])
def test_the_commands_refuse_them_and_write_nothing(case, cli, tmp_path):
    table, model, output = (tmp_path / name for name in ("table.csv", "model", "out.csv"))
    rows = MERGED[case][0].with_columns(skill="score", label=pl.col("item") % 2)
    rows.write_csv(table)
    reranker().fit(LISTS, group="sex").save(model)
    for command in (
        ["rerank", table, "--group", "sex", "--min-impact", 0.8, "-o", output],
        ["rerank", table, "--group", "sex", "--min-impact", 0.8, "--live", "-o", output],
        ["rerank", table, "--offsets", model, "-o", output],
        ["train", "ranker", table, "--group", "sex", "-o", output],
        ["evaluate", "ranker", table, "--group", "sex"],
    ):
        refused = cli(*command)
        assert refused.status == 2 and ("--query" in refused.err or "--impression" in refused.err)
        assert not output.exists()


def test_a_named_user_does_not_override_a_column_of_queries():
    with pytest.raises(InputError, match=r"'query'.*several visits"):
        audit(LISTS.with_columns(member=pl.col("item") % 100), group="sex", user="member")


def test_named_showings_are_each_a_list():
    log = shown()
    result = audit(log, group="sex", k=K, impression="day")
    assert ratio(result) == pytest.approx(counted_ratio(log, pl.col("rank") <= K))


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("search", [{}, {"query": "query"}])
def test_a_re_ranker_keeps_apart_impressions_that_are_numbered_within_a_search(is_live, search):
    log = shown().drop("rank")
    log = pl.concat([log, log.tail(2)])
    columns = {"group": "sex", "impression": "day", **search}
    model = Reranker(target=Target(k=K, min_impact=0.8, columns=columns))
    chosen = model.live(100).transform(log) if is_live else model.fit_transform(log)
    assert chosen.group_by("query", "day").len()["len"].to_list() == [K] * (3 * N_LISTS)


def tied(method):
    rounded = pl.col("score").round(0).rank(method, descending=True)
    return LISTS.with_columns(rank=rounded.over("query")).drop("score")


ORDINARY = {
    "every row twice": pl.concat([VISITS.drop("user")] * 2),
    "a user's rows twice": pl.concat([LISTS.rename({"query": "user"})] * 2),
    "some items retrieved twice": pl.concat(
        [LISTS, LISTS.gather_every(6).with_columns(pl.col("score") - 1)]
    ),
    "many items retrieved twice": pl.concat(
        [LISTS, LISTS.sample(fraction=0.35, seed=0).with_columns(pl.col("score") - 1)]
    ),
    "ties that skip ranks": tied("min"),
    "ties that skip none": tied("dense"),
    "ties in tiers": VISITS.with_columns((pl.col("rank") + 2) // 3).drop("user", "score"),
    "a session for each list": LISTS.with_columns(session_id=pl.col("query") // 2),
    "dates of the items": LISTS.rename({"query": "user"}).with_columns(date=pl.col("item") % 3),
}


@pytest.mark.parametrize("job", ["audit", "monitor", "fit", "live"])
@pytest.mark.parametrize("case", ORDINARY)
def test_repeats_and_ties_stay_accepted(job, case):
    result = JOBS[job](ORDINARY[case])
    if job == "audit":
        assert result.data["queries"] == N_LISTS
    elif job != "monitor":
        assert len(result) == K * N_LISTS


@pytest.mark.parametrize(
    "column",
    [
        (pl.col("item") % 7).alias("seller_id"),
        pl.lit(4).alias("posting_id"),
        pl.col("item").clip(3).alias("person_id"),
    ],
)
def test_one_list_may_have_ids_that_are_no_query(column):
    assert len(JOBS["fit"](LISTS.drop("query").with_columns(column))) == K


def test_one_list_may_have_any_id_if_its_ranks_never_repeat_or_the_id_has_a_role():
    table = LISTS.rename({"query": "school_id"})
    assert len(JOBS["fit"](table.with_columns(rank=pl.col("score").rank(descending=True)))) == K
    assert audit(table, group="sex", provider="school_id").data["queries"] == 1


@pytest.mark.parametrize("job", ["offsets", "live"])
def test_a_request_may_have_an_id_that_its_items_share(job):
    request = LISTS.head(40).drop("query").with_columns(topic_id=pl.col("item") % 4)
    assert len(JOBS[job](request)) == K


def test_a_ranker_takes_a_repeating_id_that_is_dropped_or_a_feature():
    table = LISTS.rename({"query": "store_id", "score": "skill"})
    table = table.with_columns(label=pl.col("skill") > 0)
    for columns in ({"drop": "store_id"}, {"features": ["skill", "store_id"]}):
        target = Target(k=K, min_impact=0.1, columns={"group": "sex", "label": "label", **columns})
        FairRanker(target=target).fit(table, validation=table)


def test_a_filing_of_scores_alone_needs_no_lists_though_people_recur():
    table = LISTS.rename({"query": "req_id"})
    expected = counted_ratio(table, pl.col("score") > pl.median("score"))
    for rows in (table, table.with_columns(pl.col("item") % 700)):
        ratios = audit(rows, group="sex", layout="nyc-ll144").select("scoring_impact_ratio")
        assert min(ratio.value for ratio in ratios) == pytest.approx(expected)
    with pytest.raises(InputError, match="'req_id'"):
        audit(table, group="sex", layout="nyc-ll144", k=K)


def applicants(count, rates, seed=0):
    random = np.random.default_rng(seed)
    is_woman = np.arange(count) % 2 == 0
    return pl.DataFrame(
        {
            "Candidate ID": np.arange(count),
            "week": np.arange(count) * 4 // count,
            "sex": np.where(is_woman, "f", "m"),
            "hired": random.random(count) < np.where(is_woman, *rates),
        }
    )


HIRED = {"group": "sex", "selected": "hired"}


@pytest.mark.parametrize("person", ["Candidate ID", "emp_id"])
def test_the_copies_that_a_join_makes_count_once(person):
    people = applicants(2000, (0.1, 0.2)).rename({"Candidate ID": person})
    interviews = pl.DataFrame({"hired": [False] + [True] * 30})
    joined = people.join(interviews, on="hired").with_row_index("interview_id")
    assert counted_ratio(joined, pl.col("hired")) > 0.8
    with pytest.warns(DataWarning, match=f"repeat one '{person}'"):
        result = audit(joined, **HIRED)
    assert result.verdict == "fail" and result.findings == audit(people, **HIRED).findings
    assert ratio(result) == pytest.approx(counted_ratio(people, pl.col("hired")))
    assert audit(joined, **HIRED, exact=True).verdict == "fail"
    filed = audit(joined, **HIRED, layout="nyc-ll144")
    assert ratio(filed) == pytest.approx(ratio(result))
    watched = [monitor(table, period="week", **HIRED).to_frame() for table in (joined, people)]
    assert watched[0]["value"].to_list() == pytest.approx(watched[1]["value"].to_list())


def test_several_applications_each_count_and_are_one_piece_of_evidence():
    people = applicants(40, (0.5, 0.5)).with_columns(hired=pl.col("Candidate ID") < 20)
    table = people.join(pl.DataFrame({"req_id": range(60)}), how="cross")
    table = table.filter((pl.col("req_id") < 55) | (pl.col("Candidate ID") > 3))
    result = audit(table, **HIRED)
    assert ratio(result) == pytest.approx(counted_ratio(table, pl.col("hired")))
    assert result.verdict == "inconclusive"
    assert audit(table.drop("Candidate ID"), **HIRED).verdict == "pass"


def test_separate_applications_are_no_copies_though_nearly_all_are_rejected():
    men = applicants(40_000, (0, 0.02)).filter(sex="m")
    women = [applicants(40_000, (0.01, 0), seed).filter(sex="f") for seed in (1, 2)]
    table = pl.concat([men, *women])
    result = audit(table, **HIRED)
    assert ratio(result) == pytest.approx(counted_ratio(table, pl.col("hired")))
    assert result.verdict == "fail"


def test_applications_that_fare_independently_keep_their_exact_intervals():
    table = applicants(3000, (0.3, 0.3)).with_columns(pl.col("Candidate ID") % 1000)
    table = pl.concat([table, table.head(50).with_columns(pl.lit(None).alias("Candidate ID"))])
    assert audit(table, **HIRED).findings == audit(table.drop("Candidate ID"), **HIRED).findings
