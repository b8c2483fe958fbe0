"""The manners that all four models share."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from verdicts.samples import K, applicants, catalogue, likes, quiet, tilted_lists

from evenrank import BalancedSLIM, FairRanker, FairRegressor, Reranker, audit, errors, load

pytestmark = quiet
FORMAT_1 = Path(__file__).parents[1] / "product" / "saved_models" / "v1"
each_kind = pytest.mark.parametrize("kind", [BalancedSLIM, FairRanker, FairRegressor, Reranker])
# The arguments of each model, and others that would change its verdict or its weights.
ARGUMENTS = {
    BalancedSLIM: ({"l1": 0.1, "l2": 1}, {"l1": 50}),
    FairRanker: ({"tolerance": 0.3}, {"tolerance": 0.0001}),
    FairRegressor: ({"tolerance": 0.3}, {"tolerance": 0.0001}),
    Reranker: ({"k": K, "min_impact": 0.7}, {"k": 5, "min_impact": 0.99}),
}


def unfitted(kind):
    return kind(**ARGUMENTS[kind][0])


def fit(model):
    if isinstance(model, BalancedSLIM):
        return model.fit(likes(), group="seller", items=catalogue()).meet(k=K, min_impact=0.7)
    if isinstance(model, Reranker):
        return model.fit(tilted_lists(), group="seller")
    return model.fit(applicants()["query", "sex", "skill", "label"], "label", group="sex")


def answer(model):
    if isinstance(model, BalancedSLIM):
        return model.recommend()["user", "item", "rank"].rows()
    if isinstance(model, Reranker):
        return model.transform(tilted_lists()).rows()
    return model.predict(applicants()).tolist()


@pytest.fixture(scope="module")
def fields():
    return {*audit(tilted_lists(), group="seller", k=K).findings[0].to_dict(), "required"}


@each_kind
def test_a_clone_has_the_arguments_and_not_the_fit(kind):
    model = fit(unfitted(kind))
    check_is_fitted(model)
    twin = clone(model)
    assert twin.get_params() == model.get_params() == kind(**model.get_params()).get_params()
    assert ARGUMENTS[kind][0].items() <= twin.get_params().items()
    with pytest.raises(NotFittedError):
        check_is_fitted(twin)
    assert answer(fit(twin)) == answer(model)


@each_kind
@pytest.mark.parametrize("use", ["answer", "checks", "save"])
def test_use_before_fitting_raises_one_error(kind, use, tmp_path):
    uses = {
        "answer": answer,
        "checks": lambda model: model.checks_,
        "save": lambda model: model.save(tmp_path / "model"),
    }
    with pytest.raises(errors.NotFittedError, match=f"{kind.__name__} is not fitted") as raised:
        uses[use](unfitted(kind))
    assert isinstance(raised.value, NotFittedError)
    assert isinstance(raised.value, errors.InputError)


@each_kind
def test_an_unknown_parameter_is_refused(kind):
    with pytest.raises(ValueError, match="'colour'"):
        unfitted(kind).set_params(colour="red")


@each_kind
def test_checks_hold_a_findings_fields_and_the_bound(kind, fields):
    model = fit(unfitted(kind))
    (check,) = model.checks_
    assert check.keys() == fields
    assert (check["verdict"], model.satisfied_) == ("pass", True)
    if kind in (FairRanker, FairRegressor):
        assert (check["metric"], check["attribute"]) == ("cross_group_gap", "sex")
        assert check["value"] == model.gaps_["cross_group"] <= check["required"] == 0.3
    else:
        assert (check["metric"], check["attribute"]) == ("impact_ratio", "seller")
        assert check["value"] >= check["required"] == 0.7


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.model")), ids=lambda path: path.stem)
def test_a_file_of_format_1_has_the_same_manners(path, fields):
    model = load(path)
    check_is_fitted(model)
    assert clone(model).get_params() == model.get_params()
    assert all(check.keys() == fields for check in model.checks_)
    passed = [check["verdict"] == "pass" for check in model.checks_]
    assert model.satisfied_ == (all(passed) if passed else None)


@each_kind
def test_parameters_set_after_a_fit_are_not_saved_beside_its_verdict(kind, tmp_path):
    model = fit(unfitted(kind))
    checks, expected = model.checks_, answer(model)
    assert model.set_params(**ARGUMENTS[kind][1]) is model
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert ARGUMENTS[kind][0].items() <= loaded.get_params().items()
    assert loaded.checks_ == model.checks_ == checks
    assert answer(loaded) == answer(model) == expected
    assert answer(fit(model)) != expected or model.checks_ != checks


def test_reranking_twice_keeps_the_first_ranks():
    rank = pl.col("score").rank("ordinal", descending=True).over("user")
    lists = tilted_lists().with_columns(rank=rank)
    once = Reranker(6, min_exposure=0.95).fit_transform(lists, group="seller")
    twice = Reranker(K, min_impact=0.9).fit_transform(once, group="seller")
    both = twice.join(once, on=["user", "item"], suffix="_once")
    assert both["original_rank"].to_list() == both["original_rank_once"].to_list()
    (added,) = {*twice.columns} - {*once.columns}
    assert both[added].to_list() == both["rank_once"].to_list()
    assert not np.array_equal(both[added], both["original_rank"])


def test_transform_warns_of_a_miss_in_a_large_batch_only():
    model = Reranker(K, min_impact=0.8).fit(tilted_lists(lead=0), group="seller")
    with pytest.warns(
        errors.TargetMissedWarning, match=r"impact ratio is 0\.\d+.*0\.8 is required"
    ):
        model.transform(tilted_lists())
    with warnings.catch_warnings():
        warnings.simplefilter("error", errors.TargetMissedWarning)
        assert model.transform(tilted_lists(count=5)).height == 5 * K
