"""A recommender whose likings are named by `favorable` is the one trained on 1 and 0."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from server.clients import client_of

from evenrank import BalancedSLIM, Target, evaluate, load
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
CODINGS = [("returned", 0, 1), ("outcome", "Kept", "Sent back"), ("rating", 2, 5)]


@pytest.fixture(scope="module")
def plain():
    rng = np.random.default_rng(3)
    users, items = np.nonzero(rng.random((60, 20)) < 0.5)
    liked = (users % 2 == items % 2) ^ (rng.random(len(users)) < 0.1)
    return pl.DataFrame({"user": users, "item": items, "rating": 1 * liked})


def coded(plain, name, good, bad):
    return plain.select(
        "user", "item", pl.col("rating").replace_strict({1: good, 0: bad}).alias(name)
    )


def slim():
    return BalancedSLIM(l1=0.1, l2=1)


@pytest.mark.parametrize(("name", "good", "bad"), CODINGS)
def test_a_saved_model_reads_histories_as_it_read_its_log(plain, name, good, bad, tmp_path):
    expected, log = slim().fit(plain), coded(plain, name, good, bad)
    slim().fit(log, rating=name, favorable=good).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert (model.weights_ != expected.weights_).nnz == 0
    lists = expected.recommend(history=plain.head(30), k=3)
    assert model.recommend(history=log.head(30), k=3).equals(lists)
    top = expected.top_items(history={0: 1, 1: 0}, k=3)
    assert model.top_items(history={0: good, 1: bad}, k=3) == top
    assert model.top_items(history={1: bad}, k=3) == expected.top_items(history={1: 0}, k=3)
    with pytest.raises(InputError, match="none of the values that the model was trained on"):
        model.top_items(history={0: "Perhaps"})


def test_a_model_of_words_takes_numbers_as_any_other(plain):
    model = slim().fit(coded(plain, *CODINGS[1]), favorable="kept")
    history = {0: 1, 1: 0}
    assert model.top_items(history=history) == slim().fit(plain).top_items(history=history)


def test_the_commands_take_it(plain, cli, tmp_path):
    coded(plain, *CODINGS[0]).write_csv(log := tmp_path / "log.csv")
    options = "--rating", "returned", "--favorable", 0, "--l1", 0.1, "--l2", 1
    trained = cli("train", "recommender", log, *options, "-o", tmp_path / "model")
    assert "The good rating is “0” in column “returned”." in " ".join(trained.out.split())
    assert "good rating is “0”" in " ".join(cli("show", tmp_path / "model").out.split())
    cli("recommend", tmp_path / "model", "--history", log, "-k", 2, "-o", tmp_path / "top.csv")
    expected = slim().fit(plain).recommend(history=plain, k=2)
    assert pl.read_csv(tmp_path / "top.csv")["item"].to_list() == expected["item"].to_list()
    evaluated = cli("evaluate", "recommender", log, *options, "--folds", 2)
    assert "good rating is “0”" in " ".join(evaluated.out.split())


def test_an_evaluation_reads_its_test_table_and_its_target_alike(plain):
    def ndcg(log, **keywords):
        is_test = np.arange(log.height) % 4 == 0
        result = evaluate(slim(), log.filter(~is_test), test=log.filter(is_test), **keywords)
        return [system["ndcg"] for system in result.to_dict()["systems"]]

    log = coded(plain, *CODINGS[0])
    assert ndcg(log, rating="returned", favorable=0) == ndcg(plain)
    target = Target(k=3, capacity=60)
    expected = ndcg(plain, target=target)
    assert ndcg(log, target=target.replace(rating="returned", favorable=0)) == expected
    assert ndcg(plain, target=target.replace(label="defaulted", favorable=0)) == expected


def test_a_target_that_comes_after_the_fit_has_to_agree_with_it(plain):
    target, log = Target(k=3, capacity=60, favorable=0), coded(plain, "rating", 0, 1)
    assert slim().fit(log, favorable=0).meet(target=target).satisfied_
    for favorable in (None, 1):
        with pytest.raises(InputError, match="was not trained so"):
            slim().fit(log, favorable=favorable).meet(target=target)
    assert slim().fit(plain).meet(target=target.replace(label="defaulted")).satisfied_


def test_a_server_reads_a_history_as_the_model_read_its_log(plain):
    client = client_of(slim().fit(coded(plain, *CODINGS[0]), rating="returned", favorable=0))
    answer = client.post("/recommend", json={"history": {"0": 0, "1": 1}, "k": 3}).json()
    assert answer["items"] == slim().fit(plain).top_items(history={0: 1, 1: 0}, k=3).items
    refusal = client.post("/recommend", json={"history": {"0": 5}})
    assert refusal.status_code == 422 and "trained on" in refusal.text


def test_refusals(plain):
    with pytest.raises(InputError, match="named like a bad outcome"):
        slim().fit(coded(plain, "is_spam", 0, 1), rating="is_spam")
    with pytest.raises(InputError, match="does not hold; its values are '0', '1'"):
        slim().fit(plain, favorable="Kept")
    with pytest.raises(InputError, match="cannot go with"):
        BalancedSLIM(min_rating=1).fit(plain, favorable=0)
    for unrated in (plain.drop("rating"), sparse.eye(3, format="csr")):
        with pytest.raises(InputError, match="none were found"):
            slim().fit(unrated, favorable=1)


def test_grades_named_like_a_bad_outcome_are_offered_a_turn_and_no_yes_or_no():
    user, item = np.indices((12, 6)).reshape(2, -1)
    log = pl.DataFrame({"user": user, "item": item, "risk": (user + item) % 5 + 1})
    with pytest.raises(InputError, match=r"derive=\{'good': '6 - risk'\}, rating='good'"):
        BalancedSLIM().fit(log, rating="risk")
