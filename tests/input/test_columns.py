"""Which column is which, at fit and afterwards."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcf import BaselineCF
from skcf._input.names import is_id_name

INPUTS = Path(__file__).parent / "inputs"


@pytest.mark.parametrize(
    ("names", "params", "user", "item"),
    [
        (["movie_id", "rating", "User-ID"], {}, 2, 0),
        (["title", "movieId", "userId"], {}, 2, 1),
        (["a", "b", "c"], {}, 0, 1),
        (["Unnamed: 0", "account", "thing"], {}, 1, 2),
        (["item_idx", "user_idx", "c"], {}, 1, 0),
        (["user", "title", "sku"], {}, 0, 2),
        (["movie_title", "movie", "user"], {}, 2, 1),
        (["x0", "x1", "x2"], {}, 0, 1),
        (["scale__age", "remainder__item", "remainder__user"], {}, 2, 1),
        (["friend__user", "item", "user"], {}, 2, 1),
        (["user__id", "price", "wine"], {}, 0, 2),
        (["year", "title", "user"], {}, 2, 1),
        (["item", 0, "user"], {}, 2, 0),
        (["wine", "timestamp", "user"], {}, 2, 0),
        (["a", "b", "c"], {"user_col": "c", "item_col": 0}, 2, 0),
        (["user", "item", "c"], {"user_col": 1, "item_col": -3}, 1, 0),
    ],
)
def test_id_columns_are_found(names, params, user, item):
    model = BaselineCF(**params).fit(pd.DataFrame([[0, 1, 2]], columns=names), [3])
    assert (model.users_[0], model.items_[0]) == (user, item)


@pytest.mark.parametrize(
    ("names", "params", "message"),
    [
        (["user", "a", "b"], {}, "Set item_col"),
        (["who", "what", "where"], {}, "Set user_col and item_col"),
        (["user", "hotel", "title"], {}, "Choose one with item_col"),
        (["title", "year", "rating"], {}, "no user column"),
        (["user_id", "user_name", "rating"], {}, "Set item_col"),
        (["user_id", "uid", "rating"], {}, "Choose one with user_col.* Set item_col"),
        (["user", "track_name", "artist"], {}, "Choose one with item_col"),
        (["user_id", "customer_id", "item"], {}, "Choose one with user_col"),
        (["a", "b", "c"], {"user_col": "d"}, "user_col='d' is not among"),
        (["a", "b", "c"], {"user_col": 0, "item_col": "a"}, "both the column"),
    ],
)
def test_an_ambiguous_table_raises(names, params, message):
    with pytest.raises(ValueError, match=message):
        BaselineCF(**params).fit(pd.DataFrame([[0, 1, 2]], columns=names), [3])


@pytest.mark.parametrize("names", [["who", "what"], ["user", "genre"], ["order_id", "product"]])
def test_two_columns_are_user_and_item(names):
    model = BaselineCF().fit(pd.DataFrame([[0, 1]], columns=names), [3])
    assert (model.users_[0], model.items_[0]) == (0, 1)


def test_a_name_that_ends_in_the_word_id_is_an_id():
    assert all(map(is_id_name, ["festival_id", "spaId", "Approval ID", "shopid"]))
    assert not any(map(is_id_name, ["paid", "is_valid", "PAID"]))


def test_fractions_and_dates_are_no_rivals_for_ids():
    X = pd.DataFrame({"paid": [0.5], "who": [1], "when": pd.Timestamp(2024, 1, 2), "what": [2]})
    for table in X, pl.from_pandas(X):
        model = BaselineCF().fit(table, [3])
        assert (model.users_[0], model.items_[0]) == (1, 2)


def test_a_row_id_is_not_the_user_and_a_review_is_not_the_item():
    table = pd.read_csv(INPUTS / "row_id_first.csv")
    for names in table.columns, ["Response_ID", "taster", "wine", "Rating"]:
        model = BaselineCF().fit(table.set_axis(names, axis=1), table["Rating"])
        assert (len(model.users_), len(model.items_)) == (5, 4)
    table = pd.read_csv(INPUTS / "review_title.csv")
    with pytest.raises(ValueError, match=r"'hotel_id', 'title'.* item_col"):
        BaselineCF().fit(table, table["rating"])


def test_a_column_transformer_may_rename_and_reorder(ratings):
    X, y = ratings[0].assign(flag=ratings[1].index % 2), ratings[1]
    step = make_column_transformer((StandardScaler(), ["flag"]), remainder="passthrough")
    pipeline = make_pipeline(step.set_output(transform="pandas"), BaselineCF()).fit(X, y)
    assert_array_equal(pipeline.predict(X), BaselineCF().fit(X, y).predict(X))


@pytest.mark.parametrize("fitted", [["item", "user"], ["user", "item"]])
def test_an_array_at_fit_and_then_a_named_table(fitted, ratings):
    X, y = ratings
    model = BaselineCF().fit(X[fitted].to_numpy(), y)
    assert_array_equal(model.predict(X[["item", "user"]]), model.predict(X[fitted].to_numpy()))
    with pytest.raises(ValueError, match="fitted without column names"):
        model.predict(pd.DataFrame({"item": [1], "user": [2]}))


def test_a_wide_or_sparse_table_points_to_from_matrix(ratings):
    wide = ratings[0].assign(y=ratings[1]).pivot(index="user", columns="item", values="y")
    filled = wide.fillna(0).astype(int)
    tables = [wide, filled, wide.to_numpy(), filled.to_numpy(), filled.to_numpy() * 999]
    tables += [
        filled.iloc[:, :4],
        wide.iloc[:, :4].to_numpy(),
        wide.add_prefix("film ").reset_index(),
    ]
    tables += [sparse.csr_array(filled), pd.read_csv(INPUTS / "wide_named.csv")]
    for table in tables:
        with pytest.raises((ValueError, TypeError), match="from_matrix"):
            BaselineCF().fit(table, np.ones(table.shape[0]))


def test_many_features_after_the_ids_are_not_a_wide_table(ratings):
    X, y = ratings
    features = np.random.default_rng(0).integers(0, 2, (len(X), 20))
    model = BaselineCF().fit(np.column_stack([X, features]), y)
    assert_array_equal(model.items_, np.unique(X["item"]))


@pytest.mark.parametrize("convert", [dd.from_pandas, pa.RecordBatch.from_pandas])
def test_other_tables_keep_their_names(convert):
    table = pd.DataFrame({"item": [7, 8], "user": [2**53 + 1, 2], "price": 0.5})
    model = BaselineCF().fit(convert(table), [1, 2])
    assert (model.users_.tolist(), model.items_.tolist()) == ([2, 2**53 + 1], [7, 8])


@pytest.mark.parametrize("others", [{}, {"note": 0}])
@pytest.mark.parametrize("users", [["ann", "ben"], [1, 2]])
@pytest.mark.parametrize("items", [["tea", "jam"], [101, 102]])
def test_plain_pairs_after_a_fit_with_the_item_first(users, items, others):
    X = pd.DataFrame({"item": items, "user": users} | others)
    model = BaselineCF().fit(X, [1, 5])
    for columns in (users, items), (items, users):
        assert_array_equal(model.predict(list(zip(*columns, strict=True))), model.predict(X))
    model.partial_fit([(users[1] * 2, items[0])], [3])
    assert (len(model.users_), len(model.items_)) == (3, 2)


def test_plain_pairs_that_could_be_in_either_order_are_refused():
    X = pd.DataFrame({"item": [1, 2], "user": [1, 5]})
    model = BaselineCF().fit(X, [1, 5])
    with pytest.raises(ValueError, match="either order"):
        model.partial_fit([(2, 1)], [3])  # A new user, who passes for a known item.
    with pytest.warns(UserWarning, match="names"):  # An array has the layout given to fit.
        assert_array_equal(model.predict(X.to_numpy()), model.predict(X))
