"""The attributes through which a model that takes `confidence` shows its certificate."""

from typing import Any, Protocol, TypeVar

from evenrank.fairness.certificate import Certificate
from evenrank.models.base import Estimator, FittedState, fitted_state


class CertifiableState(FittedState, Protocol):
    """A state whose `certificate` is None if the model was fitted without `confidence`."""

    @property
    def certificate(self) -> Certificate | None: ...


State = TypeVar("State", bound=CertifiableState, covariant=True)


class Certifiable(Estimator[State]):
    """An estimator that can hold out half of its data, to certify its target for new data."""

    @property
    def certified_(self) -> bool:
        """Whether the target is shown to hold on the population.

        Returns:
            True if every held-out check passes. False if one does not, or without `confidence`.

        Example:
            >>> import polars as pl
            >>> from evenrank import Reranker
            >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [2, 9, 6, 7]}
            >>> Reranker(k=1, min_impact=0.9).fit(pl.DataFrame(rows), group="sex").certified_
            False
        """
        certificate = fitted_state(self).certificate
        return certificate is not None and certificate.certified

    @property
    def queries_needed_(self) -> int | None:
        """About how many queries, or rows of a single list, a certificate would take.

        Returns:
            The estimate. None if the model is certified, if it was fitted without `confidence`,
            or if more data is not likely to help.

        Example:
            >>> import polars as pl
            >>> from evenrank import Reranker
            >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [2, 9, 6, 7]}
            >>> model = Reranker(k=1, min_impact=0.9).fit(pl.DataFrame(rows), group="sex")
            >>> model.queries_needed_ is None
            True
        """
        certificate = fitted_state(self).certificate
        return None if certificate is None else certificate.needed

    @property
    def certificate_(self) -> dict[str, Any] | None:
        """The certificate as plain data.

        Returns:
            A dict with `certified`, the `confidence`, the held-out `checks`, the numbers of
            queries that they rest on, and their `assumptions`. None without `confidence`.

        Example:
            >>> import numpy as np, polars as pl
            >>> from evenrank import Reranker
            >>> scores = np.random.default_rng(0).normal(size=8000)
            >>> rows = {"query": np.arange(8000) // 8, "sex": ["f", "m"] * 4000, "score": scores}
            >>> model = Reranker(k=4, min_impact=0.8, confidence=0.95)
            >>> certificate = model.fit(pl.DataFrame(rows), group="sex").certificate_
            >>> certificate["certified"], certificate["tested"]
            (True, 500)
        """
        certificate = fitted_state(self).certificate
        return None if certificate is None else certificate.to_dict()
