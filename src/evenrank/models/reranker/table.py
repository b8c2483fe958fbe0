"""From a table of candidates to lists, and from chosen rows back to the user's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates, column_names, read_candidates
from evenrank.data.columns import lookup_column, named_column
from evenrank.data.frames import is_frame
from evenrank.data.groups import Groups, encode_groups, groups_per_owner
from evenrank.data.ids import as_text
from evenrank.data.tables import read_table
from evenrank.errors import InputError, note
from evenrank.kernels.rerank import hash_texts
from evenrank.kernels.sorting import sort_order
from evenrank.models.reranker.lists import Lists, draws_for

_PAIRING = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. None is for those that are found by their usual names."""

    group: Sequence[str] = ()
    user_group: Sequence[str] = ()
    category: str | None = None
    query: str | None = None
    item: str | None = None
    score: str | None = None
    rank: str | None = None

    def __post_init__(self) -> None:
        for role in ("group", "user_group"):
            object.__setattr__(self, role, column_names(getattr(self, role)))
        if not isinstance(self.category, str | None):
            raise InputError("category takes one column's name; to choose some, use categories=")

    @property
    def attributes(self) -> list[str]:
        """The group and category columns, which may come from a side table."""
        return [*self.group, *self.user_group, *filter(None, [self.category])]


class Table:
    """A user's table, read once. Labels play no part, since new lists have none yet."""

    def __init__(
        self,
        source: Any,
        columns: Columns,
        *,
        users: Any = None,
        items: Any = None,
        encoding: str | None = None,
    ) -> None:
        frame = read_table(source, encoding=encoding, ids=[columns.query, columns.item])
        self.columns = columns
        self._source = source if is_frame(source) else frame
        if from_index := frame.columns[: frame.width - len(self._source.columns)]:
            self._source = source.reset_index(from_index)
        self._old_rank = lookup_column(frame, "rank")
        self.candidates = read_candidates(
            frame,
            columns=columns.attributes,
            query=columns.query,
            item=columns.item,
            score=columns.score,
            rank=columns.rank,
            users=users,
            items=items,
            encoding=encoding,
            labelled=False,
        )

    def goes_by_rank(self) -> bool:
        """Scores tell what a swap costs, so they are used unless the ranks contradict them."""
        scores, ranks = self.candidates.scores, self.candidates.ranks
        if scores is None or ranks is None:
            return scores is None
        queries = self.candidates.queries
        order = sort_order([queries, ranks, -scores])
        contradicted = bool(((np.diff(scores[order]) > 0) & (np.diff(queries[order]) == 0)).any())
        if contradicted:
            note("the ranks do not follow the scores, so the ranks were used; --score overrules")
        return contradicted

    def lists(self, columns: Columns, *, by_rank: bool, min_groups: int, seed: int) -> Lists:
        """The candidates as arrays, with minus the rank for a score if `by_rank`."""
        candidates = self.candidates
        receivers = self.groups(columns.user_group, min_groups)
        lists = Lists(
            codes=candidates.queries,
            count=len(candidates.query_ids),
            scores=_merit(candidates, by_rank),
            keys=_hashes(candidates.query_ids)[candidates.queries] * _PAIRING,
            groups=self.groups(columns.group, min_groups),
            user_groups=receivers
            and groups_per_owner(receivers, candidates.queries, candidates.query_ids, "user"),
            categories=candidates.categories(columns.category) if columns.category else None,
        )
        if candidates.items is None or candidates.item_ids is None:
            items = _places(lists).astype(np.uint64)
        else:
            items = _hashes(candidates.item_ids)[candidates.items]
        lists = replace(lists, keys=lists.keys + items)
        if by_rank or candidates.ranks is None:
            return lists
        return _with_ties_by_rank(lists, candidates.ranks, seed)

    def groups(self, names: Sequence[str], min_groups: int) -> Groups | None:
        """Each row's group, crossed over the named columns, if there are any."""
        frame = self.candidates.frame
        found = dict.fromkeys(named_column(frame, name) for name in names)
        if not found:
            return None
        return encode_groups(pl.DataFrame([frame[name] for name in found]), min_groups=min_groups)

    def ranked(self, rows: np.ndarray, ranks: np.ndarray) -> Any:
        """The chosen rows with their own columns and `rank`, in the kind of frame that came in."""
        source, rows = self._source, self.candidates.rows[rows]
        names = {name: name for name in source.columns}
        if self._old_rank is not None:
            names.pop("original_rank", None)
            names[self._old_rank] = "original_rank"
        if isinstance(source, pl.DataFrame):
            # Column by column, since Polars' own row selection hangs in a forked process.
            taken = {new: source[old].gather(rows) for old, new in names.items()}
            return pl.DataFrame({**taken, "rank": ranks})
        chosen = source.iloc[rows][list(names)].rename(columns=names)
        return chosen.reset_index(drop=True).assign(rank=ranks)


def _merit(candidates: Candidates, by_rank: bool) -> np.ndarray:
    scores, ranks = candidates.scores, candidates.ranks
    if by_rank and ranks is not None:
        return -np.minimum(ranks, ranks[np.isfinite(ranks)].max() + 1)
    if by_rank or scores is None:
        kind = "rank" if by_rank else "score"
        raise InputError(
            f"these offsets were fitted to {kind}s, so the table needs a {kind} column"
        )
    return scores


def _with_ties_by_rank(lists: Lists, ranks: np.ndarray, seed: int) -> Lists:
    """Deal tied rows' keys anew, so that a better rank has a higher draw and more jitter."""
    draws = draws_for(lists.keys, seed)
    by_draw = sort_order([lists.codes, lists.scores, -draws])
    keys = np.empty_like(lists.keys)
    keys[sort_order([lists.codes, lists.scores, ranks, -draws])] = lists.keys[by_draw]
    return replace(lists, keys=keys)


def _places(lists: Lists) -> np.ndarray:
    """A stand-in for item ids: each row's place in its list, whatever the order of the rows."""
    kinds = [each.codes for each in (lists.groups, lists.categories) if each is not None]
    order = sort_order([lists.codes, -lists.scores, *kinds])
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order)) - np.searchsorted(*[lists.codes[order]] * 2)
    return places


def _hashes(ids: pl.Series) -> np.ndarray:
    """Ties go by an id's text, so that a list is treated alike alone and in any batch."""
    texts = as_text(ids)
    _, starts, content = texts.buffers()
    hashes = np.empty(len(ids), np.uint64)
    starts = np.frombuffer(starts, np.int64)[texts.offset :]
    hash_texts(starts.copy(), np.frombuffer(content or b"", np.uint8).copy(), hashes)
    return hashes
