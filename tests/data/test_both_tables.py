"""An attribute that a table and its side table both have is read from both."""

import numpy as np
import polars as pl
import pytest

from evenrank import BalancedSLIM, Reranker, audit
from evenrank.data.entities import attach_columns
from evenrank.data.roles import Roles
from evenrank.errors import InputError

JOBS = pl.DataFrame({"item": range(100, 160), "firm": ["new", "old", "old"] * 20})


def offers() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    items = np.concatenate([rng.choice(JOBS["item"], 20, replace=False) for _ in range(150)])
    table = pl.DataFrame({"user": np.repeat(np.arange(150), 20), "item": items})
    table = table.join(JOBS, on="item", maintain_order="left")
    return table.with_columns(score=rng.normal(size=3000) + (table["firm"] == "old").to_numpy())


def with_cells(table: pl.DataFrame, cell: str | None) -> pl.DataFrame:
    is_changed = pl.int_range(pl.len()) % 3 == 0
    return table.with_columns(firm=pl.when(is_changed).then(pl.lit(cell)).otherwise("firm"))


def reranked(table: pl.DataFrame) -> list[int]:
    reranker = Reranker(k=4, min_impact=0.9)
    return reranker.fit_transform(table, group="firm", items=JOBS)["item"].to_list()


def streamed(table: pl.DataFrame) -> list[int]:
    live = Reranker(k=4, min_impact=0.9).live(group="firm", items=JOBS)
    return live.transform(table)["item"].to_list()


def audited(table: pl.DataFrame) -> list[object]:
    return [
        (each.n, each.value)
        for each in audit(table, group="firm", items=JOBS, k=4).select("selection_rate")
    ]


def recommended(table: pl.DataFrame) -> list[int]:
    model = BalancedSLIM(n_jobs=1).fit(table.drop("score"), group="firm", items=JOBS)
    return model.meet(k=4, min_share={"new": 0.5}).recommend()["item"].to_list()


READERS = [reranked, streamed, audited, recommended]


@pytest.mark.parametrize("job", READERS)
@pytest.mark.parametrize("blank", [None, "Unknown"])
def test_the_side_table_fills_cells_that_state_nothing(job, blank):
    assert job(with_cells(offers(), blank)) == job(offers())


@pytest.mark.parametrize("job", READERS)
def test_a_contradiction_is_refused(job):
    with pytest.raises(InputError, match="table of items contradicts column 'firm'"):
        job(with_cells(offers(), "old"))


@pytest.mark.parametrize(
    ("role", "side"), [("user_group", "user"), ("by", "user"), ("by", "item"), ("category", "item")]
)
def test_every_attribute_is_completed(role, side):
    def joined(*cells: str | None) -> list[str]:
        table = pl.DataFrame({"user": [1, 2, 3], "item": [1, 2, 3], "kind": cells})
        sides = {f"{side}s": pl.DataFrame({side: [1, 2], "kind": ["a", "b|c"]})}
        return attach_columns(table, ["kind"], Roles(**{role: "kind"}), **sides)["kind"].to_list()

    assert joined(" ", "C|b", "z") == ["a", "b|c", "z"]
    with pytest.raises(InputError, match=f"{side} 2 has 'b.c' there, and not 'a'"):
        joined("a", "a", None)


def test_a_column_about_the_other_side_is_left_alone():
    table = pl.DataFrame({"user": [1, 1], "item": [1, 2], "sex": ["f", None]})
    users = pl.DataFrame({"user": [1], "sex": ["m"]})
    assert attach_columns(table, ["sex"], Roles(group="sex"), users=users).equals(table)


def test_numbers_that_blanks_turned_into_floats_stay_the_same_groups(tmp_path):
    codes = JOBS.with_columns(firm=(pl.col("firm") == "old").cast(pl.Int64))
    table = offers().with_columns(firm=pl.when(pl.col("firm") == "old").then(1.0).otherwise(0.0))
    with_cells(table, None).write_csv(tmp_path / "offers.csv")
    result = audit(tmp_path / "offers.csv", group="firm", items=codes, k=4)
    sizes = {each.n for each in result.select("selection_rate")}
    assert sizes == set(table["firm"].value_counts()["count"])
