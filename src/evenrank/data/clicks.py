"""Inverse propensity weighting: turning a log's clicks into unbiased labels of relevance.

Under the position-based click model, a row is clicked if it is seen and relevant, and the chance
of being seen (the propensity) depends on its position alone. A click divided by its propensity is
then an unbiased estimate of relevance. `propensities.py` estimates those chances from the log.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import gammainc

from evenrank.data.candidates import Candidates
from evenrank.data.click_events import click_events
from evenrank.data.feedback import is_action_name, is_click_name
from evenrank.data.parsing.values import numbers, refuse_row
from evenrank.data.positions import check_restarts
from evenrank.data.propensities import (
    LISTED,
    Propensities,
    estimate_propensities,
)
from evenrank.data.roles import ESTIMATE, NO_PROPENSITY, PROPENSITY_RANGE
from evenrank.data.searches import recurring_searches, searches_by_items
from evenrank.errors import InputError, note, option

PropensitySource = str | tuple[float, ...] | pl.Series | Propensities

# See `_barely_seen`: a rare chance, next to no clicks, and a harmless share of the relevant rows.
_RARELY_SEEN, _NEXT_TO_NO_CLICKS, _HIDDEN = 0.05, 10, 0.025
# A log looks filtered if it has so many lists, and under this share of them has no click.
_FEWEST_LISTS, _UNCLICKED_SHARE = 50, 0.01
# Chances are refused if they make the clicks this unlikely, or see the best position this rarely.
_IMPOSSIBLE, _LEAST_AT_BEST = 1e-9, 0.1
_FILTERED = "nearly every list has a click, as if those without one were left out"
_BLANK_BESIDE_ZERO = "beside cells with 0, an empty one may be unknown; write 0 if it had no click"


def with_clicks(
    log: Candidates, labels: pl.Series, propensity: PropensitySource | None
) -> Candidates:
    """The rows with these labels, [row]: weighted under a propensity, and else as they are.

    With no propensity, not even `NO_PROPENSITY`, labels that seem to be clicks are `raw_clicks`.
    """
    is_vouched_for = isinstance(propensity, str) and propensity == NO_PROPENSITY
    if propensity is not None and not is_vouched_for:
        return weigh_clicks(log, labels, propensity)
    may_be_blank = is_vouched_for or is_click_name(labels.name) or is_action_name(labels.name)
    values = _read_clicks(labels) if may_be_blank else numbers(labels)
    if np.isnan(values).any():
        refuse_row(labels, int(np.isnan(values).argmax()), _BLANK_BESIDE_ZERO)
    log = replace(log, labels=values)
    if not (is_vouched_for or _are_clicks(log, labels.name)):
        return log
    if events := click_events(log, values):
        log = _with_events_noted(log, events.is_event)
        log = replace(log, labels=events.clicks, labels_are_rates=bool((events.clicks % 1).any()))
    return log if is_vouched_for else replace(log, raw_clicks=labels.name)


def _read_clicks(column: pl.Series) -> np.ndarray:
    """[row], with NaN for an empty cell. But if no cell holds 0, the empty ones stand for it."""
    values = numbers(column, allow_missing=True)
    is_blank = np.isnan(values)
    if is_blank.any() and not is_blank.all() and (values[~is_blank] > 0).all():
        note(f"column {column.name!r} marks only the clicks, so an empty cell counts as none")
        return np.nan_to_num(values)
    return values


def _with_events_noted(log: Candidates, is_event: np.ndarray) -> Candidates:
    note(f"read {is_event.sum():,} rows as the clicks on their items' other rows, the impressions")
    return replace(log, is_click_event=is_event)


def _are_clicks(log: Candidates, name: str) -> bool:
    """Whether the labels, in the column `name`, record what people did with the rows they saw.

    The name may say so. Or labels of 1 and 0 vary between showings of one item for one search,
    as no judgement of relevance does.
    """
    if is_click_name(name):
        return True
    assert log.labels is not None
    is_action = log.n_queries > 1 and is_action_name(name)
    has_showings = log.searches is not None and log.items is not None
    if not (is_action or has_showings) or not np.isin(log.labels, (0, 1)).all():
        return False
    if is_action:
        return True
    assert log.searches is not None and log.items is not None
    pairs = log.searches[log.queries].astype(np.int64) << 32 | log.items
    return bool(np.isin(pairs[log.labels == 1], pairs[log.labels == 0]).any())


def weigh_clicks(
    log: Candidates,
    clicks: pl.Series,
    propensity: PropensitySource,
) -> Candidates:
    """The log with each click divided by its propensity as the label, and with `propensities`.

    Args:
        log: The log's rows, with repeats not yet merged. Its `shown_at` may be None only if the
            propensity is a column.
        clicks: [row], 1 or 0, or a click rate.
        propensity: `ESTIMATE`, a chance for each position, a column with one for each row, or
            the propensities of a training log.
    """
    values = _read_clicks(clicks)
    places, chances = log.shown_at, None
    if isinstance(propensity, pl.Series):
        chances = _stated_chances(propensity)
        places = np.where(chances > 0, 1.0 if places is None else places, np.inf)
    elif places is None:
        raise InputError(f"name the column of where each row was shown, with {option('position')}")
    is_event = np.zeros(len(log), bool)
    if events := click_events(
        log, np.where(np.isinf(places), np.nan_to_num(values), values), places
    ):
        is_event = events.is_event
        log = _with_events_noted(log, is_event)
        values, places = np.where(is_event, 0, events.clicks), np.where(is_event, np.inf, places)
        chances = None if chances is None else np.where(is_event, 0, chances)
    _check_clicks(clicks, values, is_shown := np.isfinite(places))
    values = np.nan_to_num(values)
    if log.shown_at is not None and not (values % 1).any():  # Click rates have mean positions.
        check_restarts(log, places)
    at, seen = places[is_shown].astype(np.intp) - 1, values[is_shown]
    n_shown, n_clicks = np.bincount(at), np.bincount(at, seen)
    is_filtered = log.shown_at is not None and _are_all_clicked(log.queries[is_shown], at, seen)
    if chances is not None:
        assert isinstance(propensity, pl.Series)
        means = np.bincount(at, chances[is_shown]) / np.where(n_shown > 0, n_shown, np.nan)
        found = Propensities(f"column {propensity.name!r}", means, n_shown, n_clicks)
    elif isinstance(propensity, tuple):
        if len(propensity) <= at.max():
            raise InputError(
                f"{option('propensity')} has {len(propensity):,} values, and rows were shown down "
                f"to position {at.max() + 1:,}; give one for each position"
            )
        found = Propensities(LISTED, np.array(propensity[: at.max() + 1]), n_shown, n_clicks)
    elif isinstance(propensity, Propensities):
        found = propensity
        if len(found.values) <= at.max():
            raise InputError(
                f"rows were shown down to position {at.max() + 1:,}, and the training log gives "
                f"propensities for {len(found.values):,}; leave out the rows below them"
            )
    elif is_filtered:
        raise InputError(
            f"the propensities cannot be estimated: {_FILTERED}, so a clicked row seems to be seen "
            f"wherever it stands. Add those lists, or give {option('propensity')} as a list"
        )
    else:
        found = estimate_propensities(_judged_alike(log, is_shown), at, seen)
    if chances is None:
        chances = np.zeros(len(log))
        chances[is_shown] = np.nan_to_num(found.values)[at]
    if isinstance(propensity, pl.Series | tuple):
        source = found.source if isinstance(propensity, pl.Series) else option("propensity")
        _check_chances(source, at, chances[is_shown], None if is_filtered else seen)
    if is_filtered:
        note(f"{_FILTERED}; that makes DCG and precision too high, and leaves the gaps in errors")
    if unseen := np.count_nonzero((chances == 0) & ~is_event):
        note(
            f"{unseen:,} rows were never shown, or only where no propensity is known; no weight "
            "can tell whether they are relevant, so they are in no pair and earn no gain"
        )
    return replace(
        log,
        labels=np.divide(values, chances, out=np.zeros(len(log)), where=chances > 0),
        shown_at=np.where(chances > 0, places, np.inf),
        propensities=replace(found, barely_seen=_barely_seen(chances, values)),
        searches=searches_by_items(log) if log.searches is None else log.searches,
    )


def as_logged(log: Candidates) -> Candidates:
    """The log ordered as it was shown. Merged rows have mean positions, which become ranks."""
    assert log.shown_at is not None
    shown = np.flatnonzero(np.isfinite(log.shown_at))
    unordered = replace(log, scores=None, ranks=None, positions=None, masked=None)
    if _are_single_showings(log.queries[shown], log.shown_at[shown]):
        return replace(unordered, positions=log.shown_at)
    # In steps of 10, so that the audit does not suspect these ranks of being positions with gaps.
    return replace(unordered, ranks=np.round(log.shown_at * 1e6) * 10)


def _stated_chances(column: pl.Series) -> np.ndarray:
    """[row], the propensities in a column, with 0 for an empty cell: a row that was not shown."""
    chances = np.nan_to_num(numbers(column, allow_missing=True))
    if (bad := (chances < 0) | (chances > 1)).any():
        refuse_row(column, int(bad.argmax()), f"{PROPENSITY_RANGE}, and not its inverse")
    return chances


def _check_chances(
    source: str, places: np.ndarray, chances: np.ndarray, clicks: np.ndarray | None
) -> None:
    """Refuse stated chances that cannot be those of being seen, such as a bandit's of its action.

    The arrays are [shown row], and places count from 0. `clicks` is None if they prove nothing.
    """
    n_shown, n_seen = np.bincount(places), np.bincount(places, chances)
    cause = None
    if clicks is not None:
        n_clicks = np.bincount(places, clicks)
        got, most = np.append(n_clicks.sum(), n_clicks), np.append(n_seen.sum(), n_seen)
        # Poisson's tail, were every row that is seen also clicked.
        too_many = (got > most) & (gammainc(np.maximum(got, 1), most) < _IMPOSSIBLE)
        if too_many.any():
            at = int(too_many.argmax())
            rows = f"rows at position {at:,}" if at else "rows"
            cause = f"about {most[at]:,.0f} {rows} were seen, yet {got[at]:,.0f} were clicked"
    best = (n_seen / np.maximum(n_shown, 1)).max() if places.any() else chances.max()
    if cause is None and best < _LEAST_AT_BEST and not places.min():
        cause = f"even the best position is seen only {best:.1%} of the time"
    if cause:
        raise InputError(
            f"{source} cannot hold the chances of being seen: by it, {cause}. The chance that a "
            f"policy chose the item is another thing. Give {option('propensity', ESTIMATE)}, or "
            "chances that are scaled to 1 at the best position"
        )


def _check_clicks(column: pl.Series, values: np.ndarray, is_shown: np.ndarray) -> None:
    """Refuse clicks outside 0 to 1, clicks on rows that were not shown, and a log with none."""
    if not (values > 0).any() and not (values < 0).any():
        raise InputError(f"column {column.name!r} has no click")
    for bad, why in [
        (is_shown & np.isnan(values), _BLANK_BESIDE_ZERO),
        (is_shown & ((values < 0) | (values > 1)), "a click is 1 or 0, or a rate between them"),
        (~is_shown & (values > 0), "that row has no position or no propensity, so was never shown"),
    ]:
        if bad.any():
            refuse_row(column, int(bad.argmax()), why)


def _are_all_clicked(lists: np.ndarray, places: np.ndarray, clicks: np.ndarray) -> bool:
    """Whether the log seems to hold only those lists that got a click.

    Click rates, and lists that fill a position twice, stand for many showings and tell nothing.
    """
    totals = np.bincount(lists, clicks)[np.bincount(lists) > 0]
    if len(totals) < _FEWEST_LISTS or np.mean(totals == 0) >= _UNCLICKED_SHARE:
        return False
    return not (clicks % 1).any() and _are_single_showings(lists, places)


def _are_single_showings(lists: np.ndarray, places: np.ndarray) -> bool:
    """Whether all positions are whole numbers, and no list fills one twice."""
    cells = lists.astype(np.int64) << 32 | places.astype(np.int64)
    return not (places % 1).any() and bool(np.diff(np.sort(cells)).all())


def _judged_alike(log: Candidates, is_shown: np.ndarray) -> np.ndarray:
    """[shown row], a code shared by one item's rows for one search, which are equally relevant."""
    if log.items is None:
        raise InputError(
            "the propensities are estimated from items that change position, so name their "
            f"column with {option('item')}"
        )
    searches = recurring_searches(log)[log.queries[is_shown]].astype(np.int64)
    pairs, codes = np.unique(searches << 32 | log.items[is_shown], return_inverse=True)
    if len(pairs) == len(codes):
        raise InputError(
            "the propensities cannot be estimated: no search recurs, so an item's better position "
            f"cannot be told from its better fit to a search. Give {option('propensity')} as a "
            f"list or a column; or, if searches do recur, name them with {option('query')} and "
            f"each showing with {option('impression')}"
        )
    return codes


def _barely_seen(chances: np.ndarray, clicks: np.ndarray) -> float:
    """The share of the rows that were seen too rarely for the clicks to speak of them, or 0.

    Rows with the chance c of being seen can hold 3 / c relevant ones and get no click, by the rule
    of three. Resampling cannot allow for clicks that never came, so this matters where the rarest
    rows have next to none, and could hide more than a harmless share of all relevant rows.
    """
    is_rare = (chances > 0) & (chances < _RARELY_SEEN)
    if not is_rare.any():
        return 0.0
    levels, codes, sizes = np.unique(chances[is_rare], return_inverse=True, return_counts=True)
    n_rows, n_clicks = np.cumsum(sizes), np.cumsum(np.bincount(codes, clicks[is_rare]))
    relevant = np.divide(clicks, chances, out=np.zeros(len(clicks)), where=chances > 0).sum()
    hides = (n_clicks < _NEXT_TO_NO_CLICKS) & (np.minimum(n_rows, 3 / levels) > _HIDDEN * relevant)
    return float(n_rows[hides].max(initial=0) / len(chances))
