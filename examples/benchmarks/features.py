"""Item and user features: on new ids, on the usual splits, in lists, and what they cost."""

import multiprocessing
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from peers import FEATURE_PEERS
from protocol import (
    IDS,
    SPLITS,
    argument_parser,
    load,
    load_features,
    record,
    rmse,
    split,
    timed,
)
from robustness import hold_out_ids

import skcf
from skcf.datasets import make_ratings
from skcf.metrics import ranking_scorer

NEW_IDS = [
    ("100K", "item"),
    ("latest-small", "item"),
    ("1M", "item"),
    ("100K", "user"),
    ("1M", "user"),
]


def blend(args, train, columns=IDS, **params):
    model = skcf.BlendedCF(random_state=0, n_jobs=args.n_jobs, **params)
    return model.fit(train[columns], train["rating"])


def errors(model, train, test, suffix):
    """Of a blend, and of its Bayesian member, which is the default `BayesianFactorization`."""
    models = model.named_estimators_.bayes, model
    return {f"{type(m).__name__}{suffix}": rmse(m.predict(test[IDS]), train, test) for m in models}


def new_id_cases(args):
    for name, role in NEW_IDS:
        if name in args.sets:
            parts = hold_out_ids(load(args.data, name), role)
            yield f"{name}, {role}s", *parts, load_features(args.data, name)


def new_ids(args):
    for case, train, test, features in new_id_cases(args):
        X, y, described = test[IDS], test["rating"], blend(args, train, **features)
        baseline = skcf.BaselineCF().fit(train[IDS], train["rating"])
        figures = {"BaselineCF": rmse(baseline.predict(X), train, test)}
        figures["BlendedCF, no features"] = rmse(blend(args, train).predict(X), train, test)
        figures |= errors(described, train, test, "")
        figures["inside 90% intervals"] = float(y.between(*described.predict_interval(X).T).mean())
        for row, figure in figures.items():
            record("new_ids", row, {case: figure})


def peers(args):
    for case, train, test, features in new_id_cases(args):
        for name in args.peers:
            predicted = FEATURE_PEERS[name](train, test, **features)
            record("new_ids", name, {case: rmse(predicted, train, test)})


def noise(ids, width):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(len(ids), width)), ids).add_prefix(
        "x"
    )


def usual(args):
    for name in [name for name in SPLITS if name.split()[0] in args.sets]:
        (train, test), features = split(args.data, name), load_features(args.data, name.split()[0])
        settings = {
            "": {},
            ", features": features,
            ", noise": {"item_features": noise(features["item_features"].index, 50)},
        }
        figures = {}
        for suffix, params in settings.items():
            figures |= errors(blend(args, train, **params), train, test, suffix)
        if "time" in train:
            model = blend(args, train, [*IDS, "time"], time_col="time", **features)
            predicted = model.predict(test[[*IDS, "time"]])
            figures["BlendedCF, features and time"] = rmse(predicted, train, test)
        for row in sorted(figures):
            record("features", row, {name: figures[row]})


def lists(args):
    """Precision@10 among the new items alone, for known users who like at least one."""
    for case, train, test, features in new_id_cases(args):
        if case.endswith("users"):
            continue
        new = test["item"].unique()
        liked = test[(test["rating"] >= 4) & test["user"].isin(train["user"])][IDS]
        users = liked["user"].unique()
        figures = {"random": len(liked) / len(users) / len(new)}
        for name, y in ("with ratings", train["rating"]), ("without ratings", None):
            model = skcf.Recommender(n_jobs=args.n_jobs, **features).fit(train[IDS], y)
            scorer = ranking_scorer("precision", threshold=4, users=users, candidates=new)
            figures[name] = scorer(model, test[IDS], test["rating"])
        record("new_item_lists", case.split(",")[0], figures)


def seconds(args):
    """A fit with 30 item features over one without: the best of a few each, in turns."""
    for name in args.sets:
        table, items = load(args.data, name), load_features(args.data, name)["item_features"]
        flags = items["genres"].str.get_dummies().iloc[:, :20]
        items = flags.join([items[["year"]], noise(items.index, 29 - flags.shape[1])])
        for make in skcf.BayesianFactorization, skcf.BlendedCF:
            models = [make(n_jobs=args.n_jobs, item_features=given) for given in (None, items)]
            times = [
                [timed(m.fit, table[IDS], table["rating"])[0] for m in models]
                for _ in range(args.rounds)
            ]
            plain, described = np.min(times, axis=0)
            record("feature_time", make.__name__, {name: f"{described / plain - 1:+.0%}"})


def peak_memory(kind, n_jobs, n_items=100_000):
    random = np.random.default_rng(0)
    X, y = make_ratings(20_000, n_items, 10 * n_items, random_state=0)
    X["item"] = np.where(X.index < n_items, X.index, X["item"])  # Every item has a rating.
    cells = {
        "an embedding of 384": lambda: list(random.standard_normal((n_items, 384), np.float32)),
        "10 of 20,000 tags": lambda: (
            random.integers(20_000, size=(n_items, 10)).astype(str).tolist()
        ),
    }[kind]()
    table = pd.DataFrame({"feature": cells})
    model = skcf.Recommender(skcf.BlendedCF(), item_features=table, n_jobs=n_jobs)
    model.fit(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"peak, GB": round(peak, 2)}


def memory(args):
    for kind in args.kinds:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            record("feature_memory", kind, pool.submit(peak_memory, kind, args.n_jobs).result())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (new_ids, peers, usual, lists, seconds, memory)}
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", nargs="+", default=[name.split()[0] for name in SPLITS])
    parser.add_argument("--peers", nargs="+", default=list(FEATURE_PEERS))
    parser.add_argument("--kinds", nargs="+", default=["an embedding of 384", "10 of 20,000 tags"])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--n-jobs", type=int, default=2)
    args = parser.parse_args()
    warnings.simplefilter("ignore", skcf.ColdStartWarning)
    for part in args.parts:
        parts[part](args)
