"""Where the recommender's parallel work runs."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from distributed import Client


class Workers(NamedTuple):
    """`n_jobs` local threads (None is all cores), or the cluster of a Dask `client` if given."""

    n_jobs: int | None = None
    client: "Client | None" = None
