"""Quote marks that are escaped by a backslash, as Spark, R and MySQL write them."""

import csv

import pytest

from evenrank.data.readers.tables import read_table

NAMES = ['Pipe 3" long, red', 'Tyre 17", used', '"Best"', "C:\\files\\", 'Two\n"lines"', "plain"]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("style", [{"doublequote": False, "escapechar": "\\"}, {}])
@pytest.mark.parametrize("names", [NAMES, NAMES[1:2], NAMES[3:4] * 2])
def test_either_style_gives_the_text_that_was_written(tmp_path, separator, style, names):
    rows = [("item", "name", "maker"), *((f"i{at}", name, "A") for at, name in enumerate(names))]
    with (path := tmp_path / "items.csv").open("w", newline="") as stream:
        csv.writer(stream, delimiter=separator, quoting=csv.QUOTE_ALL, **style).writerows(rows)
    assert read_table(path).rows() == rows[1:]
