"""A mixed-integer program, solved by HiGHS, that chooses among some rows and fixes all others."""

import numpy as np
from scipy import sparse

from evenrank.data.runs import lay_out
from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.problem import SelectionProblem
from evenrank.runtime.blocks import on_own_thread

# Where a ratio allows fewer rows of leeway than this, few whole counts fit it, and branching on the
# tallies finds them far sooner than branching on rows. Elsewhere it only costs time.
_NARROW_LEEWAY = 3
# A node limit, unlike a time limit, gives the same answer on a busy machine. Presolve would
# substitute the tallies' variables away, and leave none to branch on.
_SOLVER_OPTIONS = {"mip_rel_gap": 0.01, "node_limit": 200, "presolve": False}
_OPTIMAL, _INFEASIBLE = 0, 2


class RepairMILP:
    """The `free` rows, given in ascending order, compete for the slots that they hold in `chosen`.

    Within this class, a *tier* is a list's free slots of equal weight: all of them, or one each if
    positions count. The variables are, in order: a 0/1 for each free row and each tier of its list,
    the tallies, and the ratios' levels.

    Attributes:
        slots: The slots that are open, as places in `chosen`.
        size: The number of 0/1 variables.
        rows: The row of each of those.
    """

    def __init__(
        self,
        problem: SelectionProblem,
        bounds: SolverBounds,
        chosen: np.ndarray,
        free: np.ndarray,
    ) -> None:
        self.chosen = chosen
        self._free = free
        # Each free row's list and its cell in `Tallies`, packed into one number.
        self._list_cells = problem.list_of_row[free].astype(np.int64) << 32 | problem.cells[free]
        if (limit := problem.slots.limit).is_set:  # An outsider cannot stand in for an insider.
            self._list_cells = self._list_cells << 1 | limit.is_insider[free]
        is_free = np.zeros(len(problem.scores), bool)
        is_free[free] = True
        self.slots = np.flatnonzero(is_free[chosen])
        holders, slot_weights = chosen[self.slots], problem.weights[self.slots]
        _, tier_slots, capacities = np.unique(
            self.slots if problem.by_position else problem.list_of_row[holders],
            return_index=True,
            return_counts=True,
        )
        free_lists, tier_lists = (
            problem.list_of_row[free],
            problem.list_of_row[holders[tier_slots]],
        )
        first = np.searchsorted(free_lists, tier_lists)
        n_rivals = np.searchsorted(free_lists, tier_lists, "right") - first
        self.size = int(n_rivals.sum())
        tiers, steps = lay_out(n_rivals)
        places = first[tiers] + steps
        self.rows, weights = free[places], slot_weights[tier_slots][tiers]

        self._problem, self._bounds = problem, bounds
        self._weights, self._tiers, self._places = weights, tiers, places
        self._capacities = capacities

    def cheapest(self) -> tuple[np.ndarray | None, bool]:
        """The best row for each slot within the bounds, or None; and whether that is settled.

        Settled means that, among the free rows, the choice is within 1% of the least loss or there
        is none.
        """
        from scipy.optimize import Bounds, LinearConstraint, milp

        problem, size, holders = self._problem, self.size, self.chosen[self.slots]
        total, tallies = problem.add_up(self.chosen, problem.scores)
        adds = self._amounts(self.rows, self._weights)
        fixed = tallies - self._amounts(holders, problem.weights[self.slots]).sum(axis=1)
        matrix, on_levels, floors, _ = self._bounds.constraints()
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
        """[tally, row], what each of these rows adds to each tally in a slot of its weight."""
        tallies = self._problem.tallies
        amounts = tallies.membership[self._problem.cells[rows]].T.tocoo()
        amounts.data = np.where(tallies.weighted[amounts.row], weights[amounts.col], 1.0)
        return amounts.tocsr()

    def _choosing(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """Constraints that fill each tier, use each candidate at most once, and keep cap and limit.

        Returns a matrix on the 0/1 variables, and the lower and the upper limit of each constraint.
        """
        sets, highest = [self._tiers, self._places], [self._capacities, np.ones(len(self._free))]
        list_of_row, staying = self._problem.list_of_row, np.delete(self.chosen, self.slots)
        if (cap := self._problem.slots.cap).most:
            pairs, _, room = cap.room(list_of_row, self.rows, staying)
            sets, highest = [*sets, pairs], [*highest, room]
        if (limit := self._problem.slots.limit).is_set:
            # The insiders of all lists are the set -1, whose limit never binds.
            lists = np.where(limit.is_insider[self.rows], -1, list_of_row[self.rows])
            lists, places = np.unique(lists, return_inverse=True)
            room = np.append(limit.spare(list_of_row, staying), self.size)[lists]
            sets, highest = [*sets, places], [*highest, room]
        ones, variables = np.ones(self.size), np.arange(self.size)
        blocks = [
            sparse.csr_array((ones, (members, variables)), (len(limits), self.size))
            for members, limits in zip(sets, highest, strict=True)
        ]
        lowest = np.pad(self._capacities, (0, sum(map(len, highest[1:]))))
        return sparse.vstack(blocks), lowest, np.concatenate(highest)

    def _is_narrow(self, tallies: np.ndarray) -> np.ndarray:
        """bool[tallies]: whether to branch on a tally, since few whole counts fit its ratio."""
        is_narrow = np.zeros(len(tallies), bool)
        for ratio_bound in self._bounds.ratio_bounds:
            leeway = (1 - ratio_bound.ratio) * tallies[ratio_bound.tallies].min()
            is_narrow[ratio_bound.tallies] = leeway < _NARROW_LEEWAY
        return is_narrow & ~self._problem.tallies.weighted

    def _foremost(self, rows: np.ndarray) -> np.ndarray:
        """Each chosen row replaced by the best unused one of its list and cell.

        Such rows count toward the same tallies, and HiGHS knows nothing of the draws that settle
        their ties.
        """
        list_cells = self._list_cells[np.searchsorted(self._free, rows)]
        by_list_cell, takers = (
            np.argsort(self._list_cells, kind="stable"),
            np.argsort(list_cells, kind="stable"),
        )
        list_cells = list_cells[takers]
        turns = np.arange(len(list_cells)) - np.searchsorted(list_cells, list_cells)
        foremost = np.empty_like(rows)
        foremost[takers] = self._free[
            by_list_cell[np.searchsorted(self._list_cells[by_list_cell], list_cells) + turns]
        ]
        return foremost
