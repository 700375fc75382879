"""A feature teaches the same however it is written, or its error says how to convert it."""

import datetime
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn

import skcf
from skcf._features.columns import read_column
from tests.base.test_features import reloaded
from tests.estimators import MAKERS

pytestmark = pytest.mark.filterwarnings("ignore::skcf.ColdStartWarning")
INPUTS = Path(__file__).parent / "inputs"
N_RATED, N = 30, 36
RANDOM = np.random.default_rng(0)
LEVELS = RANDOM.permutation(N)
PRICES = 2.25 + 61.5 * LEVELS
WHOLE = 50 + 100 * LEVELS
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(9 * LEVELS, "D")
EARLY_DAYS = pd.DatetimeIndex([f"2020-{1 + n // 12}-{1 + n % 12}" for n in LEVELS])
TAGS = [[f"c{n // 9}", f"m{n // 4}", f"s{n % 5}"] for n in LEVELS]
NUMBERED = [[101 + n // 9, 205 + n // 4, 307 + n % 5] for n in LEVELS.tolist()]
WEIGHTS = [{tags[0]: 0.5, tags[1]: 2.0} for tags in TAGS]
VECTORS = (LEVELS[:, None] / [8, -4]).tolist()
SIGNED = list(np.int8(LEVELS[:, None] * [1, -1] + [1, -1]))
PAIRS = pd.DataFrame([(u, i) for u in range(12) for i in range(N)], columns=["user", "item"])
TRAIN = PAIRS[PAIRS["item"] < N_RATED]
RATINGS = 1 + LEVELS[TRAIN["item"]] / 9 + RANDOM.normal(0, 0.2, len(TRAIN))
NEW = [(0, item) for item in range(N_RATED, N)]


def catalogue(cells):
    return pd.DataFrame({"item": range(N), "x": cells})


def fit(features, X=TRAIN):
    model = skcf.BayesianFactorization(
        n_factors=2, max_iter=10, random_state=0, item_features=features
    )
    return model.fit(X, RATINGS)


def assert_teaches_like(table, cells):
    expected = fit(catalogue(cells)).predict(NEW)
    assert np.corrcoef(expected, LEVELS[N_RATED:])[0, 1] > 0.7
    np.testing.assert_allclose(fit(table).predict(NEW), expected, atol=1e-3)


def written(pattern, numbers=PRICES, marks=",."):
    return [pattern.format(x).translate(str.maketrans(",.", marks)) for x in numbers]


def with_cell(cells, cell, at=3):
    return [*cells[:at], cell, *cells[at + 1 :]]


SAME = {
    "dollars": (written("${:,.2f}"), PRICES),
    "whole dollars": (written("${:,}", WHOLE), WHOLE),
    "euros": (written("{:,.2f}\xa0€"), PRICES),
    "francs": (written("CHF {:,.2f}"), PRICES),
    "rupees": ([f"₹{1 + n},00,000" for n in LEVELS], 1e5 * (1 + LEVELS)),
    "bare, with groups": (written("{:,.2f}", PRICES / 2), PRICES / 2),
    "negative": ([f"-${-x}" if x < 0 else f"${x}" for x in PRICES - 900], PRICES - 900),
    "kilograms": (written("{} kg", LEVELS), LEVELS),
    "percentages": (written("{}%", LEVELS), LEVELS),
    "plurals": ([f"{n} day{'s' * int(n != 1)}" for n in LEVELS], LEVELS),
    **{
        f"{mark!r} for a gap": (with_cell(written("${}"), mark, 32), with_cell(PRICES, np.nan, 32))
        for mark in ("?", "-", "N/A")
    },
    "a stray among fractions": (with_cell(written("{}"), "tbd"), with_cell(PRICES, np.nan)),
    "a stray among years": (
        with_cell(written("{}", 1950 + LEVELS), "1990s"),
        with_cell(1950 + LEVELS, np.nan),
    ),
    "up to three decimals": (written("{} kg", 1 + LEVELS / 8), 1 + LEVELS / 8),
    "day first": (DAYS.strftime("%d/%m/%Y"), DAYS),
    "day first, with a time": (DAYS.strftime("%d.%m.%Y %H:%M"), DAYS),
    "month names": (DAYS.strftime("%b %d, %Y"), DAYS),
    "ISO": (DAYS.strftime("%Y-%m-%dT%H:%M:%SZ"), DAYS),
    "month first": (DAYS.strftime("%m/%d/%Y"), DAYS),
    "before 1677": ([datetime.date(1400 + n, 1, 1) for n in LEVELS], 365.25 * LEVELS),
    "before 1677, as text": ([f"{1400 + n}-01-01" for n in LEVELS], 365.25 * LEVELS),
    "before 1677, day first": ([f"13/01/{1400 + n}" for n in LEVELS], 365.25 * LEVELS),
    **{f"tags with {s!r}": ([s.join(t) for t in TAGS], TAGS) for s in (", ", ";", " > ")},
    "numbered tags": ([", ".join(map(str, tags)) for tags in NUMBERED], NUMBERED),
    "numbered tags, unspaced": ([",".join(map(str, tags)) for tags in NUMBERED], NUMBERED),
    "two tags": (
        [f"a{n // 9}, b{n % 2}" for n in LEVELS],
        [[f"a{n // 9}", f"b{n % 2}"] for n in LEVELS],
    ),
    "NumPy lists": ([str(np.array(tags)) for tags in TAGS], TAGS),
    "Postgres lists": (["{" + ",".join(tags) + "}" for tags in TAGS], TAGS),
    "unquoted lists": (["[" + ", ".join(tags) + "]" for tags in TAGS], TAGS),
    "pairs with one key": (
        [[["a", tag] for tag in tags] for tags in TAGS],
        [{"a": tags} for tags in TAGS],
    ),
    "signed integers": (SIGNED, [vector.astype(float) + 0.5 for vector in SIGNED]),
    "a repeated number": (with_cell(NUMBERED, [7, 7, 8]), with_cell(NUMBERED, [7, 8])),
    "Python lists": (list(map(str, TAGS)), TAGS),
    "JSON lists": (list(map(json.dumps, TAGS)), TAGS),
    "dicts as text": (list(map(str, WEIGHTS)), WEIGHTS),
    "Postgres embeddings": (["{" + f"{a:g},{b:g}" + "}" for a, b in VECTORS], VECTORS),
    "embeddings as text": (list(map(str, VECTORS)), VECTORS),
}


@pytest.mark.parametrize("name", SAME)
def test_a_column_teaches_the_same_however_it_is_written(name):
    cells, plain = SAME[name]
    assert_teaches_like(catalogue(cells), plain)


# One date alone may not show its order.
@pytest.mark.parametrize("name", [name for name in SAME if "first" not in name])
def test_one_later_row_is_read_as_the_first_table_was(name):
    table = catalogue(SAME[name][0])
    expected = fit(table).predict(NEW)
    model, from_x = reloaded(fit(table[:N_RATED])), reloaded(fit(["x"], TRAIN.merge(table)))
    for item, answer in enumerate(expected, N_RATED):
        row = table.iloc[[item]]
        assert model.add_features(row).predict([(0, item)]) == pytest.approx(answer)
        assert from_x.predict(row.assign(user=0)[["user", "item", "x"]]) == pytest.approx(answer)


@pytest.mark.parametrize("column", ["price", "tags"])
def test_a_shops_catalogue_places_its_new_items(column):
    table = pd.read_csv(INPUTS / "catalogue_text.csv")[["item", column]]
    picks = [(u, 1 + 5 * (u % 2) + i) for u in range(60) for i in range(5) if i != u % 5]
    model = skcf.Recommender(item_features=table).fit(picks)
    assert model.recommend([0, 1], n=1, candidates=[11, 12])["item"].tolist() == [11, 12]


MAPS = pa.array([list(cell.items()) for cell in WEIGHTS], pa.map_(pa.string(), pa.float64()))


@pytest.mark.parametrize(
    "convert",
    [
        pa.table,
        pl.from_arrow,
        pa.Table.to_pandas,
        lambda t: t.to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_an_arrow_map_gives_weighted_tags(convert):
    table = convert(pa.table({"item": range(N), "x": MAPS}))
    assert_teaches_like(table, WEIGHTS)
    assert_teaches_like(reloaded(fit(table)).item_features, WEIGHTS)


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_scikit_learns_output_setting_changes_nothing(output):
    table = catalogue(TAGS).assign(price=PRICES, picture=list(RANDOM.normal(size=(N, 600))))
    expected = fit(table).predict(NEW)
    with sklearn.config_context(transform_output=output):
        np.testing.assert_array_equal(fit(table).predict(NEW), expected)


@pytest.mark.parametrize(
    "pattern",
    [
        "Matrix {n}, The (1999)",
        "{n} Monkeys and {level} Men",
        "[REC] {level}",
        "{level} Main St, Springfield",
        "Soft mug {level}; holds {n} ml, and keeps it warm for {level} hours.",
        "https://example.com/img/{level}.jpg",
        "SKU {level}",
        "Season {level}",
        "Surname{level}, {letter}",
        "851{level}{letter}",
        "{level}0 {letter}{letter}street",
        "555-01-{level}000",
    ],
)
def test_titles_and_free_text_are_passed_over(pattern):
    cells = [pattern.format(n=n, level=x, letter=chr(65 + n % 9)) for n, x in enumerate(LEVELS)]
    assert_teaches_like(catalogue(PRICES).assign(text=cells), PRICES)


def advised(table, message, choice=0):
    """The table after one of the lines of code in an error."""
    table = table.copy()
    exec(re.findall(r"table\['x'\] = .*", message)[choice], {"pd": pd, "table": table})
    return table


def refusal(call, table):
    with pytest.raises(ValueError, match="feature 'x'") as error:
        call(table)
    return str(error.value)


MINUTES = pd.to_timedelta(10 * LEVELS, "min")
EITHER_MARK = [f"{x}".replace(".", ",.,"[n % 3]) for n, x in enumerate(PRICES)]
# The cells, which line of the error to run, and what they mean.
REFUSED = {
    "euros": (written("{:,.2f} €", marks=".,"), 0, PRICES),
    "whole euros": (written("{:,} €", WHOLE, ".,"), 0, WHOLE),
    "bare thousands": (written("{:,}", WHOLE, ".,"), 0, WHOLE),
    "one decimal comma": (
        with_cell(written("{:,}", WHOLE + 1000, ".,"), "4,5"),
        0,
        with_cell(WHOLE + 1000, 4.5),
    ),
    "decimal commas": (written("{:.2f}", marks=".,"), 0, PRICES),
    "either mark": (EITHER_MARK, 0, PRICES),
    "French": (written("{:,.2f}\xa0EUR", marks="\u202f,"), 0, PRICES),
    "Swiss": (written("CHF {:,.2f}", marks="'."), 0, PRICES),
    "three decimals": (written("{:.3f} kg", 1 + LEVELS / 8), 1, 1 + LEVELS / 8),
    "euros and a gap": (
        with_cell(written("{:,.2f} €", marks=".,"), "?"),
        0,
        with_cell(PRICES, np.nan),
    ),
    "text beside numbers": (with_cell(written("{:.2f}", marks=".,"), 7), 0, with_cell(PRICES, 7)),
    "hours and minutes": ([f"{n // 6}h {n % 6}0m" for n in LEVELS], 0, MINUTES),
    "hours in words": (
        [f"{n // 6} hrs {n % 6}0 mins".removeprefix("0 hrs ") for n in LEVELS],
        0,
        MINUTES,
    ),
    "minutes and seconds": ([f"{n // 6}:{n % 6}0" for n in LEVELS], 0, MINUTES / 60),
    "clocks": ([f"{n // 6}:{n % 6}0:00".removeprefix("0:") for n in LEVELS], 0, MINUTES),
    "early days": (EARLY_DAYS.strftime("%d/%m/%Y"), 0, EARLY_DAYS),
    "short years": (DAYS.strftime("%d.%m.%y %H:%M"), 0, DAYS),
    "short years, full months": (DAYS.strftime("%d %B %y"), 0, DAYS),
    "short years, named months": (DAYS.strftime("%d-%b-%y"), 0, DAYS),
}


@pytest.mark.parametrize("name", REFUSED)
def test_another_notation_is_refused_with_the_line_that_converts_it(name):
    cells, choice, plain = REFUSED[name]
    table = catalogue(cells)
    converted = advised(table, refusal(fit, table), choice)
    assert converted["x"].equals(catalogue(plain)["x"].astype(converted["x"].dtype))
    assert_teaches_like(converted, plain)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{x} g" if x < 1000 else f"{x / 1000} kg" for x in WHOLE],
        [f"{x}" if x < 1000 else f"{x / 1000}K" for x in WHOLE],
        [f"${x}" if x < 1500 else f"{x} €" for x in WHOLE],
    ],
)
def test_mixed_units_are_refused_unless_they_are_declared_names(cells):
    message = refusal(fit, table := catalogue(cells))
    assert "convert them to numbers in one unit" in message
    assert "astype('category')" in message
    assert_teaches_like(table.astype({"x": "category"}).assign(price=PRICES), PRICES)


@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        (written("{} g", WHOLE), "1.5 kg"),
        (written("${}"), "Free"),
        (written("${}"), "2 for $5"),
        (written("{} kg", marks=".,"), "500 g"),
        (written("{} €", marks=".,"), "1,200.50 €"),
        ([f"{n // 6}h {n % 6}0m" for n in LEVELS], "95"),
    ],
)
def test_a_cell_that_no_conversion_fits_is_named(cells, odd):
    message = refusal(fit, catalogue(with_cell(cells, odd)))
    assert f"The odd cell is {odd!r}" in message
    assert "pd.to_" not in message


@pytest.mark.parametrize("ends", [(9, 18, 27), (16, 33, 35)], ids=["balanced", "rare"])
@pytest.mark.parametrize(
    "values",
    [
        ["64GB", "512GB", "1TB", "2TB"],
        ["2D", "3D", "IMAX", "IMAX"],
        ["$1.99", "$2.99", "Free", "Free"],
        ["4,50", "5,50", "6,50", "7,50"],
        ["$", "$$", "$$$", "$$$$"],
    ],
)
def test_values_that_recur_stay_categories(values, ends):
    cells = np.array(values)[np.digitize(LEVELS, ends)]
    row = pd.DataFrame({"item": [99], "x": values[-1:]})
    model, declared = (fit(catalogue(x)).add_features(row) for x in (cells, pd.Categorical(cells)))
    pairs = [*NEW, (0, 99)]
    np.testing.assert_array_equal(model.predict(pairs), declared.predict(pairs))


def test_declared_categories_stay_whole():
    names = np.array(["Smith, Jo", "Smith, Al", "Brown, Jo", "Brown, Al"])[LEVELS // 9]
    assert_teaches_like(catalogue(pd.Categorical(names)), [[name] for name in names])


def test_short_years_are_refused_with_the_lines_that_keep_them_in_the_past():
    table = catalogue([f"13/02/{55 + n}" for n in LEVELS])
    message = refusal(fit, table)
    converted = advised(advised(table, message), message, choice=1)
    assert converted["x"].dt.year.tolist() == (1955 + LEVELS).tolist()


def test_dates_in_two_orders_are_refused():
    table = catalogue(with_cell(DAYS.strftime("%d/%m/%Y").tolist(), "02/13/2020"))
    assert "do not show one order" in refusal(fit, table)


@pytest.mark.parametrize(
    ("first", "later", "meant"),
    [
        (DAYS.strftime("%d/%m/%Y"), "01/02/2020", pd.Timestamp("2020-02-01")),
        (written("{} €", 20 * LEVELS), "40,50 €", 40.5),
        (written("{} €", 50 * LEVELS), "1.200 €", 1200),
    ],
)
def test_an_unclear_later_row_is_refused_with_the_line_that_converts_it(first, later, meant):
    model, row = fit(catalogue(first)), pd.DataFrame({"item": [99], "x": [later]})
    model.add_features(advised(row, refusal(model.add_features, row)))
    model.add_features(pd.DataFrame({"item": [98], "x": [meant]}))
    assert model.predict([(0, 99)]) == model.predict([(0, 98)])


def test_a_stray_cell_among_later_bare_numbers_is_a_gap():
    model = fit(catalogue(written("{}")))
    model.add_features(pd.DataFrame({"item": [96, 97], "x": ["900.5", "tbd"]}))
    model.add_features(pd.DataFrame({"item": [98, 99], "x": [900.5, None]}))
    assert model.predict([(0, 96), (0, 97)]).tolist() == model.predict([(0, 98), (0, 99)]).tolist()


def test_a_later_table_has_its_own_order_of_day_and_month():
    model = fit(catalogue(DAYS)[:N_RATED])
    model.add_features(catalogue(DAYS.strftime("%d/%m/%Y")))
    np.testing.assert_array_equal(model.predict(NEW), fit(catalogue(DAYS)).predict(NEW))


def test_a_later_table_in_another_unit_is_refused(ratings):
    weights = pd.DataFrame({"item": range(50), "weight": [f"{n / 4} kg" for n in range(50)]})
    model = MAKERS["bayes"](item_features=weights).fit(*ratings)
    model.add_features(pd.DataFrame({"item": [70, 71], "weight": [0.5, 9.0]}))
    with pytest.raises(ValueError, match="was in 'kg' at fit, but is now in 'g'"):
        model.add_features(pd.DataFrame({"item": [72], "weight": ["500 g"]}))
    model.add_features(pd.DataFrame({"item": [72], "weight": ["0.5 kg"]}))
    assert model.predict([(1, 70)]) == model.predict([(1, 72)]) != model.predict([(1, 71)])


@pytest.mark.parametrize("text", ["{0.7,0.1,0.3}", "[0.7, nan, 0.3]"])
def test_a_written_embedding_keeps_its_order(text):
    values = read_column("picture", pd.Series([text])).values
    assert values[0, [0, 2]].tolist() == pytest.approx([0.7, 0.3])
