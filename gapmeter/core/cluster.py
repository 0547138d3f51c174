"""An executor on a dask.distributed cluster that is already running. See docs/guides/fit.md."""

import asyncio
import logging
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any, Generic

from threadpoolctl import threadpool_limits

from gapmeter.core.errors import ClusterError
from gapmeter.core.executor import Context, Job, Result
from gapmeter.core.extras import require
from gapmeter.core.spelling import option
from gapmeter.core.user_code import sibling_modules

# How long the scheduler may be silent, and how long it may have no worker.
ANSWER_SECONDS, WORKERLESS_SECONDS = 10.0, 60.0
_POLL_SECONDS = 2.0
# Most engines keep state for the whole process, so a worker's threads take turns with them.
_engine_lock = threading.Lock()


class ClusterExecutor(Generic[Context]):
    """The context is the result of a task, so that the scheduler can remake it if workers die."""

    def __init__(self, context: Context, address: str, max_workers: int | None) -> None:
        self._where, self._max_workers = option("scheduler", address), max_workers
        self._distributed = require("distributed", "cluster", self._where)
        self._pickler = require("cloudpickle", "cluster", self._where)
        self._context, self._address = context, address
        self._client: Any = None
        self._shared: Any = None
        self._checked: set[str] = set()
        self._while_open = ExitStack()

    def workers(self, in_threads: bool) -> int:
        with self._as_cluster_errors():
            threads = self._await_workers()
        count = sum(threads.values()) if in_threads else len(threads)
        return min(count, self._max_workers or count)

    def map(
        self, function: Callable[[Context, Job], Result], jobs: Sequence[Job], in_threads: bool
    ) -> list[Result]:
        with self._as_cluster_errors():
            if self._shared is None:
                self._check_new_workers()
                self._shared = self._submit(pickle.loads, self._pickled_context())
            # As bytes, which dask passes on without looking inside.
            messages = (self._pickler.dumps((function, job, in_threads)) for job in jobs)
            futures = [self._submit(_run_job, self._shared, message) for message in messages]
            results = [self._result(future) for future in futures]
            self._check_new_workers()
            return results

    def close(self) -> None:
        with self._while_open, suppress(OSError, CancelledError):
            client, self._client, self._shared = self._client, None, None
            if client is not None:
                client.close(_POLL_SECONDS)

    def _pickled_context(self) -> Any:
        """The context with the user's own modules in it, unless those cannot be pickled."""
        with suppress(TypeError, pickle.PicklingError), ExitStack() as while_pickling:
            for module in sibling_modules():
                self._pickler.register_pickle_by_value(module)
                while_pickling.callback(self._pickler.unregister_pickle_by_value, module)
            return self._pickler.dumps(self._context)
        return self._pickler.dumps(self._context)

    def _submit(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self._client.submit(function, *arguments, pure=False)

    def _result(self, future: Any) -> Any:
        """Wait for a result for as long as the scheduler answers and has workers."""
        timeout = _POLL_SECONDS
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=timeout)
            self._await_workers()
            if future.done():  # Each try fetches the result anew, and it may be large.
                timeout *= 2

    def _await_workers(self) -> dict[str, int]:
        """Wait for at least one worker, and return each worker's number of threads."""
        if self._client is None:
            self._while_open.enter_context(_silenced_logs())
            self._client = self._connect()
        deadline = time.monotonic() + WORKERLESS_SECONDS
        while time.monotonic() < deadline:
            if self._client.status != "running":
                raise ConnectionError
            if threads := self._client.nthreads(callback_timeout=ANSWER_SECONDS):
                return dict(threads)
            time.sleep(_POLL_SECONDS / 10)
        raise ClusterError(
            self._where,
            f"has had no worker for {WORKERLESS_SECONDS:g} s",
            f"Start some with `dask worker {self._address}`. {_how_to_resume()}",
        )

    def _connect(self) -> Any:
        class Client(self._distributed.Client):  # type: ignore[misc,name-defined]
            def __del__(self) -> None:
                """dask's would close it again, on a loop that has ended, and can deadlock."""

        loop = self._while_open.enter_context(_event_loop())
        try:
            return Client(self._address, loop=loop, timeout=ANSWER_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            problem = "does not answer" if isinstance(error, OSError) else f"is not usable: {error}"
            cure = "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786"
            raise ClusterError(self._where, problem, cure) from None

    def _check_new_workers(self) -> None:
        """Refuse workers with another version, which could silently replay differently."""
        if not (workers := self._await_workers().keys() - self._checked):
            return
        for package in ("gapmeter", "mujoco"):
            found = self._client.run(version, package, workers=list(workers), on_error="return")
            for worker, theirs in found.items():
                if theirs != version(package) and not isinstance(theirs, OSError):
                    has = f"{package} {theirs}" if isinstance(theirs, str) else f"no {package}"
                    cure = f"Install {package} {version(package)} on the scheduler and every worker"
                    raise ClusterError(self._where, f"worker {worker} has {has}", cure)
        self._checked |= workers

    @contextmanager
    def _as_cluster_errors(self) -> Iterator[None]:
        closed = self._distributed.client.ClosedClientError
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                yield
        except (OSError, CancelledError, closed):
            cure = f"Start it again, or leave out {option('scheduler')}. {_how_to_resume()}"
            raise ClusterError(self._where, "the scheduler stopped answering", cure) from None
        except ImportError as error:
            cure = "Install it on every worker"
            raise ClusterError(self._where, f"a worker lacks a module: {error}", cure) from None
        except self._distributed.KilledWorker:
            cure = f"See the workers' logs; they may need more memory. {_how_to_resume()}"
            raise ClusterError(self._where, "one job outlived several workers", cure) from None


def _how_to_resume() -> str:
    return f"A fit goes on from its checkpoint with {option('resume', True)}, there or here"


@contextmanager
def _event_loop() -> Iterator[Any]:
    """A loop for the client. dask's own would run on after a failure to connect or to close."""
    from tornado.ioloop import IOLoop

    started = Future[tuple[IOLoop, asyncio.Event]]()

    async def run_until_stopped() -> None:
        stop = asyncio.Event()
        started.set_result((IOLoop.current(), stop))
        await stop.wait()

    thread = threading.Thread(None, asyncio.run, "IO loop", [run_until_stopped()], daemon=True)
    thread.start()
    loop, stop = started.result()
    try:
        yield loop
    finally:
        loop.add_callback(stop.set)
        thread.join(ANSWER_SECONDS)


@contextmanager
def _silenced_logs() -> Iterator[None]:
    """dask's own thread logs tracebacks, at any moment, for what is reported here in a line."""
    refusal, logger = logging.Filter("no logger's name"), logging.getLogger("distributed")
    handlers = list(logger.handlers)
    for handler in handlers:
        handler.addFilter(refusal)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(refusal)


def _run_job(context: object, message: bytes) -> Any:
    function, job, in_threads = pickle.loads(message)
    try:
        if in_threads:
            return function(context, job)
        with _engine_lock, threadpool_limits(1):
            return function(context, job)
    except OSError as error:  # dask raises it again as it is, like a lost connection of its own.
        cure = f"See the workers' logs and disks. {_how_to_resume()}"
        raise ClusterError(
            option("scheduler"), f"a job failed on its worker: {error}", cure
        ) from error
