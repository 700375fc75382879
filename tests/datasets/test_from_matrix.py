"""from_matrix on every kind of wide table."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from skcf.datasets import from_matrix

INPUTS = Path(__file__).parents[1] / "input" / "inputs"
CELLS = np.array([[5, np.nan, 1], [np.nan, 2.5, np.nan]])
FILLED = np.nan_to_num(CELLS)
TABLE = pd.DataFrame({"user": [0, 0, 1], "item": [0, 2, 1], "rating": [5, 1, 2.5]})


@pytest.mark.parametrize(
    ("matrix", "unrated"),
    [
        (CELLS, None),
        (FILLED, 0),
        (FILLED.tolist(), [0, 99]),
        (np.ma.masked_equal(FILLED, 0), None),
        (pd.DataFrame(CELLS), None),
        (pd.DataFrame(CELLS).astype("Float64"), None),
        (pd.DataFrame(FILLED).astype(pd.SparseDtype(float, 0)), None),
        (pd.DataFrame([["5", "?", "1"], ["", "2,5", None]]), "?"),
        (sparse.csc_matrix(FILLED), None),
        (sparse.dok_array(FILLED), None),
        (sparse.csr_array(CELLS), None),
    ],
)
def test_every_kind_of_matrix(matrix, unrated):
    pd.testing.assert_frame_equal(from_matrix(matrix, unrated), TABLE)


def test_a_zero_is_a_rating_unless_unstored():
    assert len(from_matrix(FILLED)) == 6
    assert from_matrix(sparse.coo_array(([0], ([1], [2])))).to_numpy().tolist() == [[1, 2, 0]]


@pytest.mark.parametrize("values", ["rating", ["rating"]])
def test_it_undoes_a_pivot(values):
    table = TABLE.assign(user=["007", "007", "7"], item=[2**53 + 1, 2**53 + 2, 9])
    wide = table.pivot(index="user", columns="item", values=values)
    pd.testing.assert_frame_equal(from_matrix(wide), table)


@pytest.mark.parametrize("read", [pd.read_csv, lambda p: pd.read_csv(p, index_col=0), pl.read_csv])
def test_wide_files(read):
    table = from_matrix(read(INPUTS / "wide_named.csv"))
    assert (len(table), table.iloc[1].tolist()) == (9, ["P1", "tea_2", 4.5])
    table = from_matrix(read(INPUTS / "wide_items_in_rows.csv"), rows="item")
    assert (len(table), table.iloc[1].tolist()) == (8, ["P Three", "Film A", 2])


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"cell \(1, 0\): the rating 'good' .* unrated"):
        from_matrix([[1, 2], ["good", 3]])
    with pytest.raises(ValueError, match="rows must be one of"):
        from_matrix(CELLS, rows="films")


def test_repeated_cells_are_not_added_up():
    cells = sparse.coo_array(([1, 4, 5], ([1, 0, 0], [0, 1, 1])))
    assert from_matrix(cells).to_numpy().tolist() == [[0, 1, 4], [0, 1, 5], [1, 0, 1]]


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        lambda cells: pd.DataFrame(cells).astype("boolean"),
        lambda cells: np.ma.masked_array(cells, False),
        lambda cells: sparse.coo_array((cells.ravel(), ([0, 0, 1, 1], [0, 1, 0, 1]))),
    ],
)
def test_false_is_no_event(convert):
    cells = convert(np.array([[True, False], [False, True]]))
    assert from_matrix(cells).to_numpy().tolist() == [[0, 0, 1], [1, 1, 1]]


def test_margins_are_left_out():
    users, items = TABLE["user"], TABLE["item"]
    plain = pd.crosstab(users, items, TABLE["rating"], aggfunc="mean")
    tables = [
        pd.crosstab(users, items, TABLE["rating"], aggfunc="mean", margins=True),
        TABLE.pivot_table(["rating"], "user", "item", margins=True, margins_name="Total"),
        plain.assign(Total=plain.sum(axis=1)),
        pd.concat([plain, plain.mean().to_frame("Average").T]),
    ]
    for table in tables:
        pd.testing.assert_frame_equal(from_matrix(table), TABLE)
    assert from_matrix(pd.DataFrame({"Up": [1], "All": [4]}))["item"].tolist() == ["Up", "All"]
