import polars as pl

from evenrank import BalancedSLIM, load


def test_every_manufacturer_gets_half_its_share_from_half_of_each_list(cli, real_data, tmp_path):
    folder, model = real_data / "grocery", tmp_path / "model"
    line = "--user household_id --neighbors users --provider manufacturer_id --provider-floor 0.5"
    tables = folder / "purchases.csv", "--items", folder / "products.csv"
    assert cli("train", "recommender", *tables, *line.split(), "-o", model).status == 0
    lists, goods = load(model).recommend(), pl.read_csv(tables[2], infer_schema=False)
    shown = lists.join(goods, left_on="item", right_on="product_id")["manufacturer_id"]
    makers = goods.group_by("manufacturer_id").len().join(shown.value_counts(), "manufacturer_id")
    assert (len(makers), len(lists)) == (2430, 10 * lists["user"].n_unique())
    assert (makers["count"] / len(lists) >= 0.5 * makers["len"] / len(goods)).all()
    plain = BalancedSLIM(neighbors="users").fit(tables[0], user="household_id").recommend()
    assert (
        lists.join(plain, on=["user", "item"], how="anti")["user"].value_counts()["count"].max()
        == 5
    )


def test_an_income_group_of_five_households_gets_its_part_of_a_rare_department(real_data):
    folder, model = real_data / "grocery", BalancedSLIM()
    households = {"users": folder / "households.csv", "user_group": "income"}
    model.fit(folder / "purchases.csv", user="household_id", **households)
    departments = ["GROCERY", "DRUG GM", "PRODUCE", "MEAT", "MEAT-PCKGD"]
    goods = {"items": folder / "products.csv", "category": "department"}
    equity = {"equity": 0.1, "only_categories": departments, **goods}
    assert model.meet(**equity).satisfied_
    # A floor puts the cheapest levels of those ratios out of reach.
    assert model.meet(**equity, provider_floor=0.5, provider="manufacturer_id").satisfied_
