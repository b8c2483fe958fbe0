"""Folders of Parquet parts: their order, and those of tables that keep superseded files."""

import polars as pl
import pytest

from evenrank.data.readers.tables import read_table
from evenrank.errors import InputError

LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/v1.metadata.json",
}


def save_part(path, number=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"number": [number]}).write_parquet(path)


def start_table(root, kind):
    (root / LOGS[kind]).parent.mkdir(parents=True)
    (root / LOGS[kind]).write_text("{}")


@pytest.mark.parametrize("name", ["part.{}.parquet", "part-{:05}-c000", "{}", "week={}/part.0"])
def test_parts_are_read_in_the_order_of_their_numbers(tmp_path, name):
    numbers = [0, 1, 2, 9, 10, 11, 100]
    for number in numbers:
        save_part(tmp_path / name.format(number), number)
    assert read_table(tmp_path)["number"].to_list() == numbers


@pytest.mark.parametrize(
    ("kind", "partition"),
    [("Delta", "year=2026/land=DE"), ("Hudi", "2026/DE"), ("Iceberg", "data/land=DE")],
)
def test_every_folder_of_a_versioned_table_is_refused(tmp_path, monkeypatch, kind, partition):
    root = tmp_path / "hires"
    start_table(root, kind)
    save_part(root / partition / "part-0.parquet")
    monkeypatch.chdir(root / partition)
    for folder in (root, (root / partition).parent, root / partition, "."):
        with pytest.raises(InputError, match=f"{kind} table 'hires'.*export"):
            read_table(folder)


@pytest.mark.parametrize("kind", ["Delta", "Iceberg"])
def test_an_export_inside_such_a_table_is_read(tmp_path, kind):
    start_table(tmp_path, kind)
    save_part(tmp_path / "export" / "land=DE" / "part-0.parquet", 7)
    assert read_table(tmp_path / "export").rows() == [(7, "DE")]
