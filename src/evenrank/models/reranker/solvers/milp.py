"""An integer programme that deals some rows anew and leaves all others in place."""

import numpy as np
from scipy import sparse

from evenrank.data.runs import lay_out
from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.problem import SelectionProblem
from evenrank.runtime.blocks import on_own_thread

# Where a ratio allows fewer rows of leeway than this, few whole counts fit it, and branching on the
# tallies finds them far sooner than branching on rows. Elsewhere it only costs time.
_NARROW_LEEWAY = 3
# A node limit, unlike a time limit, gives the same answer on a busy machine. Presolve would fold
# the tallies away.
_SOLVER_OPTIONS = {"mip_rel_gap": 0.01, "node_limit": 200, "presolve": False}
_OPTIMAL, _INFEASIBLE = 0, 2


class RepairMILP:
    """The `free` rows compete for the slots that they hold in `chosen`.

    A level is a list's free slots of equal weight. The variables are, in order: a 0/1 for each
    free row and each level of its list (`size` of them), the tallies, and the ratios' levels.
    """

    def __init__(
        self,
        problem: SelectionProblem,
        goal: SolverBounds,
        chosen: np.ndarray,
        free: np.ndarray,
    ) -> None:
        self.chosen = chosen
        self._free = free
        self._kinds = problem.owners[free].astype(np.int64) << 32 | problem.cells[free]
        is_free = np.zeros(len(problem.scores), bool)
        is_free[free] = True
        self.slots = np.flatnonzero(is_free[chosen])
        holders, slot_weights = chosen[self.slots], problem.weights[self.slots]
        _, level_slots, capacities = np.unique(
            self.slots if problem.by_position else problem.owners[holders],
            return_index=True,
            return_counts=True,
        )
        free_owners, level_owners = problem.owners[free], problem.owners[holders[level_slots]]
        first = np.searchsorted(free_owners, level_owners)
        rivals = np.searchsorted(free_owners, level_owners, "right") - first
        self.size = int(rivals.sum())
        levels, steps = lay_out(rivals)
        places = first[levels] + steps
        self.rows, weights = free[places], slot_weights[level_slots][levels]

        self._problem, self._goal = problem, goal
        self._weights, self._levels, self._places = weights, levels, places
        self._capacities = capacities

    def cheapest(self) -> tuple[np.ndarray | None, bool]:
        """The least costly choice that meets the goal, and whether that is proven."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        problem, size, holders = self._problem, self.size, self.chosen[self.slots]
        total, tallies = problem.add_up(self.chosen, problem.scores)
        adds = self._amounts(self.rows, self._weights)
        fixed = tallies - self._amounts(holders, problem.weights[self.slots]).sum(axis=1)
        matrix, on_levels, floors, _ = self._goal.constraints()
        kept = np.flatnonzero(abs(matrix) @ adds.sum(axis=1) + abs(on_levels).sum(axis=1))
        used = np.unique(matrix[kept].indices)
        choosing, lowest, highest = self._choosing()
        on_tallies, on_levels = matrix[kept][:, used], on_levels[kept]
        # A variable held at 1 makes the objective the whole loss, to which the gap is relative.
        others = sparse.hstack([on_levels, sparse.csr_array((len(kept), 1))])
        blocks = [
            [choosing, None, None],
            [-adds[used], sparse.eye_array(len(used)), None],
            [None, on_tallies, others],
        ]
        constraints = LinearConstraint(
            sparse.block_array(blocks),
            np.concatenate([lowest, fixed[used], floors[kept]]),
            np.concatenate([highest, fixed[used], np.full(len(kept), np.inf)]),
        )
        counts = [size, len(used) + on_levels.shape[1], 1]
        freed = (problem.weights[self.slots] * problem.scores[holders]).sum()
        costs = -self._weights * problem.scores[self.rows], np.zeros(counts[1])
        is_whole = np.ones(size), self._is_narrow(tallies)[used], np.zeros(others.shape[1])
        found = on_own_thread(
            milp,
            np.concatenate([*costs, [problem.best_total - total + freed]]),
            integrality=np.concatenate(is_whole),
            bounds=Bounds(*np.repeat([(0, 1), (0, np.inf), (1, 1)], counts, axis=0).T),
            constraints=constraints,
            options=dict(_SOLVER_OPTIONS),
        )
        settled = found.status in (_OPTIMAL, _INFEASIBLE)
        if found.x is None:
            return None, settled
        chosen = self.chosen.copy()
        chosen[self.slots] = self._foremost(self.rows[found.x[:size] > 0.5])
        return chosen, settled

    def _amounts(self, rows: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
        """[tally, row]: what each adds at its weight."""
        tallies = self._problem.tallies
        amounts = tallies.membership[self._problem.cells[rows]].T.tocoo()
        amounts.data = np.where(tallies.weighted[amounts.row], weights[amounts.col], 1.0)
        return amounts.tocsr()

    def _choosing(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """Each level is filled, each row is used at most once, and no cap is exceeded."""
        sets, highest = [self._levels, self._places], [self._capacities, np.ones(len(self._free))]
        if (cap := self._problem.slots.cap).most:
            staying = np.delete(self.chosen, self.slots)
            pairs, _, room = cap.room(self._problem.owners, self.rows, staying)
            sets, highest = [*sets, pairs], [*highest, room]
        ones, variables = np.ones(self.size), np.arange(self.size)
        blocks = [
            sparse.csr_array((ones, (own, variables)), (len(limits), self.size))
            for own, limits in zip(sets, highest, strict=True)
        ]
        lowest = np.pad(self._capacities, (0, sum(map(len, highest[1:]))))
        return sparse.vstack(blocks), lowest, np.concatenate(highest)

    def _is_narrow(self, tallies: np.ndarray) -> np.ndarray:
        is_narrow = np.zeros(len(tallies), bool)
        for family in self._goal.families:
            leeway = (1 - family.ratio) * tallies[family.tallies].min()
            is_narrow[family.tallies] = leeway < _NARROW_LEEWAY
        return is_narrow & ~self._problem.tallies.weighted

    def _foremost(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the best unused one of its list and cell: the solver is blind to ties."""
        kinds = self._kinds[np.searchsorted(self._free, rows)]
        by_kind, takers = np.argsort(self._kinds, kind="stable"), np.argsort(kinds, kind="stable")
        kinds = kinds[takers]
        turns = np.arange(len(kinds)) - np.searchsorted(kinds, kinds)
        foremost = np.empty_like(rows)
        foremost[takers] = self._free[by_kind[np.searchsorted(self._kinds[by_kind], kinds) + turns]]
        return foremost
