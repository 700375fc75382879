"""Every estimator beside plain biases: on new ids, after a cut-off, and on lopsided ratings."""

import warnings

import numpy as np
import pandas as pd
from protocol import IDS, SPLITS, argument_parser, load, record, rmse, split
from scipy.special import ndtri

import skcf
from skcf.model_selection import TimeSplit

# Each maps a rating's quantile, with ties broken at random, to a new rating.
RECODINGS = {
    "94% five stars": lambda q: np.minimum(1 + np.floor(q / 0.015), 5),
    "6% ones": lambda q: (q > 0.94).astype(float),
    "heavy-tailed": lambda q: np.ceil(np.exp(1 + 1.2 * ndtri(q))),
}


def hold_out_ids(table, role, seed=0):
    ids = np.sort(table[role].unique())
    is_new = table[role].isin(
        ids[np.random.RandomState(seed).permutation(len(ids))[: len(ids) // 10]]
    )
    return table[~is_new], table[is_new]


def recoded(train, test, recode):
    ratings = pd.concat([train, test])["rating"]
    jittered = ratings + np.random.default_rng(0).uniform(0, 0.1, len(ratings))
    values = recode((jittered.rank().to_numpy() - 0.5) / len(ratings))
    return train.assign(rating=values[: len(train)]), test.assign(rating=values[len(train) :])


def cases(table, train, test):
    """Pairs of training and test rows, by name, from a table and its usual split."""
    found = {"random split": (train, test)}
    found |= {f"new {role}s": hold_out_ids(table, role) for role in ("item", "user")}
    if "time" in table:
        found["after a cut-off"] = tuple(table.iloc[r] for r in next(TimeSplit(0.2).split(table)))
    if len(table) < 500_000:
        found |= {name: recoded(train, test, recode) for name, recode in RECODINGS.items()}
    return found


def measure(train, test, n_jobs):
    """RMSE relative to BaselineCF's. A blend's members are the default estimators."""
    X, y = test[IDS], test["rating"]
    blend, baseline, *others = (
        model.set_params(n_jobs=n_jobs).fit(train[IDS], train["rating"])
        for model in (
            *(skcf.BlendedCF(random_state=0), skcf.BaselineCF()),
            *(skcf.NeighborhoodCF(), skcf.PearsonCF()),
        )
    )
    figures = {"BaselineCF": rmse(baseline.predict(X), train, test)}
    for model in blend, *blend.named_estimators_.values(), *others:
        figures[type(model).__name__] = rmse(model.predict(X), train, test) / figures["BaselineCF"]
    figures["coverage"] = y.between(*blend.predict_interval(X).T).mean()
    mean, deviation = blend.named_estimators_.bayes.predict(X, return_std=True)
    figures["error / std"] = np.sqrt(np.mean(((y - mean) / deviation) ** 2))
    return {name: round(float(value), 4) for name, value in figures.items()}


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--splits", nargs="+", default=[*SPLITS, "Last.fm"])
    parser.add_argument("--n-jobs", type=int, default=2)
    args = parser.parse_args()
    warnings.simplefilter("ignore", skcf.ColdStartWarning)
    for split_name in args.splits:
        name, usual = split_name.split()[0], split(args.data, split_name)
        found = {"play counts": usual}
        if name != "Last.fm":
            found = cases(load(args.data, name), *usual)
        for case, (train, test) in found.items():
            record("robustness", f"{name}: {case}", measure(train, test, args.n_jobs))
