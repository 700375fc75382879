"""`candidates` and `exclude`, for everyone and for each user."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from skcf import BaselineCF, Recommender
from tests.recommend.logs import at_random

FORMS = {
    "dict": lambda pairs: pairs.groupby("user")["item"].agg(set).to_dict(),
    "pandas": lambda pairs: pairs[["item", "user"]],
    "polars": pl.from_pandas,
    "array": np.asarray,
    "tuples": lambda pairs: list(pairs.itertuples(index=False)),
}
USERS = [7, 3, 999, 5]


@pytest.fixture(scope="module", params=["events", "ratings"])
def model(request):
    X = at_random()
    if request.param == "events":
        return Recommender().fit(X)
    return Recommender(BaselineCF()).fit(X, X["item"] % 5)


@pytest.fixture(scope="module")
def pairs():
    """User 5 has none, and some items are unknown."""
    random = np.random.default_rng(0)
    users = np.repeat([3, 7, 999, 11], [400, 6, 30, 9])
    return pd.DataFrame({"user": users, "item": random.integers(310, size=len(users))})


def top_of_all(model, is_kept):
    """By filtering each user's order of the whole catalogue."""
    everything = model.recommend(USERS, n=300)
    top = everything[is_kept(everything)].groupby("user").head(10).reset_index(drop=True)
    return top.assign(rank=top.groupby("user").cumcount() + 1)


def is_among(pairs):
    return lambda top: top.set_index(["user", "item"]).index.isin(list(map(tuple, pairs.values)))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_user_has_their_own(model, pairs, form):
    known = pairs[pairs["item"].isin(model.items_)]
    assert_frame_equal(
        model.recommend(USERS, candidates=form(known)), top_of_all(model, is_among(pairs))
    )
    assert_frame_equal(
        model.recommend(USERS, exclude=form(pairs)),
        top_of_all(model, lambda top: ~is_among(pairs)(top)),
    )


def test_filters_combine(model, pairs):
    odd, pairs = range(1, 300, 2), pairs[pairs["item"].isin(model.items_)]
    assert_frame_equal(
        model.recommend(USERS, candidates=pairs, exclude=odd),
        top_of_all(model, lambda top: is_among(pairs)(top) & (top["item"] % 2 == 0)),
    )
    assert_frame_equal(
        model.recommend(USERS, candidates=odd, exclude=pairs),
        top_of_all(model, lambda top: ~is_among(pairs)(top) & (top["item"] % 2 == 1)),
    )


def test_unknown_candidates_come_last(model):
    def lists(**filters):
        return model.recommend([3, 999], **filters).groupby("user")["item"].agg(list).to_dict()

    shared = [502, 299, 501, 503]
    assert lists(n=3, candidates=shared) == {3: [299, 501, 502], 999: [299, 501, 502]}
    assert lists(n=1, candidates=shared) == {3: [299], 999: [299]}
    assert lists(candidates=shared, exclude={3: [501, 299]})[3] == [502, 503]
    own = {3: [502, 501, 299], 999: [2**70], 7: [504]}
    assert lists(candidates=own, exclude=[501]) == {3: [299, 502], 999: [2**70]}
    top = model.recommend(3, candidates=shared)
    assert top["rank"].tolist() == [1, 2, 3, 4]
    assert top["score"][0] > 0 == top["score"][1]
    if "rating" in top:
        assert top["rating"].tolist() == model.predict(top[["user", "item"]]).tolist()


def test_candidates_name_the_users(model, pairs):
    assert model.recommend(n=1, candidates=pairs)["user"].tolist() == [3, 7, 11, 999]
    assert model.recommend(candidates={999: 4, 3: []})["item"].tolist() == [4]
    for nothing in {}, pairs[:0]:
        assert model.recommend(3, candidates=nothing).empty
        assert_frame_equal(model.recommend(3, exclude=nothing), model.recommend(3))
    assert model.recommend([], candidates=pairs).empty
    assert model.recommend(3, exclude=model.items_).empty


def test_a_table_of_products_is_not_taken_for_pairs(model):
    products = pd.DataFrame({"sku": [0, 1, 2], "stock": [3, 0, 0]})
    for table in products, products.set_axis(["code", "shelf"], axis=1):
        with pytest.raises(ValueError, match="pass just their column"):
            model.recommend(3, exclude=table)
    assert not model.recommend(999, exclude=products["sku"])["item"].isin([0, 1, 2]).any()


def test_a_list_for_each_user_is_not_taken_for_pairs(model):
    for lists in [[0, 1], [2, 4]], [[0], [1, 2]], np.arange(6).reshape(2, 3):
        with pytest.raises(ValueError, match="dict of lists by user"):
            model.recommend([7, 3], exclude=lists)


def test_ids_of_another_type_are_refused(model):
    for wrong in {"3": [1]}, {3: ["1"]}:
        with pytest.raises(ValueError, match="integers"):
            model.recommend(3, exclude=wrong)
