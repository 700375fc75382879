"""No value of an erased id stays in a feature map, or in the user's own table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from skcf._features.feature_map import Described, FeatureMap
from skcf._features.forgetting import table_without
from skcf._features.reading import as_frame, read_table

SECRET_NUMBER = 987654.321


def holds_secret(value):
    data = pickle.dumps(value)
    forms = (np.array(SECRET_NUMBER, dtype).tobytes() for dtype in ("<f8", ">f8", "<f4"))
    return b"secret" in data or any(form in data for form in forms)


def learnt(n):
    """A map, and features in which the first six ids have values and tags of their own."""
    random, ids = np.random.default_rng(0), np.arange(n)
    levels = random.normal(size=n)
    table = pd.DataFrame(
        {
            "income": np.where(ids == 0, SECRET_NUMBER, levels),
            "flag": np.where(ids == 0, SECRET_NUMBER, 0),
            "only theirs": np.where(ids == 0, SECRET_NUMBER, np.nan),
            "club": ["secret club" if i < 6 else None for i in ids],
            "tags": [["secret", f"secret {i // 2}"] if i < 6 else [f"t{i % 3}"] for i in ids],
            "towns": [f"town {i // 2}" if i > 1 else "secret town" for i in ids],
            "picture": [[SECRET_NUMBER, 0.5] if i == 0 else None for i in ids],
        }
    )
    features = read_table(table, "user", "user", ids)
    targets = np.column_stack([levels + ids % 3, random.normal(size=n)[ids // 2]])
    return FeatureMap.learn(Described.among(ids, features, "user"), targets, np.ones(n))[
        0
    ], features


@pytest.mark.parametrize("n", [30, 500])
def test_a_map_keeps_only_the_values_of_the_remaining_ids(n):
    full, features = learnt(n)
    left, rows = features.take(np.arange(6, n)), np.arange(n - 6)
    limited = full.limited_to(left)
    assert holds_secret(full)
    assert not holds_secret(limited)
    assert np.isin(limited.encoding.curves[0].knots, left.columns[0].values).all()
    before = full.predict(left, rows)
    np.testing.assert_allclose(limited.predict(left, rows), before, atol=0.02 * before.std())


def test_a_map_limited_to_no_id_holds_no_value_and_tells_none_apart():
    full, features = learnt(30)
    limited = full.limited_to(None)
    assert not holds_secret(limited)
    assert limited.encoding.vocabularies == ()
    answers = limited.limited_to(features).predict(features, np.arange(1, 30))
    np.testing.assert_array_equal(answers, answers[[0] * 29])


IDS = ["ann", "secret id of some length", "bob"]
WORDS = ["a word of some length", "secret word of some length", "another word"]
CODED = pa.array(WORDS).dictionary_encode()
PLAIN = {"user": IDS, "word": WORDS, "income": [1.5, SECRET_NUMBER, 2.5]}
ARROW = pa.table(
    PLAIN
    | {
        "user": pa.array(IDS).dictionary_encode(),
        "coded": CODED,
        "lists": pa.ListArray.from_arrays([0, 1, 2, 3], CODED),
        "struct": pa.StructArray.from_arrays([CODED], ["part"]),
        "view": pa.array(WORDS, pa.string_view()),
        "vector": [[0.5], [SECRET_NUMBER], [1.5]],
    }
)
CATEGORIES = pd.DataFrame(PLAIN).astype("category")
TABLES = {
    "pandas": pd.DataFrame(PLAIN),
    "a series": pd.Series(WORDS, IDS),
    "categories": CATEGORIES,
    "a categorical index": CATEGORIES.set_index("user"),
    "index levels": CATEGORIES.set_index(["word", "user"]),
    "views of one array": pd.DataFrame({"x": list(np.c_[PLAIN["income"]])}, IDS),
    "sparse": pd.get_dummies(pd.Series(WORDS, IDS), sparse=True, dtype=float),
    "arrow": ARROW,
    "arrow in pandas": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "an arrow index": ARROW.select([0, 1]).to_pandas(types_mapper=pd.ArrowDtype).set_index("user"),
    "polars": pl.DataFrame(
        PLAIN, schema_overrides={"word": pl.Enum(WORDS), "user": pl.Categorical}
    ),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("others", [[], ["ann"], ["bob"]])
def test_a_table_keeps_no_byte_of_an_erased_id(name, others):
    table, erased = TABLES[name], np.array([*others, IDS[1]], object)
    kept = table_without(table, "user", "user", erased)
    assert holds_secret(table)
    assert not holds_secret(kept)
    before, after = as_frame(table).reset_index(), kept.reset_index()
    rows = [row for row, user in enumerate(IDS) if user not in erased]
    for label in set(after.columns) - {"index"}:
        cells = before[label].tolist()
        assert str(after[label].tolist()) == str([cells[row] for row in rows])
    assert len(kept) == len(rows)


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_untouched_by_other_ids_and_goes_with_its_last_row(name):
    table = TABLES[name]
    for erased in [], ["zoe"]:
        assert table_without(table, "user", "user", np.array(erased, object)) is table
    assert table_without(table, "user", "user", np.array(sorted(IDS), object)) is None


def test_a_table_keyed_by_row_number_keeps_its_ids():
    kept = table_without(pl.DataFrame({"x": [0.5, 1.5, 2.5]}), "user", "user", np.array([1]))
    assert kept["x"].to_dict() == {0: 0.5, 2: 2.5}
