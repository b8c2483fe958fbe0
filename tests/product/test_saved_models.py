"""Model files of each format version must open, and answer as they did, in every later release.

Never rewrite a file under saved_models. Running this file adds those that the current format lacks.
"""

import contextlib
import copy
import json
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from mutations import mutate

from evenrank import BalancedSLIM, FairRanker, FairRegressor, Reranker, Target, load
from evenrank.errors import InputError
from evenrank.storage import file
from evenrank.storage.file import FORMAT_VERSION, read_model, save_model

FOLDER = Path(__file__).with_name("saved_models")
MODELS = sorted(FOLDER.glob("*/*.model"))
ON_TOO_FEW_PAIRS = [FOLDER / "v5" / "ranker-linear.model"]  # Its figures earn no pass.
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda p: f"{p.parent.name}-{p.stem}")
pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def answers(model, table):
    assert isinstance(model.checks_, list) and repr(model)
    if isinstance(model, BalancedSLIM):
        lists = [model.recommend(k=3), model.recommend(k=3, history=["i1", "i2"])]
        model.neighborhoods()
        return {
            name: [value for part in lists for value in part[name]] for name in ("item", "score")
        }
    if isinstance(model, Reranker):
        return {"item": model.transform(table)["item"].to_list()}
    if model.kind == "live reranker":
        return {"item": copy.deepcopy(model).transform(table)["item"].to_list()}
    return {"score": model.predict(table, query=table["user"]).tolist()}


def verdicts(model):
    return [[check["metric"], check["verdict"], check["note"]] for check in model.checks_]


def test_the_current_format_has_a_file_of_each_kind():
    kinds = {read_model(path).kind for path in (FOLDER / f"v{FORMAT_VERSION}").glob("*.model")}
    assert kinds == {"recommender", "ranker", "regressor", "reranker", "live reranker"}


@each_model
def test_a_released_file_answers_as_it_did(path, tmp_path):
    table = pl.read_csv(path.with_name("table.csv"))
    expected = json.loads(path.with_suffix(".json").read_text())
    load(path).save(tmp_path / "again")
    for model in (load(path), load(tmp_path / "again")):
        found = answers(model, table)
        if path in ON_TOO_FEW_PAIRS:
            [(_, verdict, note)] = verdicts(model)
            assert verdict == "inconclusive" and "pairs are too few" in note
        elif "verdicts" in expected:  # They are recorded from format 5 on.
            assert verdicts(model) == expected["verdicts"]
        assert found.get("item") == expected.get("item")
        assert found.get("score", []) == pytest.approx(expected.get("score", []), abs=1e-3)


@each_model
def test_damaged_bytes_give_the_same_model_or_a_clear_error(path, tmp_path):
    for content in mutate(path.read_bytes(), 100):
        (tmp_path / "damaged").write_bytes(content)
        with contextlib.suppress(InputError):
            assert read_model(tmp_path / "damaged").fields == read_model(path).fields
            load(tmp_path / "damaged")


def damage_field(fields, rng):
    name = rng.choice(sorted(fields))
    inner = fields[name]
    if isinstance(inner, list) and inner:
        inner = rng.choice(inner)
    if isinstance(inner, dict) and inner and rng.random() < 0.8:
        damage_field(inner, rng)
    else:
        odd = [None, -1, 0, 2**70, 1e300, float("nan"), "x", [], ["x"], [[1]], {}, {"x": 1}, True]
        fields[name] = rng.choice(odd)


def damage_array(arrays, rng):
    name = rng.choice(sorted(arrays))
    array = arrays[name]
    if array.size and rng.random() < 0.7:
        with np.errstate(all="ignore"):
            odd = np.array(rng.choice([-1, -2, 0, 1, 200, 2**31 - 1, 1e38, np.nan]))
            array.flat[rng.randrange(array.size)] = odd.astype(array.dtype)
    else:
        arrays[name] = rng.choice([array[1:], array[:0], array.ravel(), array.astype(np.int8)])


@each_model
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damage_behind_a_valid_checksum_gives_an_answer_or_a_clear_error(
    path, tmp_path, monkeypatch
):
    """The damage is done in the file's own format, so that it passes through the migrations."""
    table, rng, refused = pl.read_csv(path.with_name("table.csv")), random.Random(0), 0
    version, written = file._read_container(path)
    monkeypatch.setattr(file, "FORMAT_VERSION", version)
    for attempt in range(200):
        stored = copy.deepcopy(written)
        if attempt % 2:
            damage_field(stored.fields, rng)
        else:
            damage_array(stored.arrays, rng)
        save_model(tmp_path / "damaged", stored.kind, stored.fields, stored.arrays)
        try:
            answers(load(tmp_path / "damaged"), table)
        except InputError:
            refused += 1
    assert refused > 50


def write_current_format():
    folder = FOLDER / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(12), 8)
    item = np.concatenate([rng.choice(20, 8, replace=False) for _ in range(12)])
    skill = rng.normal(item % 2).round(2)
    table = pl.DataFrame(
        {
            "user": user,
            "item": [f"i{code}" for code in item],
            "rating": rng.integers(1, 6, len(user)),
            "gender": np.where(user % 2, "F", "M"),
            "size": np.where(item % 2, "large", "small"),
            "kind": np.array(["a", "b", "a|b"])[item % 3],
            "seller": [f"s{code % 5}" for code in item],
            "region": np.where(user < 6, "north", "south"),
            "skill": pl.Series(skill).scatter([3, 40], None),
            "score": skill,
            "label": (skill - item % 2 + rng.normal(size=len(user)) > 0).astype(int),
        }
    )
    if not (folder / "table.csv").exists():
        table.write_csv(folder / "table.csv")
    rows = {"X": table["skill", "kind"], "query": user, "group": table["size"]}
    kinds = table["item", "kind"].unique()
    models = {
        "recommender-users": BalancedSLIM(l1=0.1, l2=1)
        .fit(table, user_group="gender")
        .meet(k=3, equity=0.1, category=kinds),
        "recommender-items": BalancedSLIM(l1=0.1, l2=1, use_ratings=True).fit(table, group="size"),
        "ranker-linear": FairRanker(mixture=True).fit(y=table["label"], **rows),
        "ranker-trees": FairRanker(model="trees", n_rounds=5, tolerance=0.5).fit(
            y=table["label"], **rows
        ),
        "regressor": FairRegressor(tolerance=0.3).fit(y=table["score"], **rows),
        "reranker": Reranker(k=3, min_impact=0.9, equity=0.1).fit(
            table, group="size", user_group="gender", category="kind"
        ),
    }
    market = {"k": 3, "provider_floor": 0.6, "capacity": 3, "max_per_provider": 2}
    market |= {"min_share": {"small": 0.4}, "share_of": "exposure"}
    columns = {"group": "size", "provider": "seller", "by": "region"}
    sides = {
        "items": table["item", "size", "seller"].unique(),
        "users": table["user", "region"].unique(),
    }
    models["reranker-market"] = Reranker(**market).fit(table, **columns)
    models["recommender-market"] = (
        BalancedSLIM(l1=0.1, l2=1).fit(table).meet(**market, **columns, **sides)
    )
    models["recommender-relative"] = (
        BalancedSLIM(l1=0.1, l2=1)
        .fit(table)
        .meet(k=4, provider_floor=0.9, max_changed=1, provider="seller", items=sides["items"])
    )
    models["live"] = Reranker(**market | {"capacity": 6}, equity=0.3).live(
        window=10, user_group="gender", category="kind", **columns
    )
    models["live"].transform(table)
    models["live-ratios"] = Reranker(k=3, min_impact=0.8, min_exposure=0.7).live(
        settle=5, group="size", by="region"
    )
    models["live-ratios"].transform(table)
    models["live-stock"] = Reranker(k=3, provider_floor=0.5, capacity=4).live(
        settle=5, capacity_every=7, **columns
    )
    models["live-stock"].transform(table.head(48))
    changed = table["item"].unique(maintain_order=True)
    restocked = pl.DataFrame({"item": changed[:2], "capacity": [9, 0]})
    models["live-stock"].update(items=restocked, remove=changed[2:4])
    models["live-stock"].transform(table.tail(48))
    models["reranker-floor"] = Reranker(k=3, provider_floor=0.5).fit(table, **columns)
    rare = table.with_columns(table["size"].clone().scatter([0], "rare"))
    models["ranker-impact"] = FairRanker(
        min_impact=0.8, k=3, min_group_share=0.02, confidence=0.9, monotone={"skill": 1}
    ).fit(y=table["label"], **rows | {"group": rare["size"]})
    models["recommender-recent"] = BalancedSLIM(
        l1=0.1, l2=1, half_life=20, damp=True, repeats=True
    ).fit(table.with_columns(time=1_700_000_000 + 86_400 * rng.permutation(96)))
    models["ranker-clicks"] = FairRanker(tolerance=0.3).fit(
        y=table["label"], position=np.arange(96) % 8 + 1, propensity=np.linspace(1, 0.7, 8), **rows
    )
    models["reranker-certified"] = Reranker(
        k=3, min_impact=0.8, min_group_share=0.02, confidence=0.9
    ).fit(rare, group="size", unknown="declined")
    models["reranker-doubted"] = Reranker(k=8, min_impact=0.8).fit(table, group="size", by="region")
    stated = Target(k=3, constraint="marginal", tolerance=0.3, columns={"group": "size"})
    models["ranker-target"] = FairRanker(target=stated).fit(y=table["label"], **rows)
    models["ranker-unconstrained"] = FairRanker(constraint=None).fit(y=table["label"], **rows)
    for name, model in models.items():
        if (folder / f"{name}.model").exists():
            continue
        model.save(folder / f"{name}.model")
        expected = answers(model, table) | {"verdicts": verdicts(model)}
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_current_format()
