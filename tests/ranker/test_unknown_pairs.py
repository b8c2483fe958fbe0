"""Blank groups that are not at random withhold the pass of a pairwise gap, in every job."""

import numpy as np
import pandas as pd
import pytest

import evenrank
from evenrank import FairObjective, FairRanker, audit

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def applicants(blank):
    rng, rows = np.random.default_rng(3), np.arange(9000)
    merit = rng.normal(size=len(rows)) + rng.normal(size=600)[rows // 15]
    score, label = merit + rng.normal(size=len(rows)), merit > 0.5
    chance = {
        "at random": 0.2,
        "by list": (rng.random(600) < 0.2)[rows // 15],
        "by label": np.where(label, 0.3, 0.1),
        "by error": np.where((score > 0.5) == label, 0.1, 0.5),
    }[blank]
    sex = np.where(rng.random(len(rows)) < chance, None, rng.choice(["f", "m"], len(rows)))
    return pd.DataFrame({"query": rows // 15, "sex": sex, "score": score, "label": label + 0})


@pytest.mark.parametrize("blank", ["at random", "by list", "by label", "by error"])
def test_only_blanks_at_random_pass(blank, tmp_path):
    table, passes = applicants(blank), blank in ("at random", "by list")
    features = table.rename(columns={"score": "test"})
    model = FairRanker(tolerance=0.15).fit(features, "label", group="sex")
    assert model.satisfied_ == passes
    assert (model.gap_bounds_["cross_group"] is not None) == passes
    model.save(tmp_path / "model")
    assert evenrank.load(tmp_path / "model").satisfied_ == passes
    certified = FairRanker(tolerance=0.15, confidence=0.9).fit(features, "label", group="sex")
    assert certified.certified_ == passes
    objective = FairObjective(
        table.label,
        query=table["query"],
        group=table.sex,
        tolerance=0.15,
        held_out=table["query"] < 300,
    )
    assert objective.judge(table.score) == passes
    assert audit(table, target=model.target_).verdict == ("pass" if passes else "inconclusive")
