"""Every way to name the same data gives the same model, also inside scikit-learn's tools."""

import warnings

import numpy as np
import polars as pl
import pytest
import sklearn
from packaging.version import parse as parse_version
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from verdicts.samples import K, applicants, catalogue, even_lists, likes, people, quiet

from evenrank import BalancedSLIM, FairRanker, FairRegressor, Reranker, load
from evenrank.errors import DataWarning, InputError

pytestmark = quiet
FEATURES = ["skill", "tenure"]


@pytest.mark.parametrize("kind", [FairRanker, FairRegressor])
@pytest.mark.parametrize(
    ("role", "column"),
    [
        ("group", "sex"),
        ("group", ["sex", "region"]),
        ("user_group", "region"),
        ("attribute", "age"),
    ],
)
def test_names_of_columns_give_a_ranker_what_arrays_do(kind, role, column):
    rows = applicants(bias=0.3)
    if isinstance(column, list):
        rows = rows.with_columns(region=np.where(rows["age"] < 25, "north", "south"))
    table = rows.select("query", "label", *FEATURES, pl.col(column))
    y, query, values = (rows[name].to_numpy() for name in ("label", "query", column))
    expected = kind(tolerance=0.1).fit(rows[FEATURES], y, query=query, **{role: values})
    for X, labels in [(table, "label"), (table.to_pandas(), "label"), (table.drop("label"), y)]:
        model = kind(tolerance=0.1).fit(X, labels, query="query", **{role: column})
        assert list(model.feature_names_in_) == FEATURES
        assert model.gaps_ == pytest.approx(expected.gaps_)
        np.testing.assert_allclose(model.predict(rows), expected.predict(rows), atol=1e-6)


def test_a_ranker_leaves_the_keyword_groups_to_scikit_learn():
    rows = applicants(bias=0.3)
    with pytest.raises(TypeError, match="unexpected keyword argument 'groups'"):
        FairRanker().fit(rows[FEATURES], rows["label"], query=rows["query"], groups=rows["sex"])


@pytest.mark.parametrize(
    ("role", "column", "side", "table"),
    [
        ("group", "seller", "items", catalogue()),
        ("user_group", "sex", "users", people()),
    ],
    ids=["items", "users"],
)
def test_every_way_to_give_a_recommender_groups_agrees(role, column, side, table):
    def weights(log, **groups):
        return BalancedSLIM(l1=0.1, l2=1, neighbors=side).fit(log, **groups).weights_.toarray()

    by_id = dict(table[side[:-1], column].rows())
    expected = weights(likes(), **{role: by_id})
    assert not np.array_equal(weights(likes()), expected)
    for found in (
        weights(likes(), **{role: column, side: table}),
        weights(likes().join(table, on=side[:-1]), **{role: column}),
    ):
        np.testing.assert_array_equal(found, expected)


def test_a_recommender_takes_columns_by_other_names():
    log = likes().with_columns(rating=1 + (pl.col("user") + pl.col("item")) % 5)
    names = {"user": "who", "item": "what", "rating": "liking"}
    expected = BalancedSLIM(l1=0.1, l2=1, use_ratings=True).fit(log)
    model = sklearn.clone(expected).fit(log.rename(names), **names)
    assert model.recommend(k=K).rows() == expected.recommend(k=K).rows()


def test_only_categories_limits_the_target():
    tables = {"user_group": "sex", "category": "seller", "users": people(), "items": catalogue()}
    every, new = (
        Reranker(2, equity=0.02, **chosen).fit(even_lists(), **tables)
        for chosen in ({}, {"only_categories": ["b"]})
    )
    assert [check["category"] for check in every.checks_] == ["a", "b", "c"]
    assert [check["category"] for check in new.checks_] == ["b"]

    model = BalancedSLIM(l1=0.1, l2=1).fit(likes(), user_group="sex", users=people())
    model.meet(k=K, equity=0.1, category=catalogue()["item", "seller"], only_categories=["b"])
    assert [check["category"] for check in model.checks_] == ["b"]


def test_a_grid_search_scores_a_pipeline_within_its_queries():
    rows = applicants(bias=0.3)
    X, y, query, sex = (rows[name].to_numpy() for name in (FEATURES, "label", "query", "sex"))
    with sklearn.config_context(enable_metadata_routing=True):
        ranker = FairRanker().set_fit_request(query=True, group=True)
        search = GridSearchCV(
            make_pipeline(StandardScaler(), ranker.set_score_request(query=True)),
            {"fairranker__tolerance": [0.1, 0.5]},
            cv=GroupKFold(2),
            error_score="raise",
        )
        if parse_version(sklearn.__version__) < parse_version("1.8"):
            # Its searches hand a pipeline's `score` no queries, which must not give a wrong score.
            with pytest.raises(InputError, match="without query="):
                search.fit(X, y, query=query, group=sex, groups=query)
            return
        search.fit(X, y, query=query, group=sex, groups=query)
    train, test = next(GroupKFold(2).split(X, y, query))
    scaled = StandardScaler().fit(X[train]).transform(X)
    model = FairRanker(tolerance=0.5)
    model.fit(scaled[train], y[train], query=query[train], group=sex[train])
    expected = model.score(scaled[test], y[test], query=query[test])
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(expected)
    assert (search.cv_results_["mean_test_score"] > 0.5).all()


def test_a_ranker_is_not_scored_without_its_queries(tmp_path):
    rows = applicants()
    X, y, query = rows[FEATURES], rows["label"], rows["query"]
    by_query, as_one_list = (FairRanker().fit(X, y, query=queries) for queries in (query, None))
    by_query.save(tmp_path / "model")
    for model in (by_query, load(tmp_path / "model")):
        with pytest.raises(InputError, match="without query="):
            model.score(X, y)
        assert model.score(rows, y) == model.score(X, y, query=query)
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        assert by_query.score(X, y, query=query) > 0.8
        assert as_one_list.score(X, y) > 0.8
