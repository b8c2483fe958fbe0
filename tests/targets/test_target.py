"""The public `Target`: its value, its file, and how keywords override it."""

import pickle
import tomllib

import pytest
from sklearn.base import clone
from targets.shop import CANDIDATES, ITEMS

from evenrank import Reranker, Target, load
from evenrank.errors import InputError
from evenrank.fairness.constraints import KINDS
from evenrank.fairness.policy import Policy
from evenrank.keywords import KEYWORDS

TEXT = """
k = 3
provider_floor = 0.3
equity = 0.1
only_categories = ["a"]
min_share = { small = 0.2 }
unknown = ["Declined"]

[columns]
provider = "seller"
group = "size"
user_group = "sex"
category = "kind"
"""
COLUMNS = {"provider": "seller", "group": "size", "user_group": "sex", "category": "kind"}
TARGET = Target(
    k=3,
    provider_floor=0.3,
    equity=0.1,
    only_categories="a",
    min_share={"small": 0.2},
    unknown="Declined",
    columns=COLUMNS,
)


@pytest.fixture
def loaded(tmp_path):
    def load_text(text, encoding="utf-8"):
        (tmp_path / "target.toml").write_bytes(text.encode(encoding))
        return Target.load(tmp_path / "target.toml")

    return load_text


def test_each_keyword_belongs_to_one_constraint_or_to_the_policy():
    owned = [name for part in (*KINDS, Policy) for name in part.__dataclass_fields__]
    assert sorted(name for name in owned if name in KEYWORDS) == sorted(KEYWORDS)


def test_a_file_gives_the_same_value_as_the_call(loaded):
    assert loaded(TEXT) == TARGET and hash(loaded(TEXT)) == hash(TARGET)
    assert loaded(TEXT) != TARGET.replace(equity=0.2)
    assert loaded(TEXT) != TARGET.replace(provider="maker")
    assert pickle.loads(pickle.dumps(TARGET)) == TARGET == eval(repr(TARGET))
    with pytest.raises(AttributeError):
        TARGET.k = 4


@pytest.mark.parametrize(
    "target",
    [
        TARGET,
        Target(capacity="stock", max_per_provider=2, columns={"item": "sku", "by": ["a", "b"]}),
        Target(max_share={'a "b"\n=c': 0.5, "007": 0.25}, share_of="exposure", whole_pool=True),
        Target(min_impact=0.8, checks="adjusted_impact_ratio", reference="Männer", cutoff=0.5),
        Target(constraint=["cross_group"], tolerance=0.01, propensity=[1, 0.5]),
    ],
    ids=str,
)
def test_a_saved_target_is_plain_toml_and_comes_back_equal(target, tmp_path):
    target.save(tmp_path / "saved.toml")
    assert tomllib.loads((tmp_path / "saved.toml").read_text()) == target.to_keywords()
    assert Target.load(tmp_path / "saved.toml") == target


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT.replace("\n", "\r\n"), "utf-8-sig"),
        (TEXT, "utf-16"),
        (TEXT.replace("provider_floor", "Provider-Floor").replace("columns", "Columns"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it(loaded, text, encoding):
    assert loaded(text, encoding) == TARGET


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("provider_flor = 0.3", "no key 'provider_flor'; did you mean 'provider_floor'"),
        ("[columns]\nseller = 'x'", "no key 'seller'"),
        (TEXT + "min_impact = 0.8", r"min_impact is no role, and belongs above \[columns\]"),
        ("provider = 'seller'", r"provider names a column, so it belongs under \[columns\]"),
        ("columns = 'a,b'", "columns takes a column for each role"),
        ("equity = 0.1\nEquity = 0.2", "equity is given twice"),
        ("equity = true", "equity cannot be true"),
        ("equity = '10%'", "equity must be a finite number"),
        ("equity = 0,1", "valid TOML: .*line 1"),
        ("min_impact = 80", "from 0 to 1"),
        ("min_impact = 0.8\nwhole_pool = 'false'", "true or false"),
        ("min_share = { small = true }", "min_share must be a finite number"),
        ("only_categories = ['a']", "only_categories= goes with equity="),
        ("equity = 0.1\nonly_categories = { a = 1 }", "only_categories= takes"),
        ("constraint = 'cross_group'", "constraint= goes with tolerance="),
        ("checks = ['equity']", "equity needs equity="),
        ("capacity = '20'\n[columns]\ncapacity = 'x'", "belongs above"),
        ("a = " + "[" * 5000, "valid TOML"),
        ("#" * 2**20 + "\n", "the limit is"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(loaded, text, message):
    with pytest.raises(InputError, match=rf"target\.toml: .*{message}"):
        loaded(text)


def test_an_unknown_keyword_is_a_type_error():
    for call in (Target, Reranker):
        with pytest.raises(TypeError, match="unexpected keyword argument 'categories'"):
            call(equity=0.1, categories=["a"])
    with pytest.raises(TypeError, match=r"fit\(\) got an unexpected keyword argument 'groups'"):
        Reranker(min_impact=0.8).fit(CANDIDATES, groups="size")


def test_removing_a_threshold_removes_what_qualifies_it():
    assert "only_categories" not in TARGET.replace(equity=None).to_keywords()
    assert Target(capacity="stock").replace(capacity=5).roles.capacity is None


def test_a_keyword_overrides_the_target_and_leaves_the_rest():
    model = clone(Reranker(k=2, target=TARGET, provider_floor=0.5))
    model.fit(CANDIDATES.rename({"sex": "gender"}), items=ITEMS, user_group="gender")
    assert model.target_ == TARGET.replace(k=2, provider_floor=0.5, user_group="gender")
    assert model.target == TARGET


def test_a_saved_model_is_a_target(tmp_path):
    target = TARGET.replace(label="label", reference="large")
    model = Reranker(target=target).fit(CANDIDATES, items=ITEMS)
    model.save(tmp_path / "model")
    assert Target.load(tmp_path / "model") == load(tmp_path / "model").target_ == target
    again = Reranker(target=tmp_path / "model").fit(CANDIDATES, items=ITEMS)
    assert again.offsets_ == model.offsets_


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"min_impact": 0.8}, "takes a Target or the path of one, not a dict"),
        (Target(min_impact=0.8, checks="scoring_impact_ratio"), "cannot hold scoring_impact_ratio"),
        (Target(min_impact=0.8, columns={"selected": "hired"}), "is about decisions"),
        (Target(min_impact=0.8, cutoff=0.5), "is about decisions"),
    ],
    ids=str,
)
def test_a_reranker_refuses_a_target_that_an_audit_would_read_otherwise(target, message):
    with pytest.raises(InputError, match=message):
        Reranker(target=target)


def test_a_reranker_with_no_constraint_is_only_for_a_sweep():
    reranker = Reranker(target=Target())
    for use in (lambda: reranker.fit("no such file.csv"), reranker.live):
        with pytest.raises(InputError, match="state a target: min_impact="):
            use()


def test_a_target_cannot_be_changed_through_its_keywords():
    TARGET.to_keywords()["min_share"]["small"] = 0.9
    assert TARGET.to_keywords()["min_share"] == {"small": 0.2}
