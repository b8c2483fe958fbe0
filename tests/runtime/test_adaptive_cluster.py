import operator

import pytest

from evenrank.errors import InputError
from evenrank.runtime import blocks
from evenrank.runtime.blocks import connect, run_blocks

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster():
    from cluster import loopback_cluster

    with loopback_cluster(workers=0, threads=1, processes=False) as empty:
        yield empty


def test_an_adaptive_cluster_starts_a_worker(cluster):
    cluster.adapt(minimum=0, maximum=1, interval="20ms", wait_count=1)
    with connect(cluster.scheduler_address) as client:
        assert list(run_blocks(operator.add, 10, range(3), client=client)) == [10, 11, 12]


def test_a_worker_that_was_asked_for_is_awaited(cluster, monkeypatch):
    with distributed.Client(cluster, set_as_default=False) as client:
        wait = client.wait_for_workers

        def start_late(*_, **__):
            monkeypatch.setattr(client, "wait_for_workers", wait)
            cluster.scale(1)
            raise TimeoutError

        monkeypatch.setattr(client, "wait_for_workers", start_late)
        assert list(run_blocks(operator.add, 10, [1], client=client)) == [11]


def test_a_cluster_that_starts_none_is_explained(cluster, monkeypatch):
    monkeypatch.setattr(blocks, "_CLUSTER_WAIT_SECONDS", 0.1)
    with (
        distributed.Client(cluster, set_as_default=False) as client,
        pytest.raises(InputError, match="has no workers"),
    ):
        list(run_blocks(operator.add, 10, [1], client=client))
