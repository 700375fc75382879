"""BLAS has one thread while a model learns, and the user's own setting afterwards."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event, local
from types import SimpleNamespace

import pytest
from sklearn.dummy import DummyRegressor
from threadpoolctl import ThreadpoolController

from skcf import Recommender

BLAS = ThreadpoolController().select(user_api="blas")
X, Y = [(user, item) for user in range(4) for item in range(user, user + 3)], [1, 3, 5] * 4
USERS_LIMIT = 3
TIMEOUT = 120  # seconds; only a failing test waits so long

pytestmark = pytest.mark.skipif(
    {library.get("threading_layer") for library in BLAS.info()} != {"pthreads"},
    reason="needs a BLAS with one limit for the process, as in NumPy's and SciPy's wheels",
)


def limits():
    return {library["num_threads"] for library in BLAS.info()}


def set_limit(count):
    """In a thread that ends, as threadpoolctl lets no other change it while that one lives."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(BLAS.limit, limits=count).result()


@pytest.fixture(autouse=True)
def users_limit():
    before = max(limits())
    set_limit(USERS_LIMIT)
    yield
    set_limit(before)


def calling(action, **params):
    """A recommender whose rating model calls `action` whenever it learns."""

    class Member(DummyRegressor):
        def fit(self, X, y):
            action()
            return super().fit(X, y)

        partial_fit = fit

    return Recommender(Member(), **params)


@contextmanager
def paused_fit(pool):
    """Start a fit in the pool. Yields a function that ends it, and returns the limits it saw."""
    has_started, may_end, seen = Event(), Event(), set()

    def pause():
        has_started.set()
        may_end.wait(TIMEOUT)
        seen.update(limits())

    def finish():
        may_end.set()
        fit.result(TIMEOUT)
        return seen

    fit = pool.submit(calling(pause).fit, X, Y)
    try:
        assert has_started.wait(TIMEOUT)
        yield finish
    finally:
        may_end.set()


@pytest.mark.parametrize("n_jobs", [None, 1, 2, 8])
@pytest.mark.parametrize("limit", [1, USERS_LIMIT])
def test_every_way_to_learn_is_bounded(n_jobs, limit):
    set_limit(limit)
    seen = set()
    model = calling(lambda: seen.update(limits()), n_jobs=n_jobs)
    for learn in (
        lambda: model.fit(X, Y),
        lambda: model.partial_fit([(9, 1)], [4]),
        lambda: model.forget(users=[9]),
    ):
        seen.clear()
        learn()
        assert (seen, limits()) == ({1}, {limit})


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failed_fit_restores_the_limit(error):
    def fail():
        raise error(limits())

    with pytest.raises(error, match=r"\{1\}"):
        calling(fail).fit(X, Y)
    assert limits() == {USERS_LIMIT}


def test_the_bound_outlasts_a_nested_fit():
    def fit_another():
        Recommender().fit(X)
        seen.update(limits())

    seen = set()
    calling(fit_another).fit(X, Y)
    assert (seen, limits()) == ({1}, {USERS_LIMIT})


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_last_of_two_overlapping_fits_restores_the_limit(order):
    with ThreadPoolExecutor(2) as pool, paused_fit(pool) as first, paused_fit(pool) as second:
        assert [(first, second)[number]() for number in order] == [{1}, {1}]
        assert limits() == {USERS_LIMIT}
        with BLAS.limit(limits=2):  # The pool's threads live on, and have not locked it.
            assert limits() == {2}


def test_the_user_s_own_block_is_left_as_it_was():
    seen = set()
    with BLAS.limit(limits=2):
        calling(lambda: seen.update(limits())).fit(X, Y)
        assert (seen, limits()) == ({1}, {2})
    assert limits() == {USERS_LIMIT}


def test_a_limit_for_each_thread_is_restored_in_each(monkeypatch):
    class LikeMkl(local):
        num_threads = USERS_LIMIT

        def set_num_threads(self, count):
            self.num_threads = count

    library = LikeMkl()
    controller = SimpleNamespace(
        lib_controllers=[*BLAS.lib_controllers, library], select=BLAS.select
    )
    monkeypatch.setattr("skcf._utils.blas._controller", lambda: controller)
    seen = set()
    with ThreadPoolExecutor(1) as pool, paused_fit(pool) as finish:
        calling(lambda: seen.add(library.num_threads)).fit(X, Y)
        assert (seen, library.num_threads) == ({1}, USERS_LIMIT)
        finish()
        assert pool.submit(lambda: library.num_threads).result() == USERS_LIMIT


def limits_around_a_fit():
    before, during = limits(), set()
    calling(lambda: during.update(limits())).fit(X, Y)
    return before, during, limits()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_child_that_is_forked_beside_a_fit_has_the_user_s_limit():
    limits_around_a_fit()  # Compile first, so that the paused fit holds none of Numba's locks.
    with ThreadPoolExecutor(1) as pool, paused_fit(pool) as finish:
        with multiprocessing.get_context("fork").Pool(1) as child:
            seen = child.apply_async(limits_around_a_fit).get(TIMEOUT)
        assert seen == ({USERS_LIMIT}, {1}, {USERS_LIMIT})
        assert finish() == {1}
