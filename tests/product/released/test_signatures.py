"""Names, signatures and errors as released. Frozen: never edit this to make a change pass."""

import inspect
import warnings

import pytest
from product.released.record import applicants, expect, model, recorded
from sklearn.exceptions import NotFittedError

import evenrank
from evenrank import BalancedSLIM, Reranker, audit, errors, load

EXPORTS = ["BalancedSLIM", "FairRanker", "FairRegressor", "Reranker", "audit", "load"]
OBJECTS = {
    "result": lambda: audited(),
    "result.baseline": lambda: audited().baseline,
    "finding": lambda: audited().findings[0],
    "check": lambda: audited().checks()[0],
    "reranker": lambda: model("reranker"),
    "reranker.target": lambda: model("reranker").target,
    "recommender": lambda: model("recommender"),
    "recommender.target_": lambda: model("recommender").target_,
    "fix": lambda: model("recommender").fix_,
    "fix.offsets": lambda: model("recommender").fix_.offsets,
    "outcome": lambda: model("recommender").fix_.outcomes[0],
    "top items": lambda: model("recommender").top_items("u00"),
    "explanation": lambda: model("recommender").explain("u00", "j00"),
    "ranker": lambda: model("ranker"),
    "ranker.baseline_": lambda: model("ranker").baseline_,
    "regressor": lambda: model("regressor"),
}


def audited():
    return audit(applicants(), baseline=applicants(1), group="gender", k=5, resamples=100)


def signature(function):
    """A new parameter adds a key, which is allowed, unless callers would have to give it."""
    parameters = inspect.signature(function).parameters.values()
    described = {}
    for position, each in enumerate(parameters):
        place = "keyword" if each.kind is each.KEYWORD_ONLY else position
        default = "" if each.default is each.empty else f" = {each.default!r}"
        described[each.name] = f"{each.kind.name} {place}{default}"
    named = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    return described | {"(required)": [each.name for each in named if each.default is each.empty]}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports(name):
    assert name in evenrank.__all__
    expect(f"signature of {name}", signature(getattr(evenrank, name)))


@pytest.mark.parametrize("name", OBJECTS)
def test_attributes_and_methods(name):
    owner = OBJECTS[name]()
    members = {each: getattr(owner, each) for each in recorded(f"members of {name}")}
    seen = {each: signature(it) if callable(it) else {} for each, it in members.items()}
    expect(f"members of {name}", seen)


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
        lambda: audited().find("no such metric"),
        lambda: Reranker(),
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
        ranker.fit(table.select(same=table["skill"] * 0), table["label"], groups=table["gender"])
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
