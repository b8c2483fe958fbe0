"""`evaluate` for the rankers, from Python."""

import json

import numpy as np
import pytest
from certificates.boards import board
from ranker.oracles import plain_rates
from ranker.test_impact import plain_ratio

from evenrank import FairRanker, FairRegressor, Target, audit, evaluate
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
TABLE, LATER = (board(80, seed, each=20).drop("score") for seed in (0, 1))


@pytest.mark.parametrize("estimator", [FairRanker, FairRegressor])
def test_a_sweep_is_the_commands(cli, tmp_path, estimator):
    TABLE.write_csv(path := tmp_path / "t.csv")
    flags = "--group gender --tolerance 0.05,0.01 --folds 2 --seed 3 --json"
    printed = json.loads(cli("evaluate", estimator.kind, path, *flags.split()).out)
    model = estimator(random_state=3)
    result = evaluate(model, path, group="gender", tolerance=[0.05, 0.01], folds=2)
    returned = result.to_dict()
    for figures in (returned, printed):
        del figures["audit"]["hints"]  # They name flags in a command, and keywords in Python.
    assert returned == printed
    assert (result.verdict, result.satisfied) == (printed["verdict"], printed["satisfied"])
    assert model.get_params() == estimator(random_state=3).get_params()
    assert not hasattr(model, "results_")


def test_the_figures_are_those_of_a_fit_on_the_test_table():
    target = Target(k=5, min_impact=0.9, constraint="marginal", tolerance=0.1)
    result = evaluate(FairRanker(), TABLE, target=target, group="gender", test=LATER, k=4)
    (setting,) = result.to_dict()["settings"]
    scores = FairRanker(target=target, k=4).fit(TABLE, group="gender").predict(LATER)
    is_female = (LATER["gender"] == "female").cast(int)
    rates = plain_rates("marginal", LATER["query"], LATER["label"].to_numpy(), is_female, scores)
    assert setting["tolerance"] == 0.1
    assert setting["gaps"]["marginal"] == pytest.approx(np.ptp(rates))
    assert setting["impact"]["ratio"] == pytest.approx(plain_ratio(LATER, scores, k=4))


def test_the_models_parameters_hold_unless_the_call_overrides_them():
    model = FairRanker(constraint="parity", tolerance=0.2)
    for keywords, expected in [
        ({}, (0.2, ["parity"])),
        ({"tolerance": 0.1, "constraint": "marginal"}, (0.1, ["marginal"])),
        ({"constraint": None}, (0.2, ["parity"])),
    ]:
        result = evaluate(model, TABLE.to_pandas(), group="gender", folds=2, **keywords)
        (setting,) = result.to_dict()["settings"]
        assert (setting["tolerance"], list(setting["gaps"])) == expected


@pytest.mark.parametrize(
    ("parameters", "keywords", "words"),
    [
        ({"confidence": 0.95}, {}, "certifies nothing"),
        ({}, {"tolerance": "wide"}, "tolerance must be"),
        ({}, {"min_impact": [0.8, 0.9]}, "min_impact must be"),
        ({}, {"min_impact": 0.8, "tolerance": [0.1, 0.2]}, "only if constraint= names it"),
        ({}, {"folds": 1}, "folds"),
        ({}, {"folds": "three"}, "folds"),
        ({}, {"test": 3}, "frame or a path"),
    ],
)
def test_bad_input_names_its_cause(parameters, keywords, words):
    with pytest.raises(InputError, match=words):
        evaluate(FairRanker(**parameters), TABLE, group="gender", **keywords)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'groups'"):
        evaluate(FairRanker(), TABLE, groups="gender")


def test_the_tolerances_of_a_sweep_share_the_error_rate():
    scores = FairRanker(constraint=None).fit(TABLE, "label", group="gender").predict(LATER)
    alone, of_two = (
        audit(LATER.with_columns(score=scores), group="gender", confidence=level)
        .find("cross_group_gap")
        .high
        for level in (0.95, 0.975)
    )

    def verdict(*tolerances):
        asked = {"group": "gender", "tolerance": tolerances, "test": LATER}
        return evaluate(FairRanker(), TABLE, **asked).to_dict()["settings"][-1]["verdict"]

    between = (alone + of_two) / 2
    assert verdict(between) == "pass" and verdict(0.001, between) == "inconclusive"
    assert verdict(0.001, of_two + 0.005) == "pass"
