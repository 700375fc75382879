"""NDCG@10 of Recommender beside popularity and EASE, and the accuracy of added users."""

import numpy as np
import pandas as pd
from protocol import IDS, SPLITS, argument_parser, record, rmse, split
from scipy import linalg, sparse

from skcf import BayesianFactorization, BlendedCF, Recommender, SlopeOneCF, UVFactorization
from skcf.metrics import evaluate_lists, ranking_scorer


def ease_lists(train, asked, threshold):
    """The top ten of EASE on the liked ratings, from dense matrices and nothing of skcf's."""
    users = pd.Index(np.union1d(train["user"], asked))
    items = pd.Index(train["item"].unique())

    def matrix(rows):
        cells = users.get_indexer(rows["user"]), items.get_indexer(rows["item"])
        return sparse.csr_array((np.ones(len(rows), np.float32), cells), (len(users), len(items)))

    rated, likes = matrix(train), matrix(train[train["rating"] >= threshold])
    gram = (likes.T @ likes).toarray()
    gram[np.diag_indices(len(items))] += 300
    inverse = linalg.inv(gram, overwrite_a=True)
    rows = users.get_indexer(asked)
    # The weight of an item on itself does not matter, as seen items are left out.
    scores = likes[rows] @ (inverse / -inverse.diagonal()) + 1e-9 * rated.sum(axis=0)
    scores[rated[rows].nonzero()] = -np.inf
    top = np.argsort(-scores, kind="stable")[:, :10]
    return pd.DataFrame({"user": np.repeat(asked, 10), "item": items[top.ravel()]})


def peer_ndcgs(train, test, threshold):
    lists = ease_lists(train, np.unique(test["user"]), threshold)
    report = evaluate_lists(lists, test[IDS], test["rating"], threshold=threshold, train=train[IDS])
    ndcgs = report.loc["all", 10]["ndcg"]
    return {"Popularity": ndcgs["popular"], "EASE on likes": ndcgs["model"]}


def added_users(train, test, estimator):
    """The RMSE for a tenth of the users, from the fitted `estimator` and after `partial_fit`."""
    late = train["user"].drop_duplicates().sample(frac=0.1, random_state=0)
    is_late, test = train["user"].isin(late), test[test["user"].isin(late)]
    refit = estimator.predict(test[IDS])
    estimator.fit(train[~is_late][IDS], train[~is_late]["rating"])
    added = estimator.partial_fit(train[is_late][IDS], train[is_late]["rating"]).predict(test[IDS])
    return [round(rmse(predicted, train, test), 4) for predicted in (refit, added)]


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--splits", nargs="+", default=SPLITS)
    parser.add_argument("--n-jobs", type=int, default=2)
    args = parser.parse_args()
    for name in args.splits:
        train, test = split(args.data, name)
        threshold = 8 if name == "MovieTweetings" else 4
        scores = peer_ndcgs(train, test, threshold)
        options = {"random_state": 0, "n_jobs": args.n_jobs}
        stochastic = [UVFactorization(**options), BayesianFactorization(**options)]
        stochastic += [BlendedCF(**options)] if name == SPLITS[0] else []
        models = {f"Recommender({type(e).__name__})": Recommender(e) for e in stochastic}
        models["Recommender(SlopeOneCF)"] = Recommender(SlopeOneCF())
        by_rating = Recommender(stochastic[0], rank_by="rating")
        models['Recommender(UVFactorization, rank_by="rating")'] = by_rating
        for label, model in models.items():
            model.set_params(n_jobs=args.n_jobs).fit(train[IDS], train["rating"])
            scores[label] = ranking_scorer("ndcg", 10, threshold)(model, test[IDS], test["rating"])
        for label, score in scores.items():
            record("ranking", label, {name: round(score, 4)})
        for estimator in stochastic:
            label = type(estimator).__name__
            fitted = models[f"Recommender({label})"].estimator_
            print(label, name, "refit, then added:", added_users(train, test, fitted))
