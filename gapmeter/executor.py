"""Runs picklable jobs against one shared context, here or in spawned worker processes."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

Context = TypeVar("Context")
Job = TypeVar("Job")
Result = TypeVar("Result")

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_worker_context: Any = None


def available_cores() -> int:
    """The cores that this process may use, within any container's quota."""
    import loky

    return int(loky.cpu_count())


class Executor(Generic[Context]):
    """Maps a function over jobs, in order. The context reaches each worker once.

    Workers start at the first call with more than one job. They come from loky, which does not
    import the caller's script again, so that scripts need no `__main__` guard.
    """

    def __init__(self, context: Context, workers: int) -> None:
        self.context = context
        self.workers = workers
        self._pool: Any = None

    def map(self, function: Callable[[Context, Job], Result], jobs: Sequence[Job]) -> list[Result]:
        if self.workers == 1 or len(jobs) <= 1:
            return [function(self.context, job) for job in jobs]
        if self._pool is None:
            import loky

            self._pool = loky.ProcessPoolExecutor(
                self.workers,
                initializer=_start_worker,
                initargs=(self.context, os.getpid()),
                env=_ONE_THREAD,
            )
        futures = [self._pool.submit(_run_job, function, job) for job in jobs]
        try:
            return [future.result() for future in futures]
        except BaseException:
            self._pool.shutdown(kill_workers=True)
            self._pool = None
            raise

    def close(self) -> None:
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
