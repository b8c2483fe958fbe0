"""What the current format keeps of a model, and what it refuses."""

import json
import math
from dataclasses import replace

import pytest
from product.samples import model

from evenrank import load, reasons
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
        (lambda fields: fields.update(checks=[]), "not of its target"),
        (lambda fields: fields.update(target=None), "no target"),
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
