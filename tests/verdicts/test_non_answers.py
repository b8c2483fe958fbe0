"""Plain non-answers are unknown, and a stray full stop makes no group, in every reader."""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from server.clients import client_of, live_service, order_of
from verdicts.record_groups import candidates, likes

from evenrank import BalancedSLIM, FairRanker, Reranker, audit, load, monitor
from evenrank.data.groups import encode_groups
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import DataWarning, InputError
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAVED = Path(__file__).parent / "saved_groups"
RECORDED = json.loads((SAVED / "recorded.json").read_text())
TYPED = candidates().with_columns(label=pl.col("score") > 0, week=pl.col("query") // 50)
CLEAN = TYPED.with_columns(pl.col("sex").replace({"Prefer not to say": None, "Female.": "Female"}))
KEEP = "except:prefer not to say"


@pytest.mark.parametrize(
    "value",
    [
        *["Prefer not to say", "PREFER_NOT_TO_ANSWER", "Declined to self-identify", "Declined"],
        *["I do not wish to answer.", "I don’t wish to disclose my gender", "I'd rather not say"],
        *["Decline To State", "Not specified", "Undisclosed", "(blank)", "Unknown", "No response"],
    ],
)
def test_a_plain_non_answer_is_unknown_unless_kept(value):
    assert value in UnknownValues()
    assert value not in UnknownValues([f"except:{value}"])
    assert value in UnknownValues([f"except:{value}", value])


@pytest.mark.parametrize("value", ["NA", "N.A.", "None", "?", ".", "Other/Unknown", "Undeclared"])
def test_what_may_be_a_group_stays_one_until_the_user_says(value):
    table = pl.DataFrame({"region": ["EU", value] * 50, "hired": [1, 1, 0, 0] * 25})
    with pytest.warns(DataWarning, match="counts as a group and looks like a non-answer"):
        assert audit(table, group="region", selected="hired").find("impact_ratio", value).n == 50
    with warnings.catch_warnings(action="error"):
        audit(table, group="region", selected="hired", unknown=f"except:{value}")


@pytest.mark.parametrize(
    "value", ["Prefer to self-describe", "I am not a veteran", "Not Hispanic", "Non-binary", "No"]
)
def test_an_answer_is_no_non_answer(value):
    assert value not in UnknownValues() and not UnknownValues().is_in_question(value)


def test_only_punctuation_at_the_end_is_ignored():
    distinct = ["A+", "A-", "A", "40+", "<40", "40", "4.0", "C", "C++", "C#", ".NET", "NET", "A?"]
    assert len(encode_groups(distinct).names) == len(distinct)
    merged = encode_groups(["woman", "woman", "woman.", "Woman ,", "woman;", "man"])
    assert merged.names == ("man", "woman") and merged.sizes.tolist() == [1, 5]


def test_an_audit_counts_them_as_unknown_and_a_segment_keeps_its_name():
    result = audit(TYPED, group="sex", k=3)
    assert result.findings == audit(CLEAN, group="sex", k=3).findings
    assert result.data["attributes"][0]["unknown"] == CLEAN["sex"].null_count()
    kept = audit(TYPED, group="sex", k=3, unknown=KEEP)
    assert kept.find("impact_ratio", "Prefer not to say").n == CLEAN["sex"].null_count()
    by_office = audit(CLEAN.with_columns(office=pl.lit("Unknown")), group="sex", k=3, by="office")
    assert "Unknown" in {finding.segment for finding in by_office.findings}


def test_side_tables_crossings_and_the_monitor_read_them_alike():
    def read(table):
        items = table.select("item", "sex", band=pl.col("item") % 2)
        given = {"group": ["sex", "band"], "items": items, "k": 3}
        lists = table.drop("sex")
        return audit(lists, **given).findings, monitor(lists, period="week", **given).to_dict()

    assert read(TYPED) == read(CLEAN)


def test_a_filing_lists_them_and_takes_none_for_its_reference():
    rows = {"sex": ["Female", "Male", "Decline to state"], "n": [400, 500, 60], "in": [80, 125, 30]}
    result = audit(pl.DataFrame(rows), group="sex", count="n", selected="in", layout="nyc-ll144")
    table = result.filing["tables"][0]
    assert [row["ratio"] for row in table["rows"]] == pytest.approx([0.2 / 0.25, 1])
    assert table["unknown"] == 60 and "'Decline to state'" in result.filing["notes"][0]


def test_naming_one_in_a_target_says_how_to_keep_it():
    model = Reranker(3, min_share={"Prefer not to say": 0.1})
    for start in (lambda: model.fit(TYPED, group="sex"), lambda: model.live(group="sex")):
        with pytest.raises(InputError, match="except:"):
            start()
    assert model.fit(TYPED, group="sex", unknown=KEEP).satisfied_


def test_a_re_ranker_and_its_file_read_them_as_blanks(tmp_path):
    clean = Reranker(3, min_impact=0.9).fit(CLEAN, group="sex")
    Reranker(3, min_impact=0.9).fit(TYPED, group="sex").save(tmp_path / "model")
    typed = load(tmp_path / "model")
    assert typed.checks_ == clean.checks_
    assert typed.transform(TYPED)["item"].equals(clean.transform(CLEAN)["item"])


def test_a_ranker_reads_them_as_blanks():
    def fitted(table, **given):
        return FairRanker().fit(
            table.select(x=pl.col("score") + np.sin(np.arange(len(table)))),
            table["label"],
            query=table["query"],
            group=table["sex"],
            **given,
        )

    assert fitted(TYPED).results_ == fitted(CLEAN).results_
    rates = fitted(TYPED, unknown=KEEP).results_["train"]["rates"]
    assert "Prefer not to say" in {rate["group"] for rate in rates}


def test_a_recommender_reads_them_as_blanks_unless_kept():
    def groups(model):
        return fitted_state(model).fitted.problem.user_groups

    model = BalancedSLIM(l1=0.1, l2=1).fit(likes(), user_group="sex")
    assert groups(model).totals().tolist() == [10, 10, 10]
    assert model.top_items(history=[1], group="Declined") == model.top_items(history=[1])
    kept = BalancedSLIM(l1=0.1, l2=1).fit(likes(), user_group="sex", unknown=KEEP)
    assert groups(kept).totals().tolist() == [0, 10, 10, 10]
    history, said = pl.DataFrame({"user": ["new"], "item": [1]}), "Prefer not to say"
    for each in (model, kept):
        batch = each.recommend(history=history, group={"new": said})
        single = each.top_items(history=[1], group=said)
        assert batch["score"].to_list() == pytest.approx(single.scores)


@pytest.mark.parametrize("is_live", [False, True])
def test_requests_are_read_alike(is_live, tmp_path):
    def orders(table, client):
        lists = table.head(480).partition_by("query")
        return [order_of(client, rows.select("sex", "score").to_dicts()) for rows in lists]

    model = Reranker(3, min_impact=0.9).fit(CLEAN, group="sex")
    if not is_live:
        assert orders(TYPED, client_of(model)) == orders(CLEAN, client_of(model))
        return
    answers = []
    for table in (TYPED, CLEAN):
        with live_service(model, tmp_path, settle=20) as (_, client):
            answers.append((orders(table, client), client.get("/checks").json()))
    assert answers[0] == answers[1]


def test_a_saved_re_ranker_keeps_the_groups_that_it_was_fitted_with():
    model = load(SAVED / "reranker.model")
    lists = TYPED.filter(~(pl.col("sex") == "Female.").any().over("query"))
    expected = [item for item in RECORDED["items"] if item in lists["item"]]
    assert model.satisfied_ and model.transform(lists)["item"].to_list() == expected
    with warnings.catch_warnings(record=True, action="always") as said:
        model.transform(TYPED)
    assert not [warning for warning in said if "no candidates" in str(warning.message)]
    assert fitted_state(model.live()).settings.fingerprint == RECORDED["live"]["target"]


def test_a_saved_recommender_keeps_its_groups():
    model = load(SAVED / "recommender.model")
    live = model.live()
    live.recommend()
    assert sum(check["n"] for check in live.checks_) == 2 * 30
    assert model.top_items(history=[1], group="Prefer not to say").items


def sizes_of(live):
    snapshot = fitted_state(live).snapshot()
    return dict(zip(snapshot.names["group"], snapshot.tables["groups"][0, 2], strict=True))


def test_saved_totals_merge_their_spellings_and_keep_their_groups():
    live = load(SAVED / "live.model")
    live.transform(TYPED)
    sizes = dict(CLEAN["sex"].fill_null("Prefer not to say").value_counts().rows())
    assert sizes_of(live) == {name: 2 * size for name, size in sizes.items()}


def test_a_store_with_such_groups_is_read_as_new_requests_are():
    live = Reranker(3, min_impact=0.9).live(group="sex")
    assert fitted_state(live).settings.fingerprint == RECORDED["live"]["target"]
    replica, store = Replica(fitted_state(live)), dict(RECORDED["live"]["totals"])
    replica.receive(store, has_changes=False)
    live.transform(TYPED)
    for key, amount in replica.changes().items():
        store[key] = store.get(key, 0) + amount
    replica.receive(store, has_changes=True)
    sizes = dict(CLEAN["sex"].drop_nulls().value_counts().rows())
    assert sizes_of(live) == {name: 2 * size for name, size in sizes.items()}
