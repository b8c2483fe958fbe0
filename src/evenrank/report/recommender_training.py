"""The JSON and the page of `evenrank train recommender`."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from evenrank.auditing.outcome_words import outcome_record, with_good_outcome
from evenrank.auditing.result import Audit
from evenrank.data.sql.record import Rewriting
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.inspection import Balance, measure_balance
from evenrank.models.slim.state import RecommenderState
from evenrank.models.slim.tuning import Tuning
from evenrank.report.audit import add_appendix, add_audit
from evenrank.report.document import Document, Table, Text, cell_text
from evenrank.report.reranking import add_reranking, reranking_headline


class _GroupRow(NamedTuple):
    """A group of neighbours, with its wanted and its mean share of a neighbourhood's weight."""

    name: str
    size: int
    wanted_share: float
    mean_share: float


class TrainingReport:
    """A trained model's figures, with any `audit` of its users' lists."""

    def __init__(
        self,
        state: RecommenderState,
        audit: Audit | None,
        timezone: str | None = None,
        rewriting: Rewriting | None = None,
    ) -> None:
        self._rewriting = rewriting or Rewriting()
        self._state, self._audit, self._timezone = state, audit, timezone
        self._balance = measure_balance(state.fitted)
        self._groups = _group_rows(state.fitted, self._balance)
        self._mean_neighbors = float(np.diff(state.fitted.solution.weights.indptr).mean())

    def to_dict(self) -> dict[str, object]:
        """The sizes, the settings, the solver's figures, and any target, audit and tuning.

        "gap" is the fraction that `max_neighbors` adds to the objective. "imbalance" is the mean
        total variation distance from the wanted shares. "fix" is the re-ranking to the target.
        """
        state = self._state
        problem, solution = state.fitted.problem, state.fitted.solution
        result: dict[str, object] = {
            "model": problem.name,
            "settings": asdict(problem.settings),
            "users": len(problem.users),
            "items": len(problem.items),
            "interactions": problem.history.nnz,
            "mean_neighbors": self._mean_neighbors,
            "objective": solution.objective,
            "violation": solution.violation,
            "converged": solution.converged,
            "gap": solution.gap,
            "groups": [row._asdict() for row in self._groups],
            "imbalance": None if self._balance is None else self._balance.imbalance,
            "fix": None if state.reranking is None else state.reranking.to_dict(),
            "audit": None if self._audit is None else self._audit.to_dict(),
        }
        if self._timezone is not None:
            result["timezone"] = self._timezone
        if problem.outcome:
            result["outcomes"] = [outcome_record(problem.outcome)]
        if state.tuning is not None:
            result["tuning"] = state.tuning.to_dict()
        return result | self._rewriting.to_dict()

    def document(self, source: str) -> Document:
        """A few lines on the model, then any target and the audit. `source` names the data."""
        state, audit = self._state, self._audit
        problem = state.fitted.problem
        document = Document(f"{problem.name}, as trained", source)
        if state.reranking is not None:
            document.add(reranking_headline(state.reranking))
        document.add(Text(with_good_outcome(self._description(), problem.outcome)))
        document.add(*map(Text, self._rewriting.sentences()))
        if self._timezone is not None:
            document.add(Text(f"Times with no zone are those of {self._timezone}."))
        if state.tuning is not None:
            _add_tuning(document, state.tuning)
        if self._balance is not None:
            members = problem.settings.neighbors.capitalize()
            document.add(
                Table(
                    ["Group", members, "Wanted share", "Mean share of weight"],
                    [list(row) for row in self._groups],
                ),
                Text(
                    f"Mean imbalance: {cell_text(self._balance.imbalance)} of a neighbourhood's "
                    "weight. For accuracy and equity on held-out data, run "
                    "`evenrank evaluate recommender`."
                ),
            )
        if state.reranking is not None:
            add_reranking(document, state.reranking, audit, headline=False)
        elif audit is not None:
            add_audit(document, audit)
            add_appendix(document, audit)
        return document

    def _description(self) -> str:
        problem, solution = self._state.fitted.problem, self._state.fitted.solution
        settings = problem.settings
        shown = [f"l1 {settings.l1:.4g}", f"l2 {settings.l2:.4g}"]
        if self._groups:
            shown.append(f"balance {settings.balance:.4g}")
        if settings.half_life is not None:
            shown.append(f"half_life {settings.half_life:.4g}")
        if settings.max_neighbors is not None:
            convergence = (
                f"Approximate: on a sample, {solution.gap:.2%} above the optimal objective"
            )
        else:
            convergence = "Converged" if solution.converged else "Did not converge"
        return (
            f"Trained {problem.name} ({', '.join(shown)}) on {problem.history.nnz:,} interactions "
            f"of {len(problem.users):,} users with {len(problem.items):,} items. {convergence}, "
            f"with an optimality violation of {solution.violation:.1e}. A neighbourhood holds "
            f"{self._mean_neighbors:,.0f} {settings.neighbors} on average."
        )


def _group_rows(fitted: FittedSlim, balance: Balance | None) -> list[_GroupRow]:
    groups, wanted = fitted.problem.groups, fitted.problem.shares
    if groups is None or wanted is None or balance is None:
        return []
    sizes, mean_shares = groups.sizes.tolist(), balance.shares.tolist()
    return list(map(_GroupRow, groups.names, sizes, wanted.tolist(), mean_shares))


def _add_tuning(document: Document, tuned: Tuning) -> None:
    """Add a table of NDCG, and whether the tuned model beats popularity by a paired interval."""
    low, high = tuned.lead
    rival, days = "the most popular items", tuned.popular_half_life
    if days is not None:
        rival = f"recent popularity (half-life {days:g} days)"
    if low > 0:
        outcome = "beats"
    elif high < 0:
        outcome = "is worse than"
    else:
        outcome = "is not shown to beat"
    rows = [
        ["Tuned", tuned.ndcg],
        ["Untuned", tuned.untuned_ndcg],
        [rival.capitalize(), tuned.popular_ndcg],
    ]
    document.add(
        Text(
            f"The tuned model {outcome} {rival}: its lead in NDCG@{tuned.k} is "
            f"{tuned.ndcg - tuned.popular_ndcg:+.4f} (95% interval {low:+.4f} to {high:+.4f}). "
            f"{len(tuned.trials)} settings were tried on {tuned.split}, and the best was then "
            "fitted to all the data."
        ),
        Table(["Lists", f"NDCG@{tuned.k}"], rows, f"{tuned.users:,} users, before any target"),
    )
