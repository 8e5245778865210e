"""A Dask cluster for tests."""

import distributed


def local_cluster(n_workers):
    """Returns a cluster of single-threaded workers, of which every part listens on 127.0.0.1."""
    return distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
    )
