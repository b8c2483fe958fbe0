import json

from cluster import loopback_cluster


def test_the_commands_give_the_same_results_through_a_scheduler(cli, files):
    data = ["ratings.csv", "--users", "people.csv", "--items", "goods.csv", "--user-group", "team"]
    data += ["--category", "kind", "--equity", 0.2, "-k", 5]
    data += ["--provider", "item", "--provider-floor", 0.5, "--pool", 8]

    def results(*where):
        assert cli("train", "recommender", *data, "-o", "model", *where).status == 0
        evaluation = cli("evaluate", "recommender", *data, "--split", "time", "--json", *where)
        lists = cli("recommend", "model", "-k", 6, *where)
        return (files / "model").read_bytes(), json.loads(evaluation.out), lists.out

    with loopback_cluster(workers=1, threads=2, processes=False) as cluster:
        assert results("--scheduler", cluster.scheduler_address) == results()
        assert cluster.scheduler.n_tasks > 0
