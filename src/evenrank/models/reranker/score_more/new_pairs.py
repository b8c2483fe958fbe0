"""Which pairs may be added to a table's lists, and their conversion for the solver."""

from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from evenrank.data.activity import History
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue, agreed_capacities, stated_capacities
from evenrank.data.categories import Categories, category_text, encode_categories
from evenrank.data.columns import lookup_column, plain_name
from evenrank.data.entities import side_key
from evenrank.data.groups import UNKNOWN, Groups, match_names
from evenrank.data.id_spelling import check_spelt_alike
from evenrank.data.ids import lookup_ids
from evenrank.data.marketplace import Marketplace
from evenrank.data.sql.syntax import parse
from evenrank.errors import InputError, listing, note, option
from evenrank.fairness.constraints import Equity, ProviderCap
from evenrank.fairness.target import Target
from evenrank.models.reranker.effective_score import pair_tie_keys
from evenrank.models.reranker.score_more.added_rows import AddedRows
from evenrank.models.reranker.widening.pairs import Pairs, are_among, pair_keys


class NewPairs:
    """The pairs that a table lacks, between its lists and the items of its table of items.

    Args:
        table: The user's table.
        lists: Its lists as the solver takes them.
        target: What has to hold.
        history: Its pairs are never added.

    Attributes:
        rows: Gives pairs the table's columns.
        market: All the items, and a user for each list.
        table_lists: The `lists` in that market.
        is_open: bool[items], whether it may be added to a list.
    """

    def __init__(
        self, table: CandidateTable, lists: Candidates, target: Target, history: History | None
    ) -> None:
        assert table.reader.items is not None
        self.rows, self._table, self._items = AddedRows(table), table, table.reader.items
        self._history = history
        self._check_columns(target)
        item_ids = self.rows.item_ids
        listed = self._items[side_key(self._items, "item", item_ids.name)]
        self._listed = lookup_ids(item_ids, listed)
        self.is_open = np.bincount(self._listed, minlength=len(item_ids)) > 0
        catalogue = lists.catalogue and self._catalogue(lists.catalogue, target)
        categories = lists.categories and self._categories(lists.categories, target)
        self.table_lists = replace(lists, catalogue=catalogue)
        if lists.categories and categories:
            self.table_lists = replace(
                self.table_lists, categories=replace(categories, codes=lists.categories.codes)
            )
        a_row = np.zeros(lists.n_queries, np.int64)
        a_row[lists.queries] = np.arange(len(lists))
        self.market = Marketplace(
            items=item_ids,
            item_groups=lists.groups and self._groups(lists.groups),
            categories=categories,
            providers=None if lists.providers is None else self._providers(lists.catalogue, target),
            catalogue=catalogue,
            user_groups=lists.user_groups,
            segments=lists.segments and lists.segments.take(a_row),
        )

    @cached_property
    def given(self) -> np.ndarray:
        """The sorted keys of the pairs that the table has, also in rows that `where` left out."""
        keys, rewriter, roles = (
            self.table_lists.pairs,
            self._table.reader.rewriter,
            self._table.roles,
        )
        if rewriter is not None and (filtered := rewriter.filtered) is not None:
            lists = lookup_ids(self._table.query_ids, filtered.frame[str(roles.query)])
            items = lookup_ids(self.market.items, filtered.frame[str(roles.item)])
            keys = pair_keys(lists, items)[(lists >= 0) & (items >= 0)]
        return np.sort(keys)

    def may_add(self, lists: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For each pair, whether the history and `where` allow it, if its score will do."""
        allowed = self.meet_condition(Pairs(lists, items, np.zeros(len(lists))), are_scored=False)
        if self._history is None:
            return allowed
        return allowed & ~are_among(pair_keys(self._history.list_users[lists], items), self._seen)

    def meet_condition(self, pairs: Pairs, *, are_scored: bool) -> np.ndarray:
        """For each pair, whether `where` holds. One that reads the score waits for that."""
        rewriter, score = self._table.reader.rewriter, str(self._table.roles.score)
        reads_score = plain_name(score) in map(plain_name, self._condition_columns)
        if not (
            rewriter and self._condition_columns and len(pairs.lists) and reads_score == are_scored
        ):
            return np.ones(len(pairs.lists), bool)
        return rewriter.holds_for_new(self.rows.cells(*pairs))

    def candidates(self, added: Pairs) -> Candidates:
        """The table's own rows, followed by these pairs."""
        table_lists, table = self.table_lists, self._table
        new = self.market.describe(
            Candidates(queries=added.lists, n_queries=table_lists.n_queries, items=added.items),
            np.arange(table_lists.n_queries),
        )

        def joined(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
            if first is None or second is None:
                return None
            return np.concatenate([first, second.astype(first.dtype)])

        def with_codes(first: Groups | None, second: Groups | None) -> Groups | None:
            if first is None or second is None:
                return None
            return replace(first, codes=np.append(first.codes, second.codes), parts=())

        categories = table_lists.categories
        if categories and new.categories:
            categories = replace(
                categories, codes=np.append(categories.codes, new.categories.codes)
            )
        return Candidates(
            queries=np.append(table_lists.queries, added.lists.astype(table_lists.queries.dtype)),
            n_queries=table_lists.n_queries,
            items=joined(table_lists.items, added.items),
            scores=np.append(table_lists.order, added.scores),
            lower_is_better=table_lists.lower_is_better,
            masked=joined(table_lists.masked, np.zeros(len(new), bool)),
            is_added=np.arange(len(table_lists) + len(new)) >= len(table_lists),
            tie_keys=joined(
                table_lists.tie_keys, pair_tie_keys(table.query_ids, self.market.items, new)
            ),
            groups=with_codes(table_lists.groups, new.groups),
            segments=with_codes(table_lists.segments, new.segments),
            categories=categories,
            providers=joined(table_lists.providers, new.providers),
            catalogue=table_lists.catalogue,
            user_groups=table_lists.user_groups,
            users=table_lists.users,
            cut_at=table_lists.cut_at,
        )

    @cached_property
    def _seen(self) -> np.ndarray:
        """The sorted keys of the users and items of the history."""
        assert self._history is not None
        past, users, _ = self._history
        if past.item_ids is None:
            raise InputError(
                f"score_more adds no item of a user's {option('history')}, so that table needs "
                f"the column {self._table.roles.item!r}"
            )
        check_spelt_alike(self.market.items, past.item_ids, "the history table")
        items = lookup_ids(self.market.items, past.item_ids)[past.candidates.items]
        return np.sort(pair_keys(users, items)[(users >= 0) & (items >= 0)])

    @cached_property
    def _condition_columns(self) -> list[str]:
        """The columns that `where` reads, itself or through a derived one."""
        roles = self._table.roles
        return roles.sources_of(parse(roles.where).columns) if roles.where else []

    def _check_columns(self, target: Target) -> None:
        """Refuse a target or a `where` that could not be judged for a new pair."""
        roles, reader = self._table.roles, self._table.reader
        needed = [*roles.group] if target.needs("group") else []
        needed += [getattr(roles, role) for role in ("provider", "category") if target.needs(role)]
        for name in filter(None, [*needed, target.roles.capacity]):
            if not lookup_column(self._items, name):
                raise InputError(
                    f"score_more adds items that are no candidates, so the table of items needs "
                    f"the column {name!r} too"
                )
        if not self._condition_columns:
            return
        known = {*self.rows.of_lists, *self.rows.of_each_item, roles.item, roles.score}
        for name in self._condition_columns:
            column = lookup_column(reader.main, name)
            if column and column not in known:
                raise InputError(
                    f"{option('where')} reads {name!r}, which is not known for the pairs that "
                    "score_more adds. Have that column in the table of items or of users, with the "
                    "same cells; or filter the candidates first, and have score_more mask such "
                    "pairs"
                )

    def _catalogue(self, catalogue: Catalogue, target: Target) -> Catalogue:
        """With a code and any capacity for every item. Those that are sold out are closed."""
        ids, capacities, unlisted = self.rows.item_ids, catalogue.capacities, catalogue.unlisted
        if capacities is not None:
            column = self._items[str(lookup_column(self._items, str(target.roles.capacity)))]
            listed = agreed_capacities(*stated_capacities(self._listed, column), ids, column.name)
            capacities = np.append(capacities, listed[len(capacities) :])
            self.is_open &= capacities > 0
        if unlisted is not None:
            unlisted = np.pad(unlisted, (0, len(ids) - len(unlisted)))
        return replace(catalogue, item_ids=ids, capacities=capacities, unlisted=unlisted)

    def _providers(self, catalogue: Catalogue | None, target: Target) -> np.ndarray:
        """Each item's. One with several is closed, and so under a cap is one with none.

        A new row of either could be any provider's.
        """
        assert catalogue is not None
        providers = catalogue.pairs.sole_providers(self.rows.item_ids)
        items = lookup_ids(self.rows.item_ids, catalogue.pairs.item_ids)
        self.is_open &= np.bincount(items, minlength=len(providers)) <= 1
        if target.find(ProviderCap):
            self.is_open &= providers != UNKNOWN
        return providers

    def _groups(self, table_lists: Groups) -> Groups:
        """Each item's, under the names of the table's `table_lists`."""
        reader = self._table.reader
        columns = [self.rows.of_items(self._items, name) for name in reader.roles.group]
        stated = [column for column in columns if column is not None]
        groups = reader.groups(stated, True, min_groups=0) if len(stated) == len(columns) else None
        if groups is None:  # They are only reported on.
            return Groups(
                np.full(len(self.is_open), UNKNOWN, np.int32),
                table_lists.names,
                table_lists.attribute,
            )
        return replace(groups.spelt_as(table_lists.names).recode(table_lists.names), parts=())

    def _categories(self, table_lists: Categories, target: Target) -> Categories:
        """Each item's, with the table's `table_lists` sets first.

        An item of a category that no candidate has is closed, as equity would then cover that too.
        """
        cells = self.rows.of_items(self._items, str(self._table.roles.category))
        assert isinstance(cells, pl.Series)
        found = encode_categories(category_text(cells))
        equity = target.find(Equity)
        if not (equity and equity.only_categories):
            is_new = match_names(found.names, table_lists.names) == UNKNOWN
            self.is_open &= (found.membership[:, is_new].sum(axis=1) == 0)[found.codes]
            if is_new.any() and len(target.tallied) > 1:
                note(
                    f"score_more adds no item in {listing(compress(found.names, is_new))}, which "
                    "no candidate is in, as equity would then cover that too; to allow them, name "
                    f"equity's categories with {option('only_categories')}"
                )
        # Code -1 selects the empty column that is added.
        sets = np.pad(found.membership, ((0, 0), (0, 1)))[
            :, match_names(table_lists.names, found.names)
        ]
        codes = found.codes + np.int32(len(table_lists.membership))
        return Categories(codes, np.vstack([table_lists.membership, sets]), table_lists.names)
