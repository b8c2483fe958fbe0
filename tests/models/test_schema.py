"""What the current format keeps of a model, and what it refuses."""

import json
import math
from dataclasses import replace

import pytest
from product.samples import FEATURES, applicants, applications, jobs, model

from evenrank import BalancedSLIM, FairRanker, FairRegressor, Reranker, load, reasons
from evenrank.errors import ModelFileError
from evenrank.fairness.checks import Check
from evenrank.fairness.target import Target
from evenrank.models.storage.schema import CheckRecord
from evenrank.storage.file import read_model, read_target, save_model

TARGET = Target(min_impact=0.8, capacity=3)
RATIO = Check(metric="impact_ratio", bound=TARGET.bound("impact_ratio"), value=0.9, before=0.5)


def through_json(check):
    text = json.dumps(CheckRecord.of(check).model_dump(), allow_nan=False)
    return CheckRecord.model_validate(json.loads(text), strict=True).restore(TARGET)


@pytest.mark.parametrize(
    "check",
    [
        replace(RATIO, group="f", versus="m", segment="north", n=9, fewest=4, small=True),
        replace(RATIO, doubt=reasons.looks_truncated(1200), undefined=reasons.NO_ROWS),
        replace(RATIO, failure=reasons.in_segment(reasons.got_nothing(["x"], True), "north")),
        replace(RATIO, interval=(0.85, math.inf)),
        replace(RATIO, metric="capacity_used", bound=TARGET.bound("capacity_used"), value=math.inf),
    ],
)
def test_a_check_comes_back_with_its_figures_reasons_and_verdict(check):
    restored = through_json(check)
    assert vars(restored) == vars(check)
    assert restored.verdict == check.verdict


@pytest.fixture
def saved(tmp_path):
    model("reranker").save(tmp_path / "model")
    return tmp_path / "model"


def test_a_verdict_follows_from_the_figures_and_the_target(saved):
    kind, fields, arrays = read_model(saved)
    assert load(saved).satisfied_
    fields["target"]["min_impact"] = 0.95
    save_model(saved, kind, fields, arrays)
    assert not load(saved).satisfied_


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda fields: fields.pop("by_rank"), "'by_rank'"),
        (lambda fields: fields.update(surplus=1), "'surplus'"),
        (lambda fields: fields["offsets"].update(seed="0"), "'offsets.seed'"),
        (lambda fields: fields["offsets"].update(seed=True), "'offsets.seed'"),
        (lambda fields: fields["target"]["columns"].update(colour="x"), "colour"),
        (lambda fields: fields["checks"][0].update(metric="equity"), "not of its target"),
        (lambda fields: fields["checks"][0]["undefined"].update(code="x"), "unknown reason"),
        (lambda fields: fields["cost"].update(loss="low"), "'cost.loss'"),
        (lambda fields: fields["cost"].update(slots=10**400), "'cost.slots'"),
        (lambda fields: fields["cost"]["parts"][0].update(part=""), "'cost.parts.0.part'"),
        (lambda fields: fields.update(checks=[]), "not of its target"),
        (lambda fields: fields.update(target=None), "no target"),
        (lambda fields: fields["target"].update(propensity=[10**400]), ""),
        (lambda fields: fields["target"].update(tolerance=0.1), "cannot hold"),
    ],
)
def test_a_fault_is_named(saved, damage, cause):
    kind, fields, arrays = read_model(saved)
    damage(fields)
    save_model(saved, kind, fields, arrays)
    with pytest.raises(ModelFileError, match=f"is damaged: .*{cause}"):
        load(saved)


@pytest.mark.parametrize("kind", ["reranker", "recommender", "ranker", "regressor"])
def test_every_kind_has_its_target_at_one_place(kind, tmp_path):
    model(kind).save(tmp_path / "model")
    target = read_target(tmp_path / "model")
    assert target == Target.from_keywords(target).to_keywords()


LISTS = Target(
    k=5,
    min_impact=0.7,
    reference="male",
    unknown="declined",
    columns={"group": "gender", "query": "query", "label": "label"},
)
PAIRS = LISTS.replace(min_impact=None, reference=None, constraint="marginal", tolerance=0.1)
JOBS = Target(k=5, min_impact=0.7, capacity=30, whole_pool=True, columns={"group": "firm"})


def fitted_ranker(estimator, target):
    return estimator(target=target).fit(applicants().select("query", "gender", "label", *FEATURES))


@pytest.mark.parametrize(
    ("target", "fit"),
    [
        (LISTS, lambda target: Reranker(target=target).fit(applicants())),
        (LISTS, lambda target: Reranker(target=target).live()),
        (JOBS, lambda target: BalancedSLIM().fit(applications()).meet(target=target, items=jobs())),
        (PAIRS, lambda target: fitted_ranker(FairRanker, target)),
        (PAIRS, lambda target: fitted_ranker(FairRegressor, target)),
    ],
)
def test_a_given_target_comes_back_equal(target, fit, tmp_path):
    fitted = fit(target)
    fitted.save(tmp_path / "model")
    assert fitted.target_ == load(tmp_path / "model").target_ == target
    assert Target.load(tmp_path / "model") == target


def test_an_unconstrained_ranker_has_no_target_and_keeps_its_policy(tmp_path):
    table = applicants()
    groups = table["gender"].clone().scatter([0], "rare")
    ranker = FairRanker(constraint=None, robust="marginal", min_group_share=0.02)
    ranker.fit(table[FEATURES], table["label"], query=table["query"], group=groups)
    ranker.save(tmp_path / "model")
    assert read_target(tmp_path / "model") is None
    loaded = load(tmp_path / "model")
    assert (loaded.target_, loaded.set_aside_) == (ranker.target_, ranker.set_aside_)
    assert loaded.target_.policy.min_group_share == 0.02


NO_ROWS = {"code": "no_rows", "values": {}}
FEW = {"groups": [["f", "sex"]], "units": 5, "needed": 20}


@pytest.mark.parametrize(
    ("code", "values"),
    [
        ("recorded", {"text": "a sentence"}),
        ("by_definition", {"text": "a sentence"}),
        ("in_segment", {"cause": NO_ROWS, "segment": "north"}),
        ("among_other_groups", {"cause": NO_ROWS, "value": 0.9}),
        ("group_without_candidates", {"groups": ["f"]}),
        ("groups_without_candidates", {"groups": ["f", "m"]}),
        ("group_without_lists", {"groups": ["f"]}),
        ("groups_without_lists", {"groups": ["f", "m"]}),
        ("looks_truncated", {"lists": 60}),
        ("providers_hidden", {}),
        ("rate_of_few_rows", FEW),
        ("rate_of_few_queries", FEW),
    ],
)
def test_a_reason_that_format_5_may_hold_is_still_known(code, values):
    """To rename a code or one of its values, add a migration."""
    assert str(reasons.Reason.from_dict({"code": code, "values": values}))
