import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from rerank.cases import skewed_lists

from evenrank import Reranker, load
from evenrank.errors import DataWarning, InputError, ModelFileError
from evenrank.fairness.target import Target
from evenrank.models.reranker import slots
from evenrank.models.reranker.reranking import rerank
from evenrank.storage.file import read_model, save_model

BOTH = {"group": "team", "user_group": "gender", "category": "genres"}


def impact(**settings):
    return Reranker(k=5, min_impact=0.9, **settings)


def ranked(frame):
    rank = pl.col("score").rank("ordinal", descending=True).over("query")
    return frame.with_columns(rank=rank)


@pytest.fixture(scope="module")
def model(candidates):
    return Reranker(k=5, min_impact=0.9, equity=0.1).fit(candidates, **BOTH)


def test_output_has_the_chosen_rows_with_their_own_columns_and_types(candidates):
    fixed = impact().fit_transform(candidates, group="team")
    assert fixed.schema == {**candidates.schema, "rank": pl.Int64}
    assert fixed.drop("rank").join(candidates, on=candidates.columns, how="anti").is_empty()
    given = candidates.to_pandas().set_axis(np.arange(len(candidates))[::-1])
    given["team"] = given["team"].astype("category")
    from_pandas = impact().fit_transform(given, group="team")
    assert isinstance(from_pandas, pd.DataFrame)
    assert from_pandas.dtypes.drop("rank").equals(given.dtypes)
    assert from_pandas["item"].tolist() == fixed["item"].to_list()


@pytest.mark.parametrize("dropped", [[], ["item"], ["query"]])
def test_row_order_does_not_matter_even_with_ties(candidates, dropped):
    tied = candidates.with_columns(pl.col("score").round()).select("query", "item", "score", "team")
    tied = tied.drop(dropped)
    k = 200 if dropped == ["query"] else 5
    first, second = (
        Reranker(k=k, min_impact=0.9).fit_transform(frame, group="team")
        for frame in (tied, tied.reverse())
    )
    assert first.equals(second)


def fitted_bits(n_jobs):
    fix = rerank(skewed_lists(0), Target(min_impact=0.9, equity=0.05), n_jobs=n_jobs)
    return fix.rows.tobytes(), fix.offsets.by_group.tobytes(), fix.offsets.by_category.tobytes()


def chosen_items(frame):
    return impact().fit_transform(frame, group="team")["item"].to_list()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_same_bits_at_any_thread_count_in_a_pool_and_after_a_fork(monkeypatch, candidates):
    expected = fitted_bits(1)
    monkeypatch.setattr(slots, "_ROWS_PER_BLOCK", 1000)
    assert fitted_bits(8) == expected
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fitted_bits, [None, 2])) == [expected] * 2
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fitted_bits, [2]).get(60) == expected
        for frame in (ranked(candidates), ranked(candidates).to_pandas()):
            assert pool.apply_async(chosen_items, [frame]).get(60) == chosen_items(frame)


def test_a_list_is_treated_alike_alone_and_in_a_batch(candidates):
    tied = candidates.with_columns(pl.col("score").round())
    model = Reranker(k=5, min_impact=0.9, equity=0.1).fit(tied, **BOTH)
    alone = [model.transform(one) for one in tied.partition_by("query")]
    assert pl.concat(alone).equals(model.transform(tied))


def test_transform_takes_the_top_by_score_plus_the_published_offsets(candidates, model):
    offsets = {(o["group"] or o["user_group"], o["category"]): o["offset"] for o in model.offsets_}
    shifts = [
        offsets[team, None] + sum(offsets[gender, name] for name in genres.split("|") if name)
        for team, gender, genres in candidates.select("team", "gender", "genres").rows()
    ]
    expected = ranked(candidates.with_columns(score=pl.col("score") + pl.Series(shifts)))
    assert set(model.transform(candidates)["item"]) == set(
        expected.filter(pl.col("rank") <= 5)["item"]
    )


def test_saved_offsets_give_the_same_lists(candidates, model, tmp_path):
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.transform(candidates).equals(model.transform(candidates))
    assert repr(loaded) == "Reranker(k=5, min_impact=0.9, equity=0.1)"
    for name in ("satisfied_", "outcomes_", "held_out_", "offsets_"):
        assert getattr(loaded, name) == getattr(model, name)


@pytest.mark.parametrize(
    "change",
    [{"k": 0}, {"groups": ["a"]}, {"user_groups": []}, {"jitter": -1}, {"min_exposure": 0.5}],
    ids=str,
)
def test_a_file_whose_parts_disagree_is_refused(model, tmp_path, change):
    model.save(tmp_path / "model")
    stored = read_model(tmp_path / "model")
    stored.fields["target" if change.keys() & {"k", "min_exposure"} else "offsets"].update(change)
    save_model(tmp_path / "model", "reranker", stored.fields, stored.arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path / "model")


def test_new_lists_match_groups_by_name_and_unseen_ones_get_no_offset(candidates):
    model = impact().fit(candidates, **BOTH)
    new = candidates.drop("gender", "genres")
    shouted = new.with_columns(pl.col("team").str.to_uppercase())
    assert model.transform(shouted)["item"].equals(model.transform(new)["item"])
    with pytest.warns(DataWarning, match="not seen in fitting"):
        untouched = model.transform(new.with_columns(team=pl.lit("new")))
    assert set(untouched["item"]) == set(ranked(new).filter(pl.col("rank") <= 5)["item"])


def test_ranks_serve_as_scores_and_are_kept(candidates):
    by_rank = ranked(candidates).drop("score").rename({"rank": "Rank"})
    model = impact()
    fixed = model.fit_transform(by_rank, group="team")
    assert model.satisfied_
    assert fixed.columns[-2:] == ["original_rank", "rank"]
    assert fixed["original_rank"].max() > fixed["rank"].max() == 5
    with pytest.raises(InputError, match="fitted to ranks"):
        model.transform(candidates)


def test_ranks_settle_tied_scores_and_overrule_contrary_ones(candidates):
    loose = Reranker(k=5, min_impact=0.01)
    tied = ranked(candidates).with_columns(pl.col("score").round())
    fixed = loose.fit_transform(tied, group="team")
    assert (fixed["rank"] == fixed["original_rank"]).all()
    contrary = tied.with_columns(-pl.col("score"))
    with pytest.warns(DataWarning, match="the ranks were used"):
        fixed = loose.fit_transform(contrary, group="team", score="score", rank="rank")
    assert (fixed["rank"] == fixed["original_rank"]).all()


def test_no_row_is_passed_over_for_a_tied_one_of_its_group_with_a_worse_rank(candidates):
    tied, model = ranked(candidates).with_columns(pl.col("score").round()), impact()
    for fixed in (model.fit_transform(tied, group="team"), model.transform(tied)):
        left = tied.join(fixed, on="item", how="anti")
        rivals = fixed.join(left, on=["query", "team", "score"])
        assert len(rivals) > 50
        assert (rivals["original_rank"] < rivals["rank_right"]).all()


def test_labels_that_are_not_known_yet_play_no_part(candidates, model):
    pending = candidates.with_columns(label=pl.lit("pending"))
    assert model.transform(pending)["item"].equals(model.transform(candidates)["item"])
    assert impact().fit(pending, group="team").satisfied_


def test_a_category_that_was_not_seen_in_fitting_is_named(candidates, model):
    with pytest.warns(DataWarning, match="get no offset: 'new'"):
        model.transform(candidates.with_columns(genres=pl.lit("c0|new")))


def test_side_tables_crossed_groups_and_chosen_categories(candidates):
    model = Reranker(k=5, equity=0.05, only_categories=["C0"])
    fixed = model.fit_transform(
        candidates.select("query", "item", "score"),
        user_group="gender",
        category="genres",
        users=candidates.select("query", "gender").unique(),
        items=candidates.select("item", "genres"),
    )
    assert fixed.columns == ["query", "item", "score", "rank"]
    assert [outcome["category"] for outcome in model.outcomes_] == ["c0"]
    crossed = impact().fit(candidates, group=["team", "gender"])
    assert crossed.satisfied_
    assert len(crossed.offsets_) == 6


def test_unknown_groups_and_repeated_items_are_counted(candidates):
    gaps = candidates.with_columns(team=pl.when(pl.int_range(pl.len()) >= 7).then("team"))
    with pytest.warns(DataWarning) as notes:
        fixed = impact().fit_transform(pl.concat([gaps, gaps.tail(20)]), group="team")
    said = " ".join(str(note.message) for note in notes)
    assert "7 rows have no group" in said
    assert "merged 20 rows" in said
    assert fixed["item"].is_unique().all()


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_the_scores_does_not_matter(candidates, scale):
    scaled = candidates.with_columns((pl.col("score") + 1000) * scale)
    first, second = (impact().fit_transform(frame, group="team") for frame in (candidates, scaled))
    assert first["item"].equals(second["item"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_impact": 90}, "from 0 to 1"),
        ({"equity": float("nan")}, "finite"),
        ({"k": 0, "equity": 0.1}, "k must be"),
        ({"min_impact": 0.9, "only_categories": ["c0"]}, "only_categories= goes with equity="),
    ],
)
def test_bad_targets(settings, message):
    with pytest.raises(InputError, match=message):
        Reranker(**settings)


def test_a_fit_needs_a_target(candidates):
    with pytest.raises(InputError, match="state a target"):
        Reranker(k=3).fit(candidates, group="team")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"team": pl.lit("a")}, "only the group 'a'"),
        ({"team": pl.col("item")}, "the limit is 200"),
        ({"gender": pl.col("team")}, "user '000' has more than one group"),
        ({"score": pl.lit(float("inf"))}, "'score'.*row 1"),
        ({"score": pl.lit(1e300)}, "rescale"),
        ({"genres": pl.lit("")}, "no candidate has a category"),
    ],
)
def test_bad_tables(candidates, change, message):
    with pytest.raises(InputError, match=message):
        Reranker(min_impact=0.9, equity=0.1).fit(candidates.with_columns(**change), **BOTH)


def test_what_is_missing_is_named(candidates):
    with pytest.raises(InputError, match="group="):
        impact().fit(candidates, user_group="gender")
    with pytest.raises(InputError, match="category="):
        Reranker(equity=0.1).fit(candidates, user_group="gender")
    with pytest.raises(InputError, match="'c9'; found 'c0', 'c1', 'c2'"):
        Reranker(equity=0.1, only_categories="c9").fit(candidates, **BOTH)
    with pytest.raises(InputError, match="no candidate is in '9'"):
        Reranker(equity=0.1, only_categories=9).fit(candidates, **BOTH)
    with pytest.raises(InputError, match="n_jobs"):
        impact(n_jobs=0).fit(candidates, group="team")
    with pytest.raises(InputError, match="call fit first"):
        impact().transform(candidates)


def test_ids_in_a_pandas_index_come_back_as_columns(candidates):
    flat = candidates.to_pandas()
    ids = [name for name in ("query", "user", "item") if name in flat.columns]
    expected, found = (
        Reranker(k=3, min_impact=0.9).fit_transform(table, group="gender")
        for table in (flat, flat.set_index(ids))
    )
    assert found[expected.columns].equals(expected)
