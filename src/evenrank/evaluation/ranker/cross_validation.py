"""Trains on each fold's complement, and pools the scores that the held-out rows get."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.dependence import joined, kept_together, row_copies
from evenrank.data.splits import random_folds
from evenrank.errors import EvenrankWarning, TargetMissedWarning
from evenrank.models.ranker.encoding import content_columns
from evenrank.models.ranker.fitting import fit_models
from evenrank.models.ranker.settings import RankerSettings
from evenrank.reasons import Reason
from evenrank.runtime.blocks import run_blocks

if TYPE_CHECKING:
    from distributed import Client


class FoldSplit(NamedTuple):
    """The rows that are scored, and which fold's model scores each."""

    training: Candidates
    held_out: Candidates  # a test table, or the training rows with the lists that folds make
    fold_of_row: np.ndarray  # [held-out row]
    n_folds: int
    is_test_table: bool


class FoldOutcome(NamedTuple):
    """One model of one fold: its held-out rows' scores, and how its training went."""

    scores: np.ndarray
    satisfied: bool | None
    doubt: Reason | None  # why a check of its training could not pass
    warnings: Sequence[EvenrankWarning]


class PooledOutcome(NamedTuple):
    """One tolerance over all folds."""

    scores: np.ndarray  # [held-out row]
    folds: list[FoldOutcome]


class _Job(NamedTuple):
    """What every fold's worker needs."""

    settings: RankerSettings
    split: FoldSplit
    validation: Candidates | None


def split_in_folds(examples: Candidates, n_folds: int, seed: int) -> FoldSplit:
    """Random folds that keep dependent queries together. A single list becomes a list a fold.

    Rows from `TrainingTables` are in content order, so the table's own order plays no part.
    """
    content = content_columns(examples)
    units, held_out = kept_together(examples, content), examples
    if units.any():
        fold_of_row = random_folds(int(units.max()) + 1, n_folds, seed)[units]
        if examples.searches is None and units.max() + 1 < len(np.unique(examples.queries)):
            # Marked as one search, copies of a query count once in the intervals.
            unit_of_list = np.zeros(examples.n_queries, units.dtype)
            unit_of_list[examples.queries] = units
            held_out = replace(examples, searches=unit_of_list)
    else:
        units = joined(row_copies(content))
        fold_of_row = random_folds(int(units.max()) + 1, n_folds, seed)[units]
        held_out = replace(examples, queries=fold_of_row, n_queries=n_folds, searches=None)
    return FoldSplit(examples, held_out, fold_of_row, n_folds, is_test_table=False)


def with_test_table(examples: Candidates, test: Candidates) -> FoldSplit:
    """One fold, which trains on all the `examples` and scores `test`."""
    return FoldSplit(examples, test, np.zeros(len(test), int), 1, is_test_table=True)


def score_held_out(
    settings: RankerSettings,
    tolerances: Sequence[float],
    split: FoldSplit,
    validation: Candidates | None,
    client: "Client | None",
) -> dict[float | None, PooledOutcome]:
    """The outcome at each tolerance, and under None that of the unconstrained model."""
    # One machine fits each fold's unconstrained model once. A cluster has workers to spare.
    sweeps = [list(tolerances)] if client is None else [[tolerance] for tolerance in tolerances]
    blocks = [(fold, sweep) for fold in range(split.n_folds) for sweep in sweeps]
    job = _Job(replace(settings, n_jobs=1) if len(blocks) > 1 else settings, split, validation)
    results = run_blocks(
        _score_fold, job, blocks, n_jobs=settings.n_jobs, client=client, progress="Training"
    )
    by_tolerance: dict[float | None, dict[int, FoldOutcome]] = {}
    for (fold, sweep), outcomes in zip(blocks, results, strict=True):
        for tolerance, outcome in zip([None, *sweep], outcomes, strict=True):
            by_tolerance.setdefault(tolerance, {})[fold] = outcome
    return {tolerance: _pooled(by_fold, split) for tolerance, by_fold in by_tolerance.items()}


def _pooled(by_fold: dict[int, FoldOutcome], split: FoldSplit) -> PooledOutcome:
    scores = np.empty(len(split.fold_of_row))
    for fold, outcome in by_fold.items():
        scores[split.fold_of_row == fold] = outcome.scores
    return PooledOutcome(scores, list(by_fold.values()))


def _score_fold(job: _Job, block: tuple[int, list[float]]) -> list[FoldOutcome]:
    """The outcome of the unconstrained model, and then that of each tolerance in the block."""
    (fold, tolerances), split = block, job.split
    train, test = split.training, split.held_out
    if not split.is_test_table:
        train = split.training.take(np.flatnonzero(split.fold_of_row != fold))
        test = split.training.take(np.flatnonzero(split.fold_of_row == fold))
    return [
        FoldOutcome(
            fitted.predict(test.features, test.queries, 1, are_new=split.is_test_table),
            fitted.satisfied,
            next(filter(None, [fitted.doubt, *(check.doubt for check in fitted.checks)]), None),
            fitted.warnings,
        )
        for fitted in fit_models(job.settings, tolerances, train, job.validation)
    ]


def warn_once(folds: Sequence[FoldOutcome]) -> None:
    """Pass on one fold's warnings, from a fold that missed its target if any did."""
    missed = [fold for fold in folds if fold.satisfied is False]
    for warning in (missed or folds)[0].warnings:
        place = "in one fold, " if len(folds) > 1 else ""
        if place and isinstance(warning, TargetMissedWarning):
            place = f"{len(missed)} of {len(folds)} folds missed the target. In the first, "
        warnings.warn(f"{place}{warning}", type(warning), stacklevel=3)
