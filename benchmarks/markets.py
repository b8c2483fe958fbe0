"""Time the re-ranker on generated markets, and compare its loss of score with the optimum.

python benchmarks/markets.py floors | limit | growth | groups | loss | cost

floors  provider floors, beside OR-Tools' minimum-cost flow alone
limit   their CPU time with and without the limit on changes, also where it binds
growth  floors with one million and ten million rows
groups  impact and exposure ratios among 50 to 200 groups
loss    random combinations of targets, beside SciPy's solver
cost    what measuring the cost, and solving each part of a target, add to a fit
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from common import describe_machine, peak_memory_gb, timed
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

from evenrank import Reranker
from evenrank.models.reranker import fitted

K, LENGTH, FLOOR = 10, 100, 0.5
PROVIDERS, ITEMS = 2_000, 20_000


def marketplace(rows):
    """Shuffled lists of 100 from 20,000 items, whose 2,000 providers differ in size and appeal."""
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(0, 1, PROVIDERS)
    extra = rng.choice(PROVIDERS, ITEMS - PROVIDERS, p=sizes / sizes.sum())
    provider = rng.permutation(np.append(np.arange(PROVIDERS), extra))
    appeal = rng.normal(size=PROVIDERS)[provider] + 0.5 * rng.normal(size=ITEMS)
    query, place = np.divmod(rng.permutation(rows), LENGTH)
    item = place * (ITEMS // LENGTH) + rng.integers(0, ITEMS // LENGTH, rows)
    table = pl.DataFrame(
        {"query": query, "item": item, "score": appeal[item] + rng.normal(size=rows)}
    )
    return table, pl.DataFrame({"item": np.arange(ITEMS), "seller": provider})


def bare_flow(table, items):
    """Meet the same floors as one minimum-cost flow in OR-Tools, with an arc for every row.

    Returns the seconds of its `solve` alone, and the total score of its lists.
    """
    query, scores = table["query"].to_numpy(), table["score"].to_numpy()
    owners, lists = items["seller"].to_numpy(), int(query.max()) + 1
    floors = np.ceil(FLOOR * np.bincount(owners) / ITEMS * lists * K - 1e-9).astype(np.int64)
    sellers, sink = lists + np.arange(PROVIDERS), lists + PROVIDERS
    solver = SimpleMinCostFlow()
    arcs = solver.add_arcs_with_capacity_and_unit_cost(
        np.append(query, sellers),
        np.append(lists + owners[table["item"].to_numpy()], np.full(PROVIDERS, sink)),
        np.append(np.ones(len(query), np.int64), np.full(PROVIDERS, lists * K)),
        np.append(np.round(-1e6 * scores), np.zeros(PROVIDERS)).astype(np.int64),
    )
    supplies = np.concatenate([np.full(lists, K), -floors, [floors.sum() - lists * K]])
    solver.set_nodes_supplies(np.arange(sink + 1), supplies)
    seconds, status = timed(solver.solve, 1)
    assert status == solver.OPTIMAL
    return seconds, scores @ solver.flows(arcs)[: len(query)]


def with_floors(table, items, repeats):
    """Re-rank for the floors. Returns the seconds, the total score, and the held-out check."""
    model = Reranker(k=K, provider_floor=FLOOR)
    seconds, fixed = timed(
        lambda: model.fit_transform(table, provider="seller", items=items), repeats
    )
    assert model.satisfied_
    return seconds, fixed["score"].sum(), model.held_out_[0]


def floors():
    table, items = marketplace(1_000_000)
    with_floors(table, items, 1)
    seconds, total, held_out = with_floors(table, items, 3)
    bare, best = min(bare_flow(table, items) for _ in range(3))
    top = table.group_by("query").agg(pl.col("score").top_k(K).sum())["score"].sum()
    print(
        f"fit_transform {seconds:.2f} s, bare solve {bare:.2f} s: {seconds / bare:.2f} times; "
        f"loss {(top - total) / (top - best):.5f} times the flow's; held out, "
        f"{held_out['outside']:,} of {held_out['n']:,} providers are short"
    )


def limit():
    """The same market, and then with lists whose scores differ in scale, as light users' do."""
    table, items = marketplace(1_000_000)
    scales = np.random.default_rng(1).lognormal(0, 1.5, len(table) // LENGTH)
    uneven = table.with_columns(pl.col("score") * scales[table["query"].to_numpy()])
    for name, lists, floor in [
        ("even", table, 0.5),
        ("uneven", uneven, 0.5),
        ("uneven", uneven, 0.8),
    ]:
        seconds = {None: np.inf, "half": np.inf}
        for max_changed in [*seconds] * 3:
            model = Reranker(k=K, provider_floor=floor, max_changed=max_changed, n_jobs=1)
            start = time.process_time()
            assert model.fit(lists, provider="seller", items=items).satisfied_
            seconds[max_changed] = min(seconds[max_changed], time.process_time() - start)
        print(
            f"{name} scores, floor {floor}: {seconds[None]:.2f} s with no limit, "
            f"{seconds['half']:.2f} s with half"
        )


def growth():
    with_floors(*marketplace(200_000), 1)
    small, large = (with_floors(*marketplace(rows), n)[0] for rows, n in [(10**6, 3), (10**7, 1)])
    print(f"1M rows {small:.2f} s, 10M rows {large:.2f} s: {large / small:.1f} times")
    print(f"peak memory {peak_memory_gb():.1f} GB")


def groups():
    """500 lists of 30, with groups whose mean scores are spread over one standard deviation."""
    for count in (50, 70, 200):
        rng = np.random.default_rng(count)
        group = rng.integers(0, count, 15_000)
        scores = 1 + rng.normal(size=len(group)) + group / count
        table = pl.DataFrame({"query": np.arange(len(group)) // 30, "g": group, "score": scores})
        for name in ("min_impact", "min_exposure"):
            for ratio in (0.8, 0.9, 0.959):
                model = Reranker(k=K, **{name: ratio})
                seconds, _ = timed(lambda m=model, t=table: m.fit_transform(t, group="g"), 1)
                print(
                    f"{count:3} groups, {name} {ratio:<5}: {seconds:5.2f} s  "
                    f"met: {model.satisfied_}  loss {model.cost_['loss']:.2%}"
                )


def loss():
    """Random combinations of targets on 60 lists of 14, against SciPy's solver."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from rerank.markets import COLUMNS, WrittenOut, market, random_target

    ratios, missed = [], 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        table, items = market(seed, lists=60, length=14, items=50, sellers=10, nested=seed % 2)
        target, by = random_target(rng, 60, 50, k=4), "region" if rng.random() < 0.3 else None
        model = Reranker(**target, max_changed=None, whole_pool=True)
        fixed = model.fit_transform(table, items=items, by=by or (), **COLUMNS)
        oracle = WrittenOut(table, items, target, by)
        assert model.satisfied_ == oracle.holds(fixed)
        top, best = oracle.best(fair=False, whole=False), oracle.best(whole=False)
        missed += not model.satisfied_ and oracle.best(gap=1) is not None
        if model.satisfied_:
            lost = top - oracle.total(fixed) + 1e-9
            # The integer optimum is slow to find, so the linear bound serves where it is near.
            best = best if lost <= 1.05 * (top - best + 1e-9) else oracle.best(gap=1e-5)
            ratios.append(lost / (top - best + 1e-9))
    print(
        f"{len(ratios)} of 100 met, and {missed} missed that SciPy meets; loss over the least: "
        f"median {np.median(ratios):.3f}, worst {max(ratios):.3f}"
    )


def cost():
    """CPU seconds on a million rows, the least of three fits, with those spent on the cost."""
    table, items = marketplace(1_000_000)
    items = items.with_columns(size=pl.col("seller") % 4 // 3)
    table = table.with_columns(pl.col("score") - items["size"][table["item"]])
    is_pinned = pl.col("item") < ITEMS // LENGTH
    pinned = table.with_columns(score=pl.when(is_pinned).then(1e9).otherwise("score"))
    ratio, floor = {"min_impact": 0.9}, {"provider_floor": FLOOR}
    with_cost, spent = fitted.with_cost, []

    def clocked(*arguments, **keywords):
        start = time.process_time()
        result = with_cost(*arguments, **keywords)
        assert result.cost.lists
        spent.append(time.process_time() - start)
        return result

    fitted.with_cost = clocked
    for name, rows, target, parts in [
        ("a ratio", table, ratio, False),
        ("a ratio, with pinned rows", pinned, ratio, False),
        ("a floor", table, floor, False),
        ("a floor and a cap, with each part", table, floor | {"max_per_provider": 2}, True),
        ("a floor and a ratio, with each part", table, floor | ratio, True),
    ]:
        columns = {"provider": "seller"} if "provider_floor" in target else {}
        runs = []
        for _ in range(3):
            start = time.process_time()
            Reranker(k=K, **target).fit(
                rows, items=items, group="size", cost_of_parts=parts, **columns
            )
            runs.append((time.process_time() - start - spent[-1], spent[-1]))
        rest, of_cost = np.min(runs, axis=0)
        print(f"{name}: {rest:.2f} s, and {of_cost:.3f} s for the cost (+{of_cost / rest:.0%})")


if __name__ == "__main__":
    cases = {
        "floors": floors,
        "limit": limit,
        "growth": growth,
        "groups": groups,
        "loss": loss,
        "cost": cost,
    }
    if len(sys.argv) != 2 or sys.argv[1] not in cases:
        sys.exit(__doc__)
    print(describe_machine())
    warnings.simplefilter("ignore")
    cases[sys.argv[1]]()
