"""read_ratings on tables as other programs write them: doubtful columns, logs, other formats."""

import gzip
from io import BytesIO, StringIO
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skcf.datasets import read_ratings

INPUTS = Path(__file__).parents[1] / "input" / "inputs"
EIGHT = [(1, 2, 4), (1, 3, 2), (2, 1, 5), (2, 4, 3), (3, 2, 1), (3, 4, 4), (4, 1, 3), (5, 3, 5)]
USERS, ITEMS, RATINGS = map(list, zip(*EIGHT, strict=True))
MTX = "%%MatrixMarket matrix coordinate "


def read(text, **options):
    return read_ratings(BytesIO(text.encode()), **options)


def last_digits(ids):
    return [int(str(value)[-1]) for value in ids]


@pytest.mark.parametrize(
    ("name", "ratings", "first_time"),
    [
        ("size_line.mtx", RATINGS, None),
        ("reviews.jsonl", RATINGS, "2020-01-01 12:00"),
        ("typed_header.inter", RATINGS, "2020-09-13 12:26:40"),
        ("third_column_nota.csv", RATINGS, None),
        ("third_column_weight.dat", [100 * rating for rating in RATINGS], None),
        ("r_write_table.txt", RATINGS, None),
        ("time_is_context.csv", RATINGS, None),
        ("place_subratings.csv", [1, 2, 2, 0, 1, 1, 0, 2], None),
        ("row_id_first.csv", RATINGS, None),
    ],
)
def test_the_same_eight_ratings(name, ratings, first_time):
    table = read_ratings(INPUTS / name)
    if first_time:
        assert table.pop("time")[0] == pd.Timestamp(first_time)
    assert list(table) == ["user", "item", "rating"]
    assert (last_digits(table["user"]), last_digits(table["item"])) == (USERS, ITEMS)
    assert table["rating"].tolist() == ratings


ALL_THREE = "Set user_col, item_col and rating_col"
BY_NAME = {"user_col": "usuario", "item_col": "filme", "rating_col": "nota"}
SPANISH = {"user_col": 1, "item_col": 2, "rating_col": 3}


@pytest.mark.parametrize(
    ("name", "message", "remedy", "n_rows"),
    [
        ("unknown_names_item_first.csv", ALL_THREE, BY_NAME, 8),
        ("unknown_names_rating_middle.csv", ALL_THREE, BY_NAME, 8),
        ("spanish_header.csv", ALL_THREE, SPANISH, 8),
        ("review_title.csv", "Choose one with item_col", {"item_col": "hotel_id"}, 4),
        ("pairs_with_a_header_word.csv", "line 1: cannot tell", {"header": False}, 4),
        ("null_ids.csv", "line 3: the user id 'NULL'", {"missing_ids": "drop"}, 2),
        ("mac_roman.csv", "line 2: .*encoding", {"encoding": "mac_roman"}, 3),
        ("unrated_null.csv", "line 3: .* unrated", {"unrated": "NULL"}, 3),
        ("minus_one_blank_header.csv", "Set user_col", {"user_col": 0, "unrated": -1}, 4),
        (
            "certificate_as_rating.csv",
            "'Movie Rating' is the wrong column, set rating_col",
            {"rating_col": 4, "unrated": ""},
            2,
        ),
    ],
)
def test_a_doubt_names_its_remedy(name, message, remedy, n_rows):
    with pytest.raises(ValueError, match=message):
        read_ratings(INPUTS / name)
    assert len(read_ratings(INPUTS / name, **remedy)) == n_rows


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("wide_named.csv", "wide table.*from_matrix"),
        ("wide_items_in_rows.csv", "wide table.*from_matrix"),
        ("wide_no_header_99.tsv", "wide table.*from_matrix"),
        ("one_person_films.csv", "seems to be no user column"),
    ],
)
def test_tables_of_another_kind(name, message):
    for options in {}, {"time_col": False}:
        with pytest.raises(ValueError, match=message):
            read_ratings(INPUTS / name, **options)


@pytest.mark.parametrize(
    ("cell", "unrated"),
    [("-1.0", -1), ("-1", "-1"), ("-1,0", [-1, "?"]), ("", ""), ("", float("nan")), (" ? ", "?")],
)
def test_unrated(cell, unrated):
    table = read(f"user;item;rating\n1;2;0\nx;;{cell}\n3;4;5\n", unrated=unrated)
    assert table.to_numpy().tolist() == [[1, 2, 0], [3, 4, 5]]


@pytest.mark.parametrize(
    ("header", "row", "others"),
    [
        ("", "1,2", {}),
        ("user,item\n", "1,2", {}),
        ("user,item,event\n", "1,2,click", {}),
        ("", "1,2,1710115200", {"time": pd.Timestamp("2024-03-11")}),
        ("", "1,2,2024-03-11", {"time": pd.Timestamp("2024-03-11")}),
        ("", "1,2,2024-03-11T00:00:00Z", {"time": pd.Timestamp("2024-03-11")}),
        ("user,item,plays\n", "1,2,30", {"count": 30}),
        ("user,item,plays\n", "1,2,1 200", {"count": 1200}),
        ("user,item,plays,rating\n", "1,2,30,4", {"rating": 4}),
        (
            "order_id,customer_id,product_id,quantity,price,order_date\n",
            "70,1,2,3,9.99,2024-03-11",
            {"time": pd.Timestamp("2024-03-11"), "count": 3},
        ),
        (
            "order_id,customer_id,product_id,unit_price,purchased_at\n",
            "70,1,2,9.99,2024-03-11",
            {"time": pd.Timestamp("2024-03-11")},
        ),
    ],
)
def test_a_log_keeps_its_repeats(header, row, others):
    table = read(header + f"{row}\n" * 3)
    assert table.to_dict("records") == [{"user": 1, "item": 2} | others] * 3


def test_a_leftover_column_that_may_hold_ratings():
    text = "user,item,nota,vezes\n1,2,3,4\n"
    with pytest.raises(ValueError, match=r"Set rating_col.* rating_col=False, or count_col"):
        read(text)
    assert read(text, rating_col=False).iloc[0].to_dict() == {"user": 1, "item": 2}
    assert read(text, count_col="vezes").iloc[0].to_dict() == {"user": 1, "item": 2, "count": 4}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user;item;quantity\n1;2;3\n1;2;1.200\n", "line 3: .* decimal or thousands"),
        ("1,2,1710115200,4\n", "line 1: the time '4'"),
        ("1;2;4;1.710.115.200\n", "line 1: the time"),
        ("user,wine,region,rating\n1,,a,4\n1,7,a,4\n", "Set item_col"),
        ('{"user": 1, "item": [2, 3]}', "item id column holds lists"),
    ],
)
def test_a_doubtful_column_is_not_dropped_or_misread(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_pairs_whose_titles_hold_numbers():
    table = read("1,Up\n1,Heat\n2,Toy Story 2\n")
    assert table["item"].tolist() == ["Up", "Heat", "Toy Story 2"]


def test_open_files():
    stream = BytesIO(b"skip" + gzip.compress(b"1,2,3\n"))
    stream.seek(4)
    assert read_ratings(stream).to_numpy().tolist() == [[1, 2, 3]]
    assert not stream.closed
    with (
        (INPUTS / "empty-rating.csv").open("rb") as file,
        pytest.raises(ValueError, match="empty-"),
    ):
        read_ratings(file)
    with pytest.raises(TypeError, match="binary mode"):
        read_ratings(StringIO("1,2,3\n"))


def test_json_lines_keep_ids_exact_and_name_their_lines():
    text = f'{{"user": {2**53 + 1}, "item": "007", "rating": 4}}\n\n'
    assert read(text).iloc[0].tolist() == [2**53 + 1, "007", 4]
    for bad, message in ('{"user": 1, "item": "a"}', "rating"), ('{"user"', "JSON"), ("3", "JSON"):
        with pytest.raises(ValueError, match=f"line 3: .*{message}"):
            read(text + bad)


def test_matrix_market():
    assert read(MTX + "pattern general\n3 3 1\n3 2\n").to_dict("list") == {"user": [3], "item": [2]}
    for rest in "3 3 2\n1 1 4\n", "3 3 1\n9 1 4\n", "3 3 99999999999\n1 1 4\n":
        with pytest.raises(ValueError, match=r"Truncated|out of bounds|cut short"):
            read(MTX + "real general\n" + rest)


def test_parquet_with_binary_ids(tmp_path):
    items = pa.array(["Amélie".encode(), b"\xff\x00"]).dictionary_encode()
    table = pa.table({"user": [b"alice", b"bob"], "item": items, "rating": [1, 2]})
    pq.write_table(table, tmp_path / "r")
    ids = read_ratings(tmp_path / "r")[["user", "item"]]
    assert ids.to_numpy().tolist() == [["alice", "Amélie"], ["bob", "ff00"]]


@pytest.mark.parametrize("kind", [pa.timestamp("ms"), pa.timestamp("ns", "UTC"), pa.date32()])
def test_parquet_from_arrow_backed_pandas(tmp_path, kind):
    times = pa.array([pd.Timestamp("2024-03-11"), None]).cast(kind)
    table = pa.table({"user": [1, 2], "item": ["a", "b"], "rating": [1.5, 2], "time": times})
    table.to_pandas(types_mapper=pd.ArrowDtype).to_parquet(tmp_path / "r")
    expected = table.to_pandas().assign(time=pd.Series(["2024-03-11", None], dtype="M8[us]"))
    pd.testing.assert_frame_equal(read_ratings(tmp_path / "r"), expected)


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        ("nota", "4", ["rating"]),
        ("nota,date", "4,2024-03-11", ["rating", "time"]),
        ("nota,quantity", "4,2", ["count"]),
        ("price,year", "4,1999", []),
        ("nota", "100000000", None),
        ("nota,comment", "4,good", None),
        ("price", "4", None),
    ],
)
def test_a_column_of_numbers_with_an_unknown_name(names, cells, expected):
    text = f"user,item,{names}\n1,2,{cells}\n"
    if expected is None:
        with pytest.raises(ValueError, match="Set rating_col"):
            read(text)
    else:
        assert list(read(text)) == ["user", "item", *expected]
