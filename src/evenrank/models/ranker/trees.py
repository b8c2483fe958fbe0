"""The solver for gradient-boosted trees: Lagrangian boosting with LightGBM.

Each round, LightGBM fits one tree to the gradient of the Lagrangian, and then the multipliers are
updated. Trees memorise their training rows, so rows that they do not fit update the multipliers,
stop the growth and choose the round to keep. Those are the user's validation set or else held-out
folds. On small data one booster for each fold grows in step with the others, and the model is
their mean.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evenrank.errors import import_extra
from evenrank.models.ranker.folds import FoldRows, hold_out
from evenrank.models.ranker.lagrangian import Lagrangian
from evenrank.models.ranker.multipliers import Multipliers
from evenrank.models.ranker.problem import (
    MEETS_TARGET,
    Sample,
    Search,
    SolverSettings,
    TrainingProblem,
)
from evenrank.models.ranker.scorer import Forest, Tree
from evenrank.runtime.blocks import run_blocks

if TYPE_CHECKING:
    import lightgbm

_FEW_FEATURES, _FEW_ROWS = 12, 10_000
# Early stopping: growth ends when the best loss has fallen by less than this share in these rounds.
_LEAST_GAIN, _PATIENCE = 0.005, 40
# While the target is still missed, the limit on rounds is multiplied and the patience is longer.
_ROUNDS_FACTOR_IF_MISSED, _PATIENCE_IF_MISSED = 3, 200

Round = list[Tree | None]  # each booster's tree, or None if no split helped it


class _Datasets(NamedTuple):
    """One booster's rows, binned by LightGBM."""

    fitted: "lightgbm.Dataset"
    judging: "lightgbm.Dataset"


class _Step(NamedTuple):
    """A booster, and the derivatives [fitted row] that its next tree is to fit."""

    booster: "lightgbm.Booster"
    slopes: np.ndarray
    curvatures: np.ndarray


class Booster:
    """Grows rounds of trees.

    Attributes:
        problem: The problem that was given. If it has no validation set and there are enough rows,
            it gains an out-of-fold sample.
    """

    def __init__(self, problem: TrainingProblem, solver: SolverSettings) -> None:
        train, self._solver = problem.train, solver
        every_row = np.arange(len(train.labels))
        self._split, self._fitted = FoldRows([every_row], [every_row]), train.table
        columns = list(train.features.T)
        if not problem.validation and (held := hold_out(train.table, solver.seed, columns)):
            self._split, table = held
            self._fitted = train.table.of_parts(self._split.fitted)
            rows = np.concatenate(self._split.unseen)
            unseen = Sample(train.features[rows], train.labels[rows], table.examples.queries, table)
            problem = replace(problem, out_of_fold=unseen)
        self.problem = problem
        self._parameters = _lightgbm_parameters(train.features, solver)
        self._datasets = self._bin_rows()

    def grow(self, search: Search, grown: list[Round]) -> list[Round]:
        """Continue the model `grown` until early stopping, and return its rounds and the new ones.

        The model after each round is added to `search`.
        """
        solver, features = self._solver, self.problem.train.features
        start = [_scores(grown, i, features)[rows] for i, rows in enumerate(self._split.fitted)]
        fitted_scores = fitted_start = np.concatenate(start)
        judged_start = self.judged_scores(grown)
        latest = search.add(judged_start, n_rounds=len(grown))
        if not self._datasets:
            return grown
        boosters = self._new_boosters()
        labels = self.problem.train.labels[np.concatenate(self._split.fitted)]
        regression_labels = labels if self.problem.regression else None
        lagrangian = Lagrangian(self._fitted, solver.seed, regression_labels)
        multipliers = Multipliers(search.problem)
        cuts = np.cumsum([len(scores) for scores in start])[:-1]
        best_so_far, have_grown = [search.sort_key(latest)], []
        while not _should_stop(best_so_far, solver.rounds, search.baseline is not None):
            multipliers.update(latest.performance.rates)
            slopes, curvatures = lagrangian.gradients(fitted_scores, multipliers)
            steps = list(map(_Step, boosters, np.split(slopes, cuts), np.split(curvatures, cuts)))
            grew, on_fitted, on_judging = zip(
                *run_blocks(_add_tree, None, steps, n_jobs=self._fitted.n_jobs), strict=True
            )
            have_grown.append(grew)
            fitted_scores = fitted_start + np.concatenate(on_fitted)
            judged_scores = judged_start + np.concatenate(on_judging)
            latest = search.add(judged_scores, n_rounds=len(grown) + len(have_grown))
            best_so_far.append(min(best_so_far[-1], search.sort_key(latest)))
        forests = [map(_as_arrays, booster.dump_model()["tree_info"]) for booster in boosters]
        return grown + [
            [next(trees) if is_new else None for trees, is_new in zip(forests, grew, strict=True)]
            for grew in have_grown
        ]

    def judged_scores(self, rounds: list[Round]) -> np.ndarray:
        """The scores [row] of the judging sample, each from the booster that did not fit it."""
        cuts = np.cumsum([len(rows) for rows in self._split.unseen])[:-1]
        parts = np.split(self.problem.judging_sample.features, cuts)
        return np.concatenate([_scores(rounds, i, part) for i, part in enumerate(parts)])

    def _new_boosters(self) -> list["lightgbm.Booster"]:
        library, boosters = import_extra("lightgbm", "trees"), []
        for fold, datasets in enumerate(self._datasets):
            seed = (self._solver.seed + fold) % 2**31
            booster = library.Booster(self._parameters | {"seed": seed}, datasets.fitted)
            booster.add_valid(datasets.judging, "judging")
            boosters.append(booster)
        return boosters

    def _bin_rows(self) -> list[_Datasets]:
        """Each booster's datasets, or an empty list if no feature can be split."""
        library, problem = import_extra("lightgbm", "trees"), self.problem
        data = library.Dataset(problem.train.features, params=self._parameters).construct()
        if all(data.feature_num_bin(column) < 2 for column in range(data.num_feature())):
            return []
        if not problem.out_of_fold:
            judging = data.create_valid(problem.judging_sample.features, params=data.params)
            return [_Datasets(data, judging)]
        return [
            _Datasets(data.subset(fitted, data.params), data.subset(unseen, data.params))
            for fitted, unseen in zip(self._split.fitted, self._split.unseen, strict=True)
        ]


def mean_trees(rounds: list[Round]) -> list[Tree]:
    """All boosters' trees, round by round, with leaves scaled so that they sum to the mean."""
    return [
        tree._replace(values=tree.values / np.where(tree.columns < 0, len(trees), 1))
        for trees in rounds
        for tree in trees
        if tree
    ]


def _scores(rounds: list[Round], booster: int, features: np.ndarray) -> np.ndarray:
    """One booster's scores [row] of `features` [row, term]."""
    trees = [tree for trees in rounds if (tree := trees[booster])]
    scores = np.zeros(len(features))
    Forest.join(trees).add_scores(features, len(trees), scores)
    return scores


def _should_stop(best_so_far: list[tuple[int, float]], rounds: int, is_constrained: bool) -> bool:
    """Early stopping, from the best `Search.sort_key` at the start and after each round."""
    done, (tier, loss) = len(best_so_far) - 1, best_so_far[-1]
    most, patience = rounds, _PATIENCE
    if is_constrained and tier != MEETS_TARGET:
        most, patience = _ROUNDS_FACTOR_IF_MISSED * rounds, _PATIENCE_IF_MISSED
    if done < patience:
        return done >= most
    earlier_tier, earlier_loss = best_so_far[done - patience]
    return done >= most or (tier == earlier_tier and loss >= (1 - _LEAST_GAIN) * earlier_loss)


def _add_tree(_: None, step: _Step) -> tuple[bool, np.ndarray, np.ndarray]:
    """Grow a tree. Returns whether LightGBM kept it, and the fitted and judging rows' scores."""
    booster = step.booster
    booster.reset_parameter({"verbosity": -1})  # LightGBM keeps this setting for each thread.
    before = booster.current_iteration()
    booster.update(fobj=lambda *_: (step.slopes, step.curvatures))
    scores: list[np.ndarray] = []

    def keep(predictions: np.ndarray, _: object) -> list[tuple[str, float, bool]]:
        scores.append(predictions)
        return []

    # A custom metric is LightGBM's one public way to the scores that it already holds.
    booster.eval_train(keep)
    booster.eval_valid(keep)
    return booster.current_iteration() > before, scores[0], scores[1]


def _lightgbm_parameters(features: np.ndarray, solver: SolverSettings) -> dict[str, object]:
    n_rows, n_terms = features.shape
    # On few rows, the best of many features is mostly noise, so each split sees only some.
    seen = np.clip(_FEW_FEATURES / n_terms, 0.3, 1) if n_rows < _FEW_ROWS else 1
    return {
        "objective": "none",
        "metric": "none",
        "learning_rate": solver.learning_rate or min(0.1 * (n_rows / 2_000) ** 0.3, 0.5),
        "num_leaves": solver.max_leaves,
        "min_data_in_leaf": int(np.clip(n_rows // 10, 1, 20)),
        "min_data_in_bin": 1,
        "max_bin": 63 if n_terms > _FEW_FEATURES else 255,
        "lambda_l2": 5,
        "feature_fraction_bynode": float(seen),
        "data_random_seed": solver.seed % 2**31,
        "monotone_constraints": list(solver.monotone),
        "use_missing": False,
        "force_row_wise": True,
        "deterministic": True,
        "num_threads": 1,  # OpenMP's threads would hang a forked child.
        "verbosity": -1,
    }


def _as_arrays(dumped: dict[str, Any]) -> Tree:
    """Convert a tree of LightGBM's JSON dump, so that scoring needs no LightGBM."""
    nodes, rows = [dumped["tree_structure"]], []
    for node in nodes:  # The list grows as it is walked, breadth first.
        if "leaf_value" in node:
            rows.append((-1, float(node["leaf_value"]), 0))
        else:
            rows.append((node["split_feature"], float(node["threshold"]), len(nodes)))
            nodes += [node["left_child"], node["right_child"]]
    columns, values, children = (np.array(part) for part in zip(*rows, strict=True))
    return Tree(columns, values, children)
