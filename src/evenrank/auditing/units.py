"""What an audit resamples: lists where there are enough of them, and people as well."""

from typing import NamedTuple

import numpy as np

from evenrank.auditing.evidence import Evidence
from evenrank.auditing.settings import Settings
from evenrank.metrics.resampling import Resampler, draw_layer

_FEWEST_LISTS = 10


class Units(NamedTuple):
    """Resamplers for figures of rows and for figures of whole lists, and what `rows` draws."""

    rows: Resampler
    lists: Resampler
    name: str


def choose_units(evidence: Evidence, settings: Settings) -> Units:
    generator, resamples = settings.generator(0), settings.resamples
    receivers, persons = evidence.receivers, evidence.persons
    owners = np.arange(evidence.n_queries) if receivers is None else receivers
    by_list = draw_layer(owners, resamples, generator)
    sizes = np.bincount(owners[evidence.queries]).astype(float)
    # Kish's count: a few long lists among many short ones are still a few lists.
    enough_lists = sizes.sum() ** 2 / (sizes**2).sum() >= _FEWEST_LISTS

    layers, names = [], []
    if enough_lists:
        layers.append(by_list._replace(units=by_list.units[evidence.queries]))
        names.append("lists" if receivers is None else "users")
    if persons is not None:
        layers.append(draw_layer(persons, resamples, generator, splits_lists=True))
        names.append("people")
    if len(layers) != 1:
        # Lists and people each hold the rows' own variance, so with both it is taken out once.
        sign = -1 if layers else 1
        each_row = np.arange(len(evidence.queries))
        layers.append(draw_layer(each_row, resamples, generator, sign=sign, splits_lists=True))
    lists = Resampler([by_list], receivers)
    return Units(Resampler(layers, persons), lists, " and ".join(names) or "rows")
