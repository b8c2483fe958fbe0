"""Counts a re-ranker's rows of unknown group, over all the lists and in each segment."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN
from evenrank.fairness.unknown_groups import Selection, UnknownRows, design_effect
from evenrank.metrics.positions import Placement, position_weights

# Items whose rows count for less than this many are as good as independent.
_LEAST_DESIGN_EFFECT = 2


class UnknownCounter:
    """For lists that are ordered by their own scores, and whose top k is to be re-ranked.

    Attributes:
        has_unknown: Whether the group of any candidate is unknown.
    """

    def __init__(self, lists: Candidates, k: int) -> None:
        self._lists, self._k = lists, k
        self._is_unknown = lists.groups_or_unknown.codes == UNKNOWN
        unknown = self._is_unknown if lists.eligible is None else lists.eligible[:, 0]
        self.has_unknown = lists.groups is not None and bool(unknown.any())

    def count(self, rows: np.ndarray, ranks: np.ndarray) -> dict[str | None, UnknownRows]:
        """What they get if these `rows` are chosen at these `ranks`: by segment, and under None."""
        lists = self._lists
        selected, exposure = np.zeros((2, len(lists)))
        selected[rows], exposure[rows] = 1, position_weights(ranks)
        n_segments = len(lists.segments.names) if lists.segments else 1
        return {
            name: UnknownRows.count(
                self._is_unknown[part],
                selected[part],
                exposure=exposure[part],
                items=None if lists.items is None else lists.items[part],
                eligible=self._eligible(part),
                originally=partial(self._originally, part),
                tests=1 if name is None else n_segments,
            )
            for name, part in self._scopes()
        }

    def plain_tallies(self, by_position: bool, by_segment: bool) -> np.ndarray:
        """[segment, 2, group]: the slots or the exposure in the top k by score, and the rows."""
        lists, groups = self._lists, self._lists.groups_or_unknown
        amounts = self._placement.exposure(self._k) if by_position else self._plain
        segments = lists.segments if by_segment else None
        height, width = 1 + (len(segments.names) if segments else 1), 1 + len(groups.names)
        # Row 0 and column 0 take the unknown segment and the unknown group.
        cells = width * (segments.codes.astype(np.int64) + 1 if segments else 1) + groups.codes + 1
        sums = [np.bincount(cells, weights, height * width) for weights in (amounts, None)]
        return np.reshape(sums, (2, height, width)).swapaxes(0, 1)[1:, :, 1:]

    def independent_rows(self) -> float | None:
        """The independent rows that these lists are worth, if their items recur. Else None."""
        if not self.has_unknown or self._lists.items is None:
            return None
        is_unknown, selected, eligible = self._is_unknown, self._plain, self._lists.eligible
        effect = design_effect(is_unknown, selected, self._lists.items, eligible)
        rows = Selection.of(is_unknown, selected, None, eligible).rows
        return rows / effect if effect >= _LEAST_DESIGN_EFFECT else None

    def _scopes(self) -> Iterator[tuple[str | None, slice | np.ndarray]]:
        yield None, slice(None)
        if segments := self._lists.segments:
            order = np.argsort(segments.codes, kind="stable")
            starts = np.searchsorted(segments.codes[order], np.arange(len(segments.names)))
            yield from zip(segments.names, np.split(order, starts)[1:], strict=True)

    def _eligible(self, part: slice | np.ndarray) -> np.ndarray | None:
        eligible = self._lists.eligible
        if eligible is None or isinstance(part, slice):
            return eligible
        return eligible[np.unique(self._lists.queries[part])]

    def _originally(self, part: slice | np.ndarray) -> np.ndarray:
        return self._plain[part]

    @cached_property
    def _plain(self) -> np.ndarray:
        return self._placement.selected(self._k)

    @cached_property
    def _placement(self) -> Placement:
        lists = self._lists
        return Placement(lists.queries, lists.order, lists.n_queries)
