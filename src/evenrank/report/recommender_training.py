"""What training a recommender reached."""

from typing import Any

import numpy as np

from evenrank.auditing.result import Audit
from evenrank.evaluation.recommender.tuning import Tuning
from evenrank.models.base import fitted_state
from evenrank.models.reranker.result import Reranking
from evenrank.models.slim import BalancedSLIM
from evenrank.models.slim.inspection import measure_balance
from evenrank.report.audit import add_appendix, add_audit
from evenrank.report.document import Document, Table, Text, cell_text
from evenrank.report.reranking import add_reranking, reranking_headline


def training_summary(model: BalancedSLIM) -> dict[str, Any]:
    """The sizes, the settings and the solver's figures, ready for JSON."""
    fitted = fitted_state(model).fitted
    problem, solution = fitted.problem, fitted.solution
    balance, groups = measure_balance(fitted), []
    if problem.groups is not None and problem.shares is not None and balance is not None:
        columns = problem.groups.sizes.tolist(), problem.shares.tolist(), balance.shares.tolist()
        keys = "name", "size", "wanted_share", "mean_share"
        groups = [
            dict(zip(keys, row, strict=True))
            for row in zip(problem.groups.names, *columns, strict=True)
        ]
    return {
        "model": problem.name,
        "settings": vars(problem.settings),
        "users": len(problem.users),
        "items": len(problem.items),
        "interactions": problem.history.nnz,
        "mean_neighbors": float(np.diff(solution.weights.indptr).mean()),
        "objective": solution.objective,
        "violation": solution.violation,
        "converged": solution.converged,
        "gap": solution.gap,
        "groups": groups,
        "imbalance": balance and balance.imbalance,
    }


def training_document(
    summary: dict[str, Any],
    fix: Reranking | None,
    audit: Audit | None,
    source: str,
    tuned: Tuning | None = None,
) -> Document:
    """A few lines on the model, then any target and the audit of its users' lists."""
    settings = summary["settings"]
    penalties = ["l1", "l2", "balance"] if summary["groups"] else ["l1", "l2"]
    penalties += ["half_life"] * (settings["half_life"] is not None)
    if settings["max_neighbors"] is not None:
        reached = f"Approximate: on a sample, {summary['gap']:.2%} above the optimal objective"
    else:
        reached = "Converged" if summary["converged"] else "Did not converge"
    document = Document(f"{summary['model']}, as trained", source)
    if fix is not None:
        document.add(reranking_headline(fix))
    document.add(
        Text(
            f"Trained {summary['model']} "
            f"({', '.join(f'{name} {settings[name]:.4g}' for name in penalties)}) on "
            f"{summary['interactions']:,} interactions of {summary['users']:,} users with "
            f"{summary['items']:,} items. {reached}, with an optimality violation of "
            f"{summary['violation']:.1e}. A neighbourhood holds {summary['mean_neighbors']:,.0f} "
            f"{settings['neighbors']} on average."
        )
    )
    if tuned is not None:
        _add_tuning(document, tuned)
    if summary["groups"]:
        document.add(
            Table(
                [
                    "Group",
                    settings["neighbors"].capitalize(),
                    "Wanted share",
                    "Mean share of weight",
                ],
                [list(group.values()) for group in summary["groups"]],
            ),
            Text(
                f"Mean imbalance: {cell_text(summary['imbalance'])} of a neighbourhood's weight. "
                "For accuracy and equity on held-out data, run `evenrank evaluate recommender`."
            ),
        )
    if fix is not None:
        add_reranking(document, fix, audit, headline=False)
    elif audit is not None:
        add_audit(document, audit)
        add_appendix(document, audit)
    return document


def _add_tuning(document: Document, tuned: Tuning) -> None:
    low, high = tuned.lead
    rival, days = "the most popular items", tuned.popular_half_life
    if days is not None:
        rival = f"recent popularity (half-life {days:g} days)"
    outcome = "beats" if low > 0 else "is worse than" if high < 0 else "is not shown to beat"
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
