import json
import math

from evenrank.evaluation.frontier import Axis, Point, Tradeoff
from evenrank.report.plots import plot_svg
from evenrank.report.tradeoff import tradeoff_blocks

POINTS = [
    Point("accurate", 0.4, 0.3),
    Point("fair", 0.3, 0.1),
    Point("fair again", 0.3, 0.1),
    Point("beaten on one axis", 0.3, 0.2),
    Point("undefined", 0.9, math.nan),
]


def sweep(points, *, gap_is_good=False):
    return Tradeoff(accuracy=Axis("NDCG", True), fairness=Axis("$gap$", gap_is_good), points=points)


def test_the_frontier_follows_each_axis_direction():
    assert sweep(POINTS).on_frontier == [True, True, True, False, False]
    assert sweep(POINTS, gap_is_good=True).on_frontier == [True, False, False, False, False]


def test_undefined_figures_are_null_in_json():
    last = json.loads(json.dumps(sweep(POINTS).to_dict(), allow_nan=False))["points"][-1]
    assert last == {"label": "undefined", "accuracy": 0.9, "fairness": None, "frontier": False}


def test_table_and_plot_mark_the_frontier():
    _, table, plot = tradeoff_blocks(sweep(POINTS))
    assert [row[-1] for row in table.rows] == ["yes", "yes", "yes", "", ""]
    svg = plot_svg(plot)
    for text in ("On the frontier", ">2, 3<", "$gap$ (lower is better)"):
        assert text in svg


def test_no_plot_without_a_defined_point():
    assert len(tradeoff_blocks(sweep(POINTS[-1:]))) == 2


def test_an_unmet_setting_is_flagged_and_is_no_part_of_the_frontier():
    _, table, plot = tradeoff_blocks(sweep([*POINTS[:2], Point("unmet", 0.5, 0, satisfied=False)]))
    assert [row[-1] for row in table.rows] == ["yes", "yes", "not met"]
    svg = plot_svg(plot)
    assert "Target not met" in svg and "Beaten" not in svg
