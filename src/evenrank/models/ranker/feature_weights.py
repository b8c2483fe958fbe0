"""Compares each term's weight in the constrained model with that in the unconstrained one.

A model can meet a target by turning a feature against those whom it helped. Users should see that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenrank.data.features import Feature, NumberFeature
from evenrank.errors import SideEffectWarning, listing, option
from evenrank.models.ranker.scorer import Scorer, importances

# A term with less than this share of all importance has a sign that is mostly noise.
_NOTABLE_SHARE = 0.03


class TermChange(NamedTuple):
    """One term in the unconstrained model (`before`) and in the constrained one (`after`).

    A single linear model's figures are weights in the feature's units. Those of trees and mixtures
    are shares of all terms' importance.
    """

    term: str
    measure: str  # "weight" or "importance"
    before: float
    after: float
    changed_sign: bool
    importance: float  # the larger of its shares of all importance, before and after


def term_names(features: Sequence[Feature]) -> list[str]:
    """The names of all the features' encoded columns, in order."""
    return [term for feature in features for term in feature.terms]


def is_linear(scorer: Scorer) -> bool:
    """Whether a scorer is a single linear model: no trees and no mixture."""
    return not len(scorer.forest.roots) and len(scorer.shares) == 1


def unscaled_weights(scorer: Scorer, features: Sequence[Feature], label_scale: float) -> np.ndarray:
    """A linear model's weights [term], with the standardisation of features and label undone."""
    scales = [
        feature.scale if isinstance(feature, NumberFeature) and not position else 1.0
        for feature in features
        for position in range(len(feature.terms))
    ]
    return scorer.coefficients[0, :-1] * label_scale / scales


def term_changes(
    before: Scorer, after: Scorer, features: Sequence[Feature], label_scale: float, rows: np.ndarray
) -> list[TermChange]:
    """Compare two models, term by term, on the encoded training `rows` [row, term].

    A sign counts as changed only if the term matters in both models. In a mixture, one member's
    change is enough.
    """
    shares = np.array([importances(scorer, rows) for scorer in (before, after)])
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    is_opposed = (np.sign(before.coefficients[0]) * after.coefficients < 0).any(axis=0)[:-1]
    changed = is_opposed & (shares >= _NOTABLE_SHARE).all(axis=0)
    measure, figures = "importance", list(shares)
    if is_linear(before) and is_linear(after):
        measure = "weight"
        figures = [unscaled_weights(scorer, features, label_scale) for scorer in (before, after)]
    return [
        TermChange(term, measure, float(old), float(new), bool(flag), float(most))
        for term, old, new, flag, most in zip(
            term_names(features), *figures, changed, shares.max(axis=0), strict=True
        )
    ]


def sign_warning(
    changes: Sequence[TermChange], features: Sequence[Feature]
) -> SideEffectWarning | None:
    """A warning that names the terms whose sign changed, or None if none did."""
    if not (terms := [change.term for change in changes if change.changed_sign]):
        return None
    numeric = {feature.name for feature in features if isinstance(feature, NumberFeature)}
    remedy = f"; {option('monotone')} forbids that" if numeric.intersection(terms) else ""
    return SideEffectWarning(
        f"the target reverses the sign of {listing(terms, 6)}: what raised the unconstrained "
        f"model's score now lowers it, or the other way round{remedy}"
    )
