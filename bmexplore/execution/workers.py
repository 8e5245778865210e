"""Where jobs run: on local processes, or on a Dask cluster.

Either way, a thread hands each job to a child process of its own. So a job that hangs or kills its
process is known by name, and harms no other.
"""

import logging
import multiprocessing
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from bmexplore.errors import InputError
from bmexplore.execution.children import Children, Lost, pack_task
from bmexplore.execution.jobs import Job
from bmexplore.plugin_files import packed

__all__ = ["Lost", "Pool", "ready", "workers"]

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Pool:
    """Runs `size` jobs at once."""

    size: int
    _start: Callable[[Callable[[Job], Any], Job, float | None], Future[Any]]

    def submit(
        self, function: Callable[[Job], Any], job: Job, timeout: float | None = None
    ) -> Future[Any]:
        """Start `function(job)` on a worker, and return the future of its result.

        The future raises Lost if the job takes over `timeout` seconds or kills its process twice.
        It raises bmexplore's own errors as they are, and a ForeignError for any other error.
        """
        return self._start(function, job, timeout)


def ready(value: Any) -> Future[Any]:
    """Return a future that already has this result."""
    future: Future[Any] = Future()
    future.set_result(value)
    return future


def workers(count: int, scheduler: str | None = None) -> AbstractContextManager[Pool]:
    """Return a context that gives a pool, and ends the pool's processes afterwards.

    The pool has `count` local processes, or runs on the cluster of a Dask `scheduler`. Its size is
    then the number of the cluster's threads, or `count` if that is more.
    """
    if scheduler is None:
        return _local_pool(count)
    return _cluster_pool(scheduler, count)


@contextmanager
def _local_pool(count: int) -> Iterator[Pool]:
    children = Children()
    threads = ThreadPoolExecutor(count)

    def start(function: Callable[[Job], Any], job: Job, timeout: float | None) -> Future[Any]:
        return threads.submit(children.run, pack_task(function, job), timeout)

    try:
        yield Pool(count, start)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        children.close()


@contextmanager
def _cluster_pool(address: str, least_size: int) -> Iterator[Pool]:
    try:
        import distributed
    except ImportError:
        raise InputError('a scheduler needs Dask: pip install "bmexplore[dask]"') from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    executor = client.get_executor(pure=False)
    pool_id = uuid.uuid4().hex

    def start(function: Callable[[Job], Any], job: Job, timeout: float | None) -> Future[Any]:
        plugins = tuple(packed(plugin) for plugin in job.plugins)
        task = pack_task(function, replace(job, plugins=plugins))
        return executor.submit(_run_on_dask_worker, pool_id, task, timeout)

    with client:
        n_threads = sum(client.nthreads().values())
        if n_threads == 0:
            logging.getLogger("bmexplore").warning("the cluster has no workers yet; waiting")
        try:
            yield Pool(max(least_size, n_threads), start)
        except (CancelledError, distributed.KilledWorker) as error:
            raise ConnectionError(
                f"the cluster at {address} dropped a job ({type(error).__name__}); repeat the "
                "command, which continues from its folder if it has one"
            ) from None
        # After an error the cluster may not answer. The children then end once they are idle.
        with suppress(OSError):
            client.run(_close_on_dask_worker, pool_id, on_error="ignore")


# What follows runs on a Dask worker.

#: Each pool has children of its own. A child that outlived its command would still run the plugins
#: that it imported then, although the user may have edited them since.
_children_by_pool: dict[str, Children] = {}


def _run_on_dask_worker(pool_id: str, task: bytes, timeout: float | None) -> Any:
    multiprocessing.current_process().daemon = False  # A daemon may have no children.
    return _children_by_pool.setdefault(pool_id, Children()).run(task, timeout)


def _close_on_dask_worker(pool_id: str) -> None:
    if pool_id in _children_by_pool:
        _children_by_pool.pop(pool_id).close()
