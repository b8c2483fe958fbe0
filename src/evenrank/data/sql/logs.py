"""`derive` and `where` for a recommender: on its log, and later on histories and side tables."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from evenrank.data.columns import ALIASES, find_column, header_hint, lookup_column, plain_name
from evenrank.data.entities import EntityKind
from evenrank.data.fields import column_listing
from evenrank.data.frames import to_series
from evenrank.data.role_columns import without_absent
from evenrank.data.roles import Roles
from evenrank.data.sql.evaluation import evaluate
from evenrank.data.sql.record import EXPRESSIONS
from evenrank.data.sql.syntax import about_expression, parse
from evenrank.data.sql.tables import Rewriter, feeding
from evenrank.errors import InputError, flag_hint, log, option, plural

_OF_HISTORIES = ("user", "item", "rating")


def kept_by_model(roles: Roles) -> Roles:
    """What a model keeps: the expressions, and the named columns of its ids and ratings."""
    return roles.only([*EXPRESSIONS, *_OF_HISTORIES])


def named_as_trained(history: pl.DataFrame, trained: Roles, roles: Roles) -> Roles:
    """`roles`, with those of the training log's columns of ids and ratings that a history has."""
    columns = without_absent(history, trained, *_OF_HISTORIES).only(_OF_HISTORIES)
    return columns.overridden(roles.stated())


def later_column(table: pl.DataFrame, role: str, named: str | None, trained: str | None) -> str:
    """A later table's column of ids: the one `named`, else the log's, else one of a usual name."""
    if column := find_column(table, role, named or lookup_column(table, trained or role)):
        return column
    raise InputError(
        f"found no {role} column among {column_listing(table)}; call it "
        f"{trained or role!r}{flag_hint(role)}{header_hint(table)}"
    )


def rewritten_history(
    history: pl.DataFrame, trained: Roles, roles: Roles
) -> tuple[pl.DataFrame, Roles, np.ndarray]:
    """Apply a model's expressions to new interactions, as far as these have the columns.

    Returns the table, its roles, and bool[row], whether `where` keeps it. The caller leaves the
    other rows out, since their users still get lists.
    """
    rewriter = Rewriter(trained, is_request=True)
    history = rewriter.derived(history)
    is_kept = rewriter.holds_if_known(history)
    if n_dropped := int(np.count_nonzero(~is_kept)):
        log.info("the model's filter left out %s of the history", plural(n_dropped, "row"))
    return history, named_as_trained(history, trained, roles), is_kept


def rewritten_ratings(ratings: Collection[object], trained: Roles) -> Sequence[object]:
    """Ratings that came by item id, changed as the log's were if that read no other column."""
    names = [plain_name(trained.rating)] if trained.rating else ALIASES["rating"]
    for name, sql in trained.derive:
        tree = parse(sql)
        if plain_name(name) in names and {*map(plain_name, tree.columns)} == {plain_name(name)}:
            column = to_series(list(ratings), name).to_frame()
            with about_expression(name):
                return evaluate(tree, column, trained, is_sample=True).to_list()
    return list(ratings)


class LaterSides:
    """Rewrites the side tables that a fitted recommender is given with a target.

    Args:
        trained: The model's expressions.
        stated: The target's roles. Its `where` has to be the one that the model was trained under.
    """

    def __init__(self, trained: Roles, stated: Roles) -> None:
        if stated.where and (not trained.where or parse(stated.where) != parse(trained.where)):
            raise InputError(
                f"the target's where picks the interactions to train on, and this model was not "
                f"trained under it; fit it with that {option('where')}, or leave it out"
            )
        self._roles = trained.overridden(stated.only(EXPRESSIONS).stated())
        self._unapplied = {
            name for name, sql in stated.derive if dict(trained.derive).get(name) != sql
        }

    def rewritten(
        self,
        kind: EntityKind,
        side: pl.DataFrame | None,
        known: pl.Series,
        *,
        keeps_all: bool = False,
    ) -> pl.DataFrame | None:
        """The table with its derived columns, less any whom `where` rules out but the `known`."""
        if side is None or (rewriter := Rewriter.of(self._roles)) is None:
            return side
        side = rewriter.add_side(kind, side, known)
        self._unapplied -= rewriter.made_on_sides
        return side if keeps_all else rewriter.side_without_others(kind, known)

    def check_applied(self, trained_columns: Sequence[str]) -> None:
        """Refuse a target's derivation of a column that only training read."""
        roles = self._roles
        usual = [alias for role in _OF_HISTORIES for alias in ALIASES[role]]
        for name, _ in feeding(roles, [*trained_columns, *usual]).derive:
            if name in self._unapplied:
                raise InputError(
                    f"the target derives {name!r}, which the model has already been trained on; "
                    f"fit it with that {option('derive')}"
                )
