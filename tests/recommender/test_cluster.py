import json

import pytest

distributed = pytest.importorskip("distributed")


def test_the_commands_give_the_same_results_through_a_scheduler(cli, files):
    data = ["ratings.csv", "--users", "people.csv", "--items", "goods.csv", "--user-group", "team"]
    data += ["--category", "kind", "--equity", 0.2, "-k", 5]

    def results(*where):
        assert cli("train", "recommender", *data, "-o", "model", *where).status == 0
        evaluation = cli("evaluate", "recommender", *data, "--split", "time", "--json", *where)
        lists = cli("recommend", "model", "-k", 6, *where)
        return (files / "model").read_bytes(), json.loads(evaluation.out), lists.out

    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        assert results("--scheduler", cluster.scheduler_address) == results()
        assert cluster.scheduler.n_tasks > 0
