"""Work on a real local cluster gives the local results."""

import os
from pathlib import Path

import joblib
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GridSearchCV

from skcf import BaselineCF, Recommender, SlopeOneCF, UVFactorization
from skcf.model_selection import PerUserKFold
from tests.estimators import quick_blend

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def on_cluster(client, call):
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        result = call()
    assert sum(task["key"].startswith(("batch_of", "mixed")) for task in stream.data) >= 2
    return result


def test_a_grid_search(client, ratings):
    search = GridSearchCV(
        UVFactorization(random_state=0), {"alpha": [1, 5]}, cv=PerUserKFold(2, random_state=0)
    )
    expected = search.fit(*ratings).cv_results_["mean_test_score"]
    on_cluster(client, lambda: search.fit(*ratings))
    assert_array_equal(search.cv_results_["mean_test_score"], expected)


def test_a_blend_s_folds(client, ratings, queries):
    blend = on_cluster(client, lambda: quick_blend().fit(*ratings))
    assert_array_equal(blend.predict(queries), quick_blend().fit(*ratings).predict(queries))


@pytest.mark.parametrize("make", [SlopeOneCF, UVFactorization, quick_blend])
def test_predict_and_recommend(make, client, ratings, queries):
    model = Recommender(make()).fit(*ratings)
    assert_array_equal(on_cluster(client, lambda: model.predict(queries)), model.predict(queries))
    assert_frame_equal(on_cluster(client, model.recommend), model.recommend(), check_exact=True)


class Traveller(BaselineCF):
    """Leaves a line wherever it is unpacked. On request, it ends the first worker that uses it."""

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
    model = Recommender(Traveller()).fit(*ratings)
    model.estimator_.folder = folder
    return model


def test_each_worker_receives_the_model_once(client, ratings, tmp_path):
    on_cluster(client, travelling_model(ratings, tmp_path).recommend)
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert sorted(map(int, arrivals)) == sorted(client.run(os.getpid).values())


def test_a_worker_may_die(client, ratings, tmp_path):
    model = travelling_model(ratings, tmp_path)
    expected = model.recommend()
    (tmp_path / "crash").touch()
    assert_frame_equal(on_cluster(client, model.recommend), expected, check_exact=True)
    assert not (tmp_path / "crash").exists()
    client.wait_for_workers(2)
