"""`AuditData`, the input of an audit, and the outer join of several tables that builds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.label_reach import label_reach, labelled_rows, masks_candidates
from evenrank.data.truncation import Truncation
from evenrank.errors import note
from evenrank.kernels.sorting import sort_order


@dataclass(frozen=True)
class AuditData:
    """The lists to judge, and whatever else an audit knows about them.

    Attributes:
        lists: Every candidate, ordered as the audited system ordered them.
        baseline: The same rows, as another system ordered them.
        missed: The rows of a test table that were not even candidates.
        history: The users' past interactions, with ratings for labels.
        pool: Which lists may be truncated. None leaves that to be told from `lists`.
        item_ids: The id of each item code, to name an item where there is no catalogue.
        empty: A row for each list that the audited table gave as empty, for its segment.
        unlabelled_share: The share of the candidates that have no label, though others have one.
        unlisted_users: By attribute, int[user group]: its users whom only a side table names.
        merged_rows: How many rows of the audited table repeated another, and do not count.
    """

    lists: Candidates
    baseline: Candidates | None = None
    missed: Candidates | None = None
    history: Candidates | None = None
    pool: Truncation | None = None
    item_ids: pl.Series | None = None
    empty: Candidates | None = None
    unlabelled_share: float = 0.0
    unlisted_users: Mapping[str, np.ndarray] = field(default_factory=dict)
    merged_rows: int = 0

    @property
    def n_given_lists(self) -> int:
        """The number of lists, empty ones too, without those of users whom only a test names."""
        if self.missed is None:
            return self.lists.n_queries
        is_given = np.bincount(self.missed.queries, minlength=self.lists.n_queries) == 0
        is_given[self.lists.queries] = True
        if self.empty is not None:
            is_given[self.empty.queries] = True
        return int(np.count_nonzero(is_given))

    def in_content_order(self) -> "AuditData":
        """A copy with the rows sorted by content, so that no result depends on their order."""
        lists, baseline = self.lists, self.baseline
        ties: list[np.ndarray | None] = [lists.items]
        if lists.items is None:
            coded = [*(lists.groups.attributes if lists.groups else ()), lists.categories]
            ties = [-baseline.order if baseline else None, lists.labels, lists.persons]
            ties += [part.codes for part in coded if part is not None]
            ties += [lists.scores, baseline.scores if baseline else None]
            ties += [lists.providers, lists.segments.codes if lists.segments else None]
        ties += [lists.shown_at, lists.decisions, lists.counts]
        ties += [baseline.decisions if baseline else None]
        rows = sort_order(key for key in [lists.queries, -lists.order, *ties] if key is not None)
        return replace(self, lists=lists.take(rows), baseline=baseline and baseline.take(rows))


class Overlay:
    """The outer join, on (query, item), of several `Candidates` that share their codes.

    Attributes:
        parts: The candidates of the "table", and of any "baseline", "pool", "test" and "empty".
        rows: One row for each distinct (query, item), with only those two codes.
        places: For each part, the position of each of its rows in `rows`.
        in_pool: bool[row], whether it was a candidate: in the table, the baseline or the pool.
    """

    def __init__(self, parts: dict[str, Candidates], *, aligned: bool = False) -> None:
        """`aligned` says that the parts already hold the same rows in the same order."""
        self.parts, main = parts, parts["table"]
        queries, items = main.queries, main.items
        self.places = dict.fromkeys(parts, np.arange(len(main)))
        if not aligned:
            keys = [part.pairs for part in parts.values()]
            pairs, places = np.unique(np.concatenate(keys), return_inverse=True)
            queries, items = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
            ends = np.cumsum([len(part) for part in parts.values()])
            self.places = dict(zip(parts, np.split(places, ends[:-1]), strict=True))
        self.rows = Candidates(queries=queries, n_queries=main.n_queries, items=items)
        self.in_pool = self.holds("table", "baseline", "pool")

    def holds(self, *names: str) -> np.ndarray:
        """Whether each row is in any of these parts."""
        held = np.zeros(len(self.rows), bool)
        for name in self.parts.keys() & names:
            held[self.places[name]] = True
        return held

    def audit_data(self, rows: Candidates, k: int) -> AuditData:
        """The audit's input, from this overlay's `rows` once they have been given their groups.

        Where parts disagree on a label, the table is believed before the baseline and the pool.
        """
        in_pool = self.in_pool
        labels = self._spread("labels", ["pool", "baseline", "table"])
        unlabelled = np.zeros(0, int)
        if labels is not None:
            if len(unlabelled := rows.queries[np.isnan(labels) & in_pool]):
                note(f"{len(unlabelled):,} candidates have no label, and count as irrelevant")
            labels = np.nan_to_num(labels, nan=min(np.nanmin(labels), 0))
        main = self.parts["table"]
        # A test table is no log of these lists, and no propensity could weigh it.
        clicks = (part.raw_clicks for name, part in self.parts.items() if name != "test")
        outcomes = {
            each.role: each for part in [*self.parts.values()][::-1] for each in part.outcomes
        }
        rows = replace(
            rows,
            outcomes=tuple(outcomes[role] for role in ("selected", "label") if role in outcomes),
            labels=labels,
            test_labels=self._spread("labels", ["test"]),
            rival_labels=self._rival_labels(),
            labels_are_rates=self.parts.get("test", main).labels_are_rates,
            shown_at=self._spread("shown_at", ["table"], np.inf),
            propensities=main.propensities,
            raw_clicks=next(filter(None, clicks), None),
        )
        lists, baseline = (self._ordered(rows, name) for name in ("table", "baseline"))
        assert lists is not None
        missed = rows.take(np.flatnonzero(~in_pool)) if "test" in self.parts else None
        empty = rows.take(self.places["empty"]) if "empty" in self.parts else None
        pool = self._pool(lists, k)
        if labels is not None and missed is None:
            lists = replace(lists, label_reach=self._label_reach(lists, k, unlabelled))
            baseline = baseline and replace(baseline, label_reach=lists.label_reach)
        share = len(unlabelled) / max(len(lists), 1)
        return AuditData(lists, baseline, missed, pool=pool, empty=empty, unlabelled_share=share)

    def _rival_labels(self) -> dict[str | None, np.ndarray]:
        """The test table's, on the joined rows."""
        spread = {}
        for column, relevant in self.parts.get("test", self.rows).rival_labels.items():
            spread[column] = np.zeros(len(self.rows), bool)
            spread[column][self.places["test"]] = relevant
        return spread

    def _label_reach(self, lists: Candidates, k: int, unlabelled: np.ndarray) -> np.ndarray:
        """How far each list's labels reach. `unlabelled` has the list of each row with none."""
        sizes = {name: labelled_rows(part) for name, part in self.parts.items()}
        return label_reach(
            np.max(list(sizes.values()), axis=0),
            k,
            cut_at=lists.cut_at,
            is_pool=self._pooled_lists() | masks_candidates(lists),
            lacks_labels=np.bincount(unlabelled, minlength=lists.n_queries) > 0,
        )

    def _ordered(self, rows: Candidates, name: str) -> Candidates | None:
        """The candidates in the order of part `name`. Those that it lacks are not shown."""
        if name not in self.parts:
            return None
        ordered = replace(
            rows,
            scores=self._spread("scores", [name], -np.inf),
            lower_is_better=self.parts[name].lower_is_better,
            is_filtered=self.parts[name].is_filtered,
            against_labels=self.parts[name].against_labels,
            ranks=self._spread("ranks", [name], np.inf),
            positions=self._spread("positions", [name], np.inf),
            decisions=self._spread("decisions", [name], 0.0),
            undecided=self._spread("undecided", [name], False),
            n_reapplications=self.parts[name].n_reapplications,
            masked=self._spread("masked", [name], False),
            counts=self.parts[name].counts,
        )
        return ordered if self.in_pool.all() else ordered.take(np.flatnonzero(self.in_pool))

    def _spread(self, array: str, names: list[str], fill: float = np.nan) -> np.ndarray | None:
        """An array of the parts on the joined rows. The last of `names` to hold a row decides."""
        spread = None
        for name in names:
            if (values := getattr(self.parts.get(name), array, None)) is not None:
                spread = np.full(len(self.rows), fill) if spread is None else spread
                spread[self.places[name]] = values
        return spread

    def _pool(self, lists: Candidates, k: int) -> Truncation:
        """Which lists may be truncated. A list that the pool table covers is complete.

        The baseline is inspected apart: the rows that only its top k holds are no fair sample of
        those whom the audited system passed over.
        """
        sources = [lists]
        if "baseline" in self.parts:
            offered = np.flatnonzero(self.holds("table", "pool")[self.in_pool])
            sources = [lists.take(offered), self.parts["baseline"]]
        return Truncation.of(lists, k, sources, self._pooled_lists())

    def _pooled_lists(self) -> np.ndarray:
        """bool[list], whether the pool table holds it."""
        queries = self.parts["pool"].queries if "pool" in self.parts else np.zeros(0, int)
        return np.bincount(queries, minlength=self.rows.n_queries) > 0
