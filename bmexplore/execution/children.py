"""Running one job in a child process, where it can hang, crash or raise without harming others."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

import cloudpickle
import loky
import psutil

from bmexplore import errors
from bmexplore.execution.jobs import Job
from bmexplore.kernels import jit
from bmexplore.model.user_observables import FunctionOfMeans
from bmexplore.plugin_files import is_users_module

#: A child that has had no job for this long ends. The next job starts a new one.
_IDLE_SECONDS = 300
_SECONDS_BETWEEN_PARENT_CHECKS = 0.2
_ENVIRONMENT = {
    # There is already a child for each core.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Compiling kernels grows a child by more than loky's default, which it would report as a leak.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "2e9",
}


class Lost(ChildProcessError):
    """A job hung, or killed its process twice."""


class _Crashed(Exception):
    """A child died or became unusable during a job. The message says how."""


def pack_task(function: Callable[[Job], Any], job: Job) -> bytes:
    """Return the call `function(job)` as bytes.

    Only the child unpacks them, so that no plugin's code runs in a Dask scheduler or its workers.

    Raises:
        InputError: If one of the job's observables cannot be pickled.
    """
    for plugin in job.plugins:
        module_name = plugin.__name__ if isinstance(plugin, ModuleType) else plugin.__module__
        if module_name in sys.modules and not _child_can_import(module_name):
            cloudpickle.register_pickle_by_value(sys.modules[module_name])
    for name, observable in job.observables.items():
        for module_name in _modules_of(observable):
            # A cluster may lack the user's file, and any child that imported it would miss the
            # global variables that the user has set since. So the function's code is sent.
            if is_users_module(module_name) or not _child_can_import(module_name):
                cloudpickle.register_pickle_by_value(sys.modules[module_name])
        _require_picklable(name, observable)
    return cloudpickle.dumps((os.getcwd(), function, job))


def _modules_of(observable: object) -> Iterator[str]:
    """Yield the names of the imported modules that define the functions of an observable."""
    if isinstance(observable, FunctionOfMeans):
        for function in (observable.function, *observable.of):
            yield from _modules_of(function)
    elif isinstance(observable, partial):
        yield from _modules_of(observable.func)
    elif getattr(observable, "__module__", None) in sys.modules:
        yield observable.__module__


def _require_picklable(name: str, observable: object) -> None:
    try:
        cloudpickle.dumps(observable)
    except Exception as error:  # Any object that the function refers to may raise its own error.
        raise errors.InputError(
            f"the observable {name} cannot be sent to a worker ({error}); "
            "make it a plugin, or run it on this machine with one job"
        ) from None


def _child_can_import(module_name: str) -> bool:
    """Return False for a module that pytest or the like loaded from a file that is on no path."""
    package = module_name.partition(".")[0]
    if package == "__main__":  # cloudpickle always sends what a script defines by value.
        return True
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


class Children:
    """Keeps one child process for each thread that calls `run`."""

    def __init__(self) -> None:
        #: For each thread's id, an executor with a single process.
        self._executors: dict[int, loky.ProcessPoolExecutor] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def run(self, task: bytes, timeout: float | None) -> Any:
        """Run a packed task in this thread's child, and return its result.

        Raises:
            Lost: If the task takes over `timeout` seconds, or crashes its child twice.
        """
        # The first crash may have been no fault of the task.
        with suppress(_Crashed):
            return self._attempt(task, timeout)
        try:
            return self._attempt(task, timeout)
        except _Crashed as crash:
            raise Lost(f"the run crashed its worker process twice: {crash}") from None

    def close(self) -> None:
        """End all children, whatever they are running."""
        with self._lock:
            self._is_closed = True
        for executor in list(self._executors.values()):
            executor.shutdown(kill_workers=True)

    def _attempt(self, task: bytes, timeout: float | None) -> Any:
        executor = self._own_executor()
        process = None
        try:
            # This call also waits for the child to start, which is not on the task's time.
            process = _child_with_id(executor.submit(os.getpid).result())
            future = executor.submit(_perform_in_child, task)
            with suppress(loky.TimeoutError):
                future.exception(timeout)  # This waits, but does not raise the task's error.
            if future.done():
                return future.result()
        except BrokenProcessPool as error:
            # Such an executor stays broken, whether its process died or not.
            how = _how_it_ended(process) or str(error).partition("\n")[0]
            self._discard_own_executor()
            raise _Crashed(how) from None
        self._discard_own_executor()
        raise Lost(f"the run was stopped after {timeout:g} s; if it is just slow, raise timeout")

    def _own_executor(self) -> loky.ProcessPoolExecutor:
        thread = threading.get_ident()
        with self._lock:
            if self._is_closed:
                raise CancelledError
            if thread not in self._executors:
                # Only the first child may tell the user that kernels are being compiled.
                is_notice_given = jit.NOTICE.given or bool(self._executors)
                self._executors[thread] = loky.ProcessPoolExecutor(
                    max_workers=1,
                    timeout=_IDLE_SECONDS,
                    initializer=_prepare_child,
                    initargs=(os.getpid(), is_notice_given),
                    env=_ENVIRONMENT,
                )
            return self._executors[thread]

    def _discard_own_executor(self) -> None:
        self._executors.pop(threading.get_ident()).shutdown(kill_workers=True)


def _child_with_id(pid: int) -> BaseProcess | None:
    return next((child for child in multiprocessing.active_children() if child.pid == pid), None)


def _how_it_ended(process: BaseProcess | None) -> str | None:
    """Return the signal or the exit code that ended a process, or None if that is not known."""
    code = None if process is None else process.exitcode
    if code is None:
        return None
    # A process that a signal ended has minus the signal's number as its code.
    if -code in list(signal.Signals):
        return signal.Signals(-code).name
    return f"exit code {code}"


# What follows runs in the child.


def _prepare_child(parent_id: int, is_notice_given: bool) -> None:
    # The driver answers Ctrl-C, and has already warned of broken plugins.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("bmexplore").setLevel(logging.ERROR)
    logging.getLogger(jit.__name__).setLevel(logging.WARNING)
    jit.NOTICE.given = is_notice_given
    threading.Thread(target=_exit_with_parent, args=(parent_id,), daemon=True).start()


def _exit_with_parent(parent_id: int) -> None:
    """End this process when its parent dies. On Windows, os.getppid does not show that."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        # A killed parent remains as a zombie until its own parent has collected its exit code.
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_SECONDS_BETWEEN_PARENT_CHECKS)
    os._exit(1)


def perform(task: bytes) -> Any:
    """Unpack a task, run it in this process, and return its result."""
    folder, function, job = cloudpickle.loads(task)
    with suppress(OSError):  # A cluster need not share the driver's files.
        os.chdir(folder)
    return function(job)


def _perform_in_child(task: bytes) -> Any:
    try:
        return perform(task)
    except BaseException as error:
        raise _portable(error) from None


def _portable(error: BaseException) -> BaseException:
    """Return a stand-in for an error, which a parent that has no plugins can unpickle.

    An error of bmexplore's keeps its class, and a plugin's subclass of such an error takes that
    class. Any other error becomes a ForeignError.
    """
    own_classes = [base for base in type(error).__mro__ if base.__module__ == errors.__name__]
    if own_classes:
        stand_in = own_classes[0](str(error))
    else:
        stand_in = errors.ForeignError(errors.cause_of(error))
    stand_in.add_note(f"In the worker:\n{''.join(traceback.format_exception(error))}")
    return stand_in
