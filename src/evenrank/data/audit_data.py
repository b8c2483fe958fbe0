"""Several sets of candidates for the same queries, laid over one another for an audit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.pool import Pool
from evenrank.errors import note
from evenrank.kernels.sorting import sort_order


@dataclass(frozen=True)
class AuditData:
    """The `lists` to judge, and the same rows as a `baseline` ordered them.

    `missed` has the rows of a test table that were not even candidates, and `history` the users'
    past interactions, with ratings for labels.
    """

    lists: Candidates
    baseline: Candidates | None = None
    missed: Candidates | None = None
    history: Candidates | None = None
    pool: Pool | None = None  # by default, what the lists themselves show
    item_ids: pl.Series | None = None  # to name an item, where there is no catalogue

    def in_content_order(self) -> "AuditData":
        """With the rows in an order that does not depend on the order in which they came."""
        lists, baseline = self.lists, self.baseline
        ties: list[Any] = [lists.items]
        if lists.items is None:
            coded = [*(lists.groups.attributes if lists.groups else ()), lists.categories]
            ties = [-baseline.order if baseline else None, lists.labels, lists.persons]
            ties += [part and part.codes for part in coded]
            ties += [lists.scores, baseline.scores if baseline else None]
            ties += [lists.providers, lists.segments and lists.segments.codes]
        ties += [lists.shown_at, lists.decisions, lists.counts, baseline and baseline.decisions]
        rows = sort_order(key for key in [lists.queries, -lists.order, *ties] if key is not None)
        return replace(self, lists=lists.take(rows), baseline=baseline and baseline.take(rows))


class Overlay:
    """One row for each (query, item) of the `parts`, which share their codes.

    The parts are named "table", "baseline", "pool" and "test", and `places[name]` finds a part's
    rows among `rows`. Parts that are `aligned` already hold the same rows.
    """

    def __init__(self, parts: dict[str, Candidates], *, aligned: bool = False) -> None:
        self.parts, main = parts, parts["table"]
        queries, items = main.queries, main.items
        self.places = dict.fromkeys(parts, np.arange(len(main)))
        if not aligned:
            keys = [part.pairs for part in parts.values()]
            pairs, places = np.unique(np.concatenate(keys), return_inverse=True)
            queries, items = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
            ends = np.cumsum([len(own) for own in keys])
            self.places = dict(zip(parts, np.split(places, ends[:-1]), strict=True))
        self.rows = Candidates(queries=queries, n_queries=main.n_queries, items=items)
        self.in_pool = self.holds("table", "baseline", "pool")

    def holds(self, *names: str) -> np.ndarray:
        """Whether each row is in any of these parts."""
        held = np.zeros(len(self.rows), bool)
        for name in self.parts.keys() & names:
            held[self.places[name]] = True
        return held

    def evidence(self, rows: Candidates, k: int) -> AuditData:
        """`rows` are this overlay's own, with their groups. Earlier parts' labels are believed."""
        in_pool = self.in_pool
        labels = self._spread("labels", ["pool", "baseline", "table"])
        if labels is not None:
            if unlabelled := np.count_nonzero(np.isnan(labels) & in_pool):
                note(f"{unlabelled:,} candidates have no label, and count as irrelevant")
            labels = np.nan_to_num(labels, nan=min(np.nanmin(labels), 0))
        main = self.parts["table"]
        rows = replace(
            rows,
            labels=labels,
            test_labels=self._spread("labels", ["test"]),
            labels_are_rates=self.parts.get("test", main).labels_are_rates,
            shown_at=self._spread("shown_at", ["table"], np.inf),
            propensities=main.propensities,
        )
        lists, baseline = (self._ordered(rows, name) for name in ("table", "baseline"))
        assert lists is not None
        missed = rows.take(np.flatnonzero(~in_pool)) if "test" in self.parts else None
        return AuditData(lists, baseline, missed, pool=self._pool(lists, k))

    def _ordered(self, rows: Candidates, name: str) -> Candidates | None:
        if name not in self.parts:
            return None
        unlisted = {"scores": -np.inf, "ranks": np.inf, "positions": np.inf, "decisions": 0.0}
        order: Any = {field: self._spread(field, [name], fill) for field, fill in unlisted.items()}
        masked = None if self.parts[name].masked is None else self._spread("masked", [name], False)
        ordered = replace(rows, masked=masked, counts=self.parts[name].counts, **order)
        return ordered if self.in_pool.all() else ordered.take(np.flatnonzero(self.in_pool))

    def _spread(self, field: str, names: list[str], fill: float = np.nan) -> np.ndarray | None:
        """Each row's value in the last of these parts to have one."""
        spread = None
        for name in names:
            if (values := getattr(self.parts.get(name), field, None)) is not None:
                spread = np.full(len(self.rows), fill) if spread is None else spread
                spread[self.places[name]] = values
        return spread

    def _pool(self, lists: Candidates, k: int) -> Pool:
        """The rows that only a baseline's top k holds are no fair sample of who was passed over."""
        sources = [lists]
        if "baseline" in self.parts:
            offered = np.flatnonzero(self.holds("table", "pool")[self.in_pool])
            sources = [lists.take(offered), self.parts["baseline"]]
        vouched = np.bincount(self.rows.queries, self.holds("pool"), lists.n_queries) > 0
        return Pool.of(lists, k, sources, vouched)
