"""An integer programme that deals some rows anew and leaves all others in place."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from evenrank.models.reranker.problem import SelectionProblem
from evenrank.models.reranker.tallies import Constraints

# Where a ratio allows fewer rows of leeway than this, few whole counts fit it, and branching on the
# tallies finds them far sooner than branching on rows. Elsewhere it only costs time.
_NARROW_LEEWAY = 3
# A node limit, unlike a time limit, gives the same answer on a busy machine. Presolve would fold
# the tallies away.
_SOLVER_OPTIONS = {"mip_rel_gap": 0.01, "node_limit": 200, "presolve": False}
_OPTIMAL, _INFEASIBLE = 0, 2
# Dropping a group altogether must cost more slack than any uneven showing of a few rows.
_SLACK_FOR_ABSENCE = 0.1
_PRIORITY_OF_ATTAINABLE = 1_000


class Programme:
    """The `free` rows compete for the slots that they hold in `chosen`.

    A level is a list's free slots of equal weight. The variables are, in order: a 0/1 for each
    free row and each level of its list (`size` of them), the tallies, and a few that a solve adds.
    """

    def __init__(
        self,
        problem: SelectionProblem,
        constraints: Constraints,
        chosen: np.ndarray,
        free: np.ndarray,
    ) -> None:
        self.chosen, self.constraints = chosen, constraints
        self._free = free
        self._kinds = problem.owners[free].astype(np.int64) << 32 | problem.cells[free]
        is_free = np.zeros(len(problem.scores), bool)
        is_free[free] = True
        self.slots = np.flatnonzero(is_free[chosen])
        holders, slot_weights = chosen[self.slots], problem.weights[self.slots]
        _, level_slots, capacities = np.unique(
            self.slots if problem.target.by_position else problem.owners[holders],
            return_index=True,
            return_counts=True,
        )
        free_owners, level_owners = problem.owners[free], problem.owners[holders[level_slots]]
        first = np.searchsorted(free_owners, level_owners)
        rivals = np.searchsorted(free_owners, level_owners, "right") - first
        self.size = int(rivals.sum())
        variables = np.arange(self.size)
        levels = np.repeat(np.arange(len(rivals)), rivals)
        places = variables - (np.cumsum(rivals) - rivals - first)[levels]
        self.rows, weights = free[places], slot_weights[level_slots][levels]

        membership, ones = problem.tallies.membership, np.ones(self.size)
        total, self.tallies = problem.add_up(chosen, problem.scores)
        self.is_integer = np.ones(self.size + len(self.tallies), bool)
        for family in problem.tallies.families:
            leeway = (1 - family.bound.low) * min(self.tallies[family.tallies], default=0)
            is_narrow = leeway < _NARROW_LEEWAY and not problem.target.by_position
            self.is_integer[self.size + family.tallies] = is_narrow
        fixed = self.tallies - membership[problem.cells[holders]].T @ slot_weights
        fills_level = sparse.csr_array((ones, (levels, variables)), (len(rivals), self.size))
        uses_row = sparse.csr_array((ones, (places, variables)), (len(free), self.size))
        adds_to_tally = membership[problem.cells[self.rows]].T * weights
        self.blocks = [
            [fills_level, None, None],
            [uses_row, None, None],
            [-adds_to_tally, sparse.eye_array(len(fixed)), None],
        ]
        self.lowest = np.concatenate([capacities, np.zeros(len(free)), fixed])
        self.highest = np.concatenate([capacities, np.ones(len(free)), fixed])
        self.costs = -weights * problem.scores[self.rows]
        self.fixed_loss = problem.best_total - total + sum(slot_weights * problem.scores[holders])

    def cheapest(self, floors: np.ndarray) -> tuple[np.ndarray | None, bool]:
        """The least costly choice with `matrix @ tallies >= floors`, and whether that is proven."""
        # A variable held at 1 makes the objective the whole loss, to which the gap is relative.
        costs = np.concatenate([self.costs, np.zeros(len(self.tallies)), [self.fixed_loss]])
        return self._solve(costs, floors, sparse.csr_array((len(floors), 1)), (1, 1))

    def closest(self, hopeless: np.ndarray) -> np.ndarray:
        """The choice with the least sum, over families, of the worst relative shortfall."""
        matrix, floors = self.constraints.matrix, self.constraints.floors
        present, families = np.unique(self.constraints.families, return_inverse=True)
        relief = np.where(floors > 0, _SLACK_FOR_ABSENCE, 1.0)
        slack = sparse.csr_array((relief, (np.arange(len(floors)), families)))
        scale = np.ones(slack.shape[1])
        np.maximum.at(scale, families, (floors == 0) * (abs(matrix) @ self.tallies))
        prices = np.where(hopeless[present], 1, _PRIORITY_OF_ATTAINABLE) * scale.max() / scale
        costs = np.concatenate([np.zeros(self.size + len(self.tallies)), prices])
        found, _ = self._solve(costs, floors, slack, (0, np.inf))
        return self.chosen if found is None else found

    def _solve(
        self,
        costs: np.ndarray,
        floors: np.ndarray,
        added: sparse.csr_array,
        added_bounds: tuple[float, float],
    ) -> tuple[np.ndarray | None, bool]:
        from scipy.optimize import Bounds, LinearConstraint, milp

        counts = [self.size, len(self.tallies), added.shape[1]]
        bounds = np.repeat([(0, 1), (0, np.inf), added_bounds], counts, axis=0)
        constraints = LinearConstraint(
            sparse.block_array([*self.blocks, [None, self.constraints.matrix, added]]),
            np.concatenate([self.lowest, floors]),
            np.concatenate([self.highest, np.full(len(floors), np.inf)]),
        )
        # HiGHS keeps workers for the thread that calls it, and a forked child would wait on them.
        with ThreadPoolExecutor(1) as own_thread:
            found = own_thread.submit(
                milp,
                costs,
                integrality=np.pad(self.is_integer, (0, added.shape[1])),
                bounds=Bounds(*bounds.T),
                constraints=constraints,
                options=dict(_SOLVER_OPTIONS),
            ).result()
        settled = found.status in (_OPTIMAL, _INFEASIBLE)
        if found.x is None:
            return None, settled
        chosen = self.chosen.copy()
        chosen[self.slots] = self._foremost(self.rows[found.x[: self.size] > 0.5])
        return chosen, settled

    def _foremost(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the best unused one of its list and cell: the solver is blind to ties."""
        kinds = self._kinds[np.searchsorted(self._free, rows)]
        by_kind, takers = np.argsort(self._kinds, kind="stable"), np.argsort(kinds, kind="stable")
        kinds = kinds[takers]
        turns = np.arange(len(kinds)) - np.searchsorted(kinds, kinds)
        foremost = np.empty_like(rows)
        foremost[takers] = self._free[by_kind[np.searchsorted(self._kinds[by_kind], kinds) + turns]]
        return foremost
