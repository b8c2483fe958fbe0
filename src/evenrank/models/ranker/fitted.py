"""The state of a fitted ranker or regressor, and its predictions."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.features import Feature, encode_features
from evenrank.data.outcomes import GoodOutcome
from evenrank.errors import EvenrankWarning
from evenrank.fairness.certificate import Certificate
from evenrank.fairness.checks import PASS, Check, overall_verdict
from evenrank.fairness.target import Target
from evenrank.models.ranker.feature_weights import TermChange
from evenrank.models.ranker.impact import IMPACT
from evenrank.models.ranker.results import SampleResult
from evenrank.models.ranker.scorer import Scorer
from evenrank.models.ranker.verdict import MET, satisfied
from evenrank.models.ranker.watched_attributes import WatchedFigure
from evenrank.models.set_aside import SetAside, set_aside_sentence
from evenrank.reasons import Reason
from evenrank.runtime.blocks import run_blocks, spans

_PREDICT_ROWS = 16_384
_SLIGHT_WEIGHT = 0.01  # of a linear model's largest


@dataclass(frozen=True)
class FittedRanker:
    """All that a fit has learnt and measured.

    Attributes:
        target: What the checks are of. An unconstrained baseline is checked against it too.
        features: How each input column is encoded.
        named: Whether the features' names are the user's, and not made up for an array.
        scorer: The scoring function on encoded rows.
        label_mean, label_scale: Turn a regressor's standardised scores into the label's units.
        seed: For a mixture's draws.
        checks: Those on the judging sample, or the `certificate`'s if there is one.
        results: The figures of each sample, as `results_` has them.
        history: [model tried, (loss, pairwise error, worst gap)].
        by_query: Whether it was trained on more than one list.
        doubt: Why no check can pass, where `results` alone do not show it.
        bounds: The limits for new queries; see `bounds.Bounds`. None if they were not worked out.
        parameters: The estimator's, as they were at the fit, with any target as its keywords.
        set_aside: The groups under `min_group_share`.
        outcome: Which labels were the good ones, unless they were numbers as written.
        comma_columns: The columns that it needs and that were text with decimal commas.
        terms, watched, warnings: Its side effects and its warnings. These are not saved.
    """

    target: Target
    features: list[Feature]
    named: bool
    scorer: Scorer
    label_mean: float
    label_scale: float
    seed: int
    checks: Sequence[Check]
    results: dict[str, SampleResult]
    history: np.ndarray
    by_query: bool
    doubt: Reason | None = None
    bounds: Mapping[str, float | None] | None = None
    parameters: Mapping[str, object] = field(default_factory=dict)
    certificate: Certificate | None = None
    set_aside: Sequence[SetAside] = ()
    outcome: GoodOutcome | None = None
    comma_columns: tuple[str, ...] = ()
    terms: Sequence[TermChange] = ()
    watched: Sequence[WatchedFigure] = ()
    warnings: Sequence[EvenrankWarning] = ()

    @property
    def satisfied(self) -> bool | None:
        """Whether every check passes. None if there is none."""
        return satisfied(self.checks)

    @property
    def verdict(self) -> str | None:
        """The headline: "met", "fail" or "inconclusive", and "pass" only from a certificate."""
        if not self.checks:
            return None
        verdict = overall_verdict(check.verdict for check in self.checks)
        return MET if verdict == PASS and self.certificate is None else verdict

    @property
    def gap_bounds(self) -> dict[str, float | None] | None:
        """The `bounds` of the gaps, by constraint."""
        if self.bounds is None:
            return None
        return {name: bound for name, bound in self.bounds.items() if name != IMPACT}

    @property
    def impact_bound(self) -> float | None:
        """The one of the `bounds` that is on the impact ratio, if there is one."""
        return None if self.bounds is None else self.bounds.get(IMPACT)

    @property
    def left_out(self) -> str:
        """A sentence for the end of a headline that names any groups that were set aside."""
        return set_aside_sentence(self.set_aside, self.target.policy.min_group_share)

    def predict(
        self,
        columns: Sequence[pl.Series],
        queries: np.ndarray,
        n_jobs: int | None,
        are_new: bool = True,
    ) -> np.ndarray:
        """The scores [row] of the feature `columns`, which are in the order of `features`.

        A mixture draws a model for each of the `queries` [row]. If the rows `are_new`, the user is
        warned of values that training did not see, and a large table that has lost a feature is
        refused.
        """
        matrix = encode_features(self.features, columns, are_new=are_new, matters=self._depends_on)
        scores = np.zeros(len(matrix))
        if len(self.scorer.shares) == 1:
            scores = self._scores(matrix, 0, n_jobs)
        elif len(matrix):
            members = self.scorer.draw(matrix, queries, self.seed)
            for member in np.unique(members):
                scores[members == member] = self._scores(matrix[members == member], member, n_jobs)
        return self.label_mean + self.label_scale * scores

    def scores_of(self, examples: Candidates, n_jobs: int | None) -> np.ndarray:
        """The scores [row] of rows that the fit has seen, and so has already warned about."""
        return self.predict(examples.features, examples.queries, n_jobs, are_new=False)

    def order(self, scores: np.ndarray) -> np.ndarray:
        """The rows of one list by falling `scores` [row].

        A target's figures are means over the orders of tied rows, and rows may come sorted by
        group. So under a target, a draw from the seed and the list's scores settles ties.
        """
        order = np.argsort(-scores, kind="stable")
        if not self.checks or np.diff(scores[order]).all():
            return order
        random = np.random.default_rng([self.seed, zlib.crc32(scores.tobytes())])
        return np.lexsort((random.random(len(scores)), -scores))

    def _depends_on(self, terms: slice) -> bool:
        """Whether a tree splits on one of these terms, or one has more than a slight weight."""
        splits, weights = self.scorer.forest.columns, np.abs(self.scorer.coefficients[:, :-1])
        is_split = ((splits >= terms.start) & (splits < terms.stop)).any()
        return bool(is_split or weights[:, terms].max() > _SLIGHT_WEIGHT * weights.max())

    def _scores(self, matrix: np.ndarray, member: int, n_jobs: int | None) -> np.ndarray:
        blocks = [matrix[start:stop] for start, stop in spans(len(matrix), _PREDICT_ROWS)]
        parts = run_blocks(
            lambda scorer, block: scorer.scores(block, member),
            self.scorer,
            blocks,
            n_jobs=n_jobs if len(blocks) > 1 else 1,
        )
        return np.concatenate([np.zeros(0), *parts])
