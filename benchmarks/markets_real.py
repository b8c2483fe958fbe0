"""Train recommenders for market targets on real data: do the lists meet them, and at what NDCG?

    EVENRANK_DATA=... python benchmarks/markets_real.py [grocery] [movielens]

The lists are counted with plain Polars, so that no figure but NDCG comes from evenrank's metrics.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from common import data_folder, describe_machine, timed

DEPARTMENTS = ["GROCERY", "DRUG GM", "PRODUCE", "MEAT", "MEAT-PCKGD"]
SPLITS = {"grocery": ["--split", "user-time"]}


def evenrank(*arguments):
    """Run a command, and return its output. Exit status 3, a missed target, is a result here."""
    done = subprocess.run(
        [sys.executable, "-m", "evenrank", *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode not in (0, 3):
        sys.exit(done.stderr)
    return done.stdout


def worst_equity(lists, people, group, category, wanted):
    """In the worst `wanted` category, the lowest group's rows per user over the highest group's."""
    members = people.filter(pl.col("user").is_in(lists["user"].implode())).drop_nulls(group)
    counts = lists.join(members, on="user").group_by(group, category).len("rows")
    rates = (
        members.group_by(group)
        .len("users")
        .join(pl.DataFrame({category: wanted}), how="cross")
        .join(counts, on=[group, category], how="left")
        .select(category, rate=pl.col("rows").fill_null(0) / pl.col("users"))
    )
    ratios = rates.group_by(category).agg(pl.col("rate").min() / pl.col("rate").max())
    return ratios["rate"].fill_nan(0).min()


def grocery(_):
    """The flags for the data, the flags of each target, and a function that measures the lists."""
    folder = data_folder() / "grocery"
    goods = pl.read_csv(folder / "products.csv").rename({"product_id": "item"})
    people = pl.read_csv(folder / "households.csv").rename({"household_id": "user"})

    def count(lists):
        shown = lists.join(goods, on="item")
        makers = goods.group_by("manufacturer_id").len("items")
        makers = makers.join(shown["manufacturer_id"].value_counts(), "manufacturer_id", how="left")
        served = makers["count"].fill_null(0) / len(lists) / (makers["items"] / len(goods))
        return {
            "least of a fair share": served.min(),
            "makers below the floor": (served < 0.5).sum(),
            "worst department": worst_equity(shown, people, "income", "department", DEPARTMENTS),
        }

    data = [folder / "purchases.csv", "--user", "household_id", "--user-group", "income"]
    data += ["--users", folder / "households.csv", "--items", folder / "products.csv"]
    floor = ["--provider", "manufacturer_id", "--provider-floor", 0.5]
    equity = ["--category", "department", "--equity", 0.1]
    equity += [word for name in DEPARTMENTS for word in ("--only-category", name)]
    return data, {"floor": floor, "equity": equity, "both": floor + equity}, count


def movielens(scratch):
    """As `grocery`. The table of films, split into head and tail, is written to `scratch`."""
    folder = data_folder() / "ml-1m"

    def table(name, *columns):
        lines = (folder / name).read_text("latin-1").splitlines()
        rows = [line.split("::")[: len(columns)] for line in lines]
        return pl.DataFrame(rows, columns, orient="row").cast({columns[0]: pl.Int64})

    people = table("users.dat", "user", "gender")
    rated = table("ratings.dat", "user", "item").cast(pl.Int64).group_by("item").len()
    head = rated.sort("len", "item", descending=[True, False])["item"][: len(rated) // 5]
    part = pl.when(pl.col("item").is_in(head.implode())).then(pl.lit("head"))
    films = table("movies.dat", "item", "title", "genres")
    films = films.select("item", "genres", part=part.otherwise(pl.lit("tail")))
    films.write_csv(scratch / "films.csv")

    def count(lists):
        shown = lists.join(films, on="item").with_columns(worth=1 / (1 + pl.col("rank")).log(2))
        by_genre = shown.with_columns(pl.col("genres").str.split("|")).explode("genres")
        genres = films["genres"].str.split("|").explode().unique()
        return {
            "tail's exposure": shown.filter(part="tail")["worth"].sum() / shown["worth"].sum(),
            f"worst of {len(genres)} genres": worst_equity(
                by_genre, people, "gender", "genres", genres
            ),
        }

    data = [folder, "--items", scratch / "films.csv", "--user-group", "gender"]
    share = ["--group", "part", "--min-share", "tail=0.2", "--share-of", "exposure"]
    equity = ["--category", "genres", "--equity", 0.05]
    return data, {"share": share, "equity": equity, "both": share + equity}, count


def main(names):
    print(describe_machine())
    for case in [grocery, movielens]:
        if names and case.__name__ not in names:
            continue
        with tempfile.TemporaryDirectory() as made:
            model, lists = Path(made) / "model", Path(made) / "lists.csv"
            (data, targets, count), plain = case(Path(made)), None
            for name, flags in {"no target": [], **targets}.items():
                train = ["train", "recommender", *data, *flags, "-o", model]
                seconds, _ = timed(lambda line=train: evenrank(*line))
                print(f"{case.__name__}, {name}: trained in {seconds:.0f} s")
                # Lists of another length come from the offsets alone.
                for k in (9, 10):
                    evenrank("recommend", model, "-k", k, "-o", lists)
                    figures = count(top := pl.read_csv(lists)).items()
                    print(f"    top {k}:", ", ".join(f"{n} {v:.6g}" for n, v in figures))
                plain = top if not flags else plain
                kept = top.join(plain, on=["user", "item"])["user"].n_unique()
                print(f"    lists wholly replaced: {top['user'].n_unique() - kept}", flush=True)
                if flags:
                    print(
                        accuracy(data + flags + SPLITS.get(case.__name__, ["--folds", "5"])),
                        flush=True,
                    )


def accuracy(flags):
    result = json.loads(evenrank("evaluate", "recommender", *flags, "--json"))
    *_, model, tested = result["systems"]
    ndcg = next(finding for finding in tested["findings"] if finding["metric"] == "ndcg")
    return (
        f"    NDCG@10 {model['ndcg']:.5f} without the target and {tested['ndcg']:.5f} with it "
        f"({tested['ndcg'] / model['ndcg'] - 1:+.1%}; interval {ndcg['low']:.4f} to "
        f"{ndcg['high']:.4f}); fitted lists meet it: {tested['satisfied']}\n"
        f"    {result['verdict']}: {result['summary']}"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
