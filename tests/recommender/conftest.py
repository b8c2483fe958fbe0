import pytest
from recommender.shop import make_shop

from evenrank import BalancedSLIM


@pytest.fixture(scope="session")
def shop():
    return make_shop()


@pytest.fixture(scope="session", params=["users", "items"])
def model(request, shop):
    """A balanced model of each side. Tests must not change it."""
    ratings, people, goods = shop
    return BalancedSLIM(neighbors=request.param, l1=0.1, l2=5, tol=1e-6).fit(
        ratings, user_group=people["user", "team"], group=goods["item", "maker"]
    )


@pytest.fixture
def files(shop, tmp_path, monkeypatch):
    """A working folder that holds ratings.csv, people.csv and goods.csv."""
    for name, table in zip(["ratings", "people", "goods"], shop, strict=True):
        table.write_csv(tmp_path / f"{name}.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path
