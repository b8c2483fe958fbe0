"""A shop whose independent makers have half of the catalogue and few buyers, with plain counts."""

import numpy as np
import polars as pl

USERS, ITEMS = 150, 260
GOODS = pl.DataFrame({"item": [f"g{code:03}" for code in range(ITEMS)]}).with_columns(
    maker=pl.Series(np.where(np.arange(ITEMS) < ITEMS // 2, "chain", "indie")),
    seller=pl.Series([f"s{code // 13}" for code in range(ITEMS)]),
)
PEOPLE = pl.DataFrame({"user": [f"p{code:03}" for code in range(USERS)]}).with_columns(
    town=pl.Series(np.where(np.arange(USERS) % 3, "north", "south"))
)


def _purchases():
    random, odds = np.random.default_rng(4), np.where(np.arange(ITEMS) < ITEMS // 2, 40.0, 1.0)
    baskets = [random.choice(ITEMS, 14, False, odds / odds.sum()) for _ in range(USERS)]
    users = PEOPLE["user"].gather(np.repeat(np.arange(USERS), 14))
    return pl.DataFrame([users, GOODS["item"].gather(np.concatenate(baskets))])


LOG = _purchases()
MAKER = dict(GOODS["item", "maker"].iter_rows())


def amounts(lists, by_position=False):
    """Each maker's slots or exposure in a frame of `item` and `rank`."""
    got = dict.fromkeys(["chain", "indie"], 0.0)
    for item, rank in lists["item", "rank"].iter_rows():
        got[MAKER[item]] += 1 / np.log2(1 + rank) if by_position else 1
    return got


def rates(lists, users, by_position=False, log=LOG, offered=MAKER):
    """Each maker's amount over the `offered` items that each of `users` has not bought."""
    bought = {user: set(part["item"]) for (user,), part in log.group_by("user")}
    sizes = dict.fromkeys(["chain", "indie"], 0)
    for user in users:
        for item in set(offered) - bought.get(user, set()):
            sizes[MAKER[item]] += 1
    return {maker: got / sizes[maker] for maker, got in amounts(lists, by_position).items()}


def ratio(*arguments, **keywords):
    low, high = sorted(rates(*arguments, **keywords).values())
    return low / high


def share(items, by_position=False):
    """The independent makers' part of one list."""
    got = amounts(pl.DataFrame({"item": items, "rank": range(1, len(items) + 1)}), by_position)
    return got["indie"] / sum(got.values())
