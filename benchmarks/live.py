"""Compare the live re-ranker with frozen offsets and proportional control, with and without drift.

python benchmarks/live.py genres | long | impact | floors | limit | impossible | window [RUNS]

"Hindsight" is the batch re-ranker on the whole stream, whose loss of score is the yardstick. The
MovieLens candidates are cached in the temporary folder. The controller's constants were tuned on
seeds from 1,000 up, and these runs use seeds from 0.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
import polars as pl
from common import describe_machine
from live_streams import (
    GROWING,
    ORDERS,
    POOL,
    applicant_stream,
    film_providers,
    film_stream,
    uneven_stream,
)
from reranking import GENRES

from evenrank import Reranker
from evenrank.errors import EvenrankWarning
from evenrank.metrics.positions import discounts
from evenrank.models.base import fitted_state

K = 10
GAINS = (0.01, 0.1)


def by_list(stream, column):
    """A column as a (lists, candidates) array. All lists have the same length."""
    return stream[column].to_numpy().reshape(stream["query"][-1] + 1, -1)


def rows_of(lists):
    """The stream's row numbers in re-ranked `lists`, as a (lists, K) array."""
    return lists["row"].to_numpy().reshape(-1, K)


class Ratios:
    """An independent count of a ratio between groups, for FairCo and for judging every method.

    `kinds` is a (rows, categories) matrix of membership. Row i counts for the group `groups[i]`,
    which is its user's if `are_users`, and otherwise its item's.
    """

    def __init__(self, kinds, groups, are_users):
        self.kinds, self.groups, self.are_users = kinds, groups, are_users
        self.each = np.eye(groups.max() + 1)

    def sizes(self, rows):
        return self.each[self.groups[rows]].sum(axis=0) / (POOL if self.are_users else 1)

    def tallies(self, rows):
        return self.kinds[rows].T @ self.each[self.groups[rows]]

    def lags(self, rows, tallies, sizes):
        """For each row, the slots by which its tallies are behind the highest rate."""
        rates = tallies / np.maximum(sizes, 1)
        behind = (rates.max(axis=1, keepdims=True) - rates) * sizes
        return (self.kinds[rows] * behind.T[self.groups[rows]]).sum(axis=1)

    def figure(self, chosen):
        """The lowest ratio of two groups' rates in any category, for the `chosen` rows."""
        rates = self.tallies(chosen.ravel()) / self.sizes(slice(None))
        return (rates.min(axis=1) / np.maximum(rates.max(axis=1), 1e-300)).min()


class Floors:
    """The same interface as `Ratios`, for a floor on each provider's share of the slots."""

    def __init__(self, providers, shares, floor):
        self.providers, self.shares, self.floor = providers, shares, floor

    def sizes(self, rows):
        return self.shares * K

    def tallies(self, rows):
        return np.bincount(self.providers[rows], minlength=len(self.shares))

    def lags(self, rows, tallies, sizes):
        return np.maximum(self.floor * sizes - tallies, 0)[self.providers[rows]]

    def figure(self, chosen):
        """The least fraction of its fair share that any provider gets in the `chosen` rows."""
        return (self.tallies(chosen.ravel()) / (self.shares * chosen.size)).min()


def fairco(scores, counter, gain):
    """FairCo's proportional control. Returns the chosen rows, as a (lists, K) array.

    For each slot that a row's group lags, its score gains `gain` times a list's mean range of
    scores.
    """
    unit, tallies, sizes, chosen = np.ptp(scores[:100], axis=1).mean(), counter.tallies([]), 0, []
    for at, list_scores in enumerate(scores):
        rows = np.arange(len(list_scores)) + at * len(list_scores)
        sizes = sizes + counter.sizes(rows)
        best = np.argsort(-(list_scores + gain * unit * counter.lags(rows, tallies, sizes)))[:K]
        chosen.append(rows[best[np.argsort(-list_scores[best])]])
        tallies = tallies + counter.tallies(chosen[-1])
    return np.array(chosen)


def ndcg(stream, chosen):
    """NDCG@K of the `chosen` rows against held-out ratings, summed over the lists."""
    held_out = np.minimum(by_list(stream, "held_out")[:, 0], K)
    ideal = np.append(np.inf, np.cumsum(discounts(K)))[held_out]
    return (stream["gain"].to_numpy()[chosen] @ discounts(K) / ideal).sum()


def original(stream):
    """The top K rows of each list, before any re-ranking."""
    scores = by_list(stream, "score")
    return np.argsort(-scores, axis=1)[:, :K] + scores.shape[1] * np.arange(len(scores))[:, None]


def one_run(past, stream, target, columns, counter, *, frozen=True, hindsight=True):
    """Run every method on one stream. Offsets are fitted on `past`.

    Returns, by method: its worst ratio, its loss of score over hindsight's, and its relative loss
    of NDCG.
    """
    stream, scores, plain = stream.with_row_index("row"), by_list(stream, "score"), original(stream)
    model = Reranker(k=K, **target)
    live = model.live(settle=len(scores) // 3, **columns)
    lists = {"live": rows_of(live.transform(stream))}
    if frozen:
        offset = model.fit(past, **columns).transform(stream, items=columns.get("items"))
        lists["frozen"] = rows_of(offset.sort("query", "rank"))
    lists |= {f"FairCo {gain}": fairco(scores, counter, gain) for gain in GAINS}
    assert np.isclose(counter.figure(lists["live"]), min(check["value"] for check in live.checks_))
    best, least = scores.ravel()[plain].sum(), np.nan
    if hindsight:
        least = best - model.fit_transform(stream, **columns)["score"].sum()
    return {
        name: (
            counter.figure(chosen),
            (best - scores.ravel()[chosen].sum()) / least,
            1 - ndcg(stream, chosen) / ndcg(stream, plain) if "gain" in stream else np.nan,
        )
        for name, chosen in lists.items()
    }


def compare(title, required, runs, run, orders=ORDERS):
    """Print each method's results over `runs` seeds, for each kind of drift in `orders`."""
    for order in orders:
        found = defaultdict(list)
        for seed in range(int(runs)):
            for name, figures in run(seed, order).items():
                found[name].append(figures)
        for name, results in found.items():
            figure, loss, cost = np.transpose(results)
            met = (figure >= required - 1e-12).sum()
            line = f"{title}, {order:22} {name:12} met {met:3} of {len(results)}"
            line += f"  worst {figure.min():.3f}"
            if np.isfinite(loss).any():
                line += f"  loss x{np.nanmean(loss):.2f}"
            if np.isfinite(cost).all():
                line += f"  NDCG@10 cost {cost.mean():.2%}, at most {cost.max():.2%}"
            print(line, flush=True)


def genre_ratios(stream):
    names = stream["genres"].unique().str.split("|").explode().unique().sort()
    kinds = stream.select(
        pl.col("genres").str.contains(name, literal=True).alias(name) for name in names
    )
    return Ratios(kinds.to_numpy(), (stream["gender"] == "F").to_numpy().astype(int), True)


def genres(runs=10, length=3020):
    def run(seed, order):
        past, stream = film_stream(seed, order, length)
        counter = genre_ratios(stream)
        return one_run(past, stream, {"equity": 0.05}, GENRES, counter, hindsight=False)

    compare(f"{length:,} requests", 1 / 1.05, runs, run)


def long(runs=2):
    genres(runs, 30_000)


def impact(runs=50):
    for count in (2, 6):

        def run(seed, order, count=count):
            past, stream = applicant_stream(seed, order, count)
            counter = Ratios(np.ones((len(stream), 1)), stream["group"].to_numpy(), False)
            # Fits for six groups are slow, so only ten runs have them.
            fits = dict.fromkeys(["frozen", "hindsight"], count == 2 or seed < 10)
            return one_run(past, stream, {"min_impact": 0.9}, {"group": "group"}, counter, **fits)

        compare(f"{count} groups", 0.9, runs, run, [*ORDERS, GROWING])
    even = np.mean([in_sixths(seed) for seed in range(12)])
    print(f"2 groups, {GROWING}: hindsight within each sixth, loss x{even:.2f}")


def in_sixths(seed):
    """Hindsight's loss if it must meet the target in each sixth of the stream, over its usual loss.

    Usually it corrects wherever in the stream that is cheapest, which no live method can know.
    """
    stream, model = applicant_stream(seed, GROWING, 2)[1], Reranker(k=K, min_impact=0.9)
    best = by_list(stream, "score").ravel()[original(stream)].sum()
    whole, *parts = (
        model.fit_transform(part, group="group")["score"].sum()
        for part in (stream, *stream.iter_slices(len(stream) // 6))
    )
    return (best - sum(parts)) / (best - whole)


def floors(runs=5):
    def run(seed, order):
        (past, stream), items = film_stream(seed, order, drifting="rated"), film_providers(seed)
        # A film that is in few pools has no provider, and takes the last code here.
        owners = stream.join(items, on="item", how="left", maintain_order="left")["provider"]
        shares = np.append(np.bincount(items["provider"]) / len(items), 1e-12)
        counter = Floors(owners.fill_null(len(shares) - 1).to_numpy(), shares, 0.5)
        columns = {"provider": "provider", "items": items}
        return one_run(past, stream, {"provider_floor": 0.5}, columns, counter)

    compare("300 providers", 0.5, runs, run)


def who_pays(stream, target, columns, settle=1000):
    """One run's looks met, lists that lose over half or all, and the lightest fifth's and all loss.

    The loss is a part of the gap between the best top K and a random one.
    """
    live, scores = Reranker(k=K, **target).live(settle=settle, **columns), by_list(stream, "score")
    lists, met = [], []
    for part in stream.with_row_index("row").iter_slices(100 * scores.shape[1]):
        lists.append(rows_of(live.transform(part)))
        if part["query"][-1] + 1 >= settle:
            met.append(live.satisfied_)
    chosen, best = scores.ravel()[np.concatenate(lists)], scores.ravel()[original(stream)]
    lost, gap = (best - chosen).sum(axis=1), best.sum(axis=1) - K * scores.mean(axis=1)
    lightest = np.argsort(best.sum(axis=1))[: len(scores) // 5]
    changed = (chosen < best[:, -1:]).sum(axis=1)
    losses = lost[lightest].sum() / gap[lightest].sum(), lost.sum() / gap.sum()
    return met[-1], np.mean(met), np.mean(changed > K / 2), np.mean(changed == K), *losses


def limit(runs=5, max_changed=K // 2):
    """Who pays with no limit on changes, and under one, also where it has to rise."""

    def films(seed):
        return film_stream(seed, ORDERS[0])[1], film_providers(seed)

    print("| Target | Met at the end | Looks met | Lose over half | Lose all | Lightest | All |")
    for title, market, target in [
        ("MovieLens, a floor of 0.5", films, {"provider_floor": 0.5}),
        ("generated, a floor of 0.5", uneven_stream, {"provider_floor": 0.5}),
        ("a floor of 0.9", uneven_stream, {"provider_floor": 0.9}),
        ("a share of 0.3", uneven_stream, {"min_share": {"low": 0.3}}),
        ("a share of 0.7", uneven_stream, {"min_share": {"low": 0.7}}),
    ]:
        found = []
        for stream, items in map(market, range(int(runs))):
            role = "group" if "min_share" in target else "provider"
            columns, limits = {role: role, "items": items}, (None, int(max_changed))
            found.append([who_pays(stream, target | {"max_changed": m}, columns) for m in limits])
        cells = [f"{free:.1%} → {limited:.1%}" for free, limited in np.mean(found, axis=0).T]
        print("|", " | ".join([title, *cells]), "|", flush=True)


def impossible(runs=2):
    """The NDCG cost of infeasible targets, with and without relaxing the Lagrange multipliers."""
    hidden = pl.col("genres").str.replace_all("Drama|Comedy|Action", "")
    for title, equity, change in [
        ("exact parity", 0, "genres"),
        (
            "no drama, comedy or action for women",
            0.05,
            pl.when(gender="F").then(hidden).otherwise("genres"),
        ),
    ]:
        for relents in (True, False):
            costs = []
            for seed in range(int(runs)):
                stream = film_stream(seed, ORDERS[0])[1].with_columns(genres=change)
                live = Reranker(k=K, equity=equity).live(settle=1000, **GENRES)
                if not relents:
                    state = fitted_state(live)
                    state.params = state.params._replace(tightest=0.0, patience=np.inf)
                lists = rows_of(live.transform(stream.with_row_index("row")))
                assert not live.satisfied_
                costs.append(1 - ndcg(stream, lists) / ndcg(stream, original(stream)))
            print(f"{title}, relenting: {relents}; NDCG@10 cost {np.mean(costs):.1%}")


def window(runs=10):
    """How often the decaying totals meet the target, and how often the last W lists alone do."""
    for count, size in [(2, 200), (6, 200), (6, 1000)]:
        weighted, plain = [], []
        for seed in range(int(runs)):
            stream = applicant_stream(seed, "scores drift", count, length=10 * size)[1]
            live = Reranker(k=K, min_impact=0.9).live(window=size, group="group")
            for at, part in enumerate(stream.iter_slices(len(stream) // 10)):
                parts = [
                    rows["group"].value_counts().sort("group")
                    for rows in (live.transform(part), part)
                ]
                rates = parts[0]["count"] / parts[1]["count"]
                if at > 0:  # The totals need the first window to settle.
                    weighted.append(live.satisfied_)
                    plain.append(rates.min() / rates.max() >= 0.9)
        print(
            f"{count} groups, window {size:,}: satisfied at {sum(weighted)} of {len(weighted)} "
            f"looks; the last {size:,} lists alone met the target at {sum(plain)}"
        )


if __name__ == "__main__":
    cases = {
        case.__name__: case for case in (genres, long, impact, floors, limit, impossible, window)
    }
    if len(sys.argv) < 2 or sys.argv[1] not in cases:
        sys.exit(__doc__)
    print(describe_machine())
    warnings.simplefilter("ignore", EvenrankWarning)
    cases[sys.argv[1]](*sys.argv[2:])
