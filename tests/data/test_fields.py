"""Dotted names for the fields of records. Each job must give what it gives for the flat table."""

import json

import numpy as np
import polars as pl
import pytest

from evenrank import BalancedSLIM, FairRanker, Reranker, Target, audit, evaluate, load, monitor
from evenrank.data.readers.tables import read_table
from evenrank.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

LISTS, LENGTH, ITEMS = 40, 6, 30


def flat_lists():
    rng = np.random.default_rng(0)
    items = np.concatenate([rng.permutation(ITEMS)[:LENGTH] for _ in range(LISTS)])
    lists = np.repeat(np.arange(LISTS), LENGTH)
    skill = rng.normal(size=len(items)).round(4)
    return pl.DataFrame(
        {
            "search": lists,
            "week": lists // 10,
            "tier": np.where(lists % 2, "paid", "free"),
            "sku": [f"s{item}" for item in items],
            "size": np.where(items % 3, "big", "small"),
            "shop": [f"shop{item % 5}" for item in items],
            "skill": skill,
            "fit": skill + (items % 3 > 0),
            "bought": (skill + rng.normal(size=len(items)) > 0).astype(int),
        }
    )


FLAT = flat_lists()
NESTED = FLAT.select(
    request=pl.struct("search", "week", visitor=pl.struct("tier")),
    hit=pl.struct("sku", "skill", "fit", "bought", seller=pl.struct("size", "shop")),
)
DOTTED = {
    **{name: f"request.{name}" for name in ("search", "week")},
    **{name: f"hit.{name}" for name in ("sku", "skill", "fit", "bought")},
    **{name: f"hit.seller.{name}" for name in ("size", "shop")},
    "tier": "request.visitor.tier",
}
ROLES = {"query": "search", "item": "sku", "score": "fit", "group": "size"}
FLAT_ITEMS = FLAT.select("sku", "size", "shop").unique(maintain_order=True)
NESTED_ITEMS = FLAT_ITEMS.select("sku", seller=pl.struct("size", "shop"))


def dotted(roles):
    return {role: DOTTED[name] for role, name in roles.items()}


def flags(roles):
    return [part for role, name in roles.items() for part in (f"--{role.replace('_', '-')}", name)]


def values(result):
    found = result.to_frame()["value"].to_list()
    assert found
    return pytest.approx(found, nan_ok=True)


def save(path, records):
    path.write_text("\n".join(map(json.dumps, records)))
    return path


@pytest.fixture(params=["polars", "pandas", "jsonl", "parquet"])
def nested(request, tmp_path):
    path = tmp_path / f"events.{request.param}"
    if request.param == "parquet":
        NESTED.write_parquet(path)
        return path
    if request.param == "jsonl":
        return save(path, NESTED.to_dicts())
    return NESTED if request.param == "polars" else NESTED.to_pandas()


def test_an_audit_reads_every_role_from_fields(nested):
    roles = {**ROLES, "label": "bought", "user_group": "tier", "provider": "shop", "by": "week"}
    expected = values(audit(FLAT, k=2, **roles))
    assert audit(nested, k=2, **dotted(roles)).to_frame()["value"].to_list() == expected


def test_the_other_tables_of_an_audit_have_fields_too():
    roles = {**ROLES, "label": "bought"}
    top = (FLAT["fit"] > 0).to_numpy()
    flat = audit(FLAT.filter(top), k=2, pool=FLAT, baseline=FLAT, **roles)
    result = audit(NESTED.filter(top), k=2, pool=NESTED, baseline=NESTED, **dotted(roles))
    assert result.to_frame()["value"].to_list() == values(flat)


def test_the_monitor_reads_fields():
    roles = {**ROLES, "period": "week", "by": "tier"}
    result = monitor(NESTED, k=2, **dotted(roles))
    assert result.to_frame()["value"].to_list() == values(monitor(FLAT, k=2, **roles))


def test_a_side_table_has_fields_and_is_keyed_by_the_last_part_of_the_name():
    lists = FLAT.select("search", "fit", hit=pl.struct("sku"))
    roles = {"query": "search", "score": "fit", "item": "hit.sku"}
    result = audit(
        lists, k=2, items=NESTED_ITEMS, group="seller.size", provider="Seller.Shop", **roles
    )
    flat = audit(FLAT, k=2, provider="shop", **ROLES)
    assert result.to_frame()["value"].to_list() == values(flat)


def test_reranked_rows_have_the_columns_that_came_in(nested):
    expected = Reranker(k=2, min_impact=0.8).fit_transform(FLAT, **ROLES)
    chosen = Reranker(k=2, min_impact=0.8).fit_transform(nested, **dotted(ROLES))
    assert list(chosen.columns) == ["request", "hit", "rank"]
    assert [hit["sku"] for hit in chosen["hit"]] == expected["sku"].to_list()


def test_a_saved_reranker_and_its_live_form_keep_the_dotted_names(tmp_path):
    Reranker(k=2, min_impact=0.8).fit(NESTED, **dotted(ROLES)).save(tmp_path / "model")
    flat, model = Reranker(k=2, min_impact=0.8).fit(FLAT, **ROLES), load(tmp_path / "model")
    for ours, theirs in (
        (model.transform(NESTED), flat.transform(FLAT)),
        (model.live().transform(NESTED[:LENGTH]), flat.live().transform(FLAT[:LENGTH])),
    ):
        assert ours.columns == ["request", "hit", "rank"]
        assert ours["hit"].struct["sku"].equals(theirs["sku"])


def test_a_ranker_learns_from_the_fields_that_are_named(cli, tmp_path):
    roles = {"query": "search", "label": "bought", "group": "size", "features": "skill"}
    scored = {}
    for name, table, named in (("flat", FLAT, roles), ("nested", NESTED, dotted(roles))):
        path, model = save(tmp_path / f"{name}.jsonl", table.to_dicts()), tmp_path / name
        cli("train", "ranker", path, *flags(named), "--tolerance", 0.2, "-o", model)
        cli("score", model, path, "-o", tmp_path / "scored.parquet")
        scored[name] = pl.read_parquet(tmp_path / "scored.parquet")
    assert scored["nested"].columns == ["request", "hit", "score"]
    expected = pytest.approx(scored["flat"]["score"].to_list())
    assert scored["nested"]["score"].to_list() == expected
    assert load(tmp_path / "nested").predict(NESTED.to_pandas()).tolist() == expected


@pytest.mark.parametrize("y", ["hit.bought", FLAT["bought"]], ids=["named", "values"])
def test_no_field_is_a_feature_by_default(y):
    table = NESTED.with_columns(years=FLAT["skill"])
    with pytest.warns(DataWarning, match="left out of the features: .*'hit.fit'"):
        model = FairRanker(tolerance=0.2).fit(
            table, y, query="request.search", group="hit.seller.size"
        )
    assert model.feature_names_in_.tolist() == ["years"]


@pytest.mark.parametrize("table", [NESTED, NESTED.to_pandas()], ids=["polars", "pandas"])
def test_a_target_names_fields_beside_labels_that_are_values(table):
    columns = {**dotted({"query": "search", "group": "size"}), "features": ["hit.skill"]}
    target = Target(constraint="cross_group", tolerance=0.2, columns=columns)
    model = FairRanker(target=target).fit(table, FLAT["bought"].to_numpy())
    assert model.feature_names_in_.tolist() == ["hit.skill"]


def test_a_recommender_reads_fields_of_its_log_and_its_side_tables():
    roles = {"user": "search", "item": "sku", "user_group": "tier"}
    roles |= {"timestamp": "week", "rating": "bought"}
    target = {"k": 2, "provider_floor": 0.3}
    flat = BalancedSLIM(l1=0.1, l2=1).fit(FLAT, **roles)
    flat.meet(items=FLAT_ITEMS, provider="shop", **target)
    model = BalancedSLIM(l1=0.1, l2=1).fit(NESTED, **dotted(roles))
    model.meet(items=NESTED_ITEMS, provider="seller.shop", **target)
    assert model.recommend().rows() == flat.recommend().rows()


def test_a_recommender_is_evaluated_on_fields():
    roles = {"user": "search", "item": "sku", "user_group": "tier", "provider": "shop"}
    roles |= {"timestamp": "week", "rating": "bought"}
    flat = evaluate(BalancedSLIM(l1=0.1, l2=1), FLAT, k=2, **roles)
    result = evaluate(BalancedSLIM(l1=0.1, l2=1), NESTED, k=2, **dotted(roles))
    ours, theirs = ([row["value"] for row in each.to_dict()["findings"]] for each in (result, flat))
    assert ours and ours == theirs


@pytest.mark.parametrize("role", ["group", "score", "query"])
def test_a_missing_column_is_answered_with_the_dotted_names(role):
    with pytest.raises(InputError, match=r"no column 'hit.sise'.*'hit.seller.size'"):
        audit(NESTED, k=2, **{**dotted(ROLES), role: "hit.sise"})


def test_nothing_is_guessed_from_fields():
    table = FLAT.select(query="search", size="size", model=pl.struct(score="fit"))
    with pytest.raises(InputError, match=r"found no score or rank column .*'model.score'"):
        audit(table, k=2, group="size")


@pytest.mark.parametrize("name", ["query", "user", "item", "score"])
def test_records_under_a_usual_name_are_refused_with_their_fields(name):
    table = FLAT.select(query="search", score="fit", size="size")
    table = table.with_columns(FLAT.select(pl.struct(id="search").alias(name)))
    with pytest.raises(InputError, match=f"column '{name}' holds records.*'{name}.id'"):
        audit(table, k=2, group="size")


def test_records_that_only_describe_users_and_items_stand_in_no_role():
    table = FLAT.select(
        query="search", item_id="sku", score="fit", user=pl.struct("tier"), item=pl.struct("size")
    )
    result = audit(table, k=2, group="item.size", user_group="user.tier")
    flat = audit(FLAT, k=2, user_group="tier", **ROLES)
    assert result.to_frame()["value"].to_list() == values(flat)


def test_an_exact_name_comes_first_and_then_a_column():
    table = pl.DataFrame({"a": [{"b": 1, "c": 2}], "a_b": [3], "a.c": [4]})
    assert read_table(table, fields=["a.b"])["a.b"].to_list() == [1]
    assert read_table(table, fields=["A.B", "a.c"]).equals(table)


def test_fields_may_be_absent_mixed_or_inside_lists(tmp_path):
    records = [
        {"n": 1, "a": {"id": 7, "big": 2**70, "tags": [{"name": "x"}, {"name": 5}]}},
        {"n": 2, "a": {"id": "007", "tags": []}},
        {"n": 3, "a": None},
        {"n": 4},
    ]
    table = read_table(save(tmp_path / "a.jsonl", records), fields=["a.id", "a.big", "a.tags.name"])
    assert table["a.id"].to_list() == ["7", "007", None, None]
    assert table["a.big"].to_list() == [str(2**70), None, None, None]
    assert table["a.tags.name"].to_list() == [["x", "5"], [], None, None]


BY_LIST = FLAT.sort("search", -pl.col("fit")).group_by("search", maintain_order=True)
RECORDS = pl.struct(doc_id="sku", score="fit")


@pytest.mark.parametrize(
    ("table", "roles"),
    [
        (BY_LIST.agg(ranking="sku"), {"item": "ranking"}),
        (BY_LIST.agg(docs=RECORDS.reverse()), {"item": "docs"}),
        (BY_LIST.agg(docs=pl.struct(id="sku")), {"item": "docs"}),
        (BY_LIST.agg(docs=pl.struct("sku", "skill")), {"item": "docs.sku", "rank": "list_order"}),
        (BY_LIST.agg(docs=RECORDS.reverse()), {"item": "docs", "score": "docs.score"}),
        (
            BY_LIST.agg(hits=RECORDS.reverse()).select("search", reply=pl.struct("hits")),
            {"item": "reply.hits.doc_id", "score": "reply.hits.score"},
        ),
        (
            BY_LIST.agg(hits=RECORDS.reverse()).select("search", reply=pl.struct("hits")),
            {"item": "reply.hits"},
        ),
        (
            BY_LIST.agg("sku", "fit").select("search", reply=pl.struct("sku", "fit")),
            {"item": "reply.sku", "score": "reply.fit"},
        ),
    ],
)
def test_lists_of_items_and_of_records(table, roles):
    roles = {"query": "search", "group": "size", "items": FLAT_ITEMS.rename({"sku": "id"}), **roles}
    expected = audit(FLAT, k=2, **ROLES).find("impact_ratio", "small").value
    assert audit(table, k=2, **roles).find("impact_ratio", "small").value == expected
    # What the re-ranker writes is read again under the same names.
    chosen = Reranker(k=2, min_impact=0.8).fit_transform(table, **roles)
    result = audit(chosen, k=2, pool=table, **{**roles, "score": None, "rank": "rank"})
    assert result.find("impact_ratio", "small").value >= 0.8


def test_the_order_of_a_list_is_no_rank_beside_a_score_in_its_records():
    table = BY_LIST.agg(docs=pl.struct("sku", "size", score="fit"))
    with pytest.raises(InputError, match=r"found no score or rank column .*'docs.score'"):
        audit(table, k=2, query="search", item="docs.sku", group="docs.size")


def test_records_with_no_plain_id_are_refused_with_their_fields():
    table = BY_LIST.agg(docs=pl.struct("sku", "size"))
    with pytest.raises(InputError, match=r"name their field of ids with item=: 'docs.sku'"):
        audit(table, k=2, query="search", item="docs", group="size")


def test_lists_of_text_come_whole_from_a_parquet_file(tmp_path):
    table = pl.DataFrame({"tags": [["a", "b" * 20], None, []], "deep": [[["c"]], [None], None]})
    table.write_parquet(tmp_path / "tags.parquet", row_group_size=2)
    assert read_table(tmp_path / "tags.parquet").rows() == table.rows()
