"""A re-ranker is fitted under `where` and `derive`, and then only derives."""

import json
from contextlib import nullcontext

import polars as pl
import pytest
from server.clients import client_of, live_service, order_of, service_of
from sql.tables import DERIVED, KEPT, applications, cleaned, derived

import evenrank
from evenrank import Reranker, Target
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
TABLE, NEW = applications(), applications(4, seed=1)
PLAIN = Target(k=3, min_impact=0.8, columns={"group": "band"})
TARGET = PLAIN.replace(where=KEPT, derive=DERIVED)


def models():
    return Reranker(target=TARGET).fit(TABLE), Reranker(target=PLAIN).fit(cleaned(TABLE))


def test_a_saved_model_derives_in_order_and_drops_no_candidate(tmp_path):
    chained = {"z": "age + 0", "band": "IF(z >= 40, '40+', 'under 40')", "a": "band"}
    target = PLAIN.replace(where=KEPT, derive={**chained, "score": DERIVED["score"]})
    Reranker(target=target).fit(TABLE).save(tmp_path / "model")
    assert Target.load(tmp_path / "model").roles.derive == target.roles.derive
    withdrawn = NEW.with_columns(status=pl.lit("Withdrawn"))
    chosen = evenrank.load(tmp_path / "model").transform(withdrawn)
    assert chosen["item"].equals(models()[1].transform(derived(NEW))["item"])
    assert chosen.drop("rank").join(withdrawn, on=NEW.columns).height == 12


def test_the_command_and_an_audit_of_its_output(cli, tmp_path):
    table, target, fixed, model = (tmp_path / name for name in ("t.csv", "t.toml", "f.csv", "m"))
    TABLE.write_csv(table)
    TARGET.save(target)
    out = cli("rerank", table, "--target", target, "-o", fixed, "--save", model, "--json")[1]
    left_out = json.loads(out)["expressions"]["left_out"]
    assert left_out["dropped"] == TABLE.height - cleaned(TABLE).height
    expected = Reranker(target=PLAIN).fit_transform(cleaned(TABLE))
    assert pl.read_csv(fixed, infer_schema=False)["item"].equals(expected["item"])
    assert cli("audit", fixed, "--target", target, "--pool", table, "--exact", "--strict")[0] == 0
    assert json.loads(cli("show", model, "--json").out)["expressions"]["derive"] == DERIVED
    cli("rerank", table, "--offsets", model, "-o", fixed)
    assert "Withdrawn" in pl.read_csv(fixed)["status"]


def test_live_refuses_a_condition_of_its_own_and_derives():
    with pytest.raises(InputError, match="where"):
        Reranker(target=PLAIN).live(where=KEPT)
    chosen = Reranker(target=TARGET).live(settle=2).transform(NEW)
    assert chosen["item"].equals(Reranker(target=PLAIN).live(2).transform(derived(NEW))["item"])


@pytest.mark.parametrize("is_live", [False, True])
def test_a_request_sends_the_source_or_the_derived_key(is_live, tmp_path):
    def served(model, name):
        (tmp_path / name).mkdir()
        if is_live:
            return live_service(model, tmp_path / name, settle=10)
        return nullcontext((None, client_of(model)))

    model, plain = models()
    with served(model, "a") as (_, client), served(plain, "b") as (_, reference):
        for at, rows in enumerate(NEW.partition_by("query")):
            ready = derived(rows).select("item", "band", "score")
            sent = ready.with_columns(rows["score"]) if at % 2 else rows
            assert order_of(client, sent.to_dicts()) == order_of(reference, ready.to_dicts())
        for row, words in [({}, "'band', or 'age'"), ({"age": "secret"}, "'band'")]:
            response = client.post("/rerank", json={"candidates": [{"score": 1.0, **row}]})
            assert response.status_code == 422
            assert words in response.text
            assert "secret" not in response.text


def test_a_live_server_recodes_its_table_of_items_once(tmp_path):
    items = pl.DataFrame({"item": ["a", "b"], "sex": ["F", "M"]})
    items.write_csv(tmp_path / "items.csv")
    swapped = {"sex": "IF(sex = 'F', 'M', 'F')"}
    target = Target(k=1, max_share={"F": 0.01}, derive=swapped, columns={"group": "sex"})
    target.save(tmp_path / "t.toml")
    files = {"target": tmp_path / "t.toml", "items": tmp_path / "items.csv"}
    rows = [{"item": "a", "score": 0.5}, {"item": "b", "score": 0.6}]
    with service_of(None, live=True, settle=1, **files) as (_, client):
        assert [order_of(client, rows) for _ in range(8)][-1] == [0]
