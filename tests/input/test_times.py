"""A Unix time means the same moment in every unit, and everywhere."""

from io import BytesIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from skcf import BaselineCF, Recommender
from skcf._input.times import read_times
from skcf.datasets import read_ratings
from skcf.model_selection import TimeSplit

SECONDS = np.array([1_700_000_123, 900_000_000, 1_234_567_891])


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_units(per_second):
    stamps = SECONDS * per_second
    assert_array_equal(read_times(stamps), SECONDS)
    assert_array_equal([read_times([stamp])[0] for stamp in stamps], SECONDS)
    table = read_ratings(BytesIO("".join(f"1,2,3,{stamp}\n" for stamp in stamps).encode()))
    assert_array_equal(read_times(table["time"]), SECONDS)
    for X in table, table.assign(time=stamps):
        for cutoff in SECONDS[2], stamps[2], table["time"][2]:
            assert next(TimeSplit(cutoff=cutoff).split(X))[1].tolist() == [0, 2]


def test_small_numbers_are_seconds():
    assert_array_equal(read_times(np.arange(-2, 1500)), np.arange(-2, 1500))
    assert_array_equal(read_times([0.25, 20240311]), [0.25, 20240311])


def test_every_kind_of_datetime():
    moments = pd.Series(pd.to_datetime(SECONDS, unit="s", utc=True)).dt.tz_convert("Asia/Tokyo")
    arrow = pd.arrays.ArrowExtensionArray(pa.array(moments))
    for column in moments, moments.astype(object), moments.astype("category"), arrow:
        assert_array_equal(read_times(column), SECONDS)


@pytest.mark.parametrize(
    ("second", "message"),
    [(1.7e9, "not a plausible Unix time in 'ms'"), (np.inf, "inf"), (None, "missing")],
)
def test_a_bad_time_is_named(second, message):
    with pytest.raises(ValueError, match=f"row 1 .*{message}"):
        read_times([1.7e12, second])


LOG = pd.DataFrame({"user": [1, 2, 1, 2, 3], "item": [1, 1, 2, 3, 3]}).assign(
    time=pd.to_datetime([f"1997-12-{day} 09:30" for day in (13, 14, 15, 20, 28)])
)


@pytest.mark.parametrize(
    "write",
    [
        lambda times: times.dt.strftime("%Y-%m-%d %H:%M"),
        lambda times: times.dt.strftime("%Y-%m-%dT10:30:00+01:00").astype("category"),
        lambda times: times.dt.strftime("%d/%m/%Y %H:%M"),
        lambda times: times.dt.strftime("%Y%m%d%H%M"),
        lambda times: times.dt.strftime("%Y%m%d%H%M").astype("int64"),
    ],
)
def test_written_times_are_read_wherever_times_are(write):
    def results(log):
        model = Recommender().fit(log[:4]).partial_fit(log[4:])
        at = log.groupby("user")["time"].first()
        cut = next(TimeSplit(cutoff="1997-12-15").split(log))[1]
        return model.recommend(at=at).to_numpy().tolist(), cut.tolist()

    assert results(LOG.assign(time=write(LOG["time"]))) == results(LOG)


@pytest.mark.parametrize(
    ("digits", "expected"),
    [
        (20240311, "2024-03-11"),
        (2024031109, "2024-03-11 09:00"),
        (202403110930, "2024-03-11 09:30"),
        (20240311093015, "2024-03-11 09:30:15"),
    ],
)
def test_a_date_in_digits(digits, expected):
    for text in f"1,2,{digits}\n", f"1,2,5,{digits}\n", f"user,item,time\n1,2,{digits}\n":
        assert read_ratings(BytesIO(text.encode()))["time"][0] == pd.Timestamp(expected)
    assert read_times([digits])[0] == pd.Timestamp(expected).timestamp()


@pytest.mark.parametrize("odd", [999912312359, 0, 20240311, 202402300930])
def test_one_odd_number_does_not_change_how_the_others_are_read(odd):
    table = pd.DataFrame({"user": 1, "item": 2, "time": [202403110930, 202403120930, odd]})
    with pytest.raises(ValueError, match=r"line 4: .* is not a date like"):
        read_ratings(BytesIO(table.to_csv(index=False).encode()))
    with pytest.raises(ValueError, match=r"position 2: .* is not a date like"):
        Recommender().fit(table)


def test_a_moment_in_digits_is_read_like_the_times_held():
    model = Recommender().fit(LOG)
    assert_frame_equal(model.recommend(at=19971216), model.recommend(at="1997-12-16"))
    assert next(TimeSplit(cutoff=19971216).split(LOG))[1].tolist() == [3, 4]
    counted = LOG.assign(time=[19970000, 19970050, 19971250, 19971260, 19980000])
    model = Recommender().fit(counted)
    assert_frame_equal(model.recommend(at=19971216), model.recommend(at=19971216.001))
    assert next(TimeSplit(cutoff=19971216).split(counted))[1].tolist() == [2, 3, 4]


def test_another_column_never_stands_in_for_the_time():
    X = LOG.rename(columns={"time": "rated_on"}).assign(date=pd.Timestamp("1950-01-01"))

    def corrected(rows):
        model = Recommender(BaselineCF(), time_col="rated_on").fit(X, [5, 4, 3, 2, 1])
        return model.partial_fit(rows, [1]).predict(X)

    expected = corrected(X[:1].assign(rated_on=X["rated_on"].max()))
    assert_array_equal(corrected(X[:1].drop(columns="rated_on")), expected)
    with pytest.raises(ValueError, match="Rename the right one to 'rated_on'"):
        corrected(X[:1].rename(columns={"rated_on": "changed"}))


def test_the_time_follows_its_name_after_a_fit_without_names():
    rows = LOG.assign(time=LOG["time"].astype(str), user=LOG["user"] + 10)
    first, second = (Recommender(time_col=2).fit(rows[:4].to_numpy()) for _ in range(2))
    first.partial_fit(rows[4:].to_numpy())
    second.partial_fit(rows[4:][["time", "user", "item"]].assign(note=0))
    assert_frame_equal(second.recommend(), first.recommend())
