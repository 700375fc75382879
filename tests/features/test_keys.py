"""A table of features describes the ids that it is meant to, or its error says how it can."""

import re

import numpy as np
import pandas as pd
import pytest

import skcf
from tests.features.test_notations import INPUTS, N_RATED, NEW, PRICES, TRAIN, N, fit

pytestmark = pytest.mark.filterwarnings("ignore::skcf.ColdStartWarning")
IDS = np.arange(N)
TABLE = pd.DataFrame({"item": IDS, "x": PRICES})
SHUFFLED = TABLE.sample(frac=1, random_state=0, ignore_index=True)
HANDLES = TRAIN.assign(item=TRAIN["item"].map("h{}".format))


def advised(call, table, choice=0):
    """The table that the error of a call asks for."""
    with pytest.raises(ValueError, match="pass table") as error:
        call(table)
    return eval(re.findall(r"pass (table\S*\))\.", str(error.value))[choice], {"table": table})


@pytest.mark.parametrize("name", ["catalogue_id", "ref"])
@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        lambda table: table.sort_values("x"),
        lambda table: table.drop(table.index[table["item"] == 3]),
        lambda table: pd.concat([table, table], ignore_index=True).iloc[10:],
        lambda table: table.astype({"item": float}).rename_axis("index"),
    ],
    ids=["plain", "sorted", "dropped", "repeated", "floats"],
)
def test_row_numbers_are_not_taken_for_ids(name, change):
    table = change(SHUFFLED)
    right = advised(fit, table.rename(columns={"item": name}))
    np.testing.assert_array_equal(fit(right).predict(NEW), fit(table).predict(NEW))


def test_an_index_of_ids_is_confirmed_by_naming_it():
    table = TABLE.assign(shop_id=IDS + 500).set_index("item").iloc[::-1]
    right = advised(fit, table.rename_axis(None), choice=1)
    np.testing.assert_array_equal(fit(right).predict(NEW), fit(table).predict(NEW))


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(4, None, 2)])
def test_an_unnamed_index_of_ids_beside_ordinary_features_is_used(rows):
    table = TABLE.assign(year=1980 + IDS, stock=IDS % 7, title=[f"Film {n}" for n in IDS])[rows]
    by_index = table.set_index("item").rename_axis(None)
    model = fit(by_index).add_features(by_index[-1:].assign(note="new"))
    np.testing.assert_array_equal(model.predict(NEW), fit(table).predict(NEW))


def test_a_later_tables_row_numbers_are_not_taken_for_ids():
    table = TABLE.rename(columns={"item": "ref"})
    model = fit(table[:N_RATED].set_index("ref"))
    model.add_features(advised(model.add_features, table[N_RATED:].reset_index(drop=True)))
    np.testing.assert_array_equal(model.predict(NEW), fit(TABLE).predict(NEW))


def test_a_catalogue_by_handle():
    def fit_shop(table):
        picks = [(1, "red-mug"), (1, "blue-mug"), (2, "red-mug")]
        return skcf.Recommender(item_features=table).fit(picks)

    right = advised(fit_shop, pd.read_csv(INPUTS / "catalogue_by_handle.csv"))
    assert right.index.tolist() == ["red-mug", "blue-mug", "oak-tray"]
    assert set(fit_shop(right).recommend(2)["item"]) == {"blue-mug", "oak-tray"}


@pytest.mark.parametrize("wrong", ["id", "item", "sku"])
def test_the_ids_are_pointed_out_when_another_column_has_a_usual_name(wrong):
    table = pd.DataFrame({"Handle": [f"h{n}" for n in IDS], "x": PRICES})
    table[wrong] = [f"code {n}" for n in IDS] if wrong == "sku" else 7
    right = advised(lambda t: fit(t, HANDLES), table)
    answers = fit(right, HANDLES).predict([(user, f"h{item}") for user, item in NEW])
    np.testing.assert_allclose(answers, fit(TABLE).predict(NEW), atol=0.1)


def test_ids_of_another_type_are_converted_as_advised():
    table = TABLE.astype({"item": str})
    with pytest.raises(ValueError, match="astype"):
        fit(table)
    right = table.astype({"item": int})
    np.testing.assert_array_equal(fit(right).predict(NEW), fit(TABLE).predict(NEW))


def test_a_stock_that_covers_the_rated_ids_is_not_taken_for_them():
    table = pd.DataFrame({"stock": np.arange(300) % 50, "x": np.resize(PRICES, 300)})
    expected = fit(table.rename_axis("item")).predict(NEW)
    np.testing.assert_array_equal(fit(table).predict(NEW), expected)
