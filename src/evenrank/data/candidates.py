"""`Candidates`: ranked lists as parallel arrays of dense codes, which every job works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from evenrank.data.catalogue import Catalogue
from evenrank.data.categories import Categories
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.outcomes import GoodOutcome
from evenrank.data.propensities import Propensities


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """One row for each candidate of each list, in any order. Ids are codes from 0.

    An array has an entry for each row, unless it is marked [list]. None means that the input had
    no such column.

    Attributes:
        queries: The row's list.
        n_queries: The number of lists, of which some may have no rows.
        items: The row's item.
        scores: Higher is better.
        lower_is_better: Whether they are minus the user's scores, of which the lowest were best.
        is_filtered: Whether `ranks` are the rows' places before `where` left some out.
        against_labels: Whether they plainly put the rows with the better labels last.
        ranks: Lower is better, and only their order matters. Infinite for a row that is not shown.
        positions: As `ranks`, but the actual places from 1, with any gaps between them.
        masked: Whether the score is −inf, which keeps the row out of every list. None if none is.
        is_added: Whether widening added the row to its list's pool. None if it added none.
        fine_scores: The scores less a constant for each list, where they are so large that
            adding an offset to them would be lost to rounding.
        pool_order: A sort key from the scores or ranks of an audit's pool, where that has any.
        spare_scores: An audited table's scores, if it was read by its ranks and has blank groups.
        decisions: The share of the row's people who were selected. Replaces the top k.
        undecided: Whether it counts as not selected in a state that is no decision.
        counts: The number of people whom the row stands for. None means one each.
        outcomes: Which values of the decisions, and of labels in words or codes, were good.
        is_click_event: Whether the row only records a click on another row. None if none does.
        labels: Relevance. With `propensities`, a click divided by the chance that it was seen.
        labels_are_rates: Whether rows were merged, so that a label is the share of a row's copies
            that were relevant.
        shown_at: The row's position in a click log; infinite if it was never shown.
        propensities: The chance that each position of a click log is seen.
        raw_clicks: The name of the labels' column, if they are clicks that are neither weighted
            nor vouched for.
        test_labels: Relevance from held-out data; NaN for a row that it lacks.
        rival_labels: Whether it is relevant in each other reading of the held-out data, by the
            column that says so. Under None, every row of that data is.
        groups: The protected group of what is ranked.
        watched: Other attributes, which a fit reports on and does not constrain.
        categories: The item's categories.
        segments: The parts of the data within each of which a target must also hold.
        providers: The item's provider, as a code in `catalogue`, or UNKNOWN.
        catalogue: All items and providers, whether they are candidates or not.
        attribute: A continuous protected value.
        features: A ranker's input columns.
        named_features: Whether the features' names are the user's, and not x0, x1 and so on.
        tie_keys: Integers that identify a (list, item) pair in any batch, to break ties alike.
        persons: Who is ranked, where one person is in several lists.
        counts_persons: Whether a person's rows together count as one. If not, they are only
            resampled together.
        n_reapplications: How many of the rows, as read, are not their person's first application.
        openings: What the row applied to, in a table of decisions whose lists do not say that.
        user_groups: [list], the protected group of the list's recipient.
        users: [list], a code shared by lists that are not independent, such as one user's.
        receivers: [list], the list's recipient, where each recipient is to count once.
        searches: [list], the search that the list answers, where one search is shown many times.
        cut_at: [list], the rank at which its table may have cut it short, or 0. A job that divides
            by the pool fills it in, with `truncation.with_cuts`.
        eligible: [list, 1 + group], where the rows are only a recommender's best: how many items
            of each group the list could have held. Column 0 is UNKNOWN's. Rates divide by these.
        label_reach: [list], the `Reach` of its labels. None leaves that to be told from its rows.
    """

    queries: np.ndarray
    n_queries: int
    items: np.ndarray | None = None
    scores: np.ndarray | None = None
    lower_is_better: bool = False
    is_filtered: bool = False
    against_labels: bool = False
    ranks: np.ndarray | None = None
    positions: np.ndarray | None = None
    masked: np.ndarray | None = None
    is_added: np.ndarray | None = None
    fine_scores: np.ndarray | None = None
    pool_order: np.ndarray | None = None
    spare_scores: np.ndarray | None = None
    decisions: np.ndarray | None = None
    undecided: np.ndarray | None = None
    counts: np.ndarray | None = None
    outcomes: tuple[GoodOutcome, ...] = ()
    labels: np.ndarray | None = None
    labels_are_rates: bool = False
    is_click_event: np.ndarray | None = None
    shown_at: np.ndarray | None = None
    propensities: Propensities | None = None
    raw_clicks: str | None = None
    test_labels: np.ndarray | None = None
    rival_labels: Mapping[str | None, np.ndarray] = field(default_factory=dict)
    groups: Groups | None = None
    watched: tuple[Groups, ...] = ()
    categories: Categories | None = None
    segments: Groups | None = None
    providers: np.ndarray | None = None
    catalogue: Catalogue | None = None
    attribute: np.ndarray | None = None
    features: Sequence[pl.Series] = ()
    named_features: bool = True
    tie_keys: np.ndarray | None = None
    persons: np.ndarray | None = None
    counts_persons: bool = True
    n_reapplications: int = 0
    openings: np.ndarray | None = None
    user_groups: Groups | None = None
    users: np.ndarray | None = None
    receivers: np.ndarray | None = None
    searches: np.ndarray | None = None
    cut_at: np.ndarray | None = None
    eligible: np.ndarray | None = None
    label_reach: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def is_sold_out(self) -> np.ndarray:
        """bool[rows], whether the row's item has a capacity of 0, and so is not on offer."""
        if self.catalogue is None or self.items is None:
            return np.zeros(len(self), bool)
        return self.catalogue.is_sold_out(self.items)

    @property
    def order(self) -> np.ndarray:
        """[row], a sort key from the positions, else the ranks, else the scores.

        Higher comes first, and a row at −inf is not shown.
        """
        if (places := self.ranks if self.positions is None else self.positions) is not None:
            return -places
        return np.full(len(self), -np.inf) if self.scores is None else self.scores

    @property
    def has_top(self) -> bool:
        """Whether each list's top k is what was selected. With decisions or counts it is not."""
        return self.decisions is None and self.counts is None

    @property
    def is_complete(self) -> bool:
        """Whether every row's place in the order is known. A masked row's is: below all others."""
        placed = self.order > -np.inf
        return bool((placed if self.masked is None else placed | self.masked).all())

    @property
    def pairs(self) -> np.ndarray:
        """[row], int64, with the list in the high 32 bits and the item in the low ones."""
        return self.queries.astype(np.int64) << 32 | np.asarray(self.items)

    @property
    def pair_weights(self) -> np.ndarray | None:
        """[row, 2] for a click log: the row's weight as a pair's better row, and as its worse row.

        A pair weighs their product. The second is 1 less the weighted click, so it is negative
        for a click at a position that is not always seen. That is what removes the position bias.
        """
        if self.propensities is None or self.labels is None or self.shown_at is None:
            return None
        return np.column_stack([self.labels, np.isfinite(self.shown_at) - self.labels])

    @property
    def counted_once(self) -> np.ndarray | None:
        """[row], a code shared by the rows that together count as one, if there are such."""
        return self.persons if self.counts_persons else None

    @property
    def groups_or_unknown(self) -> Groups:
        """`groups`, or else no groups with every row unknown."""
        return self.groups or Groups(np.full(len(self), UNKNOWN, np.int32), ())

    @property
    def group_totals(self) -> np.ndarray:
        """[1 + group], each group's candidates, with or without a row. Entry 0 is UNKNOWN's."""
        return self.groups_or_unknown.totals() if self.eligible is None else self.eligible.sum(0)

    def with_scores(self, scores: np.ndarray) -> "Candidates":
        """The same candidates, ordered by these scores alone."""
        return replace(self, scores=scores, ranks=None, positions=None)

    def with_lists(self, rows: np.ndarray, ranks: np.ndarray) -> "Candidates":
        """The same candidates, of which only these rows are shown, at these ranks."""
        all_ranks = np.full(len(self), np.inf)
        all_ranks[rows] = ranks
        return replace(self, ranks=all_ranks, positions=None)

    def take(self, rows: np.ndarray) -> "Candidates":
        """The rows with these numbers. The lists keep their codes, even if left with no rows."""
        return replace(
            self,
            queries=self.queries.take(rows),
            items=_take(self.items, rows),
            scores=_take(self.scores, rows),
            ranks=_take(self.ranks, rows),
            positions=_take(self.positions, rows),
            masked=_take(self.masked, rows),
            is_added=_take(self.is_added, rows),
            fine_scores=_take(self.fine_scores, rows),
            pool_order=_take(self.pool_order, rows),
            spare_scores=_take(self.spare_scores, rows),
            decisions=_take(self.decisions, rows),
            undecided=_take(self.undecided, rows),
            counts=_take(self.counts, rows),
            labels=_take(self.labels, rows),
            is_click_event=_take(self.is_click_event, rows),
            shown_at=_take(self.shown_at, rows),
            test_labels=_take(self.test_labels, rows),
            rival_labels={name: each.take(rows) for name, each in self.rival_labels.items()},
            groups=self.groups and self.groups.take(rows),
            watched=tuple(groups.take(rows) for groups in self.watched),
            categories=self.categories and self.categories.take(rows),
            segments=self.segments and self.segments.take(rows),
            providers=_take(self.providers, rows),
            attribute=_take(self.attribute, rows),
            features=[column.gather(rows) for column in self.features],
            tie_keys=_take(self.tie_keys, rows),
            persons=_take(self.persons, rows),
            openings=_take(self.openings, rows),
        )

    def take_lists(self, kept: np.ndarray) -> "Candidates":
        """The lists for which `kept`, bool[list], is true, renumbered from 0."""
        taken = self.take(np.flatnonzero(kept[self.queries]))
        return taken.renumbered((np.cumsum(kept) - 1)[taken.queries], np.flatnonzero(kept))

    def renumbered(self, queries: np.ndarray, old_lists: np.ndarray) -> "Candidates":
        """The same rows in the new lists `queries`. New list i inherits from `old_lists[i]`."""
        return replace(
            self,
            queries=queries,
            n_queries=len(old_lists),
            user_groups=self.user_groups and self.user_groups.take(old_lists),
            users=_take(self.users, old_lists),
            receivers=_take(self.receivers, old_lists),
            searches=_take(self.searches, old_lists),
            cut_at=_take(self.cut_at, old_lists),
            eligible=None if self.eligible is None else self.eligible[old_lists],
            label_reach=_take(self.label_reach, old_lists),
        )


def _take(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values.take(rows)
