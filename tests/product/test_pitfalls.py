"""Each command that reads a table treats awkward ones alike."""

import csv
import io
import json
import re

import numpy as np
import pytest

RECOMMENDER = "--user-group gender --l1 0.1 --l2 1"
RANKER = "--group gender --features skill,city --tolerance 0.2"
REGRESSOR = f"{RANKER} --label pay"
# Each with the number column that it reads. Those that write lists or scores are compared by them.
COMMANDS = {
    "audit": ("audit TABLE --group gender -k 3 --resamples 200 --json", "score"),
    "rerank": ("rerank TABLE --group gender -k 3 --min-impact 0.9", "score"),
    "train ranker": (f"train ranker TABLE {RANKER} -o model --json", "label"),
    "train regressor": (f"train regressor TABLE {REGRESSOR} -o model --json", "pay"),
    "evaluate ranker": (f"evaluate ranker TABLE {RANKER} --folds 2 --json", "label"),
    "evaluate regressor": (f"evaluate regressor TABLE {REGRESSOR} --folds 2 --json", "pay"),
    "train recommender": (f"train recommender TABLE {RECOMMENDER} -o model --json", "rating"),
    "evaluate recommender": (
        f"evaluate recommender TABLE {RECOMMENDER} --folds 2 --json",
        "rating",
    ),
}
each_command = pytest.mark.parametrize("command", COMMANDS)
# Skill understates women by so much that no useful linear model has a gap within the tolerance.
MISSES = {"train ranker", "train regressor", "evaluate ranker", "evaluate regressor"}


def clean_rows(command):
    rng = np.random.default_rng(0)
    rows = []
    for user in range(30):
        for item in rng.choice(24, 10, replace=False).tolist():
            is_woman = (user if "recommender" in command else item) % 2
            skill = round(rng.normal() - is_woman, 2)
            rows.append(
                {
                    "user": ["007", "7", "NA", str(2**53), str(2**53 + 1)][user]
                    if user < 5
                    else f"u{user}",
                    "item": f"é{item}",
                    "gender": "MF"[is_woman],
                    "skill": skill,
                    "city": ["Köln", "Oslo"][item % 3 == 0],
                    "score": round(skill, 0),
                    "label": int(skill + is_woman + rng.normal() > 0),
                    "pay": round(skill + rng.normal(), 2),
                    "rating": 1.5 + item % 3,
                }
            )
    return rows


def as_text(rows, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_on(command, content, *flags):
        table = tmp_path / "TABLE"
        table.write_bytes(content if isinstance(content, bytes) else as_text(content).encode())
        return cli(*COMMANDS[command][0].split(), *flags)

    return run_on


def assert_finished(command, result):
    assert result.status == (3 if command in MISSES else 0), result.err
    assert ("the tolerance of 0.2 is not met" in result.err) == (command in MISSES)


def figures(command, result):
    """Every number in a result; for a table, its ids and ranks."""
    assert_finished(command, result)
    if not result.out.startswith("{"):
        _, *rows = csv.reader(result.out.splitlines())
        return sorted((row[0], row[1], row[-1]) for row in rows)
    found = []
    json.loads(result.out, parse_float=lambda text: found.append(float(text)))
    assert found
    return found


@each_command
def test_a_file_from_a_spreadsheet_gives_the_clean_result(run, command):
    rows = clean_rows(command)
    expected = figures(command, run(command, rows))
    for row in rows:
        row["label"] = ["no", "YES"][row["label"]]
    header, body = as_text(rows, ";").replace(".", ",").split("\r\n", 1)
    saved = f"Export;;;;;;;;\r\n\r\n{header.upper().replace('USER', 'User ID')}\r\n\r\n{body};;\r\n"
    assert figures(command, run(command, saved.encode("cp1252"))) == expected


@each_command
def test_neither_row_order_nor_threads_matter_even_with_ties(run, command):
    rows = clean_rows(command)
    expected = figures(command, run(command, rows, "--jobs", 1))
    np.random.default_rng(1).shuffle(rows)
    assert figures(command, run(command, rows, "--jobs", 8)) == expected


@each_command
def test_spellings_of_a_group_are_one_with_a_note(run, command):
    rows = clean_rows(command)
    expected = figures(command, run(command, rows))
    rows[3]["gender"] = rows[3]["gender"].lower()
    rows[4]["gender"] += " "
    result = run(command, rows)
    assert figures(command, result) == expected
    assert "count as one" in result.err


@each_command
def test_a_repeated_row_is_merged_and_counted(run, command):
    rows = clean_rows(command)
    expected = figures(command, run(command, rows))
    result = run(command, rows + rows[:7])
    assert figures(command, result) == expected
    assert "7" in result.err


@each_command
def test_an_empty_group_cell_is_kept_as_unknown(run, command):
    rows = clean_rows(command)
    for row in rows[:10]:
        row["gender"] = ""
    result = run(command, rows)
    assert_finished(command, result)
    assert re.search("unknown|10 rows have no group", result.out + result.err)


@each_command
def test_hostile_names_stay_text(run, command, tmp_path):
    rows = clean_rows(command)
    for row in rows:
        row["gender"] = {"F": "<b>x</b>[/red]$^$", "M": "=1+1"}[row["gender"]]
    result = run(command, rows, "--report", "report.html")
    assert_finished(command, result)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page
    assert ",=1+1" not in result.out


@each_command
@pytest.mark.parametrize("bad", ["NaN", "inf"])
def test_a_bad_number_is_named_with_column_and_row(run, command, bad):
    rows, column = clean_rows(command), COMMANDS[command][1]
    rows[11][column] = rows[20][column] = bad
    result = run(command, rows)
    assert result.status == 2
    assert f"'{column}'" in result.err
    assert "row 12" in result.err


@each_command
@pytest.mark.parametrize(
    ("name", "message"), [(lambda _: "F", "only the group 'F'"), (str, "300 groups")]
)
def test_one_group_or_hundreds_is_refused(run, command, name, message):
    rows = [row | {"gender": name(at)} for at, row in enumerate(clean_rows(command))]
    result = run(command, rows)
    assert result.status == 2
    assert message in result.err


@each_command
def test_a_ragged_row_is_named_with_its_line(run, command, tmp_path):
    result = run(command, (as_text(clean_rows(command)) + "a,b\n").encode())
    assert result.status == 2
    assert "line 302" in result.err
    assert not (tmp_path / "model").exists()


@each_command
def test_a_missing_file_is_named(cli, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli(*COMMANDS[command][0].split())
    assert result.status == 2
    assert "TABLE: No such file" in result.err


@each_command
def test_an_output_never_replaces_an_input(run, command, tmp_path):
    rows = clean_rows(command)
    result = run(command, rows, "--report", "./TABLE")
    assert result.status == 2
    assert "also an input" in result.err
    assert (tmp_path / "TABLE").read_bytes() == as_text(rows).encode()
