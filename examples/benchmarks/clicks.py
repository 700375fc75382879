"""Lists from clicks alone, in a race with implicit's ALS; and their time and memory at scale."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import IDS, argument_parser, record, timed
from scale import gigabytes, in_new_process
from scipy import sparse
from threadpoolctl import threadpool_limits

from skcf import Recommender
from skcf.datasets import from_matrix, make_ratings, read_ratings
from skcf.metrics import evaluate_lists

K = 20
# Users, items and events.
SHAPES = {"1M": (20_000, 20_000, 1_000_000), "10M": (200_000, 200_000, 10_000_000)}
SHAPES["6M"] = 100_000, 300_000, 6_000_000


def gowalla(data):
    parts = (sparse.load_npz(data / "gowalla" / f"{part}.npz") for part in ("train", "test"))
    return [from_matrix(part)[IDS].assign(count=1) for part in parts]


def lastfm(data):
    columns = {"user_col": 0, "item_col": 1, "count_col": 2}
    table = read_ratings(data / "lastfm" / "user_artists.dat", **columns)
    is_test = np.random.RandomState(0).permutation(len(table)) < len(table) // 5
    return table[~is_test], table[is_test]


def ours(train):
    return Recommender(n_jobs=2).fit(train[IDS], sample_weight=train["count"]).recommend(n=K)


def implicit_als(train):
    from implicit.als import AlternatingLeastSquares

    (rows, users), (columns, items) = (pd.factorize(train[name]) for name in IDS)
    strengths = np.log2(1 + train["count"] / train["count"].median()).to_numpy(np.float32)
    matrix = sparse.csr_matrix((strengths, (rows, columns)))
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(256, 60, 20, iterations=15, num_threads=2, random_state=0)
        model.fit(matrix, show_progress=False)
    top = model.recommend(np.arange(len(users)), matrix, K)[0]
    ranks = np.tile(np.arange(1, K + 1), len(users))
    return pd.DataFrame({"user": users.repeat(K), "item": items[top.ravel()], "rank": ranks})


def race(name, train, test):
    for label, make_lists in ("implicit ALS", implicit_als), ("Recommender()", ours):
        make_lists(train[:3000])
        seconds, lists = timed(make_lists, train)
        report = evaluate_lists(lists, test[IDS], k=K, train=train[IDS])
        figures = {f"{name}, NDCG@{K}": f"{report['ndcg']['all', K, 'model']:.4f}"}
        record("clicks", label, figures | {f"{name}, s": f"{seconds:.1f}"})


def write_log(path, shape):
    X, _ = make_ratings(*shape, random_state=0)
    np.savez(
        path, user=X["user"], item=X["item"], time=np.random.default_rng(0).random(len(X)) * 3e7
    )


def at_scale(path, columns):
    table, model = pd.DataFrame(dict(np.load(path)), copy=False)[columns], Recommender(n_jobs=2)
    model.fit(table[:3000]).recommend()
    fit, lists = timed(model.fit, table)[0], timed(model.recommend)[0]
    one = np.median([timed(model.recommend, user)[0] for user in model.users_[:200]])
    seconds = {"fit, s": round(fit, 1), "all lists, s": round(lists, 1)}
    return seconds | {
        "one list, ms": round(1e3 * float(one), 1),
        "peak, GB": round(gigabytes("VmHWM"), 2),
    }


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("jobs", nargs="*", default=["Gowalla", "Last.fm", *SHAPES])
    parser.add_argument("--times", nargs="+", default=["with", "without"])
    args = parser.parse_args()
    for job in args.jobs:
        if job not in SHAPES:
            race(job, *{"Gowalla": gowalla, "Last.fm": lastfm}[job](args.data))
            continue
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(write_log, path := Path(folder) / "log.npz", SHAPES[job])
            for times in args.times:
                label = "{:,} × {:,}, {:,} events".format(*SHAPES[job]) + f", {times} times"
                columns = [*IDS, "time"] if times == "with" else IDS
                record("lists", label, in_new_process(at_scale, path, columns))
