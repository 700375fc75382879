"""Tables of features as people really have them: each kind of column, and where the ids are."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from skcf._features.feature_map import Described, FeatureMap
from skcf._features.reading import read_table
from skcf._persistence.frames import from_plain, to_plain

N = 600
RANDOM = np.random.default_rng(0)
LEVELS = RANDOM.integers(6, size=N)
WORDS = np.array([*"abcdef"], object)[LEVELS]
DAYS = pd.to_datetime(LEVELS * 4000, unit="D")
VECTORS = RANDOM.normal(size=(6, 600))[LEVELS] + RANDOM.normal(size=(N, 600))
OTHERS = RANDOM.integers(10, 3000, size=(N, 3))
FLAGS = sparse.csr_array((np.ones(N), (np.arange(N), LEVELS)), (N, 5000))
GAPS = np.arange(N) % 29 == 3
COLUMNS = {
    "tiny numbers": LEVELS * 1e-30,
    "skewed numbers": 1e10 ** (LEVELS + RANDOM.random(N) / 2),
    "a peak in the middle": np.where(LEVELS % 2, 10 - LEVELS, LEVELS),
    "nullable integers": pd.array(LEVELS, "Int64"),
    "fractions as text": ["?" if n == 7 else f"{x + n / 1e4}" for n, x in enumerate(LEVELS)],
    "years as text": (1850 + 40 * LEVELS + np.arange(N) // 15).astype(str),
    "dates": DAYS,
    "zoned dates": DAYS.tz_localize("Asia/Tokyo"),
    "date objects": [datetime.date(1500 + 100 * level, 1, 1) for level in LEVELS],
    "dates as text": (DAYS + pd.to_timedelta(np.arange(N), "D")).strftime("%d-%b-%Y"),
    "durations": pd.to_timedelta(LEVELS, "min"),
    "periods": DAYS.to_period("M"),
    "text": WORDS,
    "coded categories": pd.Categorical(LEVELS * 7 % 6),
    "mixed objects": [
        word if level % 2 else level for word, level in zip(WORDS, LEVELS, strict=True)
    ],
    "tags with bars": [f"{a}|{word} | {b}" for word, (a, b, _) in zip(WORDS, OTHERS, strict=True)],
    "lists of tags": [
        [word, *map(str, rest[: n % 4])]
        for n, (word, rest) in enumerate(zip(WORDS, OTHERS, strict=True))
    ],
    "sets of tags": [{word, "all"} for word in WORDS],
    "integer tags": [
        [int(level), int(rest[0])] for level, rest in zip(LEVELS, OTHERS, strict=True)
    ],
    "weighted tags": [{word: 0.5} for word in WORDS],
    "embeddings": list(VECTORS[:, :40]),
    "wide embeddings": VECTORS.tolist(),
    "flags in lists": np.eye(6, dtype=int)[LEVELS].tolist(),
}
TABLES = {name: pd.DataFrame({"x": pd.Series(c).mask(GAPS)}) for name, c in COLUMNS.items()}
SEVERAL = {"item": np.arange(N), "kind": WORDS.tolist(), "day": DAYS.to_numpy()}
SEVERAL |= {"tags": COLUMNS["lists of tags"], "vector": VECTORS[:, :4].tolist()}
SEVERAL |= {"flag": [None if gap else bool(x % 2) for gap, x in zip(GAPS, LEVELS, strict=True)]}
TABLES |= {
    "a series": pd.Series(WORDS),
    "flags": pd.get_dummies(WORDS),
    "many columns": pd.DataFrame(VECTORS[:, :100]),
    "sparse columns": pd.DataFrame.sparse.from_spmatrix(FLAGS),
    "useless columns too": pd.DataFrame(
        {"x": WORDS, "none": None, "one": 1, "title": np.arange(N).astype(str)}
    ),
    "polars": pl.DataFrame(SEVERAL),
    "arrow": pa.table(SEVERAL),
    "arrow in pandas": pa.table(SEVERAL).to_pandas(types_mapper=pd.ArrowDtype),
}


def read(table, like=None):
    return read_table(table, "item", "item", np.arange(N), like)


def explained(features, target, later=None):
    """The share of the target's variance that is predicted for the last third of the ids."""
    seen, new = np.split(np.arange(N), [2 * N // 3])
    described = Described.among(seen, features, "item")
    fitted = FeatureMap.learn(described, target[seen, None], np.ones(len(seen)))[0]
    errors = target[new] - target[seen].mean() - fitted.predict(later or features, new)[:, 0]
    return 1 - np.mean(errors**2) / target.var()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TABLES)
def test_every_kind_of_column_is_used_and_saved(name):
    features, target = read(TABLES[name]), LEVELS.astype(float)
    share = explained(features, target)
    assert share > 0.8
    again = read(from_plain(to_plain(TABLES[name])))
    assert explained(again, target) == pytest.approx(share, abs=1e-6)
    added = features.updated(read(TABLES[name], like=features), "item")
    assert explained(features, target, added) == pytest.approx(share, abs=1e-6)


@pytest.mark.parametrize(
    "name", ["dates", "zoned dates", "text", "coded categories", "nullable integers"]
)
def test_a_saved_table_keeps_its_types(name):
    table = TABLES[name].set_axis(pd.Index(np.arange(N).astype(str), name="film"))
    loaded = from_plain(to_plain(table))
    # A gap among objects may come back as None for NaN.
    pd.testing.assert_frame_equal(loaded.isna(), table.isna())
    pd.testing.assert_frame_equal(loaded.dropna(), table.dropna())


def test_hundreds_of_rare_categories_are_used():
    directors = np.arange(N) % 180
    talent = RANDOM.normal(size=180)[directors]
    table = pd.DataFrame({"director": directors.astype(str), "junk": OTHERS.tolist()})
    assert explained(read(table), talent + RANDOM.normal(0, 0.3, N)) > 0.6


def test_one_useful_column_is_found_among_fifty_useless_ones():
    table = pd.DataFrame(RANDOM.normal(size=(N, 51)))
    target = table[50].to_numpy() + RANDOM.normal(size=N)
    assert explained(read(table), target) > explained(read(table[[50]]), target) - 0.04


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"x": [1, 2]}, [9, 4]),
        pd.DataFrame({"x": [1, 2], "movieId": [9, 4]}),
        pd.DataFrame({"x": [1, 2], "id": [9.0, 4.0]}, [7, 8]),
        pd.DataFrame({"x": [1, 2], "title": ["a", "b"]}, [9, 4]),
        pd.DataFrame({"x": [1, 2], "artist": [1, 1]}, pd.Index([9, 4], name="track")),
        pd.DataFrame({"x": [1, None, 2, 1], "item": [9, 4, 4, 9]}),
        pd.DataFrame({"x": [1, 2], "item": [9, 4], "y": 0}).set_index(["y", "item"]),
    ],
)
def test_the_ids_are_found(table):
    features = read(table)
    (column,) = (column for column in features.columns if column.name == "x")
    assert dict(zip(features.ids, column.values[:, 0], strict=True)) == {4: 2, 9: 1}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [1, 2], "catalogue_id": [9, 4]}, r"set_index\('catalogue_id'\)"),
        (
            {"x": [1, 2], "item": [9, None]},
            "item id in row 1.*item_features is keyed by its column 'item'",
        ),
        ({"x": [1, 2], "artist": [1, 1]}, "keyed by its column 'artist'"),
        ({"item": [9, 4]}, "a column besides the ids"),
        ({"x": [1, np.inf]}, "'x' is infinite for 1"),
        ({"x": [[0.5, 1.5], [0.5]]}, "from 1 to 2 numbers"),
        ({"x": [["a"], ["b"]], "item": [4, 4]}, "item 4 has conflicting rows"),
        ({"x": [[0.5, 1], [1, 0.5]], "item": [4, 4]}, "item 4 has conflicting rows"),
        ({"x": pd.arrays.SparseArray([0, 1]), "item": [4, 4]}, "item 4 has conflicting rows"),
        ({"x": [np.full(5000, 0.5)]}, "5,000 features, and the limit is 4,096"),
    ],
)
def test_bad_tables_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        read(pd.DataFrame(table))


@pytest.mark.parametrize("other", [-1.0, 0.0])
def test_rows_that_differ_only_by_rounding_agree(other):
    table = pd.DataFrame({"x": [other, 1, 1 + 1e-7], "item": [9, 4, 4]})
    features = read_table(table, "item", "item", rated=np.array([4, 9]))
    assert features.columns[0].values.ravel() == pytest.approx([1, other])
