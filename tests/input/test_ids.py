"""Ids are kept exactly, and a missing one is never filled in."""

from io import BytesIO

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcf import BaselineCF
from skcf._input.ids import Ids
from skcf._input.table import Table
from skcf.datasets import read_ratings


@pytest.mark.parametrize(
    "ids",
    [
        [2**53, 2**53 + 1, 2**53 + 2],
        [2**63 + 1, 2**63 + 2, 2**64 - 1],
        [-1, 2**70, 2**70 + 1],
        ["007", "7", "nan"],
        ["", " ", "None"],
        ["a", "a\0b", "a\0c"],
    ],
)
def test_ids_are_kept_exactly(ids):
    rows = [(user, 1, 0.5) for user in ids]
    for X in rows, pd.DataFrame(rows, columns=["user", "item", "weight"]):
        model = BaselineCF(user_shrinkage=0).fit(X, [1, 2, 3])
        assert model.users_.tolist() == ids
        assert_allclose(model.predict(X), [1, 2, 3])
        assert_allclose(model.predict(X[:1]), [1])


def test_ids_are_encoded_the_same_in_blocks(ratings, queries, monkeypatch):
    expected = BaselineCF().fit(*ratings).predict(queries)
    monkeypatch.setattr("skcf._utils.parallel._BLOCK", 64)
    assert_array_equal(BaselineCF().fit(*ratings).predict(queries), expected)
    with pytest.raises(ValueError, match=r"row 64 .* mixes"):
        BaselineCF().fit([(1, 1)] * 64 + [("1", 1)], [1] * 65)


def dictionary(values):
    return pa.chunked_array([pa.array(values).dictionary_encode()])


@pytest.mark.parametrize("values", [["a", None, "b"], [1, None, 2]])
@pytest.mark.parametrize(
    "convert", [lambda t: t, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_a_null_in_an_arrow_dictionary_is_missing(values, convert):
    table = convert(pa.table({"user": dictionary(values), "item": dictionary([1, 1, 2])}))
    with pytest.raises(ValueError, match=r"user id in row 1 .* missing"):
        BaselineCF().fit(table, [1, 2, 3])
    with pytest.raises(ValueError, match=r"user id in row 1 .* missing"):
        Ids.of(table["user"], "user")
    y = convert(pa.table({"y": dictionary([4, None, 2])}))["y"]
    with pytest.raises(ValueError, match=r"rating in row 1 .* missing"):
        BaselineCF().fit([(1, 1), (1, 2), (2, 1)], y)
    assert BaselineCF().fit(table[2:], y[2:]).users_.tolist() == values[2:]


@pytest.mark.parametrize("n_copies", [1, 400])
@pytest.mark.parametrize("ids", [[5, -3, 5], [2**70, 1, 1], ["b", "a\0", "a"]])
def test_short_and_long_columns_are_read_alike(ids, n_copies):
    rows = [(user, user) for user in ids * n_copies]
    tables = [rows, pl.DataFrame(rows, orient="row")] if isinstance(ids[0], str) else [rows]
    for X in tables:
        found = Ids.read(Table(X).id_column(0), "user")
        assert found.vocabulary.tolist() == sorted(set(ids))
        assert found.raw.tolist() == ids * n_copies


def test_small_unsigned_ids():
    pairs = np.arange(800, dtype=np.uint64).reshape(-1, 2) % 7
    assert BaselineCF().fit(pairs, np.ones(400)).users_.tolist() == list(range(7))


@pytest.mark.parametrize(
    "convert", [lambda t: t, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_arrow_string_views(convert):
    if int(pa.__version__.split(".")[0]) < 18:
        pytest.skip("pyarrow casts string views from version 18.")
    views = pa.array(["b", "a", None], pa.string_view())
    table = pa.table({"user": views, "item": views})
    model = BaselineCF(user_shrinkage=0).fit(convert(table[:2]), [1, 2])
    assert model.users_.tolist() == ["a", "b"]
    assert Ids.of(convert(table[:2])["user"], "user").raw.tolist() == ["b", "a"]
    with pytest.raises(ValueError, match=r"row 2 .* missing"):
        model.predict(convert(table))
    pq.write_table(table[:2], file := BytesIO())
    assert read_ratings(BytesIO(file.getvalue()))["user"].tolist() == ["b", "a"]
