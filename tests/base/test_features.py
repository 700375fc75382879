"""What every estimator that takes `item_features` and `user_features` does with them."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
import skops.io
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_html_repr

import skcf
from skcf import BaselineCF, BlendedCF
from skcf.model_selection import PerUserKFold
from tests.estimators import MAKERS, rmse
from tests.tables import described_ratings

pytestmark = pytest.mark.filterwarnings("ignore::skcf.ColdStartWarning")
IDS = ["user", "item"]
TABLE, FILMS, PEOPLE = described_ratings()
IS_NEW_ITEM, IS_NEW_USER = TABLE["item"] % 6 == 0, TABLE["user"] % 6 == 0
TRAIN = TABLE[~IS_NEW_ITEM & ~IS_NEW_USER]
NEW = {
    "items": TABLE[IS_NEW_ITEM & ~IS_NEW_USER],
    "users": TABLE[~IS_NEW_ITEM & IS_NEW_USER],
    "both": TABLE[IS_NEW_ITEM & IS_NEW_USER],
}
OLD_FILMS, OLD_PEOPLE = FILMS[FILMS.index % 6 > 0], PEOPLE[PEOPLE.index % 6 > 0]
DESCRIBED = {name: MAKERS[name] for name in ("bayes", "blend")}
DESCRIBED["recommender"] = lambda **params: skcf.Recommender(MAKERS["bayes"](), **params)
for_each = pytest.mark.parametrize("make", DESCRIBED.values(), ids=DESCRIBED)


def fit(model, rows=TRAIN, columns=IDS):
    return model.fit(rows[columns], rows["rating"])


def error(model, rows, columns=IDS):
    return rmse(model.predict(rows[columns]), rows["rating"])


def reloaded(model):
    skcf.save(model, file := io.BytesIO())
    return skcf.load(io.BytesIO(file.getvalue()))


@pytest.fixture(scope="module", params=DESCRIBED.values(), ids=DESCRIBED)
def fitted(request):
    return fit(request.param(item_features=FILMS, user_features=PEOPLE))


def assert_same(model, other, columns=IDS):
    np.testing.assert_array_equal(model.predict(TABLE[columns]), other.predict(TABLE[IDS]))


@pytest.mark.parametrize("new", NEW)
def test_new_ids_are_predicted_from_their_features(fitted, new):
    assert error(fitted, NEW[new]) < 0.5 < 0.65 < error(fit(BaselineCF()), NEW[new])


@pytest.mark.parametrize("new", NEW)
def test_spreads_for_new_ids_are_honest(new):
    rows, tables = NEW[new], {"item_features": FILMS, "user_features": PEOPLE}
    mean, deviation = fit(MAKERS["bayes"](**tables)).predict(rows[IDS], return_std=True)
    assert 0.75 < rmse((rows["rating"] - mean) / deviation, 0) < 1.25
    ends = fit(MAKERS["blend"](**tables)).predict_interval(rows[IDS])
    assert 0.82 < rows["rating"].between(*ends.T).mean() < 0.99


@for_each
@pytest.mark.parametrize("width", [30, 300])
def test_noise_that_identifies_each_item_is_not_trusted(make, width):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(FILMS), width)))
    plain, noisy = fit(make()), fit(make(item_features=noise))
    assert error(noisy, NEW["items"]) < 1.02 * error(plain, NEW["items"])


def test_a_blends_intervals_do_not_trust_such_noise_either():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(FILMS), 300)))
    ends = fit(MAKERS["blend"](item_features=noise)).predict_interval(NEW["items"][IDS])
    assert NEW["items"]["rating"].between(*ends.T).mean() > 0.85


@for_each
def test_features_help_items_with_few_ratings(make):
    few = NEW["items"].groupby("item").head(1)
    train, test = pd.concat([TRAIN, few]), NEW["items"].drop(few.index)
    plain, described = fit(make(), train), fit(make(item_features=FILMS), train)
    assert error(described, test) < 0.85 * error(plain, test)


@for_each
def test_add_features_equals_having_known_them_at_fit(make):
    model = fit(make(item_features=OLD_FILMS, user_features=OLD_PEOPLE))
    assert error(model, NEW["items"]) > 0.7
    model.add_features(FILMS.iloc[::6].assign(year=0)).add_features(users=PEOPLE.iloc[::6])
    model.add_features(items=FILMS.iloc[::6].reset_index())
    assert_same(reloaded(model), fit(make(item_features=FILMS, user_features=PEOPLE)))
    assert model.item_features is OLD_FILMS


@for_each
def test_columns_of_x_equal_tables(make):
    columns = ["year", *IDS, "genre", "age", "favourite"]
    model = make(item_features=["genre", "year"], user_features=["favourite", "age"])
    model, other = fit(model, columns=columns), fit(make(item_features=FILMS, user_features=PEOPLE))
    assert_same(model, other, columns)
    assert_same(reloaded(model).add_features(FILMS, PEOPLE), other)


def test_rows_of_gaps_and_empty_tables_erase_nothing():
    columns, blank = [*IDS, "genre", "year"], NEW["items"].assign(genre=None, year=np.nan)
    model = fit(MAKERS["bayes"](item_features=["genre", "year"]), columns=columns)
    model.add_features(FILMS).add_features(FILMS[:0])
    np.testing.assert_array_equal(model.predict(blank[columns]), model.predict(blank[IDS]))
    assert error(model, blank, columns) < 0.5


def test_skops_takes_features_from_columns():
    columns = [*IDS, "genre", "year"]
    model = fit(skcf.Recommender(MAKERS["bayes"](), item_features=columns[2:]), columns=columns)
    data = skops.io.dumps(model.add_features(FILMS))
    assert_same(skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data)), model)


def test_columns_of_an_array_by_position():
    columns = [*IDS, "year"]
    model = MAKERS["bayes"](item_features=[2]).fit(TRAIN[columns].to_numpy(), TRAIN["rating"])
    expected = fit(MAKERS["bayes"](item_features=FILMS[["year"]])).predict(TABLE[IDS])
    np.testing.assert_array_equal(model.predict(TABLE[columns].to_numpy()), expected)


def test_copies_predict_the_same(fitted):
    loaded = reloaded(fitted)
    pd.testing.assert_frame_equal(loaded.item_features, FILMS)
    for other in loaded, pickle.loads(pickle.dumps(fitted)), fit(clone(loaded)):
        assert_same(other, fitted)


OWNERS = {
    "alone": lambda model: model,
    "in a pipeline": make_pipeline,
    "in a blend": lambda model: BlendedCF([("member", model)]),
    "in a recommender": skcf.Recommender,
    "in a pipeline in a blend": lambda model: BlendedCF([("member", make_pipeline(model))]),
}


@for_each
@pytest.mark.parametrize("wrap", OWNERS.values(), ids=OWNERS)
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_repr_shows_only_the_type_and_shape_of_a_table(make, wrap, kind):
    table = kind({"zebra": ["zebra"] * 3})
    model = make(item_features=table, user_features=table)
    owner, summary = wrap(model), f"{type(table).__name__} (3, 1)"
    assert f"item_features=<{summary}>" in repr(owner)
    assert f"user_features=<{summary}>" in repr(owner)
    assert f"&lt;{summary}&gt;" in estimator_html_repr(owner)
    with sklearn.config_context(print_changed_only=False):
        for text in owner.__repr__(N_CHAR_MAX=10**6), estimator_html_repr(owner):
            assert "zebra" not in text
            assert "shape: (3" not in text  # the start of a polars table
    assert model.get_params()["item_features"] is table


def test_a_repr_names_columns_of_x_and_changes_nothing(fitted):
    assert "['year']" in repr(MAKERS["bayes"](item_features=pd.Index(["year"])))
    assert f"&lt;DataFrame {FILMS.shape}&gt;" in estimator_html_repr(fitted)
    assert_same(fit(clone(fitted)), fitted)


def test_a_prediction_does_not_depend_on_its_batch(fitted):
    rows = pd.concat([part.head(2) for part in NEW.values()])[IDS]
    alone = [fitted.predict(rows.iloc[[row]])[0] for row in range(len(rows))]
    np.testing.assert_array_equal(alone, fitted.predict(rows))


@for_each
def test_an_id_without_features_gets_the_usual_fallback(make):
    model = fit(make(item_features=FILMS.iloc[:60]))
    rows = NEW["items"].query("item >= 60")
    assert error(model, rows) == pytest.approx(error(fit(make()), rows), rel=0.03)


@for_each
@pytest.mark.parametrize("first", [0.2, 0.8], ids=["refit", "fold in"])
@pytest.mark.parametrize("source", [FILMS, ["genre", "year"]], ids=["table", "columns"])
def test_partial_fit_keeps_features(make, first, source):
    columns, is_first = [*IDS, "genre", "year"], TRAIN["item"] < first * len(FILMS)
    model = fit(make(item_features=source), TRAIN[is_first], columns)
    model.partial_fit(TRAIN[~is_first][columns], TRAIN[~is_first]["rating"])
    assert error(reloaded(model), NEW["items"], columns) < 0.5


def test_a_first_rating_does_not_undo_what_features_said():
    model, few = fit(MAKERS["bayes"](item_features=FILMS)), NEW["items"].groupby("item").head(1)
    rest = NEW["items"].drop(few.index)
    before = error(model, rest)
    assert error(model.partial_fit(few[IDS], few["rating"]), rest) < 1.15 * before


@for_each
def test_a_pipeline_builds_features_in_cross_validation(make):
    steps = [
        ("kind", OneHotEncoder(sparse_output=False), ["genre"]),
        ("scaled", StandardScaler(), ["year"]),
        ("ids", "passthrough", IDS),
    ]
    prepare = ColumnTransformer(steps).set_output(transform="pandas")
    scores = cross_val_score(
        make_pipeline(prepare, make(item_features=["kind", "year"])),
        TABLE,
        TABLE["rating"],
        groups=TABLE["item"],
        cv=GroupKFold(2),
        scoring="neg_root_mean_squared_error",
    )
    assert scores.min() > -0.5


@for_each
@pytest.mark.filterwarnings("ignore:DataFrame._data")  # NumPy reads it for `cv_results_`.
def test_a_search_chooses_the_better_table(make):
    grid = {"item_features": [None, FILMS[["genre"]], FILMS]}
    search = GridSearchCV(make(), grid, cv=GroupKFold(2), scoring="neg_mean_squared_error")
    assert search.fit(TABLE[IDS], TABLE["rating"], groups=TABLE["item"]).best_index_ == 2


def test_features_reach_wrapped_members_and_yield_to_their_own():
    members = [
        ("plain", MAKERS["bayes"]()),
        ("piped", make_pipeline(MAKERS["bayes"]())),
        ("own", MAKERS["bayes"](item_features=FILMS[["genre"]])),
    ]
    blend = fit(BlendedCF(members, cv=2, item_features=OLD_FILMS)).add_features(FILMS)
    assert error(blend.named_estimators_.plain, NEW["items"]) < 0.5
    assert error(blend.named_estimators_.own, NEW["items"]) > 0.55
    piped = fit(BlendedCF(members[1:2], cv=2, item_features=OLD_FILMS)).add_features(FILMS)
    assert error(piped, NEW["items"]) < 0.5


def test_a_blends_memory_tells_tables_apart(tmp_path):
    for table, is_good in (FILMS.sample(frac=1).set_axis(FILMS.index), False), (FILMS, True):
        blend = fit(MAKERS["blend"](item_features=table, memory=tmp_path))
        assert (error(blend, NEW["items"]) < 0.5) == is_good


@pytest.mark.filterwarnings("error")
def test_described_ids_raise_no_cold_start_warning(fitted):
    assert len(fitted.predict(NEW["items"][IDS])) > 50


@for_each
@pytest.mark.parametrize(
    ("features", "message"),
    [
        (FILMS.rename(index=str), "ids of type str, such as '0'.* of type int"),
        (FILMS.set_axis(FILMS.index + 1000), "None of the ids in item_features, such as 1000"),
        (pd.concat([FILMS, FILMS.loc[[7]].assign(year=1)]), "item 7 has conflicting.*'year'"),
        (["age"], "item \\d+ has conflicting rows.*'age'"),
        (["colour"], "'colour', which is not among the columns of X"),
        (["item"], "includes the id column 'item'"),
        (FILMS.to_numpy(), "item_features must be a table"),
    ],
)
def test_bad_features_are_refused(make, features, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(make(item_features=features), columns=[*IDS, "age"])


def test_bad_additions_are_refused_and_change_nothing(fitted):
    before = fitted.predict(TABLE[IDS])
    for users, message in [
        (PEOPLE[["age"]], "feature 'favourite' was given to fit"),
        (PEOPLE.assign(age="old"), "'age' held numbers or dates at fit, but has 'old'"),
        (PEOPLE.rename(index=str), "ids of type str"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.add_features(FILMS.assign(year=0), users)
    np.testing.assert_array_equal(fitted.predict(TABLE[IDS]), before)
    with pytest.raises(ValueError, match="fitted without item_features"):
        fit(MAKERS["bayes"]()).add_features(FILMS)


def test_a_visitor_is_not_taken_for_the_next_user():
    def visitors_list(features):
        newcomer = features.set_axis([PEOPLE.index.max() + 1])
        model = DESCRIBED["recommender"](user_features=pd.concat([PEOPLE, newcomer]))
        return model.fit(TABLE[IDS], TABLE["rating"]).recommend_for([1, 2])

    pd.testing.assert_frame_equal(visitors_list(PEOPLE[:1]), visitors_list(PEOPLE[1:2]))


def test_a_wrapped_member_is_not_judged_without_its_features():
    noise = pd.DataFrame({"noise": np.random.default_rng(0).random(len(FILMS))}, FILMS.index)
    wrapped = make_pipeline(MAKERS["bayes"](item_features=FILMS))
    members = [("noisy", MAKERS["bayes"](item_features=noise)), ("wrapped", wrapped)]
    blend, rows = fit(skcf.BlendedCF(members, cv=2, random_state=0)), NEW["items"]
    with pytest.warns(skcf.ColdStartWarning):
        assert error(blend, rows) < 0.6


def test_added_features_reach_members_that_a_search_chose():
    grid, cv = {"bayes": [MAKERS["bayes"]()]}, PerUserKFold(2, random_state=0)
    search = GridSearchCV(MAKERS["blend"](), grid, cv=cv)
    model = fit(skcf.Recommender(search, item_features=OLD_FILMS)).add_features(FILMS)
    assert error(model, NEW["items"]) < 0.5


def test_a_candidate_without_features_is_fitted_without_them():
    cv = PerUserKFold(2, random_state=0)
    search = GridSearchCV(MAKERS["bayes"](item_features=FILMS), {"item_features": [None]}, cv=cv)
    assert_same(fit(skcf.Recommender(search)), fit(MAKERS["bayes"]()))


def test_added_features_reach_an_ensemble_s_members():
    vote = VotingRegressor([("bayes", MAKERS["bayes"]())])
    model = fit(skcf.Recommender(vote, item_features=OLD_FILMS)).add_features(FILMS)
    assert_same(model.estimator_.named_estimators_["bayes"], model)
    assert error(model, NEW["items"]) < 0.5


def test_a_new_user_s_new_items_get_their_features_whoever_is_best_for_new_users():
    members = [("plain", BaselineCF()), ("hasty", MAKERS["bayes"](max_iter=2))]
    blend = fit(skcf.BlendedCF(members, cv=2, item_features=FILMS, random_state=0))
    pairs = NEW["both"][IDS][:40]
    np.testing.assert_allclose(blend.predict(pairs), blend.named_estimators_.hasty.predict(pairs))


def test_uneven_weights_leave_the_deviations_of_new_ids_right():
    weights = np.random.default_rng(0).lognormal(0, 1.5, len(TRAIN))
    model = MAKERS["bayes"]().fit(TRAIN[IDS], TRAIN["rating"], sample_weight=weights)
    rows = TABLE[IS_NEW_ITEM ^ IS_NEW_USER]
    mean, deviation = model.predict(rows[IDS], return_std=True)
    assert np.mean(((rows["rating"] - mean) / deviation) ** 2) == pytest.approx(1, abs=0.12)


def test_an_error_says_which_type_of_id_the_features_were_fitted_on():
    X = pd.DataFrame({"user": [1, 2, 1], "item": [1, 2, 2], "year": [1990, 2000, 2000]})
    model = MAKERS["bayes"](item_features=["year"]).fit(X, [1, 3, 5])
    with pytest.raises(ValueError, match=r"item ids that are integers.*these are strings"):
        model.partial_fit(X.astype({"item": str}), [1, 3, 5])
