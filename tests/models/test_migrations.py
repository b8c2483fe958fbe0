"""Files of older formats keep their targets, checks and reasons.

The files in format4/ were written by release 0.1.0, and attributes.json is what that release gave
on opening them. They hold the doubts and misses that tests/product/saved_models lacks. Never
rewrite them.
"""

import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors
from product.record import compare

from evenrank import load
from evenrank.errors import InputError
from evenrank.fairness.target import Target
from evenrank.models.base import fitted_state
from evenrank.reasons import Reason
from evenrank.storage import migrations
from evenrank.storage.file import read_model, read_target

FORMAT_4 = Path(__file__).with_name("format4")
SAVED = Path(__file__).parents[1] / "product" / "saved_models"
ATTRIBUTES = json.loads((FORMAT_4 / "attributes.json").read_text())
OLD_FILES = sorted([*FORMAT_4.glob("*.model"), *SAVED.glob("v[1-4]/*.model")])
each_old_file = pytest.mark.parametrize(
    "path", OLD_FILES, ids=lambda path: f"{path.parent.name}-{path.stem}"
)
SIZE = {"group": "size"}
MARKET = {"k": 3, "provider_floor": 0.6, "capacity": 3, "max_per_provider": 2}
MARKET |= {"min_share": {"small": 0.4}, "share_of": "exposure"}


def as_written(path):
    """The format, kind, fields and arrays of a file, read without evenrank."""
    with safetensors.safe_open(path, "np") as opened:
        record = json.loads(opened.metadata()["evenrank"])
        arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    return record["format"], record["kind"], record["fields"], arrays


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_checks_and_their_words_are_those_of_the_release(name, tmp_path):
    model = load(FORMAT_4 / f"{name}.model")
    model.save(tmp_path / "again")
    for opened in (model, load(tmp_path / "again")):
        found = {attribute: getattr(opened, attribute) for attribute in ATTRIBUTES[name]}
        compare(ATTRIBUTES[name], found, name, 1e-9)


@pytest.mark.parametrize(
    ("path", "target"),
    [
        *[
            (
                SAVED / f"v{version}/reranker.model",
                Target(
                    k=3,
                    min_impact=0.9,
                    equity=0.1,
                    columns=SIZE | {"user_group": "gender", "category": "kind"},
                ),
            )
            for version in range(1, 5)
        ],
        (
            SAVED / "v3/reranker-market.model",
            Target(**MARKET, columns=SIZE | {"provider": "seller", "by": "region"}),
        ),
        (
            SAVED / "v4/reranker-certified.model",
            Target(k=3, min_impact=0.8, min_group_share=0.02, unknown="declined", columns=SIZE),
        ),
        (FORMAT_4 / "live-truncated.model", Target(k=12, min_impact=0.9, columns=SIZE)),
        (SAVED / "v1/recommender-users.model", Target(k=3, equity=0.1)),
        (
            SAVED / "v2/recommender-users.model",
            Target(k=3, equity=0.1, columns={"user_group": "gender"}),
        ),
        (SAVED / "v4/recommender-market.model", Target(**MARKET, columns=SIZE | {"by": "region"})),
        (
            FORMAT_4 / "recommender-unknown.model",
            Target(k=3, min_impact=0.9, unknown="rare", columns={"group": "rare"}),
        ),
        (SAVED / "v1/ranker-trees.model", Target(constraint="cross_group", tolerance=0.5)),
        (
            SAVED / "v4/regressor.model",
            Target(constraint="cross_group", tolerance=0.3, columns=SIZE),
        ),
        (
            SAVED / "v4/ranker-impact.model",
            Target(k=3, min_impact=0.8, min_group_share=0.02, columns=SIZE),
        ),
        # The default k of a single list is a tenth of its 720 rows.
        (FORMAT_4 / "ranker-single-list.model", Target(k=72, min_impact=0.8, columns=SIZE)),
    ],
)
def test_the_target_is_the_one_that_was_fitted(path, target, tmp_path):
    assert Target.load(path) == target
    load(path).save(tmp_path / "again")
    assert Target.load(tmp_path / "again") == target


def test_a_model_without_a_target_has_none():
    assert read_target(SAVED / "v1/recommender-items.model") is None


def test_a_fixed_sentence_gets_its_code_and_any_other_is_recorded():
    (check,) = fitted_state(load(FORMAT_4 / "reranker-truncated.model")).checks
    assert check.undefined == Reason("no_group_shown")
    assert check.doubt.code == "recorded"
    assert "60" in str(check.doubt) and "60" not in check.doubt.public()


def test_each_fixed_sentence_has_a_code_with_the_same_words():
    for sentence, code in migrations._REASON_CODES.items():
        # One sentence is listed twice: as Python spells its option, and as a command does.
        assert str(Reason.from_dict({"code": code, "values": {}})) == sentence.replace("-k", "k=")


@each_old_file
def test_a_migration_leaves_its_arguments_alone(path):
    version, kind, fields, arrays = as_written(path)
    before = copy.deepcopy((fields, arrays))
    migrated, _ = migrations.migrate(version, kind, fields, arrays)
    assert migrated == read_model(path).fields
    np.testing.assert_equal((fields, arrays), before)


@each_old_file
def test_any_wrong_field_is_migrated_or_refused(path):
    version, kind, fields, arrays = as_written(path)
    records = [fields, *(value for value in fields.values() if isinstance(value, dict))]
    for record in records:
        for name, value in list(record.items()):
            for wrong in [None, 1, "x", [], [1], [[]], [{}], {}, {"train": 1}]:
                record[name] = wrong
                try:
                    migrations.migrate(version, kind, fields, arrays)
                except InputError as error:
                    assert str(error).startswith("its ")
            record[name] = value


def imported_by(code):
    report = "; import sys; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", code + report], text=True).split()


def test_a_target_is_read_without_a_model_or_a_schema():
    path = SAVED / "v4/ranker-linear.model"
    modules = imported_by(f"from evenrank.storage.file import *; read_target({str(path)!r})")
    assert not {"pydantic", "sklearn", "evenrank.models"} & set(modules)


def test_only_saving_and_loading_import_a_schema_and_only_their_kinds():
    assert "pydantic" not in imported_by("from evenrank import BalancedSLIM, Reranker, load")
    modules = imported_by(f"import evenrank; evenrank.load({str(SAVED / 'v4/reranker.model')!r})")
    assert "evenrank.models.storage.reranker" in modules
    assert not {"sklearn", "evenrank.models.storage.recommender"} & set(modules)
