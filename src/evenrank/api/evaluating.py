"""`evaluate`: a model beside its baselines on held-out data, with a result that displays itself.

The work is done in `evaluation/`, by the same functions that `evenrank evaluate` calls.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from evenrank.data.frames import TableLike
from evenrank.data.readers.sources import is_path, with_sheet
from evenrank.errors import InputError
from evenrank.evaluation.headline import Headline
from evenrank.fairness.target import TargetLike
from evenrank.models.reranker.estimator import Reranker
from evenrank.models.slim import BalancedSLIM
from evenrank.report.display import Displayed
from evenrank.report.document import Document
from evenrank.report.plain import plain_dict

if TYPE_CHECKING:
    from scipy import sparse

    from evenrank.models.ranker import FairRanker, FairRegressor


class _Figures(Protocol):
    """What the evaluations of recommenders, rankers and re-rankers have in common."""

    @property
    def headline(self) -> Headline: ...

    @property
    def satisfied(self) -> bool | None: ...

    def to_dict(self) -> Mapping[str, object]: ...


class Evaluation(Displayed):
    """The result of `evaluate`: text at a prompt, HTML in a notebook, or a page by `save_report`.

    Attributes:
        verdict: "pass", "fail" or "inconclusive", about the held-out data.
        summary: The reason for it, in words.
        satisfied: Whether training met its target in every fold. The command exits with status 3
            if not. For a recommender or a re-ranker every swept target counts, and for a ranker
            any tolerance. None for a ranker with no target.

    Example:
        >>> import polars as pl
        >>> pairs = [(user, user % 4 * 10 + item) for user in range(60) for item in range(10)]
        >>> log = pl.DataFrame(pairs, schema=["user", "item"], orient="row")
        >>> evaluate(BalancedSLIM(), log, folds=2).satisfied
        True
    """

    def __init__(self, figures: _Figures, document: Callable[[], Document]) -> None:
        self._figures, self._make_document = figures, document
        self.verdict, self.summary = figures.headline
        self.satisfied = figures.satisfied

    def to_dict(self) -> dict[str, object]:
        """Give every figure as plain values.

        Returns:
            What `evenrank evaluate --json` prints, but that notes name keywords and not flags.

        Example:
            >>> import polars as pl
            >>> pairs = [(user, user % 4 * 10 + item) for user in range(60) for item in range(10)]
            >>> log = pl.DataFrame(pairs, schema=["user", "item"], orient="row")
            >>> evaluate(BalancedSLIM(), log, folds=2).to_dict()["split"]
            '2 random folds'
        """
        return plain_dict(self._figures.to_dict())

    def _document(self) -> Document:
        return self._make_document()


def evaluate(
    model: "BalancedSLIM | FairRanker | FairRegressor | Reranker",
    table: "TableLike | sparse.spmatrix | sparse.sparray",
    *,
    target: TargetLike | None = None,
    k: int | None = None,
    sheet: str | Sequence[str] | None = None,
    **keywords: Any,
) -> Evaluation:
    """Compare a model with its baselines on held-out data, as `evenrank evaluate` does.

    Copies of the model are trained on each fold, with its parameters, `random_state` and `n_jobs`.
    The model itself is not changed, and need not be fitted. A recommender is compared with its
    unbalanced form and with the most popular items, and a ranker with its unconstrained form.
    A re-ranker is fitted to all the lists and compared with the original ones, and its verdict is
    about half of them, under offsets fitted to the other half.

    A list of values for a threshold sweeps it: the result then has the trade-off between accuracy
    and fairness, and its verdict is that of the best setting. A ranker sweeps only `tolerance`.

    Args:
        model: A `BalancedSLIM`, `FairRanker`, `FairRegressor` or `Reranker`.
        table: A frame or a path. For a recommender it holds interactions, in any form that `fit`
            takes. For a ranker it has a row for each candidate, with features and a label, and
            for a re-ranker with a score.
        target: A `Target`, or the path of a TOML file or a saved model; by default the model's
            own, if it has one. Every argument that is given beside it overrides it.
        k: The length of a list.
        sheet: A workbook's sheet, a pattern such as "Q*" to join sheets, or one for each workbook.
        **keywords: Any of Target's keywords that the model can hold, and the command's other
            flags, with underscores for hyphens.

            For every model: `users` and `items`, the side tables; the columns `group`,
            `user_group`, `user` and `item`; `unknown`; `favorable`; `where`, `derive` and
            `timezone`; and `encoding`.

            For all but a re-ranker: `folds` (5), or `test`, a table that is held out in their
            place; and `client`, a Dask client.

            For a recommender: `split` ("time" or "user-time", with a `test_share` of 0.2, or
            "random"), by default "time" if the log has times that differ and `folds` is not given;
            `l1`, `l2` and `balance`, which can be swept too; `category`, `provider`, `by` and
            `pool`, as in `BalancedSLIM.meet`; `rating`, `timestamp` and `columns`, as
            in `fit`; and `protected`, the group in the numerator of E@k.

            For a ranker: `validation`, and the columns `query`, `label`, `attribute`, `features`,
            `drop`, `position`, `propensity` and `impression`.

            For a re-ranker: the other columns of `Reranker.fit`, with `columns`, `history` and
            `score_more`; and for NDCG the column `label`, or `test`, a table of later interactions.

    Returns:
        An `Evaluation`, with `verdict`, `summary`, `satisfied`, `to_dict` and `save_report`.

    Example:
        >>> import polars as pl
        >>> pairs = [(user, user % 4 * 10 + item) for user in range(60) for item in range(10)]
        >>> log = pl.DataFrame(pairs, schema=["user", "item"], orient="row")
        >>> result = evaluate(BalancedSLIM(), log, folds=2, l2=[10, 100])
        >>> [system["name"] for system in result.to_dict()["systems"]]
        ['Most popular', 'SLIM (l2 10)', 'SLIM (l2 100)']
    """
    source = Path(table).name if is_path(table) else ""
    table = with_sheet(table, sheet, is_main=True)
    for name in keywords.keys() & {"test", "validation", "history", "users", "items"}:
        keywords[name] = with_sheet(keywords[name], sheet)
    # Each branch imports its own modules, so that a recommender does not pay for scikit-learn.
    if isinstance(model, BalancedSLIM):
        from evenrank.evaluation.recommender.run import evaluate_recommender
        from evenrank.report import recommender

        lists = evaluate_recommender(model, table, target=target, k=k, **keywords)
        return Evaluation(lists, partial(recommender.evaluation_document, lists, source))

    if isinstance(model, Reranker):
        from evenrank.evaluation.reranker_sweep.run import evaluate_reranker
        from evenrank.report import reranker_sweep

        fits = evaluate_reranker(model, table, target=target, k=k, **keywords)
        return Evaluation(fits, partial(reranker_sweep.evaluation_document, fits, source))

    from evenrank.evaluation.ranker import evaluate_ranker
    from evenrank.models.ranker import FairRanker, FairRegressor
    from evenrank.report import ranker

    if not isinstance(model, FairRanker | FairRegressor):
        raise InputError(
            "evaluate takes a BalancedSLIM, a FairRanker, a FairRegressor or a Reranker, not a "
            f"{type(model).__name__}. To judge any other system's lists, use audit"
        )
    scores = evaluate_ranker(model, table, target=target, k=k, **keywords)
    return Evaluation(scores, partial(ranker.evaluation_document, scores, source))
