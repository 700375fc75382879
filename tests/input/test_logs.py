"""Logs as shops and apps export them, in files and at fit alike: dates, guests and baskets."""

import re
from io import BytesIO, StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from skcf import BaselineCF, Recommender
from skcf._input import layout
from skcf.datasets import read_ratings
from skcf.model_selection import LastNSplit, TimeSplit

INPUTS = Path(__file__).parent / "inputs"
T = pd.Timestamp


def read(text, **options):
    return read_ratings(BytesIO(text.encode()), **options)


def table_of(name):
    return pd.read_csv(INPUTS / name, header=None if name.startswith("no_header") else 0)


def assert_same_lists(model, log):
    """The model is the one that a plain log gives, times included."""
    expected = Recommender().fit(log[["user", "item", "time"]])
    for at in log["time"].unique():
        options = {"at": at, "exclude_seen": False}
        assert_frame_equal(model.recommend(**options), expected.recommend(**options))


@pytest.mark.parametrize(
    ("name", "options", "second_row"),
    [
        ("unusual_date_name.csv", {}, ["aa01", 500200, T("2025-03-02")]),
        ("date_and_time_columns.csv", {}, [2, "latte", T("2025-03-01 08:15:44")]),
        ("plain_header.csv", {}, [32, "oat milk", T("2025-03-05")]),
        ("shop_export.csv", {}, ["a@example.com", "T1", T("2025-03-01 15:00"), 1]),
        ("loans.csv", {"time_col": "loan_date"}, [72, "K2", T("2025-03-02")]),
        (
            "no_header_date_time_basket_item.csv",
            {"user_col": 2, "item_col": 3},
            [2, "latte", T("2025-03-01 08:15:44")],
        ),
    ],
)
def test_a_log_is_read_with_its_time(name, options, second_row):
    log = read_ratings(INPUTS / name, **options)
    assert log.iloc[1].tolist() == second_row
    table = table_of(name)
    assert_same_lists(Recommender(**options).fit(table), log)
    if not name.startswith("no_header"):
        assert_same_lists(Recommender(**options).fit(pl.read_csv(INPUTS / name)), log)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("no_header_date_time_basket_item.csv", {}, "Set user_col and item_col"),
        ("no_header_date_time_basket_item.csv", {"time_col": False}, "Set user_col and item_col"),
        ("no_header_session_time_item.csv", {"time_col": False}, "Set item_col"),
        ("loans.csv", {}, "'loan_date', 'return_date'.* time_col"),
        ("one_listener.csv", {}, "There seems to be no user column"),
        ("one_listener.csv", {"item_col": "track"}, "There seems to be no user column"),
        ("one_listener.csv", {"item_col": "artist"}, "There seems to be no user column"),
        ("baskets_in_one_cell.csv", {}, "several items each.*explode"),
    ],
)
def test_a_doubtful_log_is_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        read_ratings(INPUTS / name, **options)
    with pytest.raises(ValueError, match=message):
        Recommender(**options).fit(table_of(name))


@pytest.mark.parametrize(
    "text",
    [
        "when,item\n2025-03-01,a\n2025-03-01,b\n",
        "hour,item,rating\n08:15,a,1\n09:30,a,2\n",
        "day,item,rating\n20250301,a,1\n20250302,a,2\n",
        "film,director,rating\nUp,Docter,1\nSoul,Docter,2\nHeat,Mann,3\n",
        "title,studio,rating\nAlien,Fox,4\nUp,Pixar,5\nCars,Pixar,3\nHeat,WB,4\n",
        "track,album\na,x\nb,x\nc,y\n",
        "track_id,album_id,date\n1,7,2025-03-01\n2,7,2025-03-02\n",
    ],
)
def test_a_leftover_column_is_not_the_user_of_one_history(text):
    with pytest.raises(ValueError, match="no user column"):
        read(text)
    with pytest.raises(ValueError, match="no user column"):
        Recommender().fit(pd.read_csv(StringIO(text)))


@pytest.mark.parametrize(
    ("text", "users"),
    [
        ("critic,film,stars\nann,Up,1\nann,Heat,2\nben,Up,3\n", ["ann", "ann", "ben"]),
        ("account_id,film,stars\n7,Up,1\n7,Heat,2\n7,Her,3\n", [7, 7, 7]),
        ("10.0.0.1,5,1\n10.1.2.3,6,2\n", ["10.0.0.1", "10.1.2.3"]),
        ("12-34-567,5,1\n12-11-678,6,2\n", ["12-34-567", "12-11-678"]),
        ("20240311,5\n20240312,6\n", [20240311, 20240312]),
    ],
)
def test_users_that_are_no_dates_or_details(text, users):
    assert read(text)["user"].tolist() == users


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        ("seen", "2025-03-01 08:15", "2025-03-01 08:15"),
        ("day", "20250301", "2025-03-01"),
        ("event_ts", "1740816900", "2025-03-01 08:15"),
        ("Ship Date,Ship Time", "13.03.2025,8:15", "2025-03-13 08:15"),
        ("date,played", "2025-03-01,12:30", "2025-03-01"),
        ("date,watch_time", "2025-03-01,12:30", "2025-03-01"),
        ("Time,note,Date", "8:15 PM,x,1 Mar 2025", "2025-03-01 20:15"),
        ("Date,Ship Date,Time", "2025-03-01,2025-03-09,12:15 AM", "2025-03-01 00:15"),
        ("date,duration", "2025-03-01,3:45", "2025-03-01"),
        ("date,hour", "2025-03-01 08:15,08:15", "2025-03-01 08:15"),
        ("date,time", "2025-03-01,Weekend", "2025-03-01"),
        ("order_date,shipped", "2025-03-01,2025-03-09", "2025-03-01"),
        ("order_id", "2025030101", None),
    ],
)
def test_which_columns_hold_the_time(names, cells, expected):
    text = f"user,item,{names}\n1,2,{cells}\n"
    assert read(text).get("time", [None])[0] == (expected and T(expected))
    model = Recommender().fit(pd.read_csv(StringIO(text)))
    if expected:
        model.partial_fit(pd.read_csv(StringIO(text)))
        assert_same_lists(model, pd.concat([read(text)] * 2))
    else:
        with pytest.raises(ValueError, match="fitted with times"):
            model.recommend(at=0)


def test_a_time_between_unnamed_ids():
    name = "no_header_session_time_item.csv"
    with pytest.raises(ValueError, match="Set item_col"):
        read_ratings(INPUTS / name)
    log = read_ratings(INPUTS / name, item_col=2, rating_col=False)
    assert log.iloc[0].tolist() == [1, 700100, T("2025-03-01 08:02:10.120")]
    assert_same_lists(Recommender().fit(table_of(name)), log)


def test_an_hour_does_not_beat_the_date():
    with pytest.raises(ValueError, match=r"'Date', 'Time'.* time_col"):
        Recommender().fit(
            pd.DataFrame([[1, 2, "2025-03-01", 8]], None, ["user", "item", "Date", "Time"])
        )


def test_dates_that_are_a_feature_are_not_the_time():
    log = table_of("loans.csv").astype({"loan_date": "M8[s]", "return_date": "M8[s]"})
    log["return_date"] = log.groupby("book_id")["return_date"].transform("max")
    found = Recommender(item_features=["return_date"]).fit(log)
    named = Recommender(item_features=["return_date"], time_col="loan_date").fit(log)
    assert_frame_equal(found.recommend(at="2025-03-02"), named.recommend(at="2025-03-02"))


def test_splitters_find_and_join_times():
    log = table_of("date_and_time_columns.csv")[::-1]
    assert next(TimeSplit(cutoff="2025-03-02 10:00").split(log))[1].tolist() == [0]
    assert next(LastNSplit().split(table_of("unusual_date_name.csv")))[1].tolist() == [1]


@pytest.mark.parametrize("id_dtype", [None, str])
@pytest.mark.parametrize(
    ("name", "users"),
    [("guests_na.csv", ["501", "502"]), ("guests_null_text_ids.csv", ["C501", "C502"])],
)
def test_guests_are_refused_or_dropped(name, users, id_dtype):
    with pytest.raises(ValueError, match='missing_ids="drop"'):
        read_ratings(INPUTS / name, id_dtype=id_dtype)
    log = read_ratings(INPUTS / name, id_dtype=id_dtype, missing_ids="drop")
    assert log["user"].astype(str).tolist() == users
    assert log["time"].dt.day.tolist() == [1, 2]


@pytest.mark.parametrize(
    "mark", ["", "NA", "NULL", "nan", "None", "#N/A", "Null", "ANONYMOUS", "Guest"]
)
def test_guests_never_become_one_user(mark):
    pairs = [("ann", "a"), (mark, "b"), (mark, "c")]
    with pytest.raises(ValueError, match=r"row 1 .* all such rows would become one user"):
        Recommender().fit(pairs)
    text = "user,item\n" + "".join(f"{user},{item}\n" for user, item in pairs)
    assert read(text, missing_ids="drop").to_numpy().tolist() == [["ann", "a"]]


def test_an_item_may_be_called_none():
    log = read("user,item\n1,None\n2,None\n2,NA\n3,NULL\n,Up\n", missing_ids="drop")
    assert log.to_numpy().tolist() == [[1, "None"], [2, "None"], [2, "NA"]]
    assert Recommender().fit(log).items_.tolist() == ["NA", "None"]


def test_missing_ids_are_dropped_from_every_format():
    table = pd.DataFrame({"user": [1, None, 3, 4], "item": ["a", "b", None, "d"], "qty": range(4)})
    json_lines = table.to_json(orient="records", lines=True).encode()
    for content in table.to_parquet(), json_lines:
        log = read_ratings(BytesIO(content), missing_ids="drop")
        assert log.to_dict("list") == {"user": [1, 4], "item": ["a", "d"], "count": [0, 3]}
    with pytest.raises(ValueError, match="holds no ratings"):
        read("user,item\nNULL,1\n", missing_ids="drop")


@pytest.mark.parametrize(
    ("cells", "items"),
    [
        (["7|12", "12", "9|7|12", "9|7"], ["12", "7", "9"]),
        (["101,205", "205,310,101", "310", "310,205"], ["101", "205", "310"]),
        (["tea, jam", "jam, bun, tea", "bun", "bun, jam"], ["bun", "jam", "tea"]),
    ],
)
def test_the_line_that_splits_baskets_works(cells, items):
    scope = {"table": pd.DataFrame({"customer": [1, 2, 3, 4], "products": cells})}
    with pytest.raises(ValueError, match="several items each") as error:
        Recommender().fit(scope["table"])
    exec(re.search(r"own row: (.*)\. If", str(error.value))[1], scope)
    assert Recommender().fit(scope["table"]).items_.tolist() == items


@pytest.mark.parametrize(
    "items",
    [
        ["Matrix, The", "Up", "Fly, The", "Birds, The"],
        ["a|b", "b|a", "c|a"],
        ["x|y|z", "x|y", "x|z", "w"],
        ["Corrina, Corrina", "Heat", "Up"],
        ["12,345", "999", "1,002", "7,310", "1,200,450"],
        ["Drake", "Future, Drake", "Drake, Rihanna", "Adele"],
    ],
)
def test_titles_keys_and_paths_are_not_baskets(items):
    assert Recommender().fit(list(enumerate(items))).items_.tolist() == sorted(items)


@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_an_old_workbook_is_named(encoding):
    with pytest.raises(ValueError, match=r"an old \.xls workbook: save it as xlsx or CSV"):
        read_ratings(INPUTS / "old_excel.xls", encoding=encoding)


def test_arrow_dates_are_found():
    days = pa.array([T("2025-03-01").date(), T("2025-03-09").date()])
    model = Recommender().fit(pa.table({"on": days, "user": [1, 2], "item": [3, 4]}))
    log = pd.DataFrame({"user": [1, 2], "item": [3, 4], "time": pd.to_datetime(days.tolist())})
    assert_same_lists(model, log)
    assert BaselineCF().fit(pa.table({"on": days, "a": [1, 2], "b": [3, 4]}), [1, 2]).users_[0] == 1


def made_up_log():
    """Pairs, a date for each row, and dates that depend on the item or the user, or are rare."""
    random = np.random.default_rng(0)
    pairs = pd.DataFrame({"user": random.integers(0, 30, 400), "item": random.integers(0, 40, 400)})
    days = pd.Series(pd.date_range("2020-01-01", periods=400))
    others = {
        "published": days[pairs["item"]].mask(lambda dates: dates == days[3]).to_numpy(),
        "last_login": days[pairs["user"]].to_numpy(),
        "cancelled_at": days.where(days.index % 10 == 0),
    }
    return pairs, days, others


@pytest.mark.parametrize("name", ["published", "last_login", "cancelled_at"])
def test_dates_of_items_users_or_rare_events_are_not_the_time(name):
    pairs, days, others = made_up_log()
    log = pairs.assign(**{name: others[name]})
    text = log.to_csv(index=False)
    expected = Recommender().fit(pairs).recommend()
    for table in log, pl.from_pandas(log), pd.read_csv(StringIO(text)):
        assert_frame_equal(Recommender().fit(table).recommend(), expected)
    assert_frame_equal(read(text), pairs)
    assert_frame_equal(read_ratings(BytesIO(log.to_parquet())), pairs)
    for splitter in TimeSplit(), LastNSplit():
        with pytest.raises(ValueError, match="Set time_col"):
            next(splitter.split(log))
    assert next(TimeSplit().split(log.assign(seen=days)))[1].tolist() == list(range(320, 400))


@pytest.mark.parametrize("name", ["registered_at", "joined", "login_time", "review_published"])
def test_dates_that_vary_for_users_and_items_are_the_time_whatever_their_name(name):
    pairs, days, _ = made_up_log()
    log = pairs.assign(**{name: days})
    assert read(log.to_csv(index=False))["time"].tolist() == days.tolist()
    assert_same_lists(Recommender().fit(log), pairs.assign(time=days))


def test_an_unnamed_date_of_the_item_is_not_the_time():
    pairs, _, others = made_up_log()
    rows = list(zip(pairs["user"], pairs["item"], others["published"], strict=True))
    assert_frame_equal(Recommender().fit(rows).recommend(), Recommender().fit(pairs).recommend())


def test_dates_are_judged_beyond_the_first_rows():
    pairs, days, others = made_up_log()
    log = pairs.assign(seen=days.mask(days.index < 200, others["last_login"]))
    assert read(log.to_csv(index=False))["time"].tolist() == log["seen"].tolist()
    assert next(TimeSplit().split(log))[1].tolist() == list(range(320, 400))


def test_one_date_for_each_session_is_a_question():
    pairs, _, others = made_up_log()
    log = pairs.assign(started=others["last_login"]).rename(columns={"user": "session_id"})
    for call in Recommender().fit, lambda X: next(TimeSplit().split(X)):
        with pytest.raises(ValueError, match="set time_col='started'"):
            call(log)


def test_digits_are_dates_only_under_the_name_of_a_time():
    pairs, days, _ = made_up_log()
    batches = pairs.assign(batch=20240301 + pairs.index % 35)
    assert_frame_equal(Recommender().fit(batches).recommend(), Recommender().fit(pairs).recommend())
    log = pd.DataFrame({"student": 20190101 + pairs["user"] % 20, "item": pairs["item"]})
    for table in log, log.assign(rating=1):
        with pytest.raises(ValueError, match="Set time_col"):
            next(TimeSplit().split(table))
        assert BaselineCF().fit(table, pairs["item"]).users_[0] == 20190101
    _, latest = next(LastNSplit(user_col="student").split(log.assign(seen=days)))
    assert latest.tolist() == log.drop_duplicates("student", keep="last").index.tolist()


def test_a_duration_is_not_a_clock_time():
    log = read(
        "user,item,date,watch_time\n1,2,2024-02-01,12:30\n1,3,2024-02-01,45:30\n2,3,2024-02-01,3:30\n"
    )
    assert log["time"].tolist() == [T("2024-02-01")] * 3


@pytest.mark.parametrize("name", ["account", "login", "player", "student", "subscriber"])
def test_a_table_that_is_sorted_by_user(name):
    table = pd.DataFrame({name: np.repeat([1, 2], 150), "movieId": [*range(150)] * 2, "rating": 4})
    assert BaselineCF().fit(table, table["rating"]).users_.tolist() == [1, 2]
    assert read(table.to_csv(index=False))["user"].tolist() == table[name].tolist()


@pytest.mark.parametrize(
    ("name", "emails"),
    [("session_id", [0, 1]), ("account", [0, 1]), ("order_id", ["a@example.com", "b@example.com"])],
)
def test_an_email_does_not_beat_an_id(name, emails):
    log = pd.DataFrame({name: [7, 8], "item": [1, 2], "email": emails})
    with pytest.raises(ValueError, match=f"'{name}', 'email'.* user_col"):
        Recommender().fit(log)
    assert Recommender(user_col=name).fit(log).users_.tolist() == [7, 8]


def test_a_guest_in_each_part_is_dropped(tmp_path):
    for n, user in enumerate(["ann", "ben"]):
        pd.DataFrame({"user": [user, "NULL"], "item": n}).to_parquet(tmp_path / f"part-{n}.parquet")
    assert read_ratings(tmp_path, missing_ids="drop")["user"].tolist() == ["ann", "ben"]


@pytest.mark.parametrize(
    "header", ["playlist_id,track_id,note", "device_id,item_id,note", "order,sku,title"]
)
def test_a_leftover_column_before_the_item_is_the_user(header):
    assert read(f"{header}\n7,1,a\n7,2,b\n8,3,c\n")["user"].tolist() == [7, 7, 8]


@pytest.mark.parametrize(("user", "sep"), [("auth0|a", ","), ("Smith, J", "\t")])
def test_a_sign_in_every_user_id_is_no_separator(user, sep):
    text = "".join(f"{user}{n}{sep}1{n}{sep}4\n" for n in range(3))
    assert read(text).to_numpy().tolist() == [[f"{user}{n}", 10 + n, 4] for n in range(3)]


def test_dates_that_never_repeat_are_judged_by_their_names():
    rows = "1,5,1980-01-02,1995-03-04\n2,6,1990-05-06,2001-07-08\n"
    assert list(read("user,item,birth_date,release_date\n" + rows)) == ["user", "item"]
    assert read("user,item,date_key\n1,5,20240311\n")["time"].tolist() == [T("2024-03-11")]


def test_one_order_for_each_customer_is_a_question():
    log = pd.DataFrame({"customer_id": np.repeat(range(4), 3), "item": [1, 2, 3] * 4})
    log["placed"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(log["customer_id"], "D")
    with pytest.raises(ValueError, match="set time_col='placed'"):
        Recommender().fit(log)


def test_a_column_of_ids_is_not_also_the_date_of_clock_times():
    with pytest.raises(ValueError, match="line 2: the time '8:30' is a clock time, but no column"):
        read("Date,item,Time\n2024-03-11,7,8:30\n", user_col=0)


def test_a_fit_reads_the_times_once(monkeypatch):
    calls = []
    read_times = layout.read_times
    monkeypatch.setattr(layout, "read_times", lambda *args: calls.append(1) or read_times(*args))
    Recommender().fit(table_of("plain_header.csv"))
    assert len(calls) == 1
