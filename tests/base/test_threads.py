"""Writers take turns, and a reader sees one whole state."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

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


@pytest.mark.parametrize("make", WITH_RECOMMENDER.values(), ids=WITH_RECOMMENDER)
def test_writers_of_both_kinds_take_turns(make, ratings):
    def write(user):
        return model.forget(users=user) if user < 80 else model.partial_fit([(user, 1)], [4])

    model = make().fit(*ratings)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [0, 80, 1, 81, 2, 82, 3, 83]))
    assert model.users_.tolist() == list(range(4, 84))


@pytest.mark.parametrize("make", WITH_RECOMMENDER.values(), ids=WITH_RECOMMENDER)
def test_eight_readers_beside_a_writer_see_whole_states(make, ratings):
    """Every write moves the codes of all the other ids."""

    def write(model):
        for new in -1, -2:
            yield model.partial_fit([(new, new), (new, 7), (9, new)], [5, 1, 2])
            yield model.forget(users=-new, items=-new)

    def ask(model):
        if isinstance(model, Recommender):
            return model.recommend([9, 20], n=3).to_numpy().tobytes()
        return model.predict([(9, 7), (20, 30), (1, 7), (9, -1), (-2, 2)]).tobytes()

    def read():
        answers = [ask(model)]
        start.wait(60)
        while not is_done.wait(0.002):
            answers.append(ask(model))
        return [*answers, ask(model)]

    model, start, is_done = make().fit(*ratings), Barrier(9), Event()
    states = [ask(model), *map(ask, write(copy.copy(model)))]
    assert len(set(states)) == 5
    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(read) for _ in range(8)]
        try:
            start.wait(60)
            list(write(model))
        finally:
            is_done.set()
    for reader in readers:
        seen = [states.index(answer) for answer in reader.result()]
        assert seen == sorted(seen)
        assert (seen[0], seen[-1]) == (0, 4)
