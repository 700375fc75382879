"""Write the sample files of a new format version: `python -m tests.saved_models FOLDER`.

The files of a released version are never written again.
"""

import json
import sys
from pathlib import Path

import numpy as np

import skcf
from skcf.datasets import make_ratings
from skcf.model_selection import PerUserKFold


def answers(model, pairs):
    """Every kind of number that the model gives for these pairs."""
    parts = [model.predict(pairs)]
    if hasattr(model, "recommend"):
        parts.append(model.recommend(pairs["user"], n=2)["score"])
        model = model.estimator_
    if hasattr(model, "predict_interval"):
        parts.append(model.predict_interval(pairs).ravel())
    if isinstance(model, skcf.BayesianFactorization):
        parts.append(model.predict(pairs, return_std=True)[1])
    return np.concatenate(parts).tolist()


def write_samples(folder):
    # Small data must still exercise the trees and the recommender's short lists.
    skcf._blend.boosting._FEWEST_ROWS, skcf._blend.boosting._SIGNIFICANCE = 0, -1
    skcf._blend.boosting._LEAF_SHRINKAGE = 1.0
    skcf._blend.boosting._PATIENCE, skcf._blend.boosting._MOST_TREES = 5, 5
    skcf._recommend.tables.HEAD_SIZE, skcf._recommend.training.FEWEST_EVENTS = 8, 0
    X, y = make_ratings(30, 20, 400, random_state=2)
    X = X.assign(user=X["user"].map("u{}".format), time=np.arange(400) * 7)
    y = (y + 2 * (X["time"] < 700)).clip(1, 5)
    queries = X[:8].assign(item=[1, 2, 3, 4, 5, 6, 7, 99])
    blend = skcf.BlendedCF(cv=PerUserKFold(2, random_state=0), time_col="time", random_state=0)
    blend.set_params(uv__n_factors=2, bayes__max_iter=12)
    models = [
        *(skcf.BaselineCF(), skcf.NeighborhoodCF(), skcf.SlopeOneCF(), skcf.PearsonCF()),
        skcf.UVFactorization(n_factors=2, random_state=0),
        skcf.BayesianFactorization(max_iter=12, random_state=0),
        blend,
        skcf.Recommender(blend),
    ]
    expected = {"queries": queries.to_dict("list")}
    folder.mkdir()
    for model in models:
        model.fit(X[:390], y[:390]).partial_fit(X[390:], y[390:])
        skcf.save(model, folder / f"{type(model).__name__}.skcf")
        expected[type(model).__name__] = answers(model, queries)
    assert blend._state.model.combiner.trees
    assert blend._state.model.combiner.time_trees
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
