"""Encoding a ranker's feature columns as one matrix of floats, alike in training and prediction.

`learn_features` fits an encoder to each training column: numbers are clipped, centred and scaled,
and text is one-hot encoded. `encode_features` applies the encoders. Each column of the resulting
matrix is called a term.
"""

import re
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.column_names import is_period, is_time
from evenrank.data.frames import categorical_columns, is_frame, to_polars, to_series
from evenrank.data.groups import match_names
from evenrank.data.ids import as_text, distinct_text
from evenrank.data.names import text_key
from evenrank.data.parsing.times import timestamps
from evenrank.data.parsing.values import looks_numeric, measurements, refuse_possible_thousands
from evenrank.data.personal_text import identifies_people, is_phone_number
from evenrank.errors import InputError, flag_hint, note
from evenrank.limits import MAX_COLUMNS, MAX_UNPACKED_BYTES, check_limit
from evenrank.runtime.blocks import spans

_MOST_CATEGORIES = 100
# A model keeps a text value only if it has this many rows, as a rarer one can be a person's. In a
# small table this share of the rows will do, unless the column is plainly personal.
_FEWEST_USES, _SHARE_OF_FEW = 20, 0.2
_ROWS_IN_CACHE = 16_384
# Values are clipped this many spans beyond the middle 99%, which only a wild outlier reaches.
_FENCE = 10
# Values this large stand for "none" or "unbounded", and leave no room for a fence beyond them.
_HUGE = 1e300
_WHOLE_WITH_DECIMALS = re.compile(r"^(-?\d+)\.0+$")
# A feature is lost if it is of no use in nearly all new rows, as it seldom was in training.
_NEARLY_ALL, _SELDOM = 0.95, 0.1
_NOTABLE_SHARE = 0.25  # of the new rows: this many more with unknown text earn a warning
_LARGE_TABLE = 500  # rows. Fewer may be a single request, which can lack a feature.
_SAMPLE_ROWS = 2_000  # enough to tell a feature's units
_RESCALED = 4  # Values are in other units if their size and their span both change by this factor.
_SHRUNK = 10  # the same for values that stay in their range, as those of a narrower pool do


class Fault(NamedTuple):
    """A feature is `what` in this `share` of new rows. If it `is_lost`, it was not in training."""

    what: str
    share: float
    is_lost: bool


class NumberFeature(NamedTuple):
    """Encodes a number as (value − median) / scale, after clipping it to [low, high].

    A missing value becomes 0. With `flags_missing`, as when training had blanks, a second term is
    1 for a missing value. `unused` is the share of blank training rows, if it is known. `zeros`
    is the share of the others that were 0. It is None for a feature that is the same throughout
    each list, since a later table's lists may well all have one value. It `is_coarse` if no
    training value had a third decimal.
    """

    name: str
    median: float
    scale: float
    low: float
    high: float
    flags_missing: bool
    unused: float | None = None
    zeros: float | None = None
    is_coarse: bool = False

    @property
    def terms(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.flags_missing else [self.name]

    @property
    def was_empty(self) -> bool:
        """Whether training had no value for it. It is then ignored, and may later hold anything."""
        return self.low == self.high == 0 and self.unused is None and not self.flags_missing

    def encode(self, column: pl.Series, out: np.ndarray) -> None:
        """Write the column's terms into `out`, float64[row, term]."""
        if self.was_empty:
            out[:] = 0
            return
        values = _as_numbers(column)
        if self.is_coarse and column.dtype in TEXT_TYPES:
            # Read as a decimal, such a cell has a digit that training never had.
            refuse_possible_thousands(column, np.abs(values) <= max(self.high, -self.low) / 1000)
        missing = np.isnan(values)
        values = np.clip(values, self.low, self.high)
        values -= self.median
        values /= self.scale
        values[missing] = 0
        np.add(values, 0.0, out=out[:, 0])  # Adding 0 turns −0 into 0.
        if self.flags_missing:
            out[:, 1] = missing

    def fault(self, column: pl.Series, out: np.ndarray) -> Fault | None:
        """What the user should know of new rows, which `encode` has written into `out`."""
        if self.was_empty:
            return None
        change = self._change(column) if len(out) >= _LARGE_TABLE else None
        if change and change.is_lost:
            return change
        return self._blanks(column, out) or change

    def _blanks(self, column: pl.Series, out: np.ndarray) -> Fault | None:
        if self.flags_missing:
            share, was_filled = out[:, 1].mean(), self.unused is not None and self.unused <= _SELDOM
            return Fault("blank", share, was_filled) if share >= _NEARLY_ALL else None
        # A blank is encoded as 0, so only those rows need another look.
        blank = np.isnan(_as_numbers(column.gather(np.flatnonzero(out[:, 0] == 0)))).sum()
        if not (share := blank / len(out)):
            return None
        return Fault("blank, as it never was in training,", share, share >= _NEARLY_ALL)

    def _change(self, column: pl.Series) -> Fault | None:
        """Whether a large table's values have become 0, or are in other units."""
        # Text is parsed whole, since a part of it may not show which mark is the decimal one.
        whole = column if column.dtype.is_numeric() else pl.Series(_as_numbers(column))
        rows = np.random.default_rng(0).integers(len(whole), size=_SAMPLE_ROWS)
        values = _as_numbers(whole.gather(rows))
        if not len(values := np.sort(values[~np.isnan(values)])):
            return None
        span = (self.high - self.low) / (2 * _FENCE + 1)
        low, high = self.low + _FENCE * span, self.high - _FENCE * span  # training's middle 99%
        # A time that has merely moved on can be clipped too, but it stays near in proportion.
        is_near = np.abs(values / 2 - self.median / 2) < abs(self.median) / 4
        far_outside = "far outside its range in training, as if in other units,"
        if not (is_near | ((values >= self.low) & (values <= self.high))).any():
            return Fault(far_outside, 1, True)
        if is_time(self.name) or is_period(self.name):
            return None
        if not values.any():
            if self.zeros is None or self.zeros > _NEARLY_ALL:
                return None
            is_flag = np.allclose([low, high], [0, 1])  # It may be off for a day or a site.
            return Fault("0, as it was not in training,", 1, self.zeros <= 0.5 and not is_flag)
        nonzero = values[values != 0]
        if len(nonzero) < _SELDOM * len(values):  # The range of so few is a matter of chance.
            return None
        new_low, new_high = _middle(values)
        size = max(abs(new_low), abs(new_high)) / max(abs(low), abs(high), sys.float_info.min)
        width = (new_high - new_low) / max(span, sys.float_info.min)
        if min(size, width) < _RESCALED and max(size, width) > 1 / _RESCALED:
            return None
        slack = span / 1e6  # for the rounding of the fences
        outside = float(((nonzero < low - slack) | (nonzero > high + slack)).mean())
        if outside >= _NOTABLE_SHARE:
            return Fault(far_outside, outside * len(nonzero) / len(values), True)
        if width > 0 and max(size, width) <= 1 / _SHRUNK:
            return Fault("far smaller than in training, as if in other units,", 1, False)
        return None


class TextFeature(NamedTuple):
    """Encodes text as a 0/1 term for each of `categories`. A rare, new or blank value sets none.

    The code `2.0` is the code `2`, unless the feature is `exact`. `unused` is the share of training
    rows that set no term, if it is known.
    """

    name: str
    categories: tuple[str, ...]
    exact: bool = False
    unused: float | None = None

    @property
    def terms(self) -> list[str]:
        return [f"{self.name} = {category}" for category in self.categories]

    def encode(self, column: pl.Series, out: np.ndarray) -> None:
        """Write the column's terms into `out`, float64[row, term]."""
        rows, spellings = distinct_text(column)
        names = spellings if self.exact else [_value_key(spelling) for spelling in spellings]
        codes = match_names(names, self.categories)[rows]
        out[:] = codes[:, None] == np.arange(len(self.categories))

    def fault(self, column: pl.Series, out: np.ndarray) -> Fault | None:
        """As `NumberFeature.fault`."""
        unused, blank = 1 - out.sum() / len(out), column.null_count() / len(out)
        before = 1 if self.unused is None else self.unused
        if unused - blank >= _NOTABLE_SHARE + (self.unused or 0):
            # A long tail of rare values is ordinary, so here half of training may be unused.
            is_lost = unused >= _NEARLY_ALL and before <= 0.5
            return Fault("a value that the model does not know", unused - blank, is_lost)
        return Fault("blank", blank, before <= _SELDOM) if blank >= _NEARLY_ALL else None


Feature = NumberFeature | TextFeature


class TextCounts(NamedTuple):
    """How often a text column has each value. Spellings of one value count together.

    Attributes:
        codes: [row], a position in `values`.
        values: [value], of which a blank is the empty text.
        uses: [value], its rows.
        common: The positions of the values that a model may keep.
        is_personal: Whether the header or the common values show that it identifies people.
    """

    codes: np.ndarray
    values: list[str]
    uses: np.ndarray
    common: list[int]
    is_personal: bool

    @classmethod
    def of(cls, column: pl.Series) -> "TextCounts":
        rows, spellings = distinct_text(column)
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(_value_key(text), len(places)) for text in spellings])
        codes, values = codes[rows], list(places)
        uses = np.bincount(codes)
        fewest = min(max(_SHARE_OF_FEW * len(column), 2), _FEWEST_USES)
        common = [int(at) for at in np.flatnonzero(uses >= fewest) if values[at]]
        common = sorted(common, key=lambda at: (-uses[at], values[at]))[:_MOST_CATEGORIES]
        is_personal = identifies_people(column.name, [values[at] for at in common], len(values))
        if is_personal:
            common = [at for at in common if uses[at] >= _FEWEST_USES]
        return cls(codes, values, uses, common, is_personal)

    @property
    def filled(self) -> int:
        """The number of rows that are not blank."""
        return len(self.codes) - (int(self.uses[self.values.index("")]) if "" in self.values else 0)


def feature_columns(table: object) -> list[pl.Series]:
    """The columns of a frame, or those of a 2-D array under the names x0, x1 and so on."""
    if is_frame(table):
        return to_polars(table).get_columns()
    if isinstance(table, sparse.spmatrix | sparse.sparray):
        check_limit("bytes of features", 8 * int(np.prod(table.shape)), MAX_UNPACKED_BYTES)
        table = table.toarray()
    array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    if array.ndim != 2 or array.dtype.kind == "c":
        advice = ". Reshape your data to one row for each example" if array.ndim == 1 else ""
        raise InputError(f"X must be a frame, or a 2-D array of real numbers or text{advice}")
    check_limit("columns", array.shape[1], MAX_COLUMNS)
    return [to_series(values, f"x{at}") for at, values in enumerate(np.asarray(array).T)]


def training_columns(table: object) -> list[pl.Series]:
    """`feature_columns`, with numbers and times parsed as floats.

    Parsing comes before any split, so that an error names the user's row. Numbers of a categorical
    type are codes, and stay categorical.
    """
    columns, categorical = feature_columns(table), categorical_columns(table)
    for at, column in enumerate(columns):
        if column.name in categorical:
            columns[at] = column = as_categorical(column)
        if column.dtype in (pl.Categorical, pl.Enum):
            continue
        is_nested = column.dtype.is_nested()  # It is refused here, with the advice.
        is_time_type = column.dtype.is_temporal()
        if is_nested or is_time_type or (looks_numeric(column) and not _are_phones(column)):
            try:
                columns[at] = pl.Series(column.name, _as_numbers(column))
            except InputError as error:
                advice = f"Correct that, or leave the column out of the features{flag_hint('drop')}"
                raise InputError(f"{error}. {advice}") from None
    return columns


def _are_phones(column: pl.Series) -> bool:
    """Whether text that reads as numbers is phone numbers, as `+49 30 1234567` is."""
    if column.dtype != pl.String:
        return False
    cells = column.drop_nulls().head(_FEWEST_USES).to_list()
    return 2 * sum(map(is_phone_number, cells)) > len(cells)


def as_categorical(column: pl.Series) -> pl.Series:
    """Cast a column that was declared categorical to that type, unless it holds times."""
    if column.dtype in (pl.Categorical, pl.Enum) or column.dtype.is_temporal():
        return column
    return pl.Series(column.name, as_text(column)).cast(pl.Categorical)


def learn_features(
    columns: Sequence[pl.Series], queries: np.ndarray | None = None
) -> list[Feature]:
    """Fit an encoder to each column from `training_columns`. The rows' order does not matter.

    `queries` [row] are the rows' lists, as codes from 0.
    """
    return [
        _learn_numbers(column, queries) if column.dtype.is_float() else _learn_text(column)
        for column in columns
    ]


def encode_features(
    features: Sequence[Feature],
    columns: Sequence[pl.Series],
    *,
    are_new: bool = False,
    matters: Callable[[slice], bool] | None = None,
) -> np.ndarray:
    """The float64 matrix [row, term]. If the rows `are_new`, warn of values that it cannot use.

    A large table of new rows that has lost a feature is refused, if `matters` says that the scores
    depend on that feature's terms: they would not be those of the model that was judged.
    """
    ends = np.cumsum([len(feature.terms) for feature in features])
    matrix = np.empty((len(columns[0]), ends[-1]))
    for feature, column, end in zip(features, columns, ends, strict=True):
        terms = slice(end - len(feature.terms), end)
        feature.encode(column, out := matrix[:, terms])
        is_used = out.size and (isinstance(feature, TextFeature) or feature.low < feature.high)
        if are_new and is_used and (fault := feature.fault(column, out)):
            found = (
                f"feature {feature.name!r} is {fault.what} in {100 * fault.share:.3g}% of the rows"
            )
            if fault.is_lost and len(out) >= _LARGE_TABLE and matters and matters(terms):
                raise InputError(
                    f"{found}, so the model's figures would not hold. Give it as in training, or "
                    f"train without it{flag_hint('drop')}"
                )
            note(found)
    return matrix


def row_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    """uint64[row], a hash of each row's values, to sort rows by content or to find equal ones."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for start, stop in spans(len(keys), _ROWS_IN_CACHE):
        block = keys[start:stop]
        for column in columns:
            block ^= np.asarray(column[start:stop], np.float64).view(np.uint64)
            for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's mixing
                block ^= block >> np.uint64(31)
                block *= np.uint64(multiplier)
    return keys


def varies_within(values: np.ndarray, queries: np.ndarray) -> bool:
    """Whether some list has two different numbers. Both arrays are [row]."""
    for rows in (slice(_SAMPLE_ROWS), slice(None)):  # The first rows settle most columns.
        is_filled = ~np.isnan(values[rows])
        filled, lists = values[rows][is_filled], queries[rows][is_filled]
        some_value = np.empty(lists.max(initial=0) + 1)
        some_value[lists] = filled
        if (filled != some_value[lists]).any():
            return True
    return False


def _as_numbers(column: pl.Series) -> np.ndarray:
    if column.dtype in (pl.Duration, pl.Time):  # In seconds, whatever the unit of the type.
        return measurements(column.cast(pl.Duration("us")).to_physical()) / 1e6
    if not column.dtype.is_temporal():
        return measurements(column)
    values = np.full(len(column), np.nan)
    values[column.is_not_null().to_numpy()] = timestamps(column.drop_nulls())
    return values


def _learn_numbers(column: pl.Series, queries: np.ndarray | None) -> NumberFeature:
    """Centre on the median, and scale by the power of ten nearest the mean absolute deviation."""
    values = np.sort(column.to_numpy())
    present = values[: np.searchsorted(values, np.nan)]
    if not len(present):
        note(f"feature {column.name!r} has no values, so the model ignores it")
        return NumberFeature(column.name, 0.0, 1.0, 0.0, 0.0, False)
    zeros = None
    if queries is None or varies_within(column.to_numpy(), queries):
        zeros = float(present.searchsorted(0, "right") - present.searchsorted(0)) / len(present)
    fractions = np.modf(present)[0] * 100
    is_coarse = bool((np.abs(fractions - np.rint(fractions)) < 0.01).all())
    low, high = _fences(present)
    if not np.isfinite(high - low):
        ordinary = present[np.abs(present) < _HUGE]
        if len(ordinary) and ordinary[0] < ordinary[-1]:
            low, high = _fences(ordinary)
        else:
            low, high = -sys.float_info.max / 2, sys.float_info.max / 2
    median = min(max(float(present[len(present) // 2]), low), high)
    deviations = np.clip(present, low, high, out=present)
    deviations -= median
    deviations /= len(present)
    spread = np.abs(deviations, out=deviations).sum()
    # A power of ten leaves well-scaled features as they are, which the proxy-Lagrangian
    # solver relies on.
    scale = 10.0 ** round(np.log10(spread)) if spread > 1e-300 else 1.0
    blank = 1 - len(present) / len(values)
    return NumberFeature(column.name, median, scale, low, high, blank > 0, blank, zeros, is_coarse)


def _middle(ascending: np.ndarray) -> tuple[float, float]:
    """The ends of the middle 99% of sorted values."""
    edge = len(ascending) // 200
    return float(ascending[edge]), float(ascending[-1 - edge])


def _fences(ascending: np.ndarray) -> tuple[float, float]:
    """The clipping limits for sorted values: far outside their middle 99%."""
    low, high = _middle(ascending)
    if low == high:
        low, high = float(ascending[0]), float(ascending[-1])
    return low - _FENCE * (high - low), high + _FENCE * (high - low)


def _value_key(spelling: str) -> str:
    return _WHOLE_WITH_DECIMALS.sub(r"\1", text_key(spelling))


def _learn_text(column: pl.Series) -> TextFeature:
    """Keep the commonest values, and none that is rare."""
    counts = TextCounts.of(column)
    used = int(counts.uses[counts.common].sum())
    if not used or used < (1 - _NOTABLE_SHARE) * counts.filled:
        note(
            f"feature {column.name!r} is text with {sum(map(bool, counts.values)):,} distinct "
            f"values, of which the model uses {len(counts.common)}: at most {_MOST_CATEGORIES}, "
            f"with {_FEWEST_USES} rows or more each"
        )
    categories = tuple(sorted(counts.values[at] for at in counts.common))
    return TextFeature(column.name, categories, unused=1 - used / len(column))
