import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcf import NeighborhoodCF, SlopeOneCF
from skcf._neighbors.model import MEAN_PREDICTORS, SLOPE_PREDICTORS
from tests import reference
from tests.estimators import MAKERS


@pytest.mark.parametrize("predictor", MEAN_PREDICTORS + SLOPE_PREDICTORS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"baseline_weight": 2},
        {"baseline_weight": 0, "clip_terms": False, "bipolar": True, "remove_scale": True},
    ],
)
def test_contributions_add_up_to_the_prediction(predictor, options, ratings, queries):
    X, y = ratings[0], 10 * ratings[1] - 30
    make = NeighborhoodCF if predictor in MEAN_PREDICTORS else SlopeOneCF
    model = make(predictor=predictor, **options).fit(X, y)
    known = dict(zip(map(tuple, X.to_numpy()), y, strict=True))
    for user, item in [*queries[:12].to_numpy(), (999, 1), (1, 999)]:
        explanation, (expected,) = model.explain(user, item), model.predict([(user, item)])
        parts = explanation.contributions
        assert explanation.prediction == expected
        assert parts["contribution"].sum() == pytest.approx(expected, abs=1e-4)
        assert parts["share"].sum() == pytest.approx(1)
        if (parts["source"] == "clipping").any():
            assert not parts["estimate"].dropna().between(-20, 20).all()
        for part in parts.dropna(subset="rating").itertuples():
            assert known[part.user, part.item] == part.rating
        assert f"{expected:.3f}" in str(explanation)


def test_the_local_matrix_and_weights(ratings):
    X, y = ratings
    model = SlopeOneCF(n_item_neighbors=5, n_user_neighbors=7).fit(X, y)
    explanation = model.explain(3, 9)
    users, items = explanation.user_neighbors, explanation.item_neighbors
    full = X.assign(rating=y).pivot(index="user", columns="item", values="rating")
    assert_array_equal(explanation.local_matrix, full.loc[[3, *users["user"]], [9, *items["item"]]])

    stars = dict(zip(map(tuple, X.to_numpy()), y, strict=True))
    sides = reference.Side(stars, 0, 25, False), reference.Side(stars, 1, 12.5, False)
    item_weights = reference._similar_items(*sides, 3, 9, model)
    user_weights = reference._similar_users(*sides, 3, 9, item_weights, model)
    for table, weights in (items, item_weights), (users, user_weights):
        assert table.iloc[:, 0].tolist() == list(weights)
        assert_allclose(table["weight"], list(weights.values()), rtol=1e-4)


def test_the_plot_shows_labels_as_typed(ratings):
    X = ratings[0].map(r"$\x_{}$ <b>".format)
    explanation = SlopeOneCF().fit(X, ratings[1]).explain(*X.iloc[0])
    ax = explanation.plot(titles={X.iloc[0, 1]: r"$5 \or $6_"})
    ax.figure.canvas.draw()  # This would fail if the labels were read as mathematics.
    assert ax.get_yticklabels()[0].get_text() == r"$5 \or $6_"
    assert ax.get_xticklabels()[0].get_text() == X.iloc[0, 0]
    plt.close(ax.figure)


@pytest.mark.parametrize("name", ["neighborhood", "slope_one", "uv", "bayes"])
def test_a_twin_is_the_most_similar_item(name):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(150, 4)) @ random.normal(size=(4, 12))
    matrix[:, 7] = matrix[:, 2]
    pairs = [(user, f"item {item}") for user, item in np.ndindex(matrix.shape)]
    model = MAKERS[name]().fit(pairs, matrix.ravel())
    similar = model.similar_items("item 2", n=3)
    assert similar["item"][0] == "item 7"
    assert "item 2" not in similar["item"].tolist()
    assert len(similar) == 3
    assert similar["similarity"].is_monotonic_decreasing
    with pytest.raises(ValueError, match="'other' has no ratings"):
        model.similar_items("other")
