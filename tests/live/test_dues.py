"""What providers are due while the catalogue changes, against a ledger kept list by list."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, load

FLOOR = 0.8


class Ledger:
    """Each provider's slots and dues by segment, with None for all lists."""

    def __init__(self, shares, window):
        self.shares, self.window = shares, window
        self.owners, self.left, self.removed = {}, {}, set()
        self.got, self.due = Counter(), Counter()

    def sizes(self):
        on_offer = [item for item in self.owners if item not in self.removed and self.left[item]]
        sizes = Counter(owner for item in on_offer for owner in self.owners[item])
        return dict.fromkeys(sizes, 1) if self.shares == "equal" else sizes

    def count(self, segment, chosen):
        for totals in (self.got, self.due) if self.window else ():
            for key in totals:
                totals[key] *= 1 - 1 / self.window
        sizes = self.sizes()
        for scope in (None, segment):
            for owner, size in sizes.items():
                self.due[scope, owner] += FLOOR * len(chosen) * size / sum(sizes.values())
            self.got.update((scope, owner) for _, owner in chosen)
        for item, _ in chosen:
            assert item not in self.removed
            assert self.left[item] > 0
            self.left[item] -= 1

    def check(self, scope):
        """The worst part of a fair share, and the number of providers that left short."""
        sizes = self.sizes()
        dues = {owner: due for (at, owner), due in self.due.items() if at == scope and due}
        served = [FLOOR * self.got[scope, at] / due for at, due in dues.items() if at in sizes]
        gone = [at for at in dues if at not in sizes and dues[at] > bool(self.window) / 3]
        return min(served), sum(self.got[scope, at] < dues[at] - 1e-9 for at in gone)


def change(rng, live, ledger):
    """One random update, of a kind that `rng` picks."""
    known = sorted(ledger.owners)
    item, owner = known[rng.integers(len(known))], f"p{rng.integers(9)}"
    match rng.integers(6):
        case 0:  # A provider leaves.
            items = [each for each in known if owner in ledger.owners[each]]
            live.update(remove=items)
            ledger.removed.update(items)
        case 1:
            live.update(
                items=pl.DataFrame({"item": [item], "stock": [left := int(rng.integers(4))]})
            )
            ledger.left[item] = left
            ledger.removed.discard(item)
        case 2:
            live.update(items=pl.DataFrame({"item": [item]}))
            ledger.removed.discard(item)
        case 3 | 4:  # It moves to one provider or two.
            owners = sorted({owner, f"p{rng.integers(9)}"})[: rng.integers(1, 3)]
            live.update(items=pl.DataFrame({"item": item, "seller": owners}))
            ledger.owners[item] = owners
            ledger.removed.discard(item)
        case 5:
            item = len(known)
            live.update(items=pl.DataFrame({"item": [item], "seller": [owner], "stock": [30]}))
            ledger.owners[item], ledger.left[item] = [owner], 30


@pytest.mark.parametrize("window", [None, 10])
@pytest.mark.parametrize("shares", ["catalogue", "equal"])
def test_dues_accrue_list_by_list_through_changes_and_saves(shares, window, tmp_path):
    rng, ledger = np.random.default_rng([len(shares), window or 0, 1]), Ledger(shares, window)
    for item in range(24):
        ledger.owners[item], ledger.left[item] = [f"p{item % 6}"], int(rng.integers(25))
    rows = [(item, owners[0], ledger.left[item]) for item, owners in ledger.owners.items()]
    items = pl.DataFrame(rows, ["item", "seller", "stock"], orient="row")
    target = Reranker(k=2, provider_floor=FLOOR, provider_shares=shares, capacity="stock")
    live = target.live(settle=20, window=window, provider="seller", by="shop", items=items)
    left_short = 0
    for turn in range(35):
        change(rng, live, ledger)
        table = None
        if turn % 9 == 8:
            live.save(tmp_path / "totals")
            # The first table is handed in again, as after any load. It undoes no update.
            live, table = load(tmp_path / "totals"), items
        lists = [_candidates(rng, ledger, query) for query in range(3)]
        chosen = live.transform(
            pl.DataFrame([row for rows, _ in lists for row in rows]), items=table
        )
        for query, (rows, new) in enumerate(lists):
            ledger.owners |= {item: [owner] for item, owner in new.items()}
            ledger.left |= dict.fromkeys(new, 9)
            picked = chosen.filter(query=query).select("item", "seller").rows()
            ledger.count(rows[0]["shop"], picked)
        for check in live.checks_:
            if check["metric"] == "provider_floor":
                found = check["value"], check.get("left_short", 0)
                assert found == pytest.approx(ledger.check(check.get("segment")))
                left_short += found[1]
        for entry in live.shortfall(5):
            key = entry["segment"], entry["provider"]
            assert entry["provider"] in ledger.sizes()
            assert (entry["got"], entry["due"]) == pytest.approx((ledger.got[key], ledger.due[key]))
    assert left_short


def _candidates(rng, ledger, query):
    """A list's rows, which include items that have left, and any new item that it brings."""
    items = rng.choice(len(ledger.owners), 8, replace=False).tolist()
    owners = {item: ledger.owners[item][0] for item in items}
    new = {len(ledger.owners): f"q{rng.integers(3)}"} if query == 2 and rng.random() < 0.2 else {}
    shop = f"s{rng.integers(2)}"
    rows = [
        {"query": query, "item": item, "seller": owner, "shop": shop, "score": rng.normal()}
        | {"stock": 9.0 if item in new else np.nan}
        for item, owner in (owners | new).items()
    ]
    return rows, new


def test_a_row_without_an_id_is_on_offer_in_its_own_list():
    live = Reranker(k=1, provider_floor=0.5).live(settle=10**6, provider="seller")
    for sellers in ["ab"] * 10 + ["aaac"] * 4:
        live.transform(pl.DataFrame({"seller": list(sellers), "score": -np.arange(len(sellers))}))
    assert live.shortfall(9) == [
        {"provider": "b", "got": 0, "due": 0.5 * 10 / 2},
        {"provider": "c", "got": 0, "due": 0.5 * 4 / 4},
    ]


def test_under_equal_shares_a_provider_without_ids_is_owed_from_its_first_list():
    target = Reranker(k=1, provider_floor=0.5, provider_shares="equal")
    live = target.live(settle=10**6, provider="seller")
    for sellers in ["ab"] * 10 + ["aaac"] * 6:
        live.transform(pl.DataFrame({"seller": list(sellers), "score": -np.arange(len(sellers))}))
    dues = {entry["provider"]: entry["due"] for entry in live.shortfall(9)}
    assert dues == pytest.approx({"b": 0.5 * (10 / 2 + 6 / 3), "c": 0.5 * 6 / 3})


def test_exactly_the_due_passes_after_many_lists():
    items = pl.DataFrame({"item": range(7), "seller": list("abcdefg")})
    live = Reranker(k=1, provider_floor=1).live(provider="seller", items=items)
    turns = np.arange(70_000)
    live.transform(pl.DataFrame({"query": turns, "item": turns % 7, "score": 1.0}))
    assert live.satisfied_
