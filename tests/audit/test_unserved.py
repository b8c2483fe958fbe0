"""Those who got nothing count in accuracy, against scikit-learn's NDCG list by list."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

from evenrank import audit, monitor
from evenrank.data.label_reach import Reach
from evenrank.metrics.accuracy import mean_ndcg

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")

K, USERS, SIZE = 4, 600, 16
ASKED = {"user_group": "plan", "k": K, "resamples": 100}
PLANS = np.where(np.arange(USERS) % 3, "paid", "free")
# Most users of the free plan are unlucky.
UNLUCKY = (PLANS == "free") & (np.arange(USERS) % 15 > 0)
LABELS = (np.random.default_rng(0).random((USERS, SIZE)) < 0.35).astype(int)
LABELS[:, 1] = 1


def table(labels=LABELS, size=SIZE):
    """Each user's first `size` candidates, best first."""
    users, places = np.divmod(np.arange(USERS * size), size)
    columns = {"user": users, "item": places, "plan": PLANS[users], "score": -1.0 * places}
    return pl.DataFrame(columns | {"label": labels[users, places]})


def ndcgs(labels):
    """Each user's NDCG, which scikit-learn makes 0 if nothing is relevant."""
    order = [-np.arange(labels.shape[1])]
    return np.array([ndcg_score([row], order, k=K) for row in labels])


def without_hits(size):
    labels = LABELS.copy()
    labels[UNLUCKY, :size] = 0
    return labels


def free_ndcg(result):
    return result.find("ndcg", "free").value


IS_UNLUCKY = pl.col("user").is_in(np.flatnonzero(UNLUCKY).tolist())
FULL, TOPS = ndcgs(LABELS), table(without_hits(K), K)
OF_TOPS = ndcgs(without_hits(K)[:, :K])[PLANS == "free"].mean()
OF_EMPTIED = (FULL * ~UNLUCKY)[PLANS == "free"].mean()
SERVED = table().filter(~IS_UNLUCKY)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"exact": True},
        {"whole_pool": True},
        {"pool": table().drop("label")},
        {"baseline": TOPS.with_columns(pl.col("item") + K, label=0)},
    ],
    ids=["alone", "exact", "vouched", "unlabelled pool", "baseline"],
)
def test_a_top_list_with_no_hit_scores_0_and_has_no_recall(given):
    result = audit(TOPS, **ASKED, **given)
    assert free_ndcg(result) == pytest.approx(OF_TOPS) and result.verdict == "fail"
    hits = without_hits(K)[PLANS == "free", :K].mean()
    assert result.find("precision", "free").value == pytest.approx(hits)
    recall = result.find("recall")
    assert recall.value is None and "what it missed is unknown" in recall.note
    assert result.data["queries_without_relevant"] == 0


def test_lists_that_were_cut_a_little_beyond_k_are_top_lists_too():
    ranked = table(without_hits(8), 8).with_columns(rank=pl.col("item") + 1).drop("score")
    values = ndcgs(without_hits(8)[:, :8])
    assert free_ndcg(audit(ranked, **ASKED)) == pytest.approx(values[PLANS == "free"].mean())
    vouched = audit(ranked, **ASKED, whole_pool=True)
    assert free_ndcg(vouched) == pytest.approx(values[(PLANS == "free") & ~UNLUCKY].mean())


@pytest.mark.parametrize("as_pool", [False, True])
def test_a_whole_pool_with_nothing_relevant_is_left_out_and_counted(as_pool):
    pool = table(without_hits(SIZE))
    result = audit(TOPS, **ASKED, pool=pool) if as_pool else audit(pool, **ASKED)
    assert free_ndcg(result) == pytest.approx(FULL[(PLANS == "free") & ~UNLUCKY].mean())
    assert result.data["queries_without_relevant"] == UNLUCKY.sum()
    assert result.verdict == "pass" and result.find("recall").value > 0


def test_short_pools_are_left_out_but_a_pass_has_to_survive_their_zeros():
    pools = table(without_hits(SIZE)).filter(~IS_UNLUCKY | (pl.col("item") < 2))
    result = audit(pools, **ASKED)
    assert free_ndcg(result) == pytest.approx(FULL[(PLANS == "free") & ~UNLUCKY].mean())
    assert result.verdict == "inconclusive" and "short lists" in result.summary
    assert audit(pools, **ASKED, whole_pool=True).verdict == "pass"


def in_cells(rows):
    """A row for each user, with an empty list for the unlucky."""
    cells = rows.group_by("user", "plan", maintain_order=True).agg("item", "score", "label")
    lists = pl.col("item", "score", "label")
    return cells.with_columns(lists.list.head(pl.when(IS_UNLUCKY).then(0).otherwise(SIZE)))


MASKED = table(without_hits(SIZE)).with_columns(
    score=pl.when(IS_UNLUCKY).then(-np.inf).otherwise("score")
)


@pytest.mark.parametrize(
    ("lists", "given"),
    [
        (MASKED, {}),
        (SERVED, {"pool": table().drop("label")}),
        (SERVED, {"baseline": table()}),
        (SERVED.drop("label"), {"test": table().filter(label=1).drop("label", "score")}),
        (in_cells(table()), {}),
    ],
    ids=["masked", "in a pool", "in a baseline", "in a test table", "empty cells"],
)
def test_an_empty_list_scores_0(lists, given):
    result = audit(lists, **ASKED, **given)
    assert free_ndcg(result) == pytest.approx(OF_EMPTIED) and result.verdict == "fail"
    found = LABELS[:, :K].sum(axis=1) / LABELS.sum(axis=1) * ~UNLUCKY
    assert result.find("recall").value == pytest.approx(found.mean())
    assert result.find("coverage").value == pytest.approx(1 - UNLUCKY.mean())


def test_an_empty_cell_counts_in_its_segment():
    result = audit(in_cells(table()).with_columns(half=pl.col("user") // 300), **ASKED, by="half")
    first = (FULL * ~UNLUCKY)[:300]
    expected = first[PLANS[:300] == "free"].mean() / first[PLANS[:300] == "paid"].mean()
    assert result.find("ndcg_ratio", "free", segment=0).value == pytest.approx(expected)


def test_users_whom_only_the_side_table_names_withhold_a_pass_unless_they_are_a_sample():
    users = pl.DataFrame({"user": range(USERS), "plan": PLANS})
    result = audit(SERVED.drop("plan"), **ASKED, users=users)
    assert result.verdict == "inconclusive" and "have no list" in result.summary
    assert audit(SERVED.drop("plan"), **ASKED, users=users.filter(~IS_UNLUCKY)).verdict == "pass"
    sample = table().filter(pl.col("user") % 2 == 0).drop("plan")
    result = audit(sample, **ASKED, users=users, min_accuracy=0.7)
    assert result.verdict == "pass"
    assert result.find("ndcg").value == pytest.approx(FULL[::2].mean())


def test_one_hit_on_top_does_not_pass_for_as_good_as_four():
    hits = (pl.col("plan") == "paid") | (pl.col("item") == 0)
    result = audit(table(size=K).with_columns(label=hits), **ASKED)
    assert result.find("ndcg_ratio", "free").value == pytest.approx(1)
    assert result.verdict == "inconclusive" and "far fewer hits" in result.summary
    assert audit(table(size=K), **ASKED).verdict == "pass"


def weeks(before, after):
    return pl.concat(
        (after if week > 3 else before).with_columns(week=week) for week in range(1, 7)
    )


WATCHED = {"user_group": "plan", "k": K, "period": "week"}
WANTED = table().filter(label=1).drop("label", "score")


@pytest.mark.parametrize(
    ("log", "given"),
    [
        (weeks(table(size=K), TOPS), {}),
        (weeks(table(), SERVED).drop("label"), {"test": weeks(WANTED, WANTED)}),
        (
            weeks(table(), SERVED).drop("label", "plan"),
            {
                "test": weeks(WANTED, WANTED).drop("plan"),
                "users": pl.DataFrame({"user": range(USERS), "plan": PLANS}),
            },
        ),
        (in_cells(table()).join(pl.DataFrame({"week": [4, 5, 6]}), how="cross"), {}),
    ],
    ids=["no hit", "in a test table", "with a side table", "empty cells"],
)
def test_the_monitor_sees_those_who_got_nothing(log, given):
    result = monitor(log, **WATCHED, **given)
    assert result.alarm in (4, 5)
    is_top = log.height == 6 * USERS * K
    paid = (ndcgs(LABELS[:, :K]) if is_top else FULL)[PLANS == "paid"].mean()
    ratio = (OF_TOPS if is_top else OF_EMPTIED) / paid
    assert result.to_frame()["value"][-1] == pytest.approx(ratio)


def test_a_list_that_a_capacity_empties_scores_0_after_reranking(cli, tmp_path):
    """Twelve users share two items, each of which can be shown once."""
    candidates = table(without_hits(2), 2).with_columns(pl.col("item") + 2 * (pl.col("user") // 12))
    candidates.write_csv(source := tmp_path / "candidates.csv")
    fixed = tmp_path / "fixed.csv"
    run = cli("rerank", source, "-k", K, "--capacity", 1, "-o", fixed, "--json")
    gains = np.zeros(USERS)
    for user, label, rank in pl.read_csv(fixed).select("user", "label", "rank").rows():
        gains[user] += label / np.log2(1 + rank)
    ideal = np.sort(without_hits(2)[:, :2]) @ [1 / np.log2(3), 1]
    changes = json.loads(run.out)["audit"]["baseline"]["accuracy"]
    ndcg = next(change for change in changes if change["metric"] == "ndcg")
    assert ndcg["value"] == pytest.approx((gains / np.maximum(ideal, 1)).mean())
    assert ndcg["baseline"] == pytest.approx(ndcgs(without_hits(2)[:, :2]).mean())
    assert ndcg["value"] < 0.2


def test_a_rankers_ndcg_follows_the_same_rule():
    def measured(rows, **given):
        return mean_ndcg(
            *(rows[name].to_numpy() for name in ("user", "label", "score")), K, **given
        )

    tops = ndcgs(without_hits(K)[:, :K])
    assert measured(TOPS) == pytest.approx(tops.mean())
    assert measured(TOPS, reach=np.full(USERS, Reach.POOL)) == pytest.approx(tops[~UNLUCKY].mean())
    assert measured(table(without_hits(SIZE))) == pytest.approx(FULL[~UNLUCKY].mean())
