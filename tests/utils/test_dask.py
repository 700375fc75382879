"""Work on a real local cluster gives the local results."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import joblib
import pytest
from distributed import Client, LocalCluster, get_task_stream, get_worker
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GridSearchCV, cross_val_score

from skcf import BaselineCF, Recommender, SlopeOneCF, UVFactorization
from skcf._utils.parallel import Workers
from skcf.model_selection import PerUserKFold, TimeSplit
from tests.estimators import quick_blend
from tests.recommend.logs import shop
from tests.tables import described_ratings

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@contextmanager
def two_workers():
    """A client of a new cluster, whose workers stay dead if they die.

    Dask's own restarts cannot be waited for: it gives up on a worker that dies while it starts.
    """
    with LocalCluster(n_workers=0, **LOCAL) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen(command, cwd=Path(__file__).parents[2]) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


@pytest.fixture
def own_client():
    """For a test that ends workers."""
    with two_workers() as client:
        yield client


def on_cluster(client, call):
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        result = call()
    assert sum(task["status"] == "OK" for task in stream.data) >= 2
    return result


def test_a_grid_search(client, ratings):
    search = GridSearchCV(
        UVFactorization(random_state=0), {"alpha": [1, 5]}, cv=PerUserKFold(2, random_state=0)
    )
    expected = search.fit(*ratings).cv_results_["mean_test_score"]
    on_cluster(client, lambda: search.fit(*ratings))
    assert_array_equal(search.cv_results_["mean_test_score"], expected)


def test_a_blend_s_folds(client, ratings, queries):
    data = *ratings, 1 + ratings[0]["item"] % 3  # with weights
    blend = on_cluster(client, lambda: quick_blend().fit(*data))
    assert_array_equal(blend.predict(queries), quick_blend().fit(*data).predict(queries))


@pytest.mark.parametrize("make", [SlopeOneCF, UVFactorization, quick_blend])
def test_predict_and_recommend(make, client, ratings, queries):
    model = Recommender(make()).fit(*ratings)
    assert_array_equal(on_cluster(client, lambda: model.predict(queries)), model.predict(queries))
    assert_frame_equal(on_cluster(client, model.recommend), model.recommend(), check_exact=True)


def test_lists_from_events_alone(client):
    X, cv = shop(450, 40), TimeSplit(0.1, n_splits=2)
    model = Recommender().fit(X)
    assert_frame_equal(on_cluster(client, model.recommend), model.recommend(), check_exact=True)
    scores = on_cluster(client, lambda: cross_val_score(model, X, cv=cv))
    assert_array_equal(scores, cross_val_score(model, X, cv=cv))


def test_features(client):
    table, films, people = described_ratings()
    X, y = table[["user", "item"]], table["rating"]
    is_old = (X["item"] % 6 > 0) & (X["user"] % 6 > 0)
    model = Recommender(quick_blend(), item_features=films, user_features=people)
    expected = model.fit(X[is_old], y[is_old]).predict(X), model.recommend(people.index, 200)
    on_cluster(client, lambda: model.fit(X[is_old], y[is_old]))
    assert_array_equal(on_cluster(client, lambda: model.predict(X)), expected[0])
    assert_frame_equal(on_cluster(client, lambda: model.recommend(people.index, 200)), expected[1])


class Traveller(BaselineCF):
    """Leaves a line wherever it is unpacked. On request, it ends the first worker that uses it."""

    def __init__(self, folder=None):
        super().__init__()
        self.folder = folder

    def __setstate__(self, state):
        super().__setstate__(state)
        with open(self.folder / "arrivals", "a") as file:
            print(os.getpid(), file=file)

    def predict(self, X):
        try:
            Path(self.folder / "crash").unlink()
        except FileNotFoundError:
            return super().predict(X)
        os._exit(1)


def travelling_model(ratings, folder):
    model = Recommender(Traveller(folder)).fit(*ratings)
    (folder / "arrivals").unlink()  # The fit made a copy.
    return model


def test_each_worker_receives_the_model_once(client, ratings, tmp_path):
    on_cluster(client, travelling_model(ratings, tmp_path).recommend)
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert sorted(map(int, arrivals)) == sorted(client.run(os.getpid).values())


def test_a_worker_may_die(own_client, ratings, tmp_path):
    model = travelling_model(ratings, tmp_path)
    expected = model.recommend()
    (tmp_path / "crash").touch()
    assert_frame_equal(on_cluster(own_client, model.recommend), expected, check_exact=True)
    assert not (tmp_path / "crash").exists()


def square_or_die(folder, number):
    """Chunk 5 waits for the word, and then ends its worker, once."""
    if number == 5 and not (folder / "died").exists():
        (folder / "waiting").write_text(get_worker().address)
        wait_for((folder / "die").exists)
        (folder / "died").touch()
        os._exit(1)
    return number**2


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def test_a_worker_may_die_with_the_only_copy_of_the_model(own_client, tmp_path):
    def holders():
        return [held for key, held in own_client.who_has().items() if "Path" in str(key)]

    def drop_spare_copies_and_kill():
        wait_for((tmp_path / "waiting").exists)
        try:
            wait_for(lambda: own_client.amm.run_once() or list(map(len, holders())) == [1])
            return list(holders()[0])
        finally:
            (tmp_path / "die").touch()

    with ThreadPoolExecutor(1) as pool, joblib.parallel_config(backend="dask"):
        last_holders = pool.submit(drop_spare_copies_and_kill)
        squares = Workers().map(square_or_die, tmp_path, range(8), "squares")
    assert last_holders.result() == [(tmp_path / "waiting").read_text()]
    assert squares == [number**2 for number in range(8)]


class Fragile:
    """Ends the first worker that unpacks it."""

    def __init__(self, flag):
        self.flag = flag

    def __setstate__(self, state):
        with suppress(FileNotFoundError):
            state["flag"].unlink()
            os._exit(1)


def negate(_, number):
    return -number


def test_a_worker_may_die_while_it_receives_the_model(own_client, tmp_path):
    (tmp_path / "crash").touch()
    with joblib.parallel_config(backend="dask"):
        found = Workers().map(negate, Fragile(tmp_path / "crash"), [1, 2, 3], "negatives")
    assert found == [-1, -2, -3]
    assert not (tmp_path / "crash").exists()


def test_an_error_on_a_worker_is_raised_as_it_is(client):
    with joblib.parallel_config(backend="dask"), pytest.raises(ZeroDivisionError):
        Workers().map(divmod, 1, [1, 0, 2], "quotients")


def die_on_zero(_, number):
    return number or os._exit(1)


def test_work_that_ends_every_worker_is_given_up(own_client, monkeypatch):
    monkeypatch.setattr("skcf._utils.parallel._CLUSTER_ATTEMPTS", 2)
    with joblib.parallel_config(backend="dask"), pytest.raises(RuntimeError, match="memory limits"):
        Workers().map(die_on_zero, "model", [0, 1], "deaths")
    assert own_client.nthreads() == {}
