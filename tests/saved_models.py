"""Write the sample files of a new format version: `python -m tests.saved_models FOLDER`.

The files of a released version are never written again.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import skcf
from skcf._blend import boosting
from skcf.datasets import make_ratings
from skcf.model_selection import PerUserKFold


def answers(model, pairs):
    """Every kind of number that the model gives for these pairs."""
    parts = [model.predict(pairs)] if hasattr(model, "predict") else []
    if hasattr(model, "recommend"):
        parts.append(model.recommend(pairs["user"], n=2)["score"])
        model = getattr(model, "estimator_", None)
    if hasattr(model, "predict_interval"):
        parts.append(model.predict_interval(pairs).ravel())
    if isinstance(model, skcf.BayesianFactorization):
        parts.append(model.predict(pairs, return_std=True)[1])
    return np.concatenate(parts).tolist()


def _features(X, y):
    """Every kind of column, for the rated items, one unrated item and the users."""
    random, means = np.random.default_rng(0), y.groupby(X["item"]).mean()
    means[99] = 4
    items = pd.DataFrame(
        {
            "length": means + random.normal(0, 0.1, 21),
            "tags": [["good", "new"] if mean > y.mean() else ["poor"] for mean in means],
            "picture": list(random.normal(size=(21, 12)) + means.to_numpy()[:, None]),
        }
    )
    users = y.groupby(X["user"]).mean().gt(y.mean()).map({True: "kind", False: "harsh"})
    return {"item_features": items, "user_features": users.to_frame("temper")}


def sample_log():
    X, y = make_ratings(30, 20, 400, random_state=2)
    X = X.assign(user=X["user"].map("u{}".format), time=np.arange(400) * 7)
    return X, (y + 2 * (X["time"] < 700)).clip(1, 5) ** 3 / 25


def write_samples(folder):
    # Small data must still exercise the trees and the recommender's short lists.
    boosting._FEWEST_ROWS = boosting._FEWEST_TREES = 0
    boosting._SIGNIFICANCE = -1
    boosting._LEARNING_RATE = 0.02
    boosting._LEAF_SHRINKAGE = 1.0
    boosting._PATIENCE = boosting._MOST_TREES = 5
    skcf._recommend.log.HEAD_SIZES = 8, 8
    skcf._recommend.training.FEWEST_EVENTS = 0
    X, y = sample_log()
    queries = X[:8].assign(item=[1, 2, 3, 4, 5, 6, 7, 99])
    blend = skcf.BlendedCF(cv=PerUserKFold(2, random_state=0), time_col="time", random_state=1)
    blend.set_params(uv__n_factors=2, bayes__max_iter=12)
    bayes = partial(skcf.BayesianFactorization, n_factors=3, max_iter=12, random_state=0)
    uv = partial(skcf.UVFactorization, n_factors=2, random_state=0)
    models = [
        *(skcf.BaselineCF(), skcf.NeighborhoodCF(), skcf.SlopeOneCF(), skcf.PearsonCF()),
        *(uv(), bayes(), blend, skcf.Recommender(blend)),
    ]
    features, weights = _features(X, y), 1 + X.index % 3
    samples = {type(model).__name__: (model, y) for model in models} | {
        "events": (skcf.Recommender(), None, weights),
        "weights": (uv(), y, weights),
        "lopsided": (bayes(rating_range=(0, 99)), y.mask(X.index % 150 == 0, 99)),
        "features": (skcf.Recommender(bayes(), **features), y),
    }
    expected = {"queries": queries.to_dict("list")}
    folder.mkdir()
    for name, (model, *columns) in samples.items():
        for rows in slice(390), slice(390, None):
            model.partial_fit(X[rows], *(None if c is None else c[rows] for c in columns))
        model.forget(users="u29")
        skcf.save(model, folder / f"{name}.skcf")
        expected[name] = answers(model, queries)
    assert blend._state.model.combiner.trees
    assert blend._state.model.combiner.time_trees
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
