from distributed import LocalCluster


def loopback_cluster(*, workers, threads, processes):
    # Without both dashboard settings, the scheduler listens on every interface.
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        processes=processes,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
