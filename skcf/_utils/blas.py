"""Holding BLAS to one thread, and giving the user's own setting back afterwards.

It gets one whatever `n_jobs` is: its rounding follows its number of threads, and each of our own
threads may call it.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  # Loads SciPy's own BLAS, as only loaded ones are found.
from threadpoolctl import LibController, ThreadpoolController

ThreadCounts = dict[LibController, int]

_lock = threading.Lock()
_callers: list[int] = []  # The thread id of each running call of `one_blas_thread`.
_shared_counts: ThreadCounts = {}  # What the last of those calls will restore.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit every BLAS to one thread. Calls may be nested, and may overlap in any order.

    A BLAS that runs on pthreads, as in NumPy's and SciPy's wheels, has one limit for the whole
    process, which the last call to end restores. Others, such as MKL, may have a limit for each
    thread, so each call restores what it changed itself.
    """
    own_counts: ThreadCounts = {}
    _callers.append(threading.get_ident())
    try:
        with _lock:
            for library in _controller().lib_controllers:
                if library.num_threads > 1:
                    is_shared = getattr(library, "threading_layer", None) == "pthreads"
                    counts = _shared_counts if is_shared else own_counts
                    counts[library] = library.num_threads
                    _set_threads({library: 1})
        yield
    finally:
        with _lock:
            _callers.remove(threading.get_ident())
            _set_threads(own_counts)
            _restore_if_idle()


@functools.cache
def _controller() -> ThreadpoolController:
    """The loaded BLAS libraries. Finding them takes longer than a small update."""
    return ThreadpoolController().select(user_api="blas")


def _set_threads(counts: ThreadCounts) -> None:
    """Set each library's number of threads, in a way that lets any thread set it next."""
    for library, count in counts.items():
        # From threadpoolctl 3.8, a thread that sets OpenBLAS's limit locks all others out until
        # it leaves a `limit` block. This block selects no library, so it undoes nothing.
        with _controller().select(user_api=[]).limit():
            library.set_num_threads(count)


def _restore_if_idle() -> None:
    """Give the process-wide limits back, once no call is running."""
    if not _callers:
        _set_threads(_shared_counts)
        _shared_counts.clear()


def _drop_other_threads() -> None:
    """In a forked child, only the thread that forked lives on. The others' calls never end."""
    _callers[:] = [caller for caller in _callers if caller == threading.get_ident()]
    _restore_if_idle()
    _lock.release()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_drop_other_threads
    )
