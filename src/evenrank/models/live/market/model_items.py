"""An update of a live recommender's catalogue, which has only the items that its model knows."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import polars as pl

from evenrank.data.categories import SEPARATOR, category_text
from evenrank.data.columns import lookup_column
from evenrank.data.entities import side_key
from evenrank.data.groups import CROSSED
from evenrank.data.ids import as_list_of_text
from evenrank.data.marketplace import Marketplace
from evenrank.data.names import name_key
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import WITHHELD, InputError, listing
from evenrank.models.live.market.updates import capacity_column, update_catalogue
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.state import LiveState
from evenrank.models.slim.state import RecommenderState


def update_model_items(
    fitted: RecommenderState, state: LiveState, items: pl.DataFrame | None, remove: Sequence[object]
) -> None:
    """As `update_catalogue`. Rows may restock items or bring them back, but not describe anew."""
    market, settings = fitted.recommender.market, state.settings
    removed = market.items.gather(_model_codes(fitted, list(remove)))
    if items is not None:
        ids = items[side_key(items, "item", market.items.name)]
        codes = _model_codes(fitted, ids.to_list())
        _refuse_other_attributes(market, settings, items, codes)
        capacities = capacity_column(state, items)
        columns = [market.items.gather(codes).alias("item")]
        items = pl.DataFrame([*columns, items[capacities]] if capacities else columns)
    update_catalogue(state, items, as_list_of_text(removed))


def _model_codes(fitted: RecommenderState, ids: list[Hashable]) -> np.ndarray:
    """The model's codes of some items, all of which it has to know."""
    codes = fitted.ids.item_codes(ids)
    assert codes is not None
    if unknown := [ids[at] for at in np.flatnonzero(codes < 0)]:
        advice = "it recommends only the items of its fit, so fit it again to add one"
        raise InputError(
            f"the recommender does not know the items {listing(unknown)}: {advice}",
            public=f"the recommender does not know the item {WITHHELD}: {advice}",
        )
    return codes


def _refuse_other_attributes(
    market: Marketplace, settings: LiveSettings, items: pl.DataFrame, codes: np.ndarray
) -> None:
    """A row may repeat the provider, group or categories that the model has, and not differ."""
    unknown = UnknownValues(settings.roles.unknown)
    for name, known in _attributes(market, settings, codes):
        if not (column := lookup_column(items, name)):
            continue
        is_category = name == settings.source_columns.get("category", "category")
        cells = as_list_of_text(category_text(items[column]) if is_category else items[column])
        for code, cell, names in zip(codes.tolist(), cells, known, strict=True):
            stated = {*map(name_key, cell.split(SEPARATOR) if is_category else [cell])} - {""}
            if stated and stated != {*map(name_key, names)} and (names or cell not in unknown):
                fault = (
                    f"another {column!r} than in the recommender's fit; call meet again for that"
                )
                raise InputError(
                    f"item {market.items[code]!r} has {fault}", public=f"an item has {fault}"
                )


def _attributes(
    market: Marketplace, settings: LiveSettings, codes: np.ndarray
) -> Iterator[tuple[str, list[list[str]]]]:
    """Each column of items that the target reads, with the names that these items have in it."""
    roles, sources = settings.roles, settings.source_columns
    if roles.provider and market.providers is not None and market.catalogue is not None:
        ids, owners = market.catalogue.provider_ids, market.providers[codes]
        texts = iter(as_list_of_text(ids.gather(owners[owners >= 0])))
        yield (
            sources.get("provider", "provider"),
            [[next(texts)] if at >= 0 else [] for at in owners],
        )
    if roles.category and (categories := market.categories):
        names, sets = np.array(categories.names, object), categories.codes[codes]
        known = [list(names[is_member]) for is_member in categories.membership[sets]]
        yield sources.get("category", "category"), known
    if roles.group and (groups := market.item_groups):
        columns = roles.group[0].split(CROSSED)
        parts = [*(name.split(CROSSED, len(columns) - 1) for name in groups.names), []]
        for at, column in enumerate(columns):
            yield column, [parts[group][at : at + 1] for group in groups.codes[codes]]
