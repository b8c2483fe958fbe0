"""Hold a provider floor live while sellers come and go, and items sell out.

python benchmarks/live_market.py churn [RUNS [FIRST_SEED]]
python benchmarks/live_market.py memory [removed|faded [IDS]]

`memory` passes a million ids through a floor whose totals are in a state file, as a server's are.
Old items are removed, or else fade under a window. It prints what is held along the way.

For `churn`, in each tenth of a stream, 1% of the providers join or leave, and 5% of the items sell
out, all at random times. A newcomer's items score far below the others. The dues are counted here,
list by list, and have to agree with the live check. The limit on a newcomer's reserve was halved
once, after a first run of seeds 0 to 19, so give a FIRST_SEED of 20 or more for new streams.
"""

import mmap
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from common import describe_machine

from evenrank import Reranker
from evenrank.errors import EvenrankWarning
from evenrank.models.base import fitted_state
from evenrank.server.live.ledger import SharedTotals

K, FLOOR, POOL = 10, 0.5, 100
PROVIDERS, LISTS, SETTLE = 400, 10_000, 1000
# The catalogue changes, and the retriever asks for the shortfall, between calls of so many lists.
STEP = 25
FETCHED, STEPS_A_LOOK = 20, 10
AMPLE_STOCK = 10**6


class Market:
    """Providers of very different sizes and appeal, of which the last ones join during the stream.

    An item's `appeal` is the logarithm of its popularity, and the mean of its scores.
    """

    def __init__(self, rng):
        self.rng, steps = rng, LISTS // STEP
        changes = 10 * PROVIDERS // 100
        self.n_providers = PROVIDERS + changes // 2
        sizes = np.ceil(rng.lognormal(2.5, 0.9, self.n_providers)).astype(int)
        self.owners = np.repeat(np.arange(self.n_providers), sizes)
        appeal = rng.normal(0, 0.7, self.n_providers)
        appeal[PROVIDERS:] = -2
        self.appeal = appeal[self.owners] + rng.normal(0, 1, len(self.owners))
        self.is_on_offer = self.owners < PROVIDERS
        times = np.arange(changes) * 10 // changes * steps // 10 + rng.integers(
            0, steps // 10, changes
        )
        self.joining, self.leaving = times[::2], times[1::2]

    def rows(self, items, stock):
        return pl.DataFrame({"item": items, "seller": self.owners[items]}).with_columns(stock=stock)

    def change(self, live, step):
        """Make this step's changes, and tell the live re-ranker."""
        for newcomer in PROVIDERS + np.flatnonzero(self.joining == step):
            items = np.flatnonzero(self.owners == newcomer)
            self.is_on_offer[items] = True
            live.update(items=self.rows(items, AMPLE_STOCK))
        for _ in range(np.count_nonzero(self.leaving == step)):
            leaver = self.rng.choice(np.unique(self.owners[self.is_on_offer]))
            items = np.flatnonzero(self.owners == leaver)
            self.is_on_offer[items] = False
            live.update(remove=items)
        is_sold = self.rng.random(len(self.owners)) < 0.05 * 10 * STEP / LISTS
        if len(sold := np.flatnonzero(is_sold & self.is_on_offer)):
            self.is_on_offer[sold] = False
            live.update(items=self.rows(sold, 0))

    def candidates(self, bias, wanted):
        """STEP lists. Items are retrieved in proportion to their popularity to the power `bias`.

        Each list also gets one item of each of the `wanted` providers.
        """
        rng, offered = self.rng, np.flatnonzero(self.is_on_offer)
        chances = np.exp(bias * self.appeal[offered])
        items = rng.choice(offered, (STEP, POOL), p=chances / chances.sum())
        fetched = [rng.choice(offered[self.owners[offered] == each], STEP) for each in wanted]
        items = np.column_stack([items, *fetched])
        table = pl.DataFrame(
            {"query": np.repeat(np.arange(STEP), items.shape[1]), "item": items.ravel()}
        )
        table = table.unique(maintain_order=True)
        scores = self.appeal[table["item"].to_numpy()] + rng.normal(0, 1, table.height)
        return table.with_columns(score=scores)


def one_run(seed, bias, asks):
    """Returns the verdict at each look from SETTLE on, the newcomers' slots and dues, and more."""
    market = Market(np.random.default_rng(seed))
    listed = market.rows(np.flatnonzero(market.is_on_offer), AMPLE_STOCK)
    target = Reranker(k=K, provider_floor=FLOOR, capacity="stock")
    live = target.live(settle=SETTLE, provider="seller", items=listed)
    got, due = np.zeros(market.n_providers), np.zeros(market.n_providers)
    verdicts, score, best = [], 0.0, 0.0
    for step in range(LISTS // STEP):
        market.change(live, step)
        wanted = [int(entry["provider"]) for entry in live.shortfall(FETCHED)] if asks else []
        table = market.candidates(bias, wanted)
        chosen = live.transform(table)
        sizes = np.bincount(market.owners[market.is_on_offer], minlength=market.n_providers)
        due += FLOOR * chosen.height * sizes / sizes.sum()
        got += np.bincount(market.owners[chosen["item"].to_numpy()], minlength=market.n_providers)
        score += chosen["score"].sum()
        best += table.group_by("query").agg(pl.col("score").top_k(K).sum())["score"].sum()
        if step * STEP >= SETTLE and (step + 1) % STEPS_A_LOOK == 0:
            verdicts.append(live.satisfied_)
    [check] = [check for check in live.checks_ if check["metric"] == "provider_floor"]
    assert np.isclose(check["value"], FLOOR * (got[sizes > 0] / due[sizes > 0]).min())
    newcomers = np.flatnonzero(sizes > 0)
    newcomers = newcomers[newcomers >= PROVIDERS]
    return verdicts, got[newcomers], due[newcomers], check.get("left_short", 0), 1 - score / best


def churn(runs=20, first_seed=0):
    """A row for each retriever. The last three columns are about the newcomers' slots and dues."""
    print(
        "| Retriever | Met at the end | Looks met | Left short | Score lost "
        "| Slots over dues | Over 1.3 | The highest due among those |"
    )
    for name, bias, asks in [
        ("by popularity, with shortfall", 1, True),
        ("by popularity", 1, False),
        ("by its square root", 0.5, False),
        ("at random", 0, False),
    ]:
        seeds = range(int(first_seed), int(first_seed) + int(runs))
        verdicts, got, due, left, lost = zip(
            *(one_run(at, bias, asks) for at in seeds), strict=True
        )
        got, due = np.concatenate(got), np.concatenate(due)
        is_over = got > 1.3 * due
        print(
            f"| {name} | {sum(each[-1] for each in verdicts)} of {runs} | {np.mean(verdicts):.0%} "
            f"| {np.mean(left):.1f} | {np.mean(lost):.1%} | {got.sum() / due.sum():.2f} "
            f"| {is_over.sum()} of {len(due)} | {due[is_over].max(initial=0):.1f} |",
            flush=True,
        )


def memory(leaving="removed", ids=1_000_000):
    """Each list has 5 new items and 15 others of the latest 5,000. A seller has 20 items."""
    rng, window = np.random.default_rng(0), {"removed": None, "faded": 1000}[leaving]
    live = Reranker(k=5, provider_floor=FLOOR).live(provider="seller", window=window)
    state, lists, on_offer = fitted_state(live), 1000, 5000
    print(
        "| Ids so far | Items held | Providers held | RSS, MB | State file, MB | Saved file, MB |"
    )
    with TemporaryDirectory() as folder:
        store, saved = Path(folder, "state"), Path(folder, "saved")
        ledger = SharedTotals(state, str(store))
        for first in range(0, int(ids), on_offer):
            new = first + np.arange(on_offer).reshape(lists, -1)
            steps = rng.integers(1, on_offer // 15, (lists, 15)).cumsum(axis=1)
            items = np.hstack([new, new[:, :1] - steps]).ravel() + on_offer
            rows = {"query": np.arange(len(items)) // 20, "item": items, "seller": items // 20}
            live.transform(pl.DataFrame(rows | {"score": rng.normal(size=len(items))}))
            if leaving == "removed":
                live.update(remove=range(first, first + on_offer))
            while not ledger.store_now():
                assert ledger.is_in_step
            if (first + on_offer) % (int(ids) // 10) == 0:
                live.save(saved)
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                sizes = pages * mmap.PAGESIZE, store.stat().st_size, saved.stat().st_size
                counts = first + on_offer, len(state.items), len(state.providers)
                cells = [f"{n:,}" for n in counts] + [f"{size / 1e6:.1f}" for size in sizes]
                print("|", " | ".join(cells), "|", flush=True)
        ledger.close()


if __name__ == "__main__":
    cases = {"churn": churn, "memory": memory}
    if len(sys.argv) < 2 or sys.argv[1] not in cases:
        sys.exit(__doc__)
    print(describe_machine())
    warnings.simplefilter("ignore", EvenrankWarning)
    cases[sys.argv[1]](*sys.argv[2:])
