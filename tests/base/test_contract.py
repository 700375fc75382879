"""The behaviour that every rating estimator shares."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from skcf import BaselineCF, ColdStartWarning, UVFactorization
from skcf.datasets import make_ratings
from tests.estimators import for_every_estimator, rmse


@for_every_estimator
def test_it_learns(make):
    X, y = make_ratings(150, 60, 4500, random_state=0)
    predicted = make().fit(X[500:], y[500:]).predict(X[:500])
    assert rmse(predicted, y[:500]) < 0.92 * y[:500].std()


@for_every_estimator
def test_every_kind_of_table_gives_the_same_answers(make, ratings, queries):
    X, y = ratings
    expected = make().fit(X, y).predict(queries)
    kinds = [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda table: table.to_numpy(),
        lambda table: table.to_numpy(float),
        lambda table: table.to_numpy().tolist(),
        lambda table: table.astype("category"),
        lambda table: table.astype("Int64"),
        lambda table: table.map("{:03}".format),
        lambda table: table.map("{:03}".format).to_numpy(str),
        lambda table: pl.from_pandas(table.map("{:03}".format)).cast(pl.Categorical),
        lambda table: table.assign(note=0.5)[["note", "item", "user"]],
    ]
    for convert in kinds:
        assert_array_equal(make().fit(convert(X), y.tolist()).predict(convert(queries)), expected)


@for_every_estimator
def test_named_ids_may_move_but_positional_input_keeps_its_width(make, ratings, queries):
    X, y = ratings
    model = make().fit(X.assign(note=0), y)
    assert_array_equal(model.predict(queries[["item", "user"]]), model.predict(queries))
    assert_array_equal(model.predict(queries.to_numpy().tolist()), model.predict(queries))
    model.fit(X.assign(note=0).rename(columns={"note": 0}), y)
    assert_array_equal(model.predict(queries[["item", "user"]]), model.predict(queries))
    with pytest.raises(ValueError, match="expecting 3 features"):
        make().fit(X.assign(note=0).to_numpy(), y).predict(queries.to_numpy())
    # With the item first at fit, plain pairs could be in either order.
    model.fit(X.assign(note=0)[["item", "user", "note"]], y)
    with pytest.warns(UserWarning, match="names"), pytest.raises(ValueError, match="expecting 3"):
        model.predict(queries.to_numpy())


@for_every_estimator
def test_mixed_id_types_raise(make, ratings):
    X, y = ratings
    for fitted, asked in (X, X.astype(str)), (X.astype(str), X):
        with pytest.raises(ValueError, match="id_dtype=str") as error:
            make().fit(fitted, y).predict(asked)
        assert "integers" in str(error.value)
        assert "strings" in str(error.value)


@for_every_estimator
@pytest.mark.parametrize(
    ("second_row", "rating", "message"),
    [
        ((2, 2), np.nan, r"rating in row 1 .* missing"),
        ((2, 2), None, r"rating in row 1 .* missing"),
        ((2, 2), np.inf, r"rating in row 1 .* inf"),
        ((2, 2), "good", r"rating in row 1 .* 'good'"),
        ((2, 2), 6, r"row 1 .* outside rating_range"),
        ((None, 2), 3, r"user id in row 1 .* missing"),
        ((2, np.nan), 3, r"item id in row 1 .* missing"),
        ((2, 2.5), 3, r"item id in row 1 .* not a whole number"),
        ((2, 2.0**53), 3, r"item id in row 1 .* too large to be exact"),
        ((True, 2), 3, r"user id in row 1 .* bool"),
        (("2", 2), 3, r"user id in row 1 .* mixes"),
    ],
)
def test_a_bad_row_is_named(make, second_row, rating, message):
    rows = [(1, 1), second_row]
    for X in rows, pd.DataFrame(rows):
        with pytest.raises(ValueError, match=message):
            make(rating_range=(1, 5)).fit(X, [4, rating])


@for_every_estimator
def test_a_bad_table_is_named(make):
    for empty in [], np.empty((0, 2)), pd.DataFrame({"user": [], "item": []}):
        with pytest.raises(ValueError, match="no rows"):
            make().fit(empty, [])
    with pytest.raises(ValueError, match="2 rows and 1 ratings"):
        make().fit([(1, 1), (2, 2)], [1])
    with pytest.raises(TypeError, match=r"LazyFrame.*collect"):
        make().fit(pl.LazyFrame({"user": [1], "item": [1]}), [1])
    with pytest.raises(ValueError, match=r"row 1 .* missing"):
        make().fit(pl.DataFrame({"user": [2**60, None], "item": [1, 1]}), [1, 2])
    with pytest.raises(TypeError, match="not a sparse matrix"):
        make().fit(sparse.eye(3), [1, 2, 3])


@for_every_estimator
@pytest.mark.parametrize(
    ("scale", "shift"), [(0.5, -1.5), (24.75, -23.75), (1, -1), (1, 1e6), (1e-9, 0), (1e200, 0)]
)
def test_rescaling_the_ratings_rescales_the_predictions(make, scale, shift, ratings, queries):
    X, y = ratings
    rescaled = make().fit(X, y * scale + shift).predict(queries)
    assert_allclose((rescaled - shift) / scale, make().fit(X, y).predict(queries), atol=1e-4)


@for_every_estimator
@pytest.mark.parametrize("value", [0, 3.7])
def test_equal_ratings_are_predicted_as_such(make, value, ratings, queries):
    assert (make().fit(ratings[0], [value] * len(ratings[0])).predict(queries) == value).all()
    assert (make().fit([(1, 1)], [value]).predict([(1, 1), (1, 2), (2, 2)]) == value).all()
    inside_a_range = make(rating_range=(0, 5)).fit(ratings[0], [value] * len(ratings[0]))
    assert_allclose(inside_a_range.predict(queries), value, atol=1e-4)


@for_every_estimator
def test_a_tiny_table_with_a_zero_and_half_stars(make):
    pairs = [(1, 1), (1, 2), (2, 1), (2, 2), (3, 1), (1, 3), (3, 3), (4, 1), (4, 2), (5, 1), (5, 2)]
    predicted = (
        make().fit(pairs, [4.5, 0, 5, 0.5, 4.5, 3, 3, 5, 0, 4.5, 0.5]).predict([(3, 1), (3, 2)])
    )
    assert 0 <= predicted[1] < predicted[0] <= 5


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
def test_more_factors_than_ratings_and_no_penalty(solver):
    pairs, y = [(1, 1), (1, 2), (2, 1)], [1, 5, 3]
    model = UVFactorization(alpha=0, bias_alpha=0, solver=solver, random_state=0).fit(pairs, y)
    assert_allclose(model.predict(pairs), y, atol=1e-3)
    assert 1 <= model.predict([(2, 2)])[0] <= 5


@for_every_estimator
def test_unknown_ids_get_what_is_known(make, ratings):
    X, y = ratings
    model = make().fit(X, y)
    for role, axis in ("user", 0), ("item", 1):
        means = y.groupby(X[role]).agg(["mean", "size"]).query("size > 20")["mean"]
        pairs = np.full((3, 2), 999)
        pairs[:2, axis] = means.idxmin(), means.idxmax()
        low, high, neither = model.predict(pairs)
        assert low < neither < high
        assert neither == pytest.approx(y.mean(), abs=0.35)


def test_without_biases_an_unknown_id_is_an_average_one(ratings):
    model = UVFactorization(biases=False, alpha=1, random_state=0).fit(*ratings)
    assert model.predict([(999, 999)]) == pytest.approx(ratings[1].mean(), abs=0.2)


@for_every_estimator
def test_unshuffled_cv_on_sorted_rows_warns_once_a_fold(make, ratings):
    X = ratings[0].sort_values("user")
    with pytest.warns(ColdStartWarning, match=r"\d+% .*unshuffled cv.*new users") as caught:
        scores = cross_val_score(make(), X, ratings[1][X.index], cv=5)
    assert len(caught) == 5
    assert np.isfinite(scores).all()


@for_every_estimator
def test_the_last_of_a_repeated_pair_wins_and_order_is_irrelevant(make, ratings, queries):
    X, y = ratings
    expected = make().fit(X, y).predict(queries)
    for first in y, y * 2 - 20:
        twice = make().fit(pd.concat([X, X[::-1]]), pd.concat([first, y[::-1]]))
        assert_array_equal(twice.predict(queries), expected)


@for_every_estimator
def test_threads_order_and_batches_change_nothing(make, ratings, queries, monkeypatch):
    expected = make().fit(*ratings).predict(queries)
    monkeypatch.setattr("skcf._utils.parallel._SHORTEST_CHUNK", 1e-7)
    model = make(n_jobs=2).fit(*ratings)
    assert_array_equal(model.predict(queries[::-1]), expected[::-1])
    assert_array_equal([model.predict(queries[row : row + 1])[0] for row in range(9)], expected[:9])


@for_every_estimator
def test_the_model_shares_no_memory_with_its_input(make, ratings, queries):
    X, y = ratings[0].to_numpy(np.int64, copy=True), ratings[1].to_numpy(copy=True)
    model = make().fit(X, y)
    expected = model.predict(queries)
    X[:], y[:] = 0, 0
    assert_array_equal(model.predict(queries), expected)
    with pytest.raises(ValueError, match="read-only"):
        model.users_[0] = 7


@for_every_estimator
def test_it_must_be_fitted(make):
    with pytest.raises(NotFittedError):
        make().predict([(1, 1)])
    assert not hasattr(make(), "users_")


def test_float32_ratings_may_touch_the_range():
    model = BaselineCF(rating_range=(0.1, 0.3)).fit([(1, 1), (2, 2)], np.float32([0.1, 0.3]))
    assert model.predict([(3, 3)]) == pytest.approx(0.2)
    with pytest.raises(ValueError, match="Earlier ratings lie outside"):
        model.set_params(rating_range=(0.2, 0.3)).partial_fit([(4, 4)], [0.2])
