"""Chunks, threads, clusters and progress bars. Nothing else runs work through joblib."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from tqdm import tqdm

# The costs of rows are rough estimates in seconds. They shape the chunks, never the results.
_LONGEST_CHUNK = 0.25  # Ctrl-C waits for the running kernel.
_LONGEST_SWEEP_CHUNK = 0.1  # On tables that outgrow the caches, it takes a few times longer.
_SHORTEST_CHUNK = 0.03  # Starting joblib's threads costs about half of this.
_CHUNKS_PER_WORKER = 8  # With several each, a wrong estimate leaves no worker idle for long.
_BLOCK = 2**21  # entries, so that a temporary array of float64 takes 16 MB
_CLUSTER_ATTEMPTS = 5  # Work that itself kills workers must not be retried for ever.
# Kernels release the GIL, so processes would only add a copy of the model for each chunk.
_THREADS = {"prefer": "threads", "require": "sharedmem"}

Result = TypeVar("Result")
Task = Callable[[], object]
Run = Callable[[Iterable[Task]], None]  # runs tasks in any order, and returns when all are done


def run_in_turn(tasks: Iterable[Task]) -> None:
    """A `Run` for work that is too short to share."""
    for task in tasks:
        task()


def results_of(tasks: Sequence[Callable[[], Result]], run: Run) -> list[Result]:
    """What each task returns, in order."""
    results: dict[int, Result] = {}

    def keep(number: int) -> None:
        results[number] = tasks[number]()

    run(partial(keep, number) for number in range(len(tasks)))
    return [results[number] for number in range(len(tasks))]


def blocks(length: int, cost: int = 1) -> list[slice]:
    """Slices of `range(length)`, so short that temporaries stay small and Ctrl-C is prompt.

    `cost` is the number of entries that the caller works on for each position.
    """
    size = max(_BLOCK // max(cost, 1), 1)
    return [slice(start, start + size) for start in range(0, length, size)]


def blocks_of_rows(starts: np.ndarray, cost: int = 1) -> list[slice]:
    """Slices of the rows of a CSR matrix, each with about `_BLOCK / cost` entries."""
    return _cut(np.diff(starts), n_chunks=starts[-1] * cost / _BLOCK)


def _cut(costs: np.ndarray, n_chunks: float) -> list[slice]:
    """Slices of about equal total cost. `n_chunks` is rounded up, and empty slices are dropped."""
    if n_chunks <= 1:
        return [slice(0, len(costs))]
    spent = np.cumsum(costs)
    shares = np.linspace(0, spent[-1], int(np.ceil(n_chunks)) + 1)[1:-1]
    bounds = np.unique([0, *np.searchsorted(spent, shares, side="right"), len(costs)]).tolist()
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def sweep_chunks(costs: np.ndarray) -> list[slice]:
    """Chunks of rows for `Workers.threads`: 1, 2, 4, 8 or 16, or more if those would be long."""
    cost = costs.sum()
    # Powers of two share out evenly on the usual machines. Very short work is not worth a thread.
    doublings = np.searchsorted([0.0005, 0.008, 0.032, 0.128], cost)  # one at each, in seconds
    return _cut(costs, max(2**doublings, cost / _LONGEST_SWEEP_CHUNK))


def _has_dask_client() -> bool:
    """Whether joblib's active backend is Dask."""
    if "distributed" not in sys.modules:  # Asking joblib would add to every single prediction.
        return False
    backend, _ = get_active_backend()
    return getattr(backend, "client", None) is not None


def _is_dask_worker() -> bool:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # which Dask raises outside a worker
            return distributed.get_worker() is not None
    return False


def _map_on_cluster(
    function: Callable[[Any, Any], Any], model: object, chunks: Sequence[Any]
) -> Iterator[tuple[int, Any]]:
    """Each chunk's number and `function(model, chunk)`, as they finish on Dask's workers.

    Dask soon drops spare copies of the data that it is sent, so a worker that dies can take the
    only one. Dask then cancels the tasks that need it, which joblib cannot recover from. Here, the
    model and the unfinished chunks are sent again.
    """
    from distributed import as_completed

    backend, _ = get_active_backend()
    client = backend.client
    waiting = dict(enumerate(chunks))
    last_error = None
    for _ in range(_CLUSTER_ATTEMPTS):
        numbers = {}  # of the chunks, by task
        try:
            sent_chunks = client.scatter(list(waiting.values()), hash=False)
            (sent_model,) = client.scatter([model], broadcast=True, hash=False)
            for number, chunk in zip(waiting, sent_chunks, strict=True):
                task = client.submit(function, sent_model, chunk, **backend.submit_kwargs)
                numbers[task] = number
        except (CancelledError, OSError) as error:  # A worker died while the data was sent.
            last_error = error
        try:
            for task in as_completed(numbers, loop=client.loop):
                try:
                    yield numbers[task], task.result()
                    del waiting[numbers[task]]
                except CancelledError as error:
                    last_error = error
        finally:
            client.cancel(list(numbers))
        if not waiting:
            return
    raise RuntimeError(
        f"The cluster lost a worker {_CLUSTER_ATTEMPTS} times in one call. Check the workers' "
        "logs and memory limits: each must hold the whole model."
    ) from last_error


@dataclass(frozen=True)
class Workers:
    """Runs work as an estimator's `n_jobs` and `verbose`, and joblib's settings, ask."""

    n_jobs: int | None = None
    verbose: int = 0

    @property
    def count(self) -> int:
        """The number of threads, or of a cluster's workers."""
        # On a Dask worker, the cluster is already busy with the calls that this one is a part of.
        if self.n_jobs == 1 or _is_dask_worker():
            return 1
        backend, default_n_jobs = get_active_backend()
        if not self.on_cluster:  # The rules for processes would allow only one in a daemon.
            backend, _ = get_active_backend(**_THREADS)
        return backend.effective_n_jobs(default_n_jobs if self.n_jobs is None else self.n_jobs)

    @property
    def on_cluster(self) -> bool:
        """Whether `map` sends its chunks to a Dask cluster."""
        return _has_dask_client() and self.n_jobs != 1 and not _is_dask_worker()

    def as_default(self) -> AbstractContextManager[Any]:
        """Lend `n_jobs` to other libraries' estimators that leave theirs unset."""
        return nullcontext() if self.n_jobs is None else joblib.parallel_config(n_jobs=self.n_jobs)

    def split(self, costs: np.ndarray) -> list[slice]:
        """Chunks of about equal cost: a few for each worker, and only one for a small job."""
        if len(costs) == 0:
            return []
        if len(costs) == 1:  # Spares a single query the steps below.
            return [slice(0, 1)]
        cost = costs.sum()
        most_chunks = len(costs) if self.on_cluster else cost // _SHORTEST_CHUNK
        if most_chunks <= 1:
            return [slice(0, len(costs))]
        n_chunks = min(_CHUNKS_PER_WORKER * self.count, most_chunks)
        return _cut(costs, max(n_chunks, cost / _LONGEST_CHUNK))

    def map(
        self, function: Callable[[Any, Any], Any], model: object, chunks: Sequence[Any], label: str
    ) -> list[Any]:
        """`function(model, chunk)` for each chunk, in order. `label` names the progress bar."""
        if len(chunks) <= 1:
            return [function(model, chunk) for chunk in chunks]
        count = self.count  # This waits for a cluster's first worker.
        if self.on_cluster:
            done = dict(self.progress(_map_on_cluster(function, model, chunks), len(chunks), label))
            return [done[number] for number in range(len(chunks))]
        results: Iterable[Any] = (function(model, chunk) for chunk in chunks)
        if count > 1:
            parallel = joblib.Parallel(count, return_as="generator", batch_size=1, **_THREADS)
            results = parallel(joblib.delayed(function)(model, chunk) for chunk in chunks)
        return list(self.progress(results, len(chunks), label))

    @contextmanager
    def threads(self) -> Iterator[Run]:
        """Local threads for the many short steps of a fit, which write to shared arrays.

        joblib polls for results every 10 ms, which is longer than most such steps take. Each thread
        drains one queue, as a future for each task makes a small fit up to twice as slow.
        """
        count = joblib.cpu_count() if self.on_cluster else self.count
        pool = ThreadPoolExecutor(count)
        waiting: deque[Task] = deque()

        def work() -> None:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:  # None is left.
                    return
                task()

        def run(tasks: Iterable[Task]) -> None:
            waiting.extend(tasks)
            helpers = [pool.submit(work) for _ in range(min(count, len(waiting)) - 1)]
            work()  # The calling thread is one of the `count`.
            for helper in helpers:
                helper.result()

        try:
            yield run
        finally:
            waiting.clear()  # After an error or Ctrl-C, the helpers start nothing more.
            pool.shutdown(wait=False)

    @contextmanager
    def progress_bar(self, total: int, label: str) -> Iterator[Callable[[], object]]:
        """A function to call after each of `total` steps."""
        if not self.verbose:  # Even a disabled tqdm starts a thread.
            yield lambda: None
            return
        with tqdm(desc=label, total=total, leave=False, mininterval=0) as bar:
            yield bar.update

    def progress(self, steps: Iterable[Any], total: int, label: str) -> Iterable[Any]:
        """The steps, with a progress bar over them if `verbose` asks for one."""
        return tqdm(steps, label, total, leave=False) if self.verbose and total > 1 else steps


ONE_THREAD = Workers(1)
