"""`Reranker`, the public estimator: it reads tables, and leaves the work to `FittedReranker`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self, Unpack

from evenrank.data.activity import read_history
from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.frames import Frame, TableLike
from evenrank.data.readers.sources import with_header, with_sheet
from evenrank.data.roles import ORDER, ListColumns
from evenrank.errors import InputError, check_count, note, option
from evenrank.fairness.checks import all_pass
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target, TargetLike, resolve_target
from evenrank.keywords import AUTO, RerankKeywords, check_keywords
from evenrank.models.base import Estimator, fitted_state
from evenrank.models.certified import Certifiable
from evenrank.models.reranker.certifying import certifiable
from evenrank.models.reranker.fitted import FittedReranker, list_roles
from evenrank.models.reranker.outcomes import outcome_record
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.score_more.fit import with_added_rows
from evenrank.models.reranker.score_more.user_model import ScoreMore

if TYPE_CHECKING:
    from evenrank.models.live import LiveReranker

_KEYWORDS = tuple(RerankKeywords.__annotations__)
_UNSTATED = dict.fromkeys(_KEYWORDS) | {"max_changed": AUTO}


class Reranker(Certifiable, Estimator[FittedReranker]):
    """Chooses each list's top k so that a target holds over all the lists, at the least cost.

    The cost is the score that is given up. Fitting solves the Lagrangian dual of that choice. Its
    multipliers are the *offsets*: amounts by group, category, provider or item, which `transform`
    adds to the scores of new lists. A re-ranker needs people's groups when it decides, which the
    law forbids in some places.

    Args:
        k: The length of a list. By default the target's, or else 10.
        target: A `Target`, or the path of a target file or of a saved model.
        confidence: A level, such as 0.95, at which to certify the offsets for new lists.
        n_jobs: Threads; by default all cores.
        random_state: Settles ties, and picks the lists that are held out.
        **keywords: Any of `Target`'s keywords that re-ranking can hold. They override `target`.

    Attributes:
        target_: The target that was fitted, with its columns.
        satisfied_: Whether the fitted lists meet it, and with `confidence`, whether the offsets
            are certified.
        checks_: The checks behind that.
        outcomes_: Each check's figure before and after re-ranking.
        held_out_: The same for half of the lists, under offsets fitted to the other half.
        cost_: What the fitted lists gave up, and who pays. None from an earlier release's file.
        unserved_: Who is left outside a target that cannot be met, and why.
        set_aside_: The groups under `min_group_share`.
        offsets_: One record for each offset.
        pairs_scored_: The pairs that `score_more` was asked for.

    Example:
        >>> import polars as pl
        >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [0.2, 0.9, 0.6, 0.7]}
        >>> Reranker(k=1, min_impact=0.9).fit_transform(pl.DataFrame(rows), group="sex").rows()
        [(1, 'm', 0.9, 1), (2, 'f', 0.6, 1)]
    """

    kind = "reranker"

    def __init__(
        self,
        k: int | None = None,
        *,
        target: TargetLike | None = None,
        confidence: float | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
        **keywords: Unpack[RerankKeywords],
    ) -> None:
        check_keywords("Reranker", keywords, RerankKeywords)
        self.k = k
        self.target = target
        self.confidence = confidence
        self.n_jobs = n_jobs
        self.random_state = random_state
        vars(self).update(_UNSTATED | dict(keywords))
        check_count("random_state", random_state, 0)
        stated = resolve_target(target, target_keywords(self))
        if stated.constraints:  # One with none is of use to `evaluate`, which brings them.
            stated.for_job(Job.BATCH)
        if confidence is not None:
            certifiable(stated, confidence)

    @classmethod
    def _parameter_defaults(cls) -> dict[str, object]:
        return super()._parameter_defaults() | _UNSTATED

    def _resolved(self, method: str, roles: ListColumns) -> Target:
        """The target that the parameters state, with the columns that a method was given."""
        check_keywords(method, roles, ListColumns)
        return resolve_target(self.target, target_keywords(self) | dict(roles)).for_job(Job.BATCH)

    def fit(
        self,
        candidates: TableLike,
        *,
        users: TableLike | None = None,
        items: TableLike | None = None,
        columns: str | Sequence[str] | None = None,
        sheet: str | Sequence[str] | None = None,
        history: TableLike | None = None,
        cost_of_parts: bool = False,
        score_more: ScoreMore | None = None,
        **roles: Unpack[ListColumns],
    ) -> Self:
        """Fit the offsets to some lists.

        Args:
            candidates: A frame or a file with one row for each candidate of each query.
            users: A side table of users, which may hold their groups and segments.
            items: A side table of items. It is also the catalogue.
            columns: The names of the columns, for a file with no header.
            sheet: A workbook's sheet, a pattern such as "Q*" to join sheets, or one for each
                workbook.
            history: The users' past interactions, so that `cost_` tells who pays by activity.
                `score_more` adds none of them.
            cost_of_parts: Also solve each part of the target by itself, for `cost_`. Each takes
                about as long as a fit.
            score_more: Your model, for a target that the candidates cannot meet. It gets two
                arrays, the ids of queries and of `items`, and returns a score for each pair on the
                candidates' scale, or −inf for one that may not be shown. It is asked for no more
                pairs than there are candidates, or than ten for each slot if that is more.
            **roles: The columns, which override the target's. `group`, `user_group`, `category`
                and `provider` name those that the target speaks of, and `by` the segments within
                which it must also hold; a list crosses columns. `query`, `user`, `item`, `score`
                and `rank` name columns that go by other names. The values in `unknown`, such as
                "Declined", name no group, here or in new lists. With `lower_is_better`, the
                lowest scores come first.

        Returns:
            Itself. A target that is missed gives a `TargetMissedWarning`.

        Example:
            >>> import polars as pl
            >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [0.2, 0.9, 0.6, 0.7]}
            >>> Reranker(k=1, min_impact=0.9).fit(pl.DataFrame(rows), group="sex").satisfied_
            True
        """
        target = self._resolved("fit", roles)
        source = with_header(candidates, columns)
        self._fit(source, users, items, sheet, target, history, cost_of_parts, score_more)
        return self

    def fit_transform(
        self,
        candidates: TableLike,
        *,
        users: TableLike | None = None,
        items: TableLike | None = None,
        columns: str | Sequence[str] | None = None,
        sheet: str | Sequence[str] | None = None,
        history: TableLike | None = None,
        cost_of_parts: bool = False,
        score_more: ScoreMore | None = None,
        **roles: Unpack[ListColumns],
    ) -> Frame:
        """Fit, and return lists that meet the target exactly, if the candidates allow it.

        Args:
            candidates: As for `fit`.
            users: As for `fit`.
            items: As for `fit`.
            columns: As for `fit`.
            sheet: As for `fit`.
            history: As for `fit`.
            cost_of_parts: As for `fit`.
            score_more: As for `fit`.
            **roles: As for `fit`.

        Returns:
            At most k rows of each list, with a column `rank`, in the kind of frame that was given.
            With `score_more`, a column `from_score_more` marks those that were no candidates.

        Example:
            >>> import polars as pl
            >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [0.2, 0.9, 0.6, 0.7]}
            >>> model = Reranker(k=1, min_impact=0.9)
            >>> model.fit_transform(pl.DataFrame(rows), group="sex")["sex"].to_list()
            ['m', 'f']
        """
        target = self._resolved("fit_transform", roles)
        source = with_header(candidates, columns)
        table, result = self._fit(
            source, users, items, sheet, target, history, cost_of_parts, score_more
        )
        if score_more is not None:
            return with_added_rows(table, result)
        return table.ranked(result.rows, result.ranks)

    def transform(
        self,
        candidates: TableLike,
        *,
        users: TableLike | None = None,
        items: TableLike | None = None,
        columns: str | Sequence[str] | None = None,
        sheet: str | Sequence[str] | None = None,
    ) -> Frame:
        """Take each new list's top k by score plus offset. No list has any effect on another.

        Args:
            candidates: New lists, with the columns that the fit used.
            users: As for `fit`.
            items: As for `fit`.
            columns: As for `fit`.
            sheet: As for `fit`.

        Returns:
            As `fit_transform`. If 100 rows or more are chosen and they miss the target, there is a
            `TargetMissedWarning`.

        Example:
            >>> import polars as pl
            >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [0.2, 0.9, 0.6, 0.7]}
            >>> model = Reranker(k=1, min_impact=0.9).fit(pl.DataFrame(rows), group="sex")
            >>> model.transform(pl.DataFrame({"sex": ["f", "m"], "score": [0.79, 0.8]})).rows()
            [('f', 0.79, 1)]
        """
        state = fitted_state(self)
        users, items = with_sheet(users, sheet), with_sheet(items, sheet)
        reader = state.reader(state.roles, users, items)
        source = with_sheet(with_header(candidates, columns), sheet, is_main=True)
        table = reader.read(source, ORDER)
        return table.ranked(*state.choose(table, self.n_jobs))

    def live(
        self,
        settle: int | None = None,
        *,
        window: int | None = None,
        capacity_every: int | str | None = None,
        period: str | None = None,
        users: TableLike | None = None,
        items: TableLike | None = None,
        columns: str | Sequence[str] | None = None,
        sheet: str | Sequence[str] | None = None,
        **roles: Unpack[ListColumns],
    ) -> "LiveReranker":
        """A re-ranker that holds this target on lists as they come, by feedback. It needs no fit.

        A fitted re-ranker supplies the columns that are not named, its groups and `unknown`
        values, and without `items` its providers. A certificate is about fixed offsets, so it does
        not carry over. The target may have no `min_group_share`.

        Args:
            settle: The running totals are to meet the target from this list on. By default 1,000,
                or the `window`.
            window: Hold the target over about the last W lists: each new list multiplies the
                totals by 1 − 1/W.
            capacity_every: Renew every capacity after so many lists, or in each span of time such
                as "1d", and pace it through that period.
            period: For such a span, the column of the lists' times, unless it has a usual name such
                as `timestamp`. A single list with no time goes by the clock.
            users: As for `fit`.
            items: As for `fit`.
            columns: As for `fit`.
            sheet: As for `fit`.
            **roles: As for `fit`.

        Returns:
            The live re-ranker, with no totals yet.

        Example:
            >>> import polars as pl
            >>> live = Reranker(k=1, min_impact=0.9).live(settle=2, group="sex")
            >>> rows = pl.DataFrame({"sex": ["f", "m"], "score": [0.2, 0.9]})
            >>> [live.transform(rows)["sex"].item() for _ in range(2)], live.satisfied_
            (['m', 'f'], True)
        """
        from evenrank.models.live.estimator import start_reranker

        if roles.get("where") is not None:
            raise InputError(
                "live re-ranking answers with any candidate that it is given, so it takes no "
                f"{option('where')}; leave those rows out of the requests"
            )
        target, fitted = self._resolved("live", roles), self._state
        if self.confidence is not None:
            note("live re-ranking moves its offsets, so confidence= plays no part in it")
        if fitted is not None:
            unknown = (*fitted.roles.unknown, *target.roles.unknown)
            named = target.roles.stated() | {"unknown": list(unknown)}
            target = target.with_roles(fitted.roles.for_score(named).overridden(named))
        if period is not None:
            if capacity_every is None:
                raise InputError(f"{option('period')} goes with {option('capacity_every')}")
            target = target.with_roles(target.roles.overridden({"period": period}))
        return start_reranker(
            target,
            fitted=fitted,
            settle=settle,
            window=window,
            capacity_every=capacity_every,
            seed=self.random_state,
            users=users,
            items=items,
            columns=columns,
            sheet=sheet,
        )

    def _fit(
        self,
        source: TableLike,
        users: TableLike | None,
        items: TableLike | None,
        sheet: str | Sequence[str] | None,
        target: Target,
        history: TableLike | None,
        cost_of_parts: bool,
        score_more: ScoreMore | None,
    ) -> tuple[CandidateTable, Reranking]:
        reader = TableReader(list_roles(target), with_sheet(users, sheet), with_sheet(items, sheet))
        table = reader.read(with_sheet(source, sheet, is_main=True), ORDER)
        state, result = FittedReranker.fit(
            table,
            target,
            self.random_state,
            self.n_jobs,
            self.confidence,
            history=read_history(table, with_sheet(history, sheet)),
            solves_parts=cost_of_parts,
            score_more=score_more,
        )
        self._adopt(replace(state, was_given_target=self.target is not None))
        return table, result

    def _adopt(self, state: FittedReranker) -> Self:
        self._state = state
        self.target_ = state.offsets.target
        self.cost_ = state.cost and state.cost.to_dict()
        self.pairs_scored_ = state.pairs_scored
        self.offsets_ = state.offsets.to_records()
        self.satisfied_ = all_pass(state.checks)
        self.outcomes_ = [outcome_record(check) for check in state.outcomes]
        self.held_out_ = [outcome_record(check) for check in state.held_out]
        self.unserved_ = [unserved._asdict() for unserved in state.unserved]
        self.set_aside_ = [aside._asdict() for aside in state.offsets.set_aside]
        return self

    @classmethod
    def _from_state(cls, state: FittedReranker) -> Self:
        """With its target as it was given: whole, or as keywords, which hold no columns."""
        target = state.offsets.target
        confidence = state.certificate.confidence if state.certificate else None
        model = cls(target=target, confidence=confidence, random_state=state.offsets.seed)
        if state.was_given_target:
            return model._adopt(state)
        stated = target.to_keywords()
        keywords = {name: stated[name] for name in ("k", *_KEYWORDS) if name in stated}
        return model.set_params(target=None, **keywords)._adopt(state)


def target_keywords(model: Reranker) -> dict[str, object]:
    """Those of a re-ranker's parameters that override its `target`."""
    return {name: getattr(model, name) for name in ("k", *_KEYWORDS)}
