"""`serve --live --whole-pool` settles the doubt about short lists, and keeps the stored totals."""

from server.clients import hiring, impact_ratio, order_of, service_of


def test_it_settles_the_doubt_on_totals_that_were_counted_without_it(tmp_path):
    (tmp_path / "target.toml").write_text('k = 3\nmin_impact = 0.8\n[columns]\ngroup = "gender"\n')
    options = {"live": True, "target": tmp_path / "target.toml", "state": str(tmp_path / "state")}
    lists = [rows[: 3 if at % 5 else 10] for at, rows in enumerate(hiring(300, gap=0))]
    with service_of(None, **options) as (_, client):
        orders = [order_of(client, rows) for rows in lists]
        assert client.get("/checks").json()["checks"][0]["verdict"] == "inconclusive"
    with service_of(None, **options, whole_pool=True) as (service, client):
        service.reload()
        found = client.get("/checks").json()
    assert (found["satisfied"], found["requests"]) == (True, 300)
    assert found["checks"][0]["value"] == round(impact_ratio(lists, orders), 3)
