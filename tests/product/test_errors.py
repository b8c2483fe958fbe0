"""The classes of errors and warnings that callers catch."""

import warnings

import pytest
from product.samples import applicants, model
from sklearn.exceptions import NotFittedError

import evenrank
from evenrank import BalancedSLIM, Reranker, audit, errors, load


@pytest.mark.parametrize(
    ("name", "bases"),
    [
        ("EvenrankError", [Exception]),
        ("InputError", [errors.EvenrankError, ValueError]),
        ("ModelFileError", [errors.InputError]),
        ("MissingExtraError", [errors.EvenrankError, ImportError]),
        ("EvenrankWarning", [UserWarning]),
        ("DataWarning", [errors.EvenrankWarning]),
        ("ConvergenceWarning", [errors.EvenrankWarning]),
        ("TargetMissedWarning", [errors.EvenrankWarning]),
    ],
)
def test_error_classes(name, bases):
    assert all(issubclass(getattr(errors, name), base) for base in bases)


@pytest.mark.parametrize(
    "call",
    [
        lambda: audit(applicants(), group="no such column"),
        lambda: audit(applicants(), group="gender", k=0),
        lambda: audit(applicants(), group="gender", k=5, resamples=100).find("no such metric"),
        lambda: Reranker().fit(applicants(), group="gender"),
        lambda: Reranker(min_impact=2),
        lambda: BalancedSLIM().set_params(no_such_parameter=1),
        lambda: model("recommender").recommend("stranger", unknown="error"),
    ],
)
def test_bad_input(call):
    with pytest.raises(errors.InputError):
        call()


def test_a_foreign_model_file(tmp_path):
    applicants().write_csv(tmp_path / "table")
    with pytest.raises(errors.ModelFileError):
        load(tmp_path / "table")


def test_a_missed_target_warns():
    ranker, table = evenrank.FairRanker(tolerance=0.05), applicants()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ranker.fit(table.select(same=table["skill"] * 0), table["label"], group=table["gender"])
    assert any(issubclass(each.category, errors.TargetMissedWarning) for each in caught)
    assert not ranker.satisfied_


def test_an_unfitted_reranker(tmp_path):
    reranker = Reranker(min_impact=0.9)
    assert not any(hasattr(reranker, name) for name in ["satisfied_", "outcomes_", "offsets_"])
    with pytest.raises(errors.InputError):
        reranker.transform(applicants())
    with pytest.raises(errors.InputError):
        reranker.save(tmp_path / "model")


def test_an_unfitted_recommender(tmp_path):
    slim = BalancedSLIM()
    assert not any(hasattr(slim, name) for name in ["satisfied_", "weights_", "users_"])
    for call in [
        slim.recommend,
        slim.recommend_batches,
        slim.neighborhoods,
        lambda: slim.top_items("u00"),
        lambda: slim.explain("u00", "j00"),
        lambda: slim.meet(min_impact=0.9),
        lambda: slim.save(tmp_path / "model"),
    ]:
        with pytest.raises(errors.InputError):
            call()


@pytest.mark.parametrize("name", ["FairRanker", "FairRegressor"])
def test_an_unfitted_ranker(name, tmp_path):
    ranker = getattr(evenrank, name)()
    assert not any(hasattr(ranker, name) for name in ["satisfied_", "gaps_", "coef_", "terms_"])
    for call in [
        lambda: ranker.predict([[1.0]]),
        lambda: ranker.score([[1.0]], [1]),
        lambda: ranker.save(tmp_path / "model"),
    ]:
        with pytest.raises(NotFittedError):
            call()
