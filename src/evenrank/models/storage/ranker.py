"""The saved state of a `FairRanker` or a `FairRegressor`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Self, TypeGuard

import numpy as np
from pydantic import AfterValidator, Field

from evenrank import reasons
from evenrank.data.features import Feature, NumberFeature, TextFeature
from evenrank.errors import InputError
from evenrank.fairness.checks import Check, all_pass
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target
from evenrank.models.ranker.fitted import FittedRanker
from evenrank.models.ranker.results import TRAIN, SampleResult
from evenrank.models.ranker.scorer import Forest, Scorer
from evenrank.models.ranker.verdict import target_checks
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.models.storage.schema import (
    CertificateRecord,
    Count,
    FavorableRecord,
    ModelRecord,
    ReasonRecord,
    Record,
    SetAsideRecord,
    restore_set_aside,
    restore_target,
    set_aside_records,
)
from evenrank.reasons import Reason
from evenrank.storage.migrations import Fields

_LARGEST = 1e150  # so that no product or sum of stored numbers overflows


class FeatureRecord(Record):
    """A feature: a text with its common `categories`, or else a number.

    `unused` is the share of training rows in which it was blank or rare, if that was recorded.
    `zeros` and `is_coarse` are as in `NumberFeature`.
    """

    name: str
    categories: list[str] | None
    unused: Annotated[float, Field(ge=0, le=1)] | None = None
    zeros: Annotated[float, Field(ge=0, le=1)] | None = None
    is_coarse: bool = False


class RateRecord(Record):
    """One pairwise rate in `results_`."""

    constraint: str
    group: str | None
    versus: str | None
    pairs: Count
    value: float | None
    column: str | None = None


class GroupImpactRecord(Record):
    """One group's selection rate in `results_`, and its ratio to the highest."""

    group: str
    rows: Count
    rate: float | None
    ratio: float | None


class ImpactRecord(Record):
    """The impact ratios in `results_`."""

    k: Count
    ratio: float | None
    ratio_in_whole_lists: float | None
    stretched: bool = False
    cut_length: Count = 0
    groups: list[GroupImpactRecord]
    required: float | None


class UnknownRecord(Record):
    """The rows of unknown group in `results_`, beside the others."""

    rows: Count
    other_rows: Count
    chosen: float = 0.0
    others_chosen: float = 0.0
    differ: bool = False
    pairs_differ: bool = False


class ResultRecord(Record):
    """An entry of `results_`: the model's figures on one set of data."""

    pairs: Count
    error: float
    gaps: dict[str, float | None]
    rates: list[RateRecord]
    impact: ImpactRecord | None = None
    propensities: str | None = None
    unseen: str | None = None
    unknown: UnknownRecord | None = None
    raw_clicks: str | None = None
    click_errors: dict[str, float] = Field(default_factory=dict)
    lists: Count | None = None
    tied: float
    mse: float | None


def _check_result(result: Fields) -> Fields:
    """Validate an entry of `results_`, and keep the plain dict that users get."""
    ResultRecord.model_validate(result, strict=True)
    return result


def _are_results(results: Mapping[str, object]) -> TypeGuard[dict[str, SampleResult]]:
    """`_check_result` has validated each entry, so only the samples' names are left to check."""
    return TRAIN in results


class RankerRecord(ModelRecord):
    """A `FittedRanker`. Its checks are derived from `results`, or are its certificate's.

    A ranker with no constraint has no `target`, and keeps its k, policy and columns as
    `unconstrained_target`. `attributes` names the column of each constraint's groups. `parameters`
    are the estimator's. `doubt` keeps every check from passing. `bounds` are the limits for new
    queries.

    Arrays:
        numeric_features: [numeric features, 5], the fields of each `NumberFeature` after its name.
        label_moments: [2], the labels' mean and scale.
        shares, n_trees: [members], each member's share of a mixture and its number of trees.
        coefficients: [members, terms + 1], with the intercept last.
        trees.roots, trees.columns, trees.values, trees.children: The `Forest`.
        history: [models tried, 3], each one's loss, pairwise error and worst gap.
    """

    unconstrained_target: Fields | None
    features: list[FeatureRecord]
    exact_codes: bool
    named: bool
    seed: Annotated[int, Field(ge=0, lt=2**64)]
    satisfied: bool | None
    results: dict[str, Annotated[Fields, AfterValidator(_check_result)]]
    attributes: dict[str, str]
    by_query: bool
    parameters: Fields
    set_aside: list[SetAsideRecord]
    certificate: CertificateRecord | None
    doubt: ReasonRecord | None = None
    bounds: dict[str, Annotated[float, Field(ge=0, le=2)] | None] | None = None
    favorable: FavorableRecord | None = None
    comma_columns: list[str] | None = None

    @classmethod
    def of(cls, state: FittedRanker, arrays: ArrayWriter) -> Self:
        numeric = [feature[1:6] for feature in state.features if isinstance(feature, NumberFeature)]
        texts = [feature for feature in state.features if isinstance(feature, TextFeature)]
        # No rule knows every column of people, so any text may be personal.
        arrays.has_ids |= any(text.categories for text in texts)
        arrays.add("numeric_features", np.array(numeric, np.float64).reshape(-1, 5))
        arrays.add("label_moments", np.array([state.label_mean, state.label_scale]))
        arrays.add("history", state.history)
        _add_scorer(state.scorer, arrays)
        keywords, is_constrained = state.target.to_keywords(), bool(state.target.constraints)
        return cls(
            target=keywords if is_constrained else None,
            unconstrained_target=None if is_constrained else keywords,
            features=[_feature_record(feature) for feature in state.features],
            exact_codes=any(feature.exact for feature in texts),
            named=state.named,
            seed=state.seed,
            satisfied=state.satisfied,
            results={name: _plain(result) for name, result in state.results.items()},
            attributes={
                check.metric.removesuffix("_gap"): check.attribute
                for check in state.checks
                if check.attribute is not None
            },
            by_query=state.by_query,
            parameters={
                name: _plain_value(value)
                for name, value in state.parameters.items()
                if name != "n_jobs"
            },
            set_aside=set_aside_records(state.set_aside),
            certificate=CertificateRecord.of(state.certificate) if state.certificate else None,
            doubt=ReasonRecord.model_validate(state.doubt.to_dict()) if state.doubt else None,
            bounds=None if state.bounds is None else dict(state.bounds),
            favorable=FavorableRecord.of(state.outcome) if state.outcome else None,
            comma_columns=list(state.comma_columns) or None,
        )

    def restore(self, arrays: ArrayReader) -> FittedRanker:
        features = self._features(arrays)
        scorer = _restore_scorer(arrays, sum(len(feature.terms) for feature in features))
        label_mean, label_scale = arrays.array("label_moments", np.float64, [2]).tolist()
        target = self._target()
        results: Mapping[str, object] = self.results
        if not _are_results(results):
            raise InputError("its training results are incomplete")
        doubt = Reason.from_dict(dict(self.doubt)) if self.doubt else None
        checks: Sequence[Check] = self._checks(results, target, doubt)
        if self.satisfied is False and checks and all_pass(checks):
            # In a file with no `doubt`, such a fit can only have been no better than chance.
            doubt = reasons.USELESS
            checks = self._checks(results, target, doubt)
        certificate = None
        if self.certificate is not None:
            certificate = self.certificate.restore(target)
            if overlooked := _overlooked(checks):
                doubted = (replace(check, doubt=overlooked) for check in certificate.checks)
                certificate = replace(certificate, checks=tuple(doubted), needed=None)
            checks = certificate.checks
        if self.set_aside and not target.policy.min_group_share:
            raise InputError("it sets groups aside without a least share")
        return FittedRanker(
            target=target,
            features=features,
            named=self.named,
            scorer=scorer,
            label_mean=label_mean,
            label_scale=label_scale,
            seed=self.seed,
            checks=checks,
            certificate=certificate,
            set_aside=list(restore_set_aside(self.set_aside)),
            results=results,
            by_query=self.by_query,
            doubt=doubt,
            bounds=self.bounds,
            outcome=self.favorable.restore("label") if self.favorable else None,
            comma_columns=tuple(self.comma_columns or ()),
            parameters=self.parameters,
            history=arrays.array("history", np.float64, [None, 3]),
        )

    def _target(self) -> Target:
        if self.unconstrained_target is None:
            return restore_target(self.target, Job.RANKER)
        target = Target.from_keywords(self.unconstrained_target)
        if target.constraints or self.target is not None:
            raise InputError("it has two targets")
        return target

    def _features(self, arrays: ArrayReader) -> list[Feature]:
        if len({feature.name for feature in self.features}) < len(self.features):
            raise InputError("it has a feature twice")
        n_numeric = sum(feature.categories is None for feature in self.features)
        numeric = iter(arrays.array("numeric_features", np.float64, [n_numeric, 5]).tolist())
        features: list[Feature] = []
        for feature in self.features:
            name, unused = feature.name, feature.unused
            if feature.categories is not None:
                features.append(
                    TextFeature(name, tuple(feature.categories), self.exact_codes, unused)
                )
                continue
            median, scale, low, high, flags_missing = next(numeric)
            if not (scale > 0 and low <= median <= high and high - low < _LARGEST * scale):
                raise InputError(f"the range of feature {name!r} makes no sense")
            seen = bool(flags_missing), unused, feature.zeros, feature.is_coarse
            features.append(NumberFeature(name, median, scale, low, high, *seen))
        return features

    def _checks(
        self, results: Mapping[str, SampleResult], target: Target, doubt: Reason | None
    ) -> list[Check]:
        trusted = bool(self.parameters.get("trust_features"))
        try:
            return target_checks(
                results, target, self.attributes, useful=True, trust_features=trusted, doubt=doubt
            )
        except (KeyError, TypeError, ValueError):
            raise InputError("its training results are incomplete") from None


def _overlooked(checks: Sequence[Check]) -> Reason | None:
    """A doubt that stored figures raise, and that a stored certificate may not have allowed for."""
    doubts = (reasons.NEARLY_PERFECT, reasons.COLUMNS_NOT_MEASURED)
    return next((check.doubt for check in checks if check.doubt in doubts), None)


def _feature_record(feature: Feature) -> FeatureRecord:
    name, unused = feature.name, feature.unused
    if isinstance(feature, TextFeature):
        return FeatureRecord(name=name, categories=list(feature.categories), unused=unused)
    return FeatureRecord(
        name=name, categories=None, unused=unused, zeros=feature.zeros, is_coarse=feature.is_coarse
    )


def _plain(mapping: Mapping[str, object]) -> Fields:
    return {str(key): _plain_value(value) for key, value in mapping.items()}


def _plain_value(value: object) -> object:
    """A value in the types that JSON has: text for keys, lists for sets, and no NumPy scalars."""
    if isinstance(value, Mapping):
        return _plain(value)
    if isinstance(value, set | frozenset):
        value = sorted(value)
    if isinstance(value, list | tuple):
        return [_plain_value(entry) for entry in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _add_scorer(scorer: Scorer, arrays: ArrayWriter) -> None:
    arrays.add("shares", scorer.shares)
    arrays.add("coefficients", scorer.coefficients)
    arrays.add("n_trees", scorer.n_trees)
    for name, array in scorer.forest._asdict().items():
        arrays.add(f"trees.{name}", array)


def _restore_scorer(arrays: ArrayReader, n_terms: int) -> Scorer:
    forest = _restore_forest(arrays, n_terms)
    shares = arrays.array("shares", np.float64, [None], 0, 2)
    if not (n_terms and abs(shares.sum() - 1) < 1e-6):
        raise InputError("it has no features, or its models' shares do not sum to 1")
    shape = [len(shares), n_terms + 1]
    return Scorer(
        shares=shares,
        coefficients=arrays.array("coefficients", np.float64, shape, -_LARGEST, _LARGEST),
        n_trees=arrays.array("n_trees", np.int64, shares.shape, 0, len(forest.roots) + 1),
        forest=forest,
    )


def _restore_forest(arrays: ArrayReader, n_terms: int) -> Forest:
    columns = arrays.array("trees.columns", np.int64, [None], -1, n_terms)
    n_nodes = len(columns)
    children = arrays.array("trees.children", np.int64, [n_nodes], 0, n_nodes)
    splits = np.flatnonzero(columns >= 0)
    # Children come after their parent, so that every walk from a root ends.
    if ((children[splits] <= splits) | (children[splits] + 1 >= n_nodes)).any():
        raise InputError("one of its trees has a loop or a missing branch")
    return Forest(
        roots=arrays.array("trees.roots", np.int64, [None], 0, n_nodes),
        columns=columns,
        values=arrays.array("trees.values", np.float64, [n_nodes], -_LARGEST, _LARGEST),
        children=children,
    )
