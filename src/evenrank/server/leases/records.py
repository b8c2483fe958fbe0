"""What a replica and its store say to each other about leases."""

from collections.abc import Mapping
from typing import NamedTuple, TypedDict

# An item's leases: by the id of a stock and then by replica, the showings that it has taken, spent
# or not. Those that were made without a lease stand under the name "".
Record = dict[str, dict[str, int]]
STOCKS_KEPT = 2


class Claim(TypedDict):
    """What a replica says of one item.

    Attributes:
        stock: The id of the item's current stock. A later stock's id sorts higher.
        limit: That stock's size.
        shown: Its showings, by the shared totals.
        taken: What this replica has spent and still holds. Any more that the store has under its
            name goes back.
        needed: The showings that requests are waiting for.
        ahead: The further ones that it would like. It gets at most half of what is free.
    """

    stock: str
    limit: int
    shown: int
    taken: int
    needed: int
    ahead: int


class Grants(NamedTuple):
    """The store's reply.

    Attributes:
        amounts: The showings that are newly leased, by item.
        records: The records that have changed, by item.
        is_open: Whether the store is granting leases.
        replicas: How many share it.
        has_missing: Whether it may lack the leases of a replica that has not come back.
    """

    amounts: Mapping[str, int]
    records: Mapping[str, Record]
    is_open: bool
    replicas: int
    has_missing: bool
