"""No job passes a cap that chosen rows of unknown provider could break."""

import polars as pl
import pytest

from evenrank import BalancedSLIM, Reranker, Target, audit, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

K = 4
# The providers of the items, best first, with a cap and whether it is sure to hold in the top 4.
CASES = [
    (["a", "b", "c", "d", "e", "f"], 1, True),
    (["a", "b", "c", "d", None, None], 1, True),
    (["a", "b", "c", None, "e", "f"], 1, False),
    (["a", "b", "c", None, "e", "f"], 2, True),
    (["a", "a", "c", None, "e", "f"], 2, False),
    (["a", "b", None, None, "e", "f"], 2, False),
    (["a", None, None, None, "e", "f"], 4, True),
]
cases = pytest.mark.parametrize(("providers", "cap", "is_sure"), CASES)


def one_list(providers):
    return pl.DataFrame(
        {
            "query": "q",
            "item": list("uvwxyz"),
            "score": [6.0, 5.0, 4.0, 3.0, 2.0, 1.0],
            "shop": providers,
        }
    )


def assert_verdict(checks, is_sure):
    (check,) = [check for check in checks if check["metric"] == "rows_per_provider"]
    assert check["verdict"] == ("pass" if is_sure else "inconclusive")
    assert ("unknown provider" in str(check)) != is_sure


@cases
def test_an_audit_with_or_without_a_target(providers, cap, is_sure):
    keywords = {"k": K, "max_per_provider": cap}
    for given in (keywords, {"target": Target(**keywords)}):
        findings = audit(one_list(providers), provider="shop", **given).findings
        assert_verdict([finding.to_dict() for finding in findings], is_sure)


@cases
def test_a_reranker_and_its_saved_file(providers, cap, is_sure, tmp_path):
    model = Reranker(k=K, max_per_provider=cap).fit(one_list(providers), provider="shop")
    model.save(tmp_path / "model")
    for fitted in (model, load(tmp_path / "model")):
        assert fitted.satisfied_ == is_sure
        assert_verdict(fitted.checks_, is_sure)


@cases
@pytest.mark.parametrize("window", [None, 100])
def test_a_live_reranker(providers, cap, is_sure, window):
    live = Reranker(k=K, max_per_provider=cap).live(settle=1, window=window, provider="shop")
    live.transform(one_list(providers))
    assert live.satisfied_ == is_sure
    assert_verdict(live.checks_, is_sure)


@pytest.mark.parametrize("is_sure", [True, False])
def test_a_recommender(is_sure):
    history = pl.DataFrame({"user": list("aabbccdd"), "item": list("uvvwwxxu")})
    shops = ["s", "t", "r", "p" if is_sure else None]
    items = pl.DataFrame({"item": list("uvwx"), "shop": shops})
    model = BalancedSLIM().fit(history)
    model.meet(k=2, max_per_provider=1, provider="shop", items=items)
    assert model.satisfied_ == is_sure
    assert_verdict(model.checks_, is_sure)
