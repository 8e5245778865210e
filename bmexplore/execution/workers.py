"""Where jobs run: local processes, or a Dask cluster.

Either way, a thread hands each job to a child process of its own. So a job that hangs or kills its
process is known by name, and harms no other.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from inspect import ismodule
from typing import Any

import cloudpickle
import loky
from loky.process_executor import TerminatedWorkerError

from bmexplore.errors import InputError
from bmexplore.execution.jobs import Job
from bmexplore.kernels import jit
from bmexplore.plugin_files import packed

_CONNECT_SECONDS, _IDLE_SECONDS = 10, 300
# Compiling kernels grows a child by more than loky's default, which it would report as a leak.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "2e9",
}


class Lost(ChildProcessError):
    """A job hung, or killed its process twice."""


@dataclass(frozen=True)
class Pool:
    """Runs `size` jobs at once."""

    size: int
    _start: Callable[[Callable[[Job], Any], Job, float | None], Future[Any]]

    def submit(
        self, function: Callable[[Job], Any], job: Job, timeout: float | None = None
    ) -> Future[Any]:
        return self._start(function, job, timeout)


def ready(value: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(value)
    return future


class _Children:
    """A child process for each thread that asks."""

    def __init__(self) -> None:
        self._children: dict[int, Any] = {}
        self._lock, self._closed = threading.Lock(), False

    def run(self, task: bytes, timeout: float | None) -> Any:
        # Once more after a death, which may have been no fault of the job.
        with suppress(TerminatedWorkerError):
            return self._attempt(task, timeout)
        try:
            return self._attempt(task, timeout)
        except TerminatedWorkerError as error:
            codes = str(error).partition("workers are {")[2].partition("}")[0]
            raise Lost(f"it killed its worker twice: {codes or 'no exit code'}") from None

    def _attempt(self, task: bytes, timeout: float | None) -> Any:
        child = self._own()
        try:
            child.submit(int).result()  # starting up is not on the job's time
            future = child.submit(_perform, task)
            with suppress(loky.TimeoutError):
                future.exception(timeout)
            if not future.done():
                raise Lost(f"it was stopped after {timeout:g} s; if it is just slow, raise timeout")
            return future.result()
        except (Lost, TerminatedWorkerError):
            self._children.pop(threading.get_ident()).shutdown(kill_workers=True)
            raise

    def _own(self) -> Any:
        with self._lock:
            if self._closed:
                raise CancelledError
            if threading.get_ident() not in self._children:
                self._children[threading.get_ident()] = loky.ProcessPoolExecutor(
                    1,
                    timeout=_IDLE_SECONDS,
                    initializer=_prepare_child,
                    initargs=(os.getpid(), jit.NOTICE.given or bool(self._children)),
                    env=_ENVIRONMENT,
                )
            return self._children[threading.get_ident()]

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for child in list(self._children.values()):
            child.shutdown(kill_workers=True)


def _prepare_child(parent: int, notice_given: bool) -> None:
    """The driver answers Ctrl-C, and has already warned of broken plugins."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("bmexplore").setLevel(logging.ERROR)
    logging.getLogger(jit.__name__).setLevel(logging.WARNING)
    jit.NOTICE.given = notice_given

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _task(function: Callable[[Job], Any], job: Job) -> bytes:
    """Only the child unpacks it, so that no plugin's code runs in a scheduler or its workers."""
    for plugin in job.plugins:
        home = sys.modules.get(plugin.__name__ if ismodule(plugin) else plugin.__module__)
        if home and not _is_importable(home.__name__.partition(".")[0]):
            cloudpickle.register_pickle_by_value(home)
    return cloudpickle.dumps((os.getcwd(), function, job))


def _is_importable(name: str) -> bool:
    """Afresh, that is: pytest and others load modules from files that are on no path."""
    return name == "__main__" or any(finder.find_spec(name, None) for finder in sys.meta_path)


def _perform(task: bytes) -> Any:
    folder, function, job = cloudpickle.loads(task)
    with suppress(OSError):  # a cluster need not share the driver's files
        os.chdir(folder)
    return function(job)


_ON_THIS_DASK_WORKER = _Children()


def _run_on_dask(task: bytes, timeout: float | None) -> Any:
    multiprocessing.current_process().daemon = False  # a daemon may have no children
    return _ON_THIS_DASK_WORKER.run(task, timeout)


@contextmanager
def workers(count: int, scheduler: str | None = None) -> Iterator[Pool]:
    """`count` local processes, or the cluster of a scheduler; `count` is then its least size."""
    if scheduler is not None:
        with _cluster(scheduler) as (executor, threads):

            def send(function: Callable[[Job], Any], job: Job, timeout: float | None) -> Any:
                task = _task(function, replace(job, plugins=tuple(map(packed, job.plugins))))
                return executor.submit(_run_on_dask, task, timeout)

            yield Pool(max(count, threads), send)
        return
    children, slots = _Children(), ThreadPoolExecutor(count)
    try:
        yield Pool(count, lambda f, job, limit: slots.submit(children.run, _task(f, job), limit))
    finally:
        slots.shutdown(wait=False, cancel_futures=True)
        children.close()


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        import distributed
    except ImportError:
        raise InputError('a scheduler needs Dask: pip install "bmexplore[dask]"') from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            logging.getLogger("bmexplore").warning("the cluster has no workers yet; waiting")
        try:
            yield client.get_executor(pure=False), threads
        except (CancelledError, distributed.KilledWorker) as error:
            raise ConnectionError(
                f"the cluster at {address} dropped a job ({type(error).__name__}); "
                "the same command continues what has a folder"
            ) from None
