"""`FairObjective` and a gap within lists that the pooled ratio hides."""

import pytest
from audit.test_hidden_gaps import HIDDEN, within_lists

from evenrank import FairObjective


@pytest.mark.parametrize("min_impact", [0.4, 0.62])
def test_the_ratio_has_to_hold_within_the_held_out_lists(min_impact):
    labels, is_held_out = HIDDEN["taken"] ^ (HIDDEN["item"] % 7 == 0), HIDDEN["query"] >= 20
    lists = {"query": HIDDEN["query"], "group": HIDDEN["origin"]}
    objective = FairObjective(labels, **lists, min_impact=min_impact, k=5, held_out=is_held_out)
    within = within_lists(HIDDEN.filter(is_held_out))
    assert 0.4 < within < 0.62
    assert objective.judge(HIDDEN["score"]) == (within > min_impact)
    assert min(check["value"] for check in objective.checks_) > 0.62
    assert objective.satisfied_ or f"at {within:.2f} times" in objective.checks_[0]["note"]
