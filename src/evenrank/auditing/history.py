"""What each group's own history holds, to read E@k against."""

from collections.abc import Iterator

import numpy as np

from evenrank.auditing.evidence import Columns, Evidence, attribute_columns
from evenrank.auditing.figures import Figure, each_group
from evenrank.auditing.matching import Overlay
from evenrank.auditing.settings import Settings
from evenrank.data.candidates import Candidates
from evenrank.data.categories import Categories, encode_categories
from evenrank.data.columns import lookup_column
from evenrank.data.frames import take_or_null
from evenrank.data.groups import CROSSED, Groups, encode_groups, groups_per_owner, name_key
from evenrank.data.ids import lookup_ids
from evenrank.errors import InputError, note
from evenrank.metrics.exposure import category_totals
from evenrank.metrics.resampling import Resampler, draw_layer


def history_figures(
    history: Candidates, overlay: Overlay, evidence: Evidence, columns: Columns, settings: Settings
) -> Iterator[Figure]:
    """Each user's share of interactions in a category, and the mean of its ratings, by group."""
    assert evidence.categories is not None
    users, n_users, ratings = history.queries, len(history.query_ids), history.labels
    if ratings is not None and ratings.min() < 0:
        raise InputError(f"the history has a negative rating in row {ratings.argmin() + 1:,}")
    resampler = Resampler(
        [draw_layer(np.arange(n_users), settings.resamples, settings.generator(1))]
    )
    categories = _categories(history, overlay, str(columns.category))
    attributes = dict(_user_groups(history, overlay, evidence, columns))
    audited = {name_key(name): name for name in evidence.categories.names}
    sizes = np.bincount(users)
    counts = category_totals(users, n_users, categories, np.ones(len(users)))
    sums = category_totals(users, n_users, categories, users * 0.0 if ratings is None else ratings)
    for spelling, count, total in zip(categories.names, counts, sums, strict=True):
        category = audited.get(name_key(spelling), spelling)
        rated = np.divide(total, count, out=np.full(n_users, np.nan), where=count > 0)
        for name, groups in attributes.items():
            estimates = {"profile_share": resampler.mean(count / sizes, groups)}
            if ratings is not None:
                top = ratings.max() or 1
                estimates["mean_rating"] = resampler.mean(rated, groups, weights=count, top=top)
            for metric, estimate in estimates.items():
                undefined = "the group has no such history"
                keys = each_group(groups)
                yield Figure(metric, name, keys, estimate, undefined, category=category)


def _categories(history: Candidates, overlay: Overlay, name: str) -> Categories:
    if lookup_column(history.frame, name):
        return history.categories(name)
    if history.items is None or history.item_ids is None or overlay.item_ids is None:
        raise InputError(f"the history needs a column {name!r}, or items that the lists have too")
    column = overlay.column(name, of_items=True)
    stated = np.flatnonzero(column.is_not_null().to_numpy())
    row_of = np.full(len(overlay.item_ids) + 1, -1)
    row_of[np.asarray(overlay.items)[stated]] = stated
    rows = row_of[lookup_ids(overlay.item_ids, history.item_ids)]
    if (rows < 0).any():
        note(
            f"{(rows < 0).sum():,} items of the history have no known {name!r}, so profile shares "
            "are too low; give a table of items with --items"
        )
    return encode_categories(take_or_null(column, rows)).take(history.items)


def _user_groups(
    history: Candidates, overlay: Overlay, evidence: Evidence, columns: Columns
) -> Iterator[tuple[str, Groups]]:
    for parts in attribute_columns(columns.user_groups):
        name = CROSSED.join(parts)
        audited = evidence.user_groups[name]
        own = [found for part in parts if (found := lookup_column(history.frame, part))]
        if len(own) < len(parts):
            yield name, audited.take(lookup_ids(overlay.query_ids, history.query_ids))
            continue
        by_row = encode_groups(history.frame[own], min_groups=0).recode(audited.names)
        yield name, groups_per_owner(by_row, history.queries, history.query_ids, "user")
