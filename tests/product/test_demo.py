import json
import shlex

import pytest


def findings(cli, command):
    return json.loads(cli(*shlex.split(command)[1:], "--json").out)["findings"]


def test_the_demo_finds_and_closes_the_planted_gaps_with_commands_that_run(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    demo = cli("demo")
    assert demo.status == 0
    assert "synthetic" in demo.out
    lines = [line.strip() for line in demo.out.splitlines()]
    verdicts = [
        line.split()[-1]
        for line in lines
        if line.startswith(("The board", "Constrained ranker", "Re-ranker")) and " to " in line
    ]
    assert verdicts == ["FAIL", "PASS", "FAIL", "PASS", "PASS"]
    text = " ".join(demo.out.split())
    assert "PASS: These are the live lists. All 2 checks pass" in text
    assert "<svg" in (tmp_path / "evenrank-demo/report.html").read_text()

    monkeypatch.chdir("evenrank-demo")
    commands = [line for line in lines if line.startswith("evenrank ")]
    statuses = [cli(*shlex.split(command)[1:]).status for command in commands]
    assert statuses == [0] * 9 + [3] + [0] * 4  # Saved offsets miss on the drifting traffic.
    assert "--offsets" in commands[9]
    frozen, live, last = (
        json.loads(cli(*shlex.split(command)[1:], "--json").out) for command in commands[-3:]
    )
    assert int(frozen["alarm"]) > 6 and live["alarm"] is None and last["verdict"] == "pass"
    assert f"an alarm in week {frozen['alarm']}." in text
    rescored = next(command for command in commands if "--baseline" in command)
    ratio = min(row["value"] for row in findings(cli, rescored) if row["metric"] == "impact_ratio")
    assert f"{ratio:.3f}" in next(line for line in lines if line.startswith("Constrained ranker"))


@pytest.mark.parametrize("name", ["jobs.csv", "notes.txt"])
def test_the_demo_does_not_write_among_other_files(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert cli("demo", "-o", tmp_path).status == 2
    assert (tmp_path / name).read_text() == "mine"
