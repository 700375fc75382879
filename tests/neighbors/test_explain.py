import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcf import NeighborhoodCF, PearsonCF, SlopeOneCF
from skcf._neighbors.model import MEAN_PREDICTORS, SLOPE_PREDICTORS
from tests import reference
from tests.estimators import MAKERS


@pytest.mark.parametrize("predictor", [*MEAN_PREDICTORS, *SLOPE_PREDICTORS, "user", "item"])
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
    if predictor in ("user", "item"):
        weight = options.get("baseline_weight", "auto")
        model = PearsonCF(kind=predictor, n_neighbors=9, baseline_weight=weight).fit(X, y)
    else:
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
    assert ax.get_xticklabels()[0].get_text() == r"$5 \or $6_"
    assert ax.get_yticklabels()[0].get_text() == X.iloc[0, 0]
    plt.close(ax.figure)


@pytest.mark.parametrize("name", ["neighborhood", "slope_one", "pearson", "uv", "bayes"])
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


@pytest.mark.parametrize("name", ["uv", "bayes"])
def test_a_popular_film_s_nearest_are_well_known_too(name, movielens):
    train, _ = movielens
    similar = MAKERS[name]().fit(train, train["rating"]).similar_items(1, n=5)
    assert similar["item"].map(train["movieId"].value_counts()).min() >= 10


def test_pearson_s_steps_can_be_checked_by_hand(ratings):
    X, y = ratings
    full = X.assign(rating=y).pivot(index="user", columns="item", values="rating")
    model = PearsonCF(shrinkage=0, n_neighbors=6).fit(X, y)
    explanation = model.explain(3, 9)
    users = explanation.user_neighbors.set_index("user")
    assert_allclose(users["weight"], full.T.corr().loc[3, users.index])
    offsets = (users["rating"] - full.mean(axis=1)[users.index]) @ users["weight"]
    by_hand = full.loc[3].mean() + offsets / users["weight"].abs().sum()
    assert explanation.prediction == pytest.approx(by_hand)
    similar = model.similar_items(9, n=4)
    assert_allclose(similar["similarity"], full.corr()[9].drop(9).nlargest(4))


def test_other_users_are_named_only_on_request(ratings):
    X = ratings[0].assign(user=ratings[0]["user"].map("person {:02}".format))
    explanation = NeighborhoodCF().fit(X, ratings[1]).explain("person 03", 9)
    for show_users in False, True:
        ax = explanation.plot(show_users=show_users)
        labels = " ".join(label.get_text() for label in ax.get_yticklabels())
        plt.close(ax.figure)
        for text in labels, explanation.to_string(show_users=show_users):
            assert ("person" in text.replace("person 03", "")) == show_users
    assert "neighbour " in str(explanation)


def test_the_plot_follows_the_local_matrix(ratings):
    explanation = SlopeOneCF(rating_range=(0, 10)).fit(*ratings).explain(3, 9)
    ax = explanation.plot(n_users=4, n_items=2)
    (image,), (right, top) = ax.images, ax.child_axes
    assert_array_equal(image.get_array().filled(np.nan)[1:], explanation.local_matrix.iloc[1:5, :3])
    assert image.get_clim() == (0, 10)
    shown = [float(label.get_text()) for label in right.get_yticklabels() + top.get_xticklabels()]
    weights = [*explanation.user_neighbors["weight"][:4], *explanation.item_neighbors["weight"][:2]]
    assert_allclose(shown, weights, rtol=0.05)
    plt.close(ax.figure)
