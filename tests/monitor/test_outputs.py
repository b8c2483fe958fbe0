"""The command, the page and the frames."""

import json
from datetime import date

import pandas as pd
import polars as pl
import pytest
from monitor.logs import make_log, top_only, watch


@pytest.fixture
def run(cli, tmp_path):
    def monitor(log, *more):
        log.write_csv(path := tmp_path / "log.csv")
        return cli("monitor", path, "--period", "week", "--group", "sex", "-k", 3, *more)

    return monitor


@pytest.mark.parametrize(
    ("log", "statuses"),
    [
        (make_log([0, 2]), [0, 3, 3]),
        (make_log([0, 0]), [0, 0, 0]),
        (top_only(make_log([0, 0])), [0, 4, 3]),
    ],
)
def test_exit_statuses(run, log, statuses):
    assert [run(log, *flags).status for flags in ([], ["--check"], ["--strict"])] == statuses


def test_the_command_gives_the_librarys_result(run, tmp_path):
    log = make_log([0, 2]).with_columns(week=pl.date(2026, 1, 7 * pl.col("week")))
    flags = "--every", "1w", "--checks", "impact_ratio,exposure_ratio", "--min-share", "f=30%"
    printed = json.loads(run(log, *flags, "--json", "-o", tmp_path / "out.csv").out)
    result = watch(log, every="1w", checks=["exposure_ratio", "impact_ratio"], min_share={"f": 0.3})
    assert (result.alarm, printed["alarm"]) == (date(2026, 1, 12), "2026-01-12")
    assert printed | {"notes": []} == result.to_dict() | {"notes": []}
    assert pl.read_csv(tmp_path / "out.csv")["alarm"].to_list() == [False] * 3 + [True] * 3


def test_names_stay_text_on_the_page(tmp_path):
    log = make_log([0, 2]).with_columns(
        pl.col("sex").replace("f", "<b>f</b>"), week=pl.format("<i>$w$ {}", "week")
    )
    watch(log).save_report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 2
    assert "&lt;b&gt;f" in page
    assert "<b>f" not in page
    assert "<i>" not in page


def test_a_notebook_shows_no_badge_for_no_alarm():
    page = watch(make_log([0]), checks="impact_ratio")._repr_html_()
    assert "not a pass" in page
    assert 'class="badge' not in page


def test_a_pandas_log_gives_a_pandas_frame_with_every_period():
    frame = watch(make_log([0] * 3, lists=10).to_pandas(), checks="impact_ratio").to_frame()
    assert isinstance(frame, pd.DataFrame)
    assert frame["period"].tolist() == [1, 2, 3]
    assert frame["value"].notna().tolist() == [False, True, False]
