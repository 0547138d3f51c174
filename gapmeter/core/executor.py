"""Runs picklable jobs against one shared context: here, in threads, or in other processes."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from typing import Any, Generic, Protocol, TypeVar

from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option

Context = TypeVar("Context")
Shared = TypeVar("Shared", covariant=True)
Job = TypeVar("Job")
Result = TypeVar("Result")

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_worker_context: Any = None


class Executor(Protocol[Shared]):
    """The context reaches each worker once. `in_threads` says that jobs may share a process."""

    def workers(self, in_threads: bool) -> int:
        """How many jobs can run at a time."""

    def map(
        self, function: Callable[[Shared, Job], Result], jobs: Sequence[Job], in_threads: bool
    ) -> list[Result]:
        """The results of `function(context, job)`, in the order of the jobs."""

    def close(self) -> None: ...


def open_executor(
    context: Context, workers: int | None, scheduler: str | None
) -> Executor[Context]:
    if scheduler is None:
        return LocalExecutor(context, workers or available_cores())
    from gapmeter.core.cluster import ClusterExecutor

    return ClusterExecutor(context, scheduler, workers)


def available_cores() -> int:
    """The cores that this process may use, within any container's quota."""
    import loky

    return int(loky.cpu_count())


class LocalExecutor(Generic[Context]):
    """Workers start at the first call with more than one job.

    Processes come from loky, which does not import the caller's script again, so that scripts need
    no `__main__` guard.
    """

    def __init__(self, context: Context, workers: int) -> None:
        self._context, self._workers = context, workers
        self._pool: Any = None
        self._threads = ThreadPoolExecutor(workers)

    def workers(self, in_threads: bool) -> int:
        return self._workers

    def map(
        self, function: Callable[[Context, Job], Result], jobs: Sequence[Job], in_threads: bool
    ) -> list[Result]:
        if self._workers == 1 or len(jobs) <= 1:
            return [function(self._context, job) for job in jobs]
        if in_threads:
            others = self._threads.map(function, [self._context] * len(jobs), jobs[1:])
            return [function(self._context, jobs[0]), *others]
        if self._pool is None:
            import loky

            self._pool = loky.ProcessPoolExecutor(
                self._workers,
                initializer=_start_worker,
                initargs=(self._context, os.getpid()),
                env=_ONE_THREAD,
            )
        try:
            futures = [self._pool.submit(_run_job, function, job) for job in jobs]
            return [future.result() for future in futures]
        except BaseException as error:
            self._pool.shutdown(kill_workers=True)
            self._pool = None
            if isinstance(error, BrokenExecutor):
                cure = f"If memory ran out, use fewer. {option('workers', 1)} shows any other cause"
                raise InputError(option("workers"), "a worker process died", cure) from error
            raise

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None


def _start_worker(context: object, parent: int) -> None:
    global _worker_context
    _worker_context = context
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _run_job(function: Callable[[Any, Job], Result], job: Job) -> Result:
    return function(_worker_context, job)
