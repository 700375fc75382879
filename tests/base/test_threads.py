"""Writers take turns, and a reader sees one whole state."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from skcf import Recommender
from tests.estimators import MAKERS

WITH_RECOMMENDER = MAKERS | {"recommender": lambda: Recommender(MAKERS["uv"]())}


@pytest.fixture(autouse=True)
def switch_threads_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("make", WITH_RECOMMENDER.values(), ids=WITH_RECOMMENDER)
def test_no_writer_s_ratings_are_lost(make, ratings):
    model = make().fit(*ratings)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda user: model.partial_fit([(user, 1)], [4]), range(100, 112)))
    assert model.users_[80:].tolist() == list(range(100, 112))


@pytest.mark.parametrize("name", ["uv", "bayes", "slope_one"])
def test_similar_items_beside_a_writer(name, ratings):
    """Each new item sorts first, so it moves the codes of all the others."""

    def add(model, item):
        return model.partial_fit([(500 - item, item)], [3])

    def ask(model):
        return tuple(model.similar_items(7, n=3).round(4).itertuples(index=False))

    model, twin = MAKERS[name]().fit(*ratings), MAKERS[name]().fit(*ratings)
    whole_states = {ask(twin), *(ask(add(twin, item)) for item in range(-1, -20, -1))}
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(lambda: [add(model, item) for item in range(-1, -20, -1)])
        while not writer.done():
            assert ask(model) in whole_states
    assert len(writer.result()) == 19
