"""A seeded stream whose catalogue turns over, with rounds that are short enough for a test."""

from dataclasses import dataclass

import numpy as np
import polars as pl

NEW, ON_OFFER, LISTS, ROWS = 4, 12, 10, 6


def shorten_rounds(monkeypatch):
    for name, value in [("LISTS_A_ROUND", 20), ("SPARE_ITEMS", 5), ("SPARE_PROVIDERS", 2)]:
        monkeypatch.setattr(f"evenrank.models.live.market.expiry.{name}", value)


def figures(live):
    """The checks, but for which items they count and name, and to within rounding."""
    checks = [dict(check, value=round(check["value"], 9)) for check in live.checks_]
    return [
        check | {"n": 0, "group": "", "note": ""} if check["metric"] == "capacity_used" else check
        for check in checks
    ]


@dataclass
class Turnover:
    """In each step some items come, and the oldest go. Each seller has two.

    Attributes:
        removes, updates: Whether `update` is told of those that go, and of those that come.
        sells_out: Whether those that go come once more, with a stock of 0.
        cycle: After so many steps the ids return.
    """

    removes: bool = False
    updates: bool = False
    sells_out: bool = False
    cycle: int = 10**6

    def count(self, steps):
        return NEW * (steps - 1) + ON_OFFER

    def rows(self, items):
        items = np.asarray(items) % (NEW * self.cycle)
        return pl.DataFrame({"item": items, "seller": items // 2})

    def lists(self, step):
        rng, first = np.random.default_rng(step), NEW * step
        offered = np.tile(np.arange(first, first + ON_OFFER), (LISTS, 1))
        items = rng.permuted(offered, axis=1)[:, :ROWS]
        items[-2:] = offered[0].reshape(2, ROWS)
        turns, items = np.arange(items.size) // ROWS, items.ravel()
        has_gone = self.sells_out & (items < first + NEW) & (turns >= LISTS - 2)
        return self.rows(items).with_columns(
            query=pl.Series(LISTS * step + turns),
            score=pl.Series(rng.normal(size=len(items)) + items // 2 % 3),
            stock=pl.Series(np.where(has_gone, 0, 50)),
            region=pl.Series(turns % 2),
        )

    def change(self, live, step):
        first = NEW * step
        if self.updates:
            live.update(items=self.rows(range(first, first + ON_OFFER)))
        if self.removes and step:
            live.update(remove=range(first - NEW, first))

    def play(self, live, steps):
        """The items that are chosen in these steps."""
        chosen = []
        for step in steps:
            self.change(live, step)
            chosen += live.transform(self.lists(step))["item"].to_list()
        return chosen
