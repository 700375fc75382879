"""Every parameter has an effect, is checked at fit, and is documented."""

import inspect

import numpy as np
import pytest

import skcf
from skcf import NeighborhoodCF, SlopeOneCF
from tests.estimators import MAKERS, for_every_estimator

NOT_MODELLING = {"user_col", "item_col", "n_jobs", "verbose", "rating_range"}
ITEM_STAGE = {
    "n_item_neighbors": 3,
    "item_shrinkage": 1,
    "item_unshared_penalty": 1,
    "item_distance_offset": 40,
    "weighting": "shared",
    "clip_terms": False,
    "remove_scale": True,
    "bipolar": True,
}
PULL = {"baseline_weight": 3}
USER_STAGE = {
    "n_user_neighbors": 2,
    "user_shrinkage": 1,
    "user_unshared_penalty": 9,
    "user_overlap_penalty": 9,
    "user_min_overlap": 1,
}
CHANGES = {
    "baseline": {"user_shrinkage": 30, "item_shrinkage": 30},
    "neighborhood": ITEM_STAGE | USER_STAGE | PULL | {"predictor": "users"},
    "slope_one": ITEM_STAGE
    | USER_STAGE
    | PULL
    | {"predictor": "off_axis", "slope_prior_weight": 1},
    "pearson": {"n_neighbors": 2, "kind": "item", "shrinkage": 0} | PULL,
    "uv": {
        "n_factors": 1,
        "alpha": 1,
        "alpha_power": 1,
        "biases": False,
        "bias_alpha": 30,
        "max_iter": 2,
        "tol": 0.5,
        "init": np.ones((50, 50)),
        "solver": "cholesky",
        "random_state": 1,
    },
    "bayes": {"n_factors": 2, "max_iter": 9, "random_state": 1},
    # `boost` and `time_col` need larger data: see test_blend.py.
    "blend": {
        "estimators": [("one", skcf.BaselineCF())],
        "cv": 3,
        "gaussian_process": False,
        "random_state": 1,
    },
}


@pytest.mark.parametrize("name", CHANGES)
def test_every_modelling_parameter_has_an_effect(name, ratings, queries):
    make = MAKERS[name]
    untried = make().get_params(deep=False).keys() - CHANGES[name].keys() - NOT_MODELLING
    untried -= {"item_features", "user_features"}  # See test_features.py.
    assert untried <= {"boost", "memory", "time_col"}
    before = make().fit(*ratings).predict(queries)
    for key, value in CHANGES[name].items():
        after = make().set_params(**{key: value}).fit(*ratings).predict(queries)
        assert np.abs(after - before).max() > 1e-5, key


@pytest.mark.parametrize(
    ("model", "ignored"),
    [
        (NeighborhoodCF(predictor="items"), USER_STAGE.keys() - {"user_shrinkage"}),
        (NeighborhoodCF(predictor="one_item"), {"clip_terms", "weighting", "n_user_neighbors"}),
        (NeighborhoodCF(predictor="one_user"), {"clip_terms"}),
        (
            SlopeOneCF(predictor="classic"),
            (ITEM_STAGE | USER_STAGE).keys() - {"user_shrinkage", "item_shrinkage"},
        ),
    ],
)
def test_predictors_ignore_what_the_docstrings_say(model, ignored, ratings, queries):
    before = model.fit(*ratings).predict(queries)
    model.set_params(**{key: (ITEM_STAGE | USER_STAGE)[key] for key in ignored})
    np.testing.assert_allclose(model.fit(*ratings).predict(queries), before, atol=1e-12)


@for_every_estimator
def test_a_bad_parameter_is_named_at_fit(make, ratings):
    for name in make().get_params(deep=False):
        for value in ["nonsense", -1.5, float("nan"), [{}]][
            name == "memory" :
        ]:  # Text is a folder.
            model = make().set_params(**{name: value})
            with pytest.raises((ValueError, TypeError), match=name):
                model.fit(*ratings)
            assert not hasattr(model, "users_")


@for_every_estimator
def test_predictions_stay_in_the_given_range(make, ratings, queries):
    predicted = make(rating_range=(0.5, 5)).fit(*ratings).predict(queries)
    assert 0.5 <= predicted.min() <= predicted.max() <= 5
    with pytest.raises(ValueError, match="rating_range must be"):
        make(rating_range=(5, 1)).fit(*ratings)


@pytest.mark.parametrize(
    "name", [name for name in skcf.__all__ if hasattr(getattr(skcf, name), "fit")]
)
def test_every_parameter_is_documented(name):
    estimator = getattr(skcf, name)
    headings = [
        line.split(" : ")[0] for line in inspect.getdoc(estimator).splitlines() if " : " in line
    ]
    assert sorted(", ".join(headings).split(", ")) == sorted(
        inspect.signature(estimator).parameters
    )


@pytest.mark.parametrize("name", ["slope_one", "uv", "bayes", "blend"])
def test_verbose_shows_progress(name, ratings, queries, capsys, monkeypatch):
    monkeypatch.setattr("skcf._utils.parallel._SHORTEST_CHUNK", 1e-5)
    MAKERS[name]().fit(*ratings).predict(queries)
    assert capsys.readouterr().err == ""
    MAKERS[name](verbose=1).fit(*ratings).predict(queries)
    assert "%|" in capsys.readouterr().err
