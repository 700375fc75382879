"""Fit plus predict from raw ids, beside a peer in the same run. Run nothing else meanwhile.

Everything is warmed up first. Runs are repeated up to 9 times, for as long as they have taken
under 10 seconds each, and the fastest counts. Runs on one and two threads take turns, so that
a slow spell of the machine falls on both. A search uses processes in place of threads, and its time
includes the final fit and the prediction.
"""

import numpy as np
from peers import PEERS, SEARCH_FOLDS, SEARCHES
from protocol import argument_parser, fit_predict, record, rmse, split, timed
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skcf import (
    BayesianFactorization,
    BlendedCF,
    NeighborhoodCF,
    PearsonCF,
    SlopeOneCF,
    UVFactorization,
)

# Each estimator, its split and its peers.
RACES = {
    "SlopeOneCF()": (SlopeOneCF(), "1M", ["Surprise KNNBaseline", "LensKit item kNN"]),
    'NeighborhoodCF(predictor="items")': (
        NeighborhoodCF(predictor="items"),
        "1M",
        ["Surprise KNNBaseline"],
    ),
    'SlopeOneCF(predictor="classic")': (
        SlopeOneCF(predictor="classic"),
        "1M",
        ["Surprise SlopeOne"],
    ),
    "PearsonCF()": (PearsonCF(), "1M", ["Surprise KNNWithMeans"]),
    "GridSearchCV(SlopeOneCF())": (
        GridSearchCV(
            SlopeOneCF(),
            {"n_item_neighbors": [10, 20, 40, 80], "item_distance_offset": [2, 4, 8]},
            scoring="neg_root_mean_squared_error",
            cv=SEARCH_FOLDS,
        ),
        "100K u1",
        ["Surprise search of KNNBaseline"],
    ),
    "UVFactorization()": (UVFactorization(random_state=0), "1M", ["cmfrec CG"]),
    "BayesianFactorization(n_factors=10, max_iter=200)": (
        BayesianFactorization(n_factors=10, max_iter=200, random_state=0),
        "100K u1",
        ["myFM rank 10"],
    ),
    "BayesianFactorization()": (BayesianFactorization(random_state=0), "1M", ["myFM rank 32"]),
    "BlendedCF()": (BlendedCF(random_state=0), "1M", ["myFM rank 32"]),
}


def race(runners, train, test):
    """Each runner's best time, then the RMSE of the last."""
    for predict in runners:
        predict(train[:5000], train[:100])
    laps = []
    while len(laps) < 9 and np.sum(laps) < 10 * len(runners):
        times, predictions = zip(*(timed(predict, train, test) for predict in runners), strict=True)
        laps.append(times)
    return *np.min(laps, axis=0).round(3).tolist(), round(rmse(predictions[-1], train, test), 5)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--skip", nargs="*", default=[], help="peers to leave out, with their races"
    )
    args = parser.parse_args()
    peer_figures = {}
    for name, (estimator, split_name, peers) in RACES.items():
        if set(peers) & set(args.skip):
            continue
        train, test = split(args.data, split_name)
        ours = [fit_predict(clone(estimator).set_params(n_jobs=n_jobs)) for n_jobs in (1, 2)]
        one_thread, seconds, error = race(ours, train, test)
        figures = {"split": split_name, "one thread": one_thread, "seconds": seconds, "rmse": error}
        for peer in set(peers) - peer_figures.keys():
            peer_figures[peer] = race([(PEERS | SEARCHES)[peer]], train, test)
        record("speed", name, figures | {"peers": {peer: peer_figures[peer] for peer in peers}})
