"""`forget`, on every estimator."""

import io
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skcf
from skcf import BaselineCF, BlendedCF, Recommender
from skcf.datasets import make_ratings
from skcf.model_selection import PerUserKFold
from tests.estimators import MAKERS, quick_blend

MODELS = MAKERS | {"recommender": lambda: Recommender(quick_blend())}
for_every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
SECRET = "customer 7 of 80"


@pytest.fixture
def named(ratings):
    X, y = ratings
    return X.assign(user=[f"customer {user} of 80" for user in X["user"]]), y


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def saved(model):
    skcf.save(model, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("name", ["baseline", "neighborhood", "slope_one", "classic", "pearson"])
@pytest.mark.parametrize("dtype", [int, str])
def test_neighbourhood_models_equal_a_refit(name, dtype, ratings, queries):
    X, y = ratings
    y = y.where(X["user"] != 3, 7)  # so that the range narrows
    is_gone = X["user"].isin([3, 79]) | (X["item"] == 0) | (X.index % 11 == 0)
    X, queries = X.astype(dtype), queries.astype(dtype)
    model = MAKERS[name]().fit(X, y)
    assert model.forget(map(dtype, [3, 79, 500]), dtype(0), X[::11]) is model
    refit = MAKERS[name]().fit(X[~is_gone], y[~is_gone])
    assert_array_equal(model.users_, refit.users_)
    assert_array_equal(model.items_, refit.items_)
    assert_array_equal(model.predict(queries), refit.predict(queries))


def test_weights_and_times_of_the_other_ratings_stay(ratings, queries):
    X, y = ratings
    X, weights, is_kept = X.assign(time=X.index), 1 + X.index % 5, X["user"] != 3
    model = Recommender(BaselineCF()).fit(X, y, weights).forget(users=3)
    refit = Recommender(BaselineCF()).fit(X[is_kept], y[is_kept], weights[is_kept])
    assert_frame_equal(model.recommend(), refit.recommend())


@for_every_model
def test_ids_left_with_no_rating_are_gone(make, ratings):
    model = make().fit(*ratings).partial_fit([(500, 600), (501, 1), (2, 601)], [5, 4, 3])
    model.forget(users=[500]).forget(pairs=[(501, 1)]).forget(pairs={(2, 601), (2, 999)})
    assert (model.users_.tolist(), model.items_.tolist()) == (list(range(80)), list(range(50)))
    assert model.predict([(500, 1)]) == model.predict([(777, 1)])
    assert model.predict([(1, 600)]) == model.predict([(1, 777)])


@for_every_model
def test_the_id_is_nowhere_in_the_bytes(make, named):
    model = make().fit(*named)
    for dump in saved, pickle.dumps:
        assert SECRET.encode() in dump(model)
    model.forget(users=SECRET)
    for dump in saved, pickle.dumps:
        assert SECRET.encode() not in dump(model)
    assert_array_equal(
        skcf.load(io.BytesIO(saved(model))).predict(named[0]), model.predict(named[0])
    )


TABLES = {
    "index": lambda table: table.set_index("user"),
    "category": lambda table: table.astype({"user": "category"}),
    "levels": lambda table: table.astype({"user": "category"}).set_index(["user", "age"]),
    "polars": lambda table: pl.DataFrame(table.to_dict("list")),
}
HOLDERS = {
    "own": lambda table: MAKERS["bayes"](user_features=table),
    "lists": lambda table: Recommender(MAKERS["bayes"](), user_features=table),
    "member": lambda table: Recommender(quick_blend(bayes__user_features=table)),
    "wrapped": lambda table: BlendedCF(
        [("p", make_pipeline(MAKERS["bayes"]()))], cv=2, user_features=table
    ),
}


@pytest.mark.parametrize(
    ("holder", "form"),
    [*(("own", form) for form in TABLES), *((holder, "index") for holder in [*HOLDERS][1:])],
)
def test_features_go_too(holder, form, named):
    users = [*named[0]["user"].unique(), "never rated"]
    table = TABLES[form](pd.DataFrame({"user": users, "age": np.arange(81.0), "size": 1}))
    model = HOLDERS[holder](table).fit(*named)
    for secret in SECRET, "never rated":
        assert secret.encode() in pickle.dumps(model)
        assert secret.encode() not in pickle.dumps(model.forget(users=secret))
    assert len(table) == 81
    assert users[0].encode() in pickle.dumps(clone(model))
    assert model.fit(*named).predict([("never rated", 1)]) > 1


def test_a_fitted_estimator_that_was_a_parameter_is_not_kept(named):
    fitted = BaselineCF().fit(*named)
    for owner in Recommender(fitted), BlendedCF([("fitted", fitted)]):
        assert SECRET.encode() not in saved(owner.fit(*named).forget(users=SECRET))
    assert SECRET in fitted.users_


@pytest.mark.parametrize(
    "member",
    [
        make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge(solver="lsqr", tol=1e-9)),
        GridSearchCV(BaselineCF(), {}, cv=PerUserKFold(2, random_state=0)),
    ],
    ids=["pipeline", "search"],
)
def test_foreign_members_are_fitted_again(member, named):
    X, y = named
    is_kept = X["user"] != SECRET
    blend = BlendedCF([("foreign", member)], cv=2).fit(X, y).forget(users=SECRET)
    recommender = Recommender(member).fit(X, y).forget(users=SECRET)
    expected = clone(member).fit(X[is_kept], y[is_kept]).predict(X)
    assert_allclose(blend.named_estimators_.foreign.predict(X), expected, atol=1e-5)
    assert_allclose(recommender.predict(X), expected, atol=1e-5)
    assert SECRET.encode() not in pickle.dumps([blend, recommender])


def test_a_frozen_member_is_refused(ratings):
    frozen = FrozenEstimator(BaselineCF().fit(*ratings))
    for owner in Recommender(frozen), BlendedCF([("p", make_pipeline(frozen))]):
        with pytest.raises(ValueError, match="FrozenEstimator"):
            owner.fit(*ratings).forget(users=3)
        assert 3 in owner.users_


def test_a_blend_clears_its_fits_from_its_memory(named, tmp_path):
    joblib.Memory(tmp_path, verbose=0).cache(np.char.upper)("another's result")
    blend = quick_blend(memory=tmp_path).fit(*named)
    assert SECRET.encode() in on_disk(tmp_path)
    blend.forget(users=SECRET)
    assert SECRET.encode() not in on_disk(tmp_path)
    assert b"another's result" in on_disk(tmp_path)


@pytest.mark.parametrize("name", ["uv", "bayes"])
def test_forgetting_undoes_most_of_what_was_learnt(name):
    """The common item has a long row, which only takes a step."""
    X, y = make_ratings(400, 40, 9000, random_state=0)
    counts = X["item"].value_counts()
    common, rare = counts.idxmax(), counts.idxmin()
    assert counts[common] > 250 > 150 > counts[rare]
    is_copied = (X["user"] < 4) & ~X["item"].isin([common, rare])
    spam = X[is_copied].assign(user=lambda rows: -1 - rows["user"])
    targets = pd.DataFrame(
        [(-n, i) for n in range(1, 5) for i in (common, rare)], columns=X.columns
    )
    asked = [(user, item) for item in (common, rare) for user in range(400)]

    def means(stars):
        values = np.concatenate([y, y[is_copied], [stars] * 8])
        model = MAKERS[name]().fit(pd.concat([X, spam, targets]), values)
        found = model.predict(asked), model.forget(users=range(-4, 0)).predict(asked)
        return np.reshape(found, (2, 2, 400)).mean(axis=2)

    before, after = means(5) - means(1)
    assert (before > 0.01).all()
    assert (abs(after) < 0.5 * before).all()


@pytest.mark.parametrize("name", ["uv", "bayes"])
def test_rows_that_lose_no_rating_stay(name, ratings):
    X, y = ratings
    model, pairs = MAKERS[name]().fit(X, y), X[~X["item"].isin(X["item"][X["user"] == 3])]
    before = model.predict(pairs)
    assert_array_equal(model.forget(users=3).predict(pairs), before)


@for_every_model
def test_losing_over_half_makes_a_full_fit(make, ratings, queries):
    X, y = ratings
    model = make().fit(X, y).forget(pairs=X[700:])
    assert_array_equal(model.predict(queries), make().fit(X[:700], y[:700]).predict(queries))


@pytest.mark.parametrize("with_times", [False, True])
def test_lists_lose_what_is_forgotten(with_times):
    X, _ = make_ratings(300, 120, 6000, random_state=0)
    X = X.assign(time=X.index * 60) if with_times else X
    model = Recommender().fit(X)
    item, (user, seen) = X["item"].value_counts().index[40], X.iloc[0, :2]
    assert item in set(model.recommend()["item"])
    model.forget(users=299, items=item, pairs=[(user, seen)])
    lists = model.recommend()
    assert item not in set(lists["item"])
    assert 299 not in set(lists["user"])
    assert seen in set(model.recommend(user, n=120)["item"])
    assert_frame_equal(skcf.load(io.BytesIO(saved(model))).recommend(), lists)
    left = X[(X["user"] != 299) & (X["item"] != item)][1:]
    shared = lists.merge(Recommender().fit(left).recommend(), on=["user", "item"])
    assert len(shared) > 0.7 * len(lists)
    assert 500 not in model.partial_fit(X[:1].assign(user=500, item=500)).forget(users=500).items_


@for_every_model
def test_nothing_to_forget_and_bad_requests_change_nothing(make, ratings, queries):
    with pytest.raises(NotFittedError):
        make().forget(users=3)
    model = make().fit(*ratings)
    before = model.predict(queries)
    model.forget(users=[999]).forget(users=[], items=[], pairs=[]).forget(pairs=[(999, 1)])
    for request, message in [
        ({}, "needs users"),
        ({"users": "3"}, "strings"),
        ({"users": [3], "items": [np.nan]}, "missing"),
        ({"pairs": (3, 1)}, "single pair"),
        ({"items": range(50)}, "cannot be empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.forget(**request)
    assert_array_equal(model.predict(queries), before)


def test_a_forgotten_item_is_not_listed_as_a_new_one(ratings):
    catalogue = pd.DataFrame({"item": range(52), "year": np.arange(52.0)})
    model = Recommender(item_features=catalogue).fit(ratings[0]).forget(items=[7, 50])
    assert set(model.recommend(n=52)["item"]) == set(range(52)) - {7, 50}


@pytest.mark.parametrize("is_in_x", [False, True])
def test_only_a_catalogue_keeps_an_item_that_loses_its_last_rating(is_in_x, ratings):
    X = pd.concat([ratings[0], pd.DataFrame({"user": [500], "item": [50]})])
    X["year"] = X["item"] + 1950
    model = Recommender(item_features=["year"] if is_in_x else X[["item", "year"]])
    listed = set(model.fit(X).forget(users=500).recommend(0, n=51)["item"])
    assert (50 in listed) != is_in_x


OWNERS = {
    "pipeline": lambda blend: Recommender(make_pipeline(blend)),
    "search": lambda blend: Recommender(GridSearchCV(blend, {}, cv=PerUserKFold(2))),
    "blend": lambda blend: BlendedCF([("p", make_pipeline(blend))], cv=2),
}


@pytest.mark.parametrize("owner", OWNERS.values(), ids=OWNERS)
def test_the_memory_of_a_blend_at_any_depth_is_cleared(owner, named, tmp_path):
    model = owner(BlendedCF([("baseline", BaselineCF())], cv=2, memory=tmp_path)).fit(*named)
    assert SECRET.encode() in on_disk(tmp_path)
    model.forget(users=SECRET)
    assert SECRET.encode() not in on_disk(tmp_path)


def test_a_loaded_blend_clears_the_memory_that_it_is_given_again(named, tmp_path):
    blend = BlendedCF([("baseline", BaselineCF())], cv=2, memory=tmp_path).fit(*named)
    skcf.load(io.BytesIO(saved(blend))).set_params(memory=tmp_path).forget(users=SECRET)
    assert SECRET.encode() not in on_disk(tmp_path)


def rated_pairs(model):
    ratings = model._state.model.ratings
    return set(zip(ratings.user_ids().raw.tolist(), ratings.item_ids().raw.tolist(), strict=True))


BOTH_WAYS = pd.DataFrame({"item": [16, 50, 16, 50], "user": [50, 16, 7, 7]})


@pytest.mark.parametrize("X", [BOTH_WAYS, BOTH_WAYS.assign(note="x")], ids=["pairs", "wide"])
def test_plain_pairs_are_user_and_item_in_any_order_of_columns(X):
    model = BaselineCF().fit(X, [1, 2, 3, 4]).forget(pairs=[(50, 16)])
    assert rated_pairs(model) == {(16, 50), (7, 16), (7, 50)}


@pytest.mark.parametrize(
    ("X", "pairs"),
    [
        (BOTH_WAYS, np.array([(50, 16)])),
        (BOTH_WAYS.to_numpy(), np.array([(50, 16)])),
        (BOTH_WAYS.to_numpy().tolist(), [(50, 16)]),
    ],
)
def test_pairs_that_could_be_rows_of_an_item_first_x_need_names(X, pairs):
    model = BaselineCF(user_col=1, item_col=0).fit(X, [1, 2, 3, 4])
    with pytest.raises(ValueError, match=r"either order.*columns=\['user', 'item'\]"):
        model.forget(pairs=pairs)
    model.forget(pairs=pd.DataFrame(pairs, columns=["user", "item"]))
    assert rated_pairs(model) == {(16, 50), (7, 16), (7, 50)}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("salary", [1.234567e-3, 9_876_543.21], ids=["lowest", "highest"])
def test_no_feature_value_is_left(holder, salary):
    X, y = make_ratings(200, 60, 4000, random_state=0)  # enough that lists are not learnt again
    table = pd.DataFrame({"user": range(200), "salary": np.arange(200.0) + 1, "club": "chess"})
    table.loc[7, "salary"], table.loc[[7, 8], "club"] = salary, "secret society"
    model = HOLDERS[holder](table).fit(X, y)
    secrets = np.float64(salary).tobytes(), b"secret society"
    assert all(secret in pickle.dumps(model) for secret in secrets)
    model.forget(users=[7, 8])
    for dump in [pickle.dumps] if holder == "wrapped" else [pickle.dumps, saved]:
        assert not any(secret in dump(model) for secret in secrets)


def test_an_arrow_dictionary_keeps_no_forgotten_id(named):
    ids = pd.arrays.ArrowExtensionArray(
        pyarrow.array(named[0]["user"].unique()).dictionary_encode()
    )
    table = pd.DataFrame({"user": ids, "age": np.arange(80.0)})
    model = HOLDERS["own"](table).fit(*named).forget(users=SECRET)
    assert SECRET.encode() not in pickle.dumps(model)


def test_another_library_s_memory_is_left_alone(ratings):
    class Forgetful(DummyRegressor):
        def __init__(self, memory=3):
            super().__init__()
            self.memory = memory

    assert 3 not in Recommender(Forgetful()).fit(*ratings).forget(users=3).users_
