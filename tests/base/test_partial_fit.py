import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import skcf
from skcf import BaselineCF, BayesianFactorization, BlendedCF, Recommender, UVFactorization
from skcf._factorization.bayesian.row_fitting import solve_user
from skcf._kernels.rows import EQUAL_WEIGHTS, Rows
from skcf._utils.parallel import ONE_THREAD
from skcf.datasets import make_ratings
from tests.estimators import MAKERS, for_every_estimator, quick_blend, rmse

# A new user, a new item, an id that sorts first, and a changed rating that widens the range.
NEW = pd.DataFrame({"user": [200, 200, 3, -5, 0], "item": [1, 300, 300, 2, 9]}), [5, 1, 2, 4, 7]


@for_every_estimator
def test_on_an_unfitted_estimator_it_is_fit(make, ratings, queries):
    expected = make().fit(*ratings).predict(queries)
    assert_array_equal(make().partial_fit(*ratings).predict(queries), expected)


@pytest.mark.parametrize("name", ["baseline", "neighborhood", "slope_one", "classic", "pearson"])
@pytest.mark.parametrize("dtype", [int, str])
def test_neighbourhood_models_equal_a_refit(name, dtype, ratings, queries):
    X, y = ratings
    batches = [(X[:700], y[:700]), (X[600:], 6 - y[600:]), NEW]
    model = MAKERS[name]()
    for pairs, values in batches:
        model.partial_fit(pairs.astype(dtype), values)
    pairs, values = zip(*batches, strict=True)
    refit = MAKERS[name]().fit(pd.concat(pairs).astype(dtype), np.concatenate(values))
    asked = pd.concat([queries, NEW[0]]).astype(dtype)
    assert_array_equal(model.predict(asked), refit.predict(asked))


@pytest.mark.parametrize("name", ["uv", "bayes"])
def test_factorizations_move_only_the_rows_touched(name, ratings, queries):
    model = MAKERS[name](rating_range=(0, 7)).fit(*ratings)
    queries = queries.query("user < 80 and item < 50")  # New ids follow the plain biases.
    before = model.predict(queries)
    after = model.partial_fit(*NEW).predict(queries)
    touched = queries["user"].isin(NEW[0]["user"]) | queries["item"].isin(NEW[0]["item"])
    assert_array_equal(after[~touched], before[~touched])
    assert (after[touched] != before[touched]).all()


def test_ratings_given_again_leave_the_posterior_alone(ratings, queries):
    model = MAKERS["bayes"]().fit(*ratings)
    before = model.predict(queries)
    after = model.partial_fit(ratings[0][:300], ratings[1][:300]).predict(queries)
    assert_allclose(after, before, atol=1e-5)


@pytest.mark.parametrize("role", ["user", "item"])
@pytest.mark.parametrize(
    "model", [UVFactorization(random_state=0), BayesianFactorization(max_iter=60, random_state=0)]
)
def test_added_ids_are_about_as_good_as_after_a_refit(model, role):
    X, y = make_ratings(500, 200, 24_000, random_state=0)
    is_test, is_new = X.index < 6000, (X[role] % 10 == 0).to_numpy()
    asked = is_test & is_new
    refit = rmse(model.fit(X[~is_test], y[~is_test]).predict(X[asked]), y[asked])
    model.fit(X[~is_test & ~is_new], y[~is_test & ~is_new])
    model.partial_fit(X[~is_test & is_new], y[~is_test & is_new])
    assert rmse(model.predict(X[asked]), y[asked]) < refit + 0.01


@for_every_estimator
def test_changed_ratings_count_and_the_range_widens(make, ratings):
    X, y = ratings
    model, rows = make().fit(X, y), X[X["user"] == X["user"].mode()[0]]
    assert model.partial_fit(rows, [9] * len(rows)).predict(rows).mean() > 5


@for_every_estimator
def test_it_can_start_from_one_rating(make, ratings):
    X, y = ratings
    model = make().fit(X[:1], y[:1]).partial_fit(X[1:], y[1:])
    assert rmse(model.predict(X), y) < 0.95 * y.std()


@for_every_estimator
def test_a_failed_call_changes_nothing(make, ratings, queries):
    model = make(rating_range=(1, 5)).fit(*ratings)
    before = model.predict(queries)
    for pairs, values in ([(200, 1)], [np.nan]), ([(200, "a")], [3]), ([(200, 1)], [6]):
        with pytest.raises(ValueError, match=r"row 0|strings"):
            model.partial_fit(pairs, values)
    assert 200 not in model.users_
    assert_array_equal(model.predict(queries), before)


def test_a_member_that_fails_leaves_the_others_alone(ratings):
    members = [("open", BaselineCF()), ("strict", BaselineCF(rating_range=(1, 5)))]
    blend = BlendedCF(members).fit(*ratings)
    with pytest.raises(ValueError, match="outside rating_range"):
        blend.partial_fit(*NEW)
    assert 200 not in blend.named_estimators_["open"].users_


def test_a_blend_updates_its_members_and_keeps_its_weights(ratings):
    blend = quick_blend().fit(*ratings)
    weights = blend.weights_
    blend.partial_fit(*NEW)
    pd.testing.assert_series_equal(blend.weights_, weights)
    assert all(200 in member.users_ for member in blend.named_estimators_.values())


@pytest.mark.parametrize("density", [0.4, 0.97, 1])
def test_a_newcomer_with_few_ratings_is_sensible_on_a_dense_table(density):
    X, y = make_ratings(200, 40, int(8000 * density), random_state=0)
    is_new = X["user"] >= 150
    is_told = is_new & (X.groupby("user").cumcount() < 3)
    errors = []
    for model in BaselineCF(), BayesianFactorization(max_iter=60, random_state=0):
        model.fit(X[~is_new], y[~is_new]).partial_fit(X[is_told], y[is_told])
        errors.append(rmse(model.predict(X[is_new & ~is_told]), y[is_new & ~is_told]))
    assert errors[1] < errors[0] + 0.01


@for_every_estimator
def test_a_small_start_does_not_hold_the_model_back(make, ratings, queries):
    X, y = ratings
    model = make().fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    assert_array_equal(model.predict(queries), make().fit(X, y).predict(queries))


def test_interest_keeps_up_with_a_stream(ratings):
    X, y = ratings
    model = Recommender(BaselineCF())
    for start in range(0, len(X), 100):
        model.partial_fit(X[start : start + 100], y[start : start + 100])
    pd.testing.assert_frame_equal(
        model.recommend(), Recommender(BaselineCF()).fit(X, y).recommend()
    )


@pytest.mark.parametrize("name", ["bayes", "blend"])
@pytest.mark.parametrize("rarest", ["user", "item"])
def test_many_changes_of_one_rating_leave_no_trace(name, rarest, ratings):
    X, y = ratings
    row = [X[rarest].map(X[rarest].value_counts()).idxmin()]
    model = MAKERS[name]().fit(X, y)
    pairs = [(user, item) for user in range(80) for item in range(50)]
    before, moves = model.predict(pairs), []
    for rating in np.random.default_rng(0).choice([1, 2, 5], 20):
        moves.append(model.partial_fit(X.loc[row], [rating]).predict(X.loc[row]))
    assert np.ptp(moves) > 0.1
    assert_allclose(model.partial_fit(X.loc[row], y[row]).predict(pairs), before, atol=0.02)


def test_undoing_a_change_undoes_its_effect(ratings):
    X, y = ratings
    model, rows = MAKERS["bayes"]().fit(X, y), X["user"] == X["user"].mode()[0]
    before = model.predict(X[rows])
    for _ in range(5):
        model.partial_fit(X[rows], 6 - y[rows]).partial_fit(X[rows], y[rows])
    assert rmse(model.predict(X[rows]), before) < 0.1


@pytest.fixture(scope="module")
def long_rows():
    X, y = make_ratings(700, 40, 18_000, random_state=0)
    assert X["item"].value_counts().median() > 400
    return X, y


@pytest.mark.parametrize("name", ["uv", "bayes"])
@pytest.mark.parametrize("weight", [1, 3])
def test_a_step_on_a_long_row_is_near_its_full_solution(name, weight, long_rows, monkeypatch):
    X, y = long_rows
    model = MAKERS[name]().fit(X, y).partial_fit(X, y)
    pairs = [(user, item) for user in range(100) for item in range(40)]
    users = np.repeat(np.arange(-6 // weight, 0), 40)
    items = np.resize(np.arange(40), len(users))
    new = np.column_stack([users, items]), 2.5 + 2 * (items % 2), np.full(len(users), weight)
    before, stepped = model.predict(pairs), copy.copy(model).partial_fit(*new).predict(pairs)
    monkeypatch.setattr("skcf._data.training._LONG_ROW", 10**6)
    solved = model.partial_fit(*new).predict(pairs)
    share = 0.5 if name == "uv" else 0.85  # A short chain leaves 0.3 to 0.8, by its seed.
    assert 0 < rmse(stepped, solved) < share * rmse(before, solved)


@pytest.mark.parametrize("name", ["bayes", "blend"])
def test_changes_to_long_rows_leave_no_trace(name, long_rows):
    X, y = long_rows
    model, row = MAKERS[name]().fit(X, y), [(X["item"] == X["item"].mode()[0]).idxmax()]
    before = model.predict(X[:2000])
    for rating in np.random.default_rng(0).choice([1, 2, 5], 20):
        model.partial_fit(X.loc[row], [rating])
    assert_allclose(model.partial_fit(X.loc[row], y[row]).predict(X[:2000]), before, atol=0.02)
    for _ in range(5):
        model.partial_fit([(-1, item) for item in range(40)], [1] * 40).forget(users=-1)
    assert rmse(model.predict(X[:2000]), before) < 0.02


def test_a_user_s_row_can_be_solved_without_changing_the_model(ratings):
    items, values = np.array([1, 5, 9], np.uint32), np.array([5.0, 1, 4])
    for name in "uv", "bayes":
        estimator = MAKERS[name]().fit(*ratings)
        model = estimator._state.model
        rated = Rows(np.array([0, 3]), items, model.scale.to_units(values)), EQUAL_WEIGHTS
        added = estimator.partial_fit([(-1, item) for item in items], values)._state.model
        if name == "uv":
            assert_array_equal(model.solve_user(*rated), added.user_rows[0])
        else:
            with ONE_THREAD.threads() as run:
                factors, noise = solve_user(model, *rated, run)
            assert_allclose(factors, added.users.factors[0], atol=0.01)
            assert noise == pytest.approx(added.users.noise[0], abs=0.01)


def roll(model, X, y, size, step, n_steps):
    """Fit on a window of rows, and then move it."""
    model.fit(X[:size], None if y is None else y[:size])
    for start in range(0, n_steps * step, step):
        added = slice(size + start, size + start + step)
        model.partial_fit(X[added], None if y is None else y[added])
        model.forget(pairs=X[start : start + step])
    return model


ROLLED = MAKERS | {"recommender": lambda: skcf.Recommender(MAKERS["uv"]())}


@pytest.mark.parametrize("make", ROLLED.values(), ids=ROLLED)
def test_a_rolling_window_is_learnt_again_once_a_tenth_is_replaced(make, ratings, queries):
    X, y = ratings
    model = roll(make(), X, y, size=900, step=50, n_steps=2)
    assert_array_equal(
        model.predict(queries), make().fit(X[100:1000], y[100:1000]).predict(queries)
    )


def test_lists_of_a_rolling_window_are_learnt_again():
    X, _ = make_ratings(300, 120, 6000, random_state=0)
    model = roll(skcf.Recommender(), X, None, size=5000, step=220, n_steps=3)
    assert_frame_equal(model.recommend(), skcf.Recommender().fit(X[660:5660]).recommend())


def test_changes_are_still_counted_after_loading(ratings, queries, tmp_path):
    X, y = ratings
    skcf.save(roll(MAKERS["uv"](), X, y, size=900, step=45, n_steps=2), tmp_path / "model")
    model = skcf.load(tmp_path / "model").partial_fit(X[990:991], y[990:991]).forget(pairs=X[90:91])
    refit = MAKERS["uv"]().fit(X[91:991], y[91:991])
    assert_array_equal(model.predict(queries), refit.predict(queries))


def test_guests_do_not_merge_one_row_at_a_time():
    model = MAKERS["baseline"]().fit([("ann", "tea"), ("NULL", "jam")], [5, 2])
    with pytest.raises(ValueError, match="marks a missing id"):
        model.partial_fit([("NULL", "tea")], [1])


def test_a_later_counter_that_spells_a_date_is_still_a_counter():
    X = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "time": [5, 9, 20_110_299]})
    model = skcf.Recommender(MAKERS["baseline"]()).fit(X, [1, 5, 3])
    model.partial_fit(X[:1].assign(time=20_110_304), [2])
    model.partial_fit(X[:1].assign(time=20_110_399), [4])
    assert model.predict(X[:1]) == MAKERS["baseline"]().fit(X, [4, 5, 3]).predict(X[:1])
