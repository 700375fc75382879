"""A Unix time means the same moment in every unit, and everywhere."""

from io import BytesIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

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
