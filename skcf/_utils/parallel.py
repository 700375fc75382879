"""Chunks, threads, clusters and progress bars. Nothing else calls joblib."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from tqdm import tqdm

# Costs are rough estimates in seconds. They shape the chunks, never the results.
_LONGEST_CHUNK = 0.25  # Ctrl-C waits for the running kernel.
_LONGEST_SWEEP_CHUNK = 0.1  # On tables that outgrow the caches, it takes a few times longer.
_SHORTEST_CHUNK = 0.03  # Starting joblib's threads costs about half of this.
_BLOCK = 2**21

Run = Callable[[Iterable[Callable[[], object]]], None]


def blocks(length: int, cost: int = 1) -> list[slice]:
    """Slices short enough that NumPy's temporaries stay small and Ctrl-C is prompt."""
    size = max(_BLOCK // max(cost, 1), 1)
    return [slice(start, start + size) for start in range(0, length, size)]


def blocks_of_rows(starts: np.ndarray) -> list[slice]:
    """The same for compressed rows, which are not split."""
    return _cut(np.diff(starts), starts[-1] / _BLOCK)


def _cut(costs: np.ndarray, n_chunks: float) -> list[slice]:
    spent = np.cumsum(costs)
    shares = np.linspace(0, spent[-1], int(np.ceil(n_chunks)) + 1)[1:-1]
    bounds = np.unique([0, *np.searchsorted(spent, shares, side="right"), len(costs)]).tolist()
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def sweep_chunks(costs: np.ndarray) -> list[slice]:
    """Chunks of rows for `Workers.threads`: 1, 2, 4, 8 or 16, or more if those would be long."""
    cost = costs.sum()
    doublings = sum(cost > least for least in (0.0005, 0.008, 0.032, 0.128))
    return _cut(costs, max(2**doublings, cost / _LONGEST_SWEEP_CHUNK))


def _dask_client() -> Any:
    return getattr(get_active_backend()[0], "client", None)


def _is_dask_worker() -> bool:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker() is not None
    return False


@dataclass(frozen=True)
class Workers:
    """Runs work as an estimator's `n_jobs` and `verbose`, and joblib's settings, ask."""

    n_jobs: int | None = None
    verbose: int = 0

    @property
    def count(self) -> int:
        # A cluster is already busy with the calls that this one is a part of.
        if self.n_jobs == 1 or _is_dask_worker():
            return 1
        return joblib.effective_n_jobs(self.n_jobs)

    @property
    def on_cluster(self) -> bool:
        return _dask_client() is not None and self.n_jobs != 1 and not _is_dask_worker()

    def split(self, costs: np.ndarray) -> list[slice]:
        """Chunks of about equal cost: a few for each worker, and only one for a small job."""
        if len(costs) == 0:
            return []
        cost = costs.sum()
        worthwhile = len(costs) if self.on_cluster else cost // _SHORTEST_CHUNK
        if worthwhile <= 1:
            return [slice(0, len(costs))]
        return _cut(costs, max(min(8 * self.count, worthwhile), cost / _LONGEST_CHUNK))

    def map(
        self, function: Callable[[Any, Any], Any], model: object, chunks: Sequence[Any], label: str
    ) -> list[Any]:
        """`function(model, chunk)` for each chunk, in order."""
        results: Iterable[Any] = (function(model, chunk) for chunk in chunks)
        if len(chunks) > 1 and (self.count > 1 or self.on_cluster):
            if self.on_cluster:
                # joblib would leave the only copy on one worker, and lose it with that worker.
                (model,) = _dask_client().scatter([model], broadcast=True, hash=False)
            parallel = joblib.Parallel(
                max(self.count, 2), prefer="threads", return_as="generator", batch_size=1
            )
            results = parallel(joblib.delayed(function)(model, chunk) for chunk in chunks)
        return list(self.progress(results, len(chunks), label))

    @contextmanager
    def threads(self) -> Iterator[Run]:
        """Local threads for the many short steps of a fit, which write to shared arrays.

        joblib polls for results every 10 ms, which is longer than most such steps take.
        """
        count = joblib.cpu_count() if self.on_cluster else self.count
        pool, waiting = ThreadPoolExecutor(count), deque[Callable[[], object]]()

        def work() -> None:
            while waiting:
                try:
                    task = waiting.popleft()
                except IndexError:  # Another thread took the last one.
                    return
                task()

        def run(tasks: Iterable[Callable[[], object]]) -> None:
            waiting.extend(tasks)
            helpers = [pool.submit(work) for _ in range(min(count, len(waiting)) - 1)]
            work()
            for helper in helpers:
                helper.result()

        try:
            yield run
        finally:
            waiting.clear()
            pool.shutdown(wait=False)

    def progress(self, steps: Iterable[Any], total: int, label: str) -> Iterable[Any]:
        return tqdm(steps, label, total, leave=False) if self.verbose and total > 1 else steps


ONE_THREAD = Workers(1)
