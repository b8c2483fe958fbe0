"""A workbook with several sheets: which is read, when it is refused, and `sheet` in every job."""

import json

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from evenrank import BalancedSLIM, FairRanker, Reranker, audit, evaluate, monitor
from evenrank.data.readers.sources import with_header, with_sheet
from evenrank.data.readers.tables import read_table
from evenrank.errors import InputError

HEADER = ["sex", "offered"]
NORTH = [HEADER, *[["f", 1]] * 6, *[["f", 0]] * 4, *[["m", 1]] * 6, *[["m", 0]] * 4]
SOUTH = [HEADER, *[["f", 1]] * 1, *[["f", 0]] * 9, *[["m", 1]] * 8, *[["m", 0]] * 2]
DECISIONS = {"group": "sex", "selected": "offered"}


def save(path, sheets, hidden=()):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if name in hidden:
                sheet.hide()
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return path


def rows_of(frame):
    return [frame.columns, *frame.rows()]


@pytest.mark.parametrize(
    "other",
    [
        SOUTH,
        [["Branch: south"], [], *SOUTH],
        [["gender", "offered"], *SOUTH[1:]],
        SOUTH[1:],
    ],
    ids=["alike", "under a title", "a column renamed", "no header"],
)
def test_a_second_table_is_refused_by_name(tmp_path, other):
    book = save(tmp_path / "b.xlsx", {"North": NORTH, "South": other})
    with pytest.raises(InputError, match=r"'North', 'South' could each be the table.*sheet="):
        audit(book, **DECISIONS)


@pytest.mark.parametrize(
    "other",
    [
        [],
        [["Exported on Monday"], ["Do not share"]],
        [["Date", "2026-01-05"], ["Prepared by", "Payroll"], ["Version", 3]],
        [["Column", "Meaning"], ["sex", "as stated"], ["offered", "1 for an offer"]],
    ],
    ids=["empty", "lines", "properties", "codebook"],
)
def test_notes_and_hidden_sheets_raise_no_doubt(tmp_path, other):
    sheets = {"About": other, "South": SOUTH, "Old": NORTH}
    book = save(tmp_path / "b.xlsx", sheets, hidden=["Old"])
    assert audit(book, **DECISIONS).find("impact_ratio", "f").value == pytest.approx(1 / 8)


@pytest.mark.parametrize(("sheet", "ratio"), [("North", 1), ("south", 1 / 8), ("*th", 7 / 14)])
def test_named_sheets_are_read_joined_and_recorded(tmp_path, sheet, ratio):
    south = [row[::-1] for row in SOUTH]
    result = audit(
        save(tmp_path / "b.xlsx", {"North": NORTH, "South": south, "Both": NORTH}, ["Both"]),
        sheet=sheet,
        **DECISIONS,
    )
    assert result.find("impact_ratio", "f").value == pytest.approx(ratio)
    assert result.to_dict()["settings"]["sheet"] == np.atleast_1d(sheet).tolist()


def test_bad_names_of_sheets_are_refused(tmp_path):
    book = save(tmp_path / "b.xlsx", {"North": NORTH, "Pay": [["grade", "pay"], [1, 9]], "No": []})
    for sheet, message in [
        ("East", "no sheet 'East'.*'North', 'Pay'"),
        (["North", "Pay"], "one name for each workbook"),
        ("*", "different columns"),
        ("No", "empty"),
        (0, "takes the name of a sheet"),
    ]:
        with pytest.raises(InputError, match=message):
            audit(book, sheet=sheet, **DECISIONS)


def test_a_sheet_goes_with_the_names_of_columns(tmp_path):
    book = save(tmp_path / "b.xlsx", {"North": NORTH[1:], "South": SOUTH[1:]})
    source = with_header(book, HEADER)
    with pytest.raises(InputError, match="could each be the table"):
        read_table(source)
    assert read_table(with_sheet(source, "South"))["offered"].cast(int).sum() == 9


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Lists on the sheet "New" and items on "Now", each beside an older sheet that comes first."""
    folder, rng = tmp_path_factory.mktemp("sheets"), np.random.default_rng(5)
    users = np.repeat(np.arange(40), 8)
    items = np.argsort(rng.random((40, 20)))[:, :8].ravel()
    skill = rng.normal(size=320).round(6)
    lists = pl.DataFrame({"user": users, "item": items, "week": users % 2, "skill": skill})
    lists = lists.with_columns(score=skill, label=(skill > 0).astype(int))
    side = pl.DataFrame({"item": range(20), "size": ["small", "large"] * 10})
    save(folder / "lists.xlsx", {"Old": rows_of(lists.head(16)), "New": rows_of(lists)})
    save(folder / "items.xlsx", {"Was": rows_of(side.head(2)), "Now": rows_of(side)})
    save(folder / "only.xlsx", {"Sheet1": rows_of(side)})
    lists.write_csv(folder / "lists.csv")
    side.write_csv(folder / "items.csv")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "audit",
        "monitor --period week",
        "rerank -k 3 --min-impact 0.5 -o out.csv",
        "rerank -k 3 --min-impact 0.5 --live -o out.csv",
        "train ranker --features skill -o model",
        "evaluate ranker --features skill --folds 2",
        "train recommender -o model",
        "evaluate recommender --folds 2",
    ],
)
def test_every_command_reads_the_named_sheets(cli, files, monkeypatch, command):
    monkeypatch.chdir(files)
    given = [*command.split(), "--group", "size", "--json"]

    def figures(lists, items, *flags):
        run = cli(*given, lists, "--items", items, *flags)
        assert run.status in (0, 3), run.err
        result = json.loads(run.out)
        if command.startswith(("audit", "monitor")):
            assert result["settings"].pop("sheet", []) == list(flags[1::2])
            result.get("data", {}).pop("files", None)
        return {name: value for name, value in result.items() if "second" not in name}

    refused = cli(*given, "lists.xlsx", "--items", "only.xlsx")
    assert refused.status == 2 and "'Old', 'New'" in refused.err and "--sheet" in refused.err
    refused = cli(*given, "lists.xlsx", "--items", "items.xlsx", "--sheet", "New")
    assert refused.status == 2 and "'Was', 'Now'" in refused.err
    expected = figures("lists.csv", "items.csv")
    assert figures("lists.xlsx", "items.xlsx", "--sheet", "New", "--sheet", "Now") == expected


def test_the_python_jobs_take_a_sheet(files):
    book, tables = files / "lists.xlsx", {"items": files / "only.xlsx", "group": "size"}
    assert audit(book, sheet="New", **tables).data["rows"] == 320
    watched = monitor(book, sheet="New", period="week", **tables)
    assert sum(period.lists for period in watched.periods) == 40
    assert watched.settings["sheet"] == ["New"]
    on_sheet = evaluate(BalancedSLIM(), book, sheet="New", folds=2, **tables)
    assert (
        on_sheet.summary == evaluate(BalancedSLIM(), files / "lists.csv", folds=2, **tables).summary
    )


@pytest.mark.filterwarnings("ignore::evenrank.errors.TargetMissedWarning")
@pytest.mark.parametrize(
    "job",
    [
        lambda model, lists, **given: model.fit_transform(lists, group="size", **given),
        lambda model, lists, **given: model.fit(lists, group="size", **given).transform(
            lists, **given
        ),
        lambda model, lists, **given: model.live(group="size", **given).transform(lists),
        lambda model, lists, **given: model.live(group="size").transform(lists, **given),
        lambda _, lists, **given: (
            BalancedSLIM()
            .fit(lists, group="size", **given)
            .meet(k=2, min_impact=0.5, group="size", **given)
            .recommend()
        ),
    ],
    ids=["fit_transform", "transform", "live", "live transform", "recommender"],
)
def test_models_take_a_sheet_and_refuse_a_guess(files, job):
    model = Reranker(k=3, min_impact=0.5)
    with pytest.raises(InputError, match=r"could each be the table.*sheet="):
        job(model, files / "lists.xlsx", items=files / "only.xlsx")
    chosen = job(model, files / "lists.xlsx", items=files / "items.xlsx", sheet=["New", "Now"])
    expected = job(model, files / "lists.csv", items=files / "items.csv")
    assert chosen["user", "item", "rank"].equals(expected["user", "item", "rank"])


def test_a_ranker_takes_a_sheet(files):
    model, table = FairRanker(constraint=None), pl.read_csv(files / "lists.csv")
    expected = model.fit(table, "label", query="user").predict(table)
    model.fit(files / "lists.xlsx", "label", query="user", sheet="New")
    assert model.predict(table) == pytest.approx(expected)


def test_a_method_with_no_sheet_asks_for_a_frame(files):
    model = BalancedSLIM().fit(files / "lists.csv")
    with pytest.raises(InputError, match=r"could each be the table.*as a frame"):
        model.recommend(history=files / "lists.xlsx")
