"""RMSE of every estimator and peer on the same splits, with default settings.

Stochastic skcf estimators give the mean of three seeds, and of one seed on folds u2 to u5.
"""

import numpy as np
from peers import PEERS
from protocol import FOLDS, IDS, SPLITS, argument_parser, record, rmse, split

import skcf
from skcf.model_selection import LastNSplit

COMPONENT_SPLITS = SPLITS[:2]


def mean_over_seeds(measure, seeds):
    runs = [measure(seed) for seed in seeds]
    return {row: round(float(np.mean([run[row] for run in runs])), 5) for row in runs[0]}


def measure_blend(train, test, seed, n_jobs):
    """One fit gives several rows: the members are the default estimators with the same seed,
    and a blend that is asked without times answers as one fitted without them."""
    has_time = "time" in train
    columns, time_col = ([*IDS, "time"], "time") if has_time else (IDS, None)
    blend = skcf.BlendedCF(time_col=time_col, random_state=seed, n_jobs=n_jobs)
    blend.fit(train[columns], train["rating"])
    models = {type(model).__name__: model for model in [*blend.named_estimators_.values(), blend]}
    rows = {name: rmse(model.predict(test[IDS]), train, test) for name, model in models.items()}
    if has_time:
        rows["BlendedCF with time"] = rmse(blend.predict(test[columns]), train, test)
    rows["90% interval coverage"] = (
        test["rating"].between(*blend.predict_interval(test[IDS]).T).mean()
    )
    return rows


def measure_ours(data, name, n_jobs):
    train, test = split(data, name)
    seeds = range(3 if name in SPLITS else 1)
    rows = mean_over_seeds(lambda seed: measure_blend(train, test, seed, n_jobs), seeds)
    for make in skcf.BaselineCF, skcf.PearsonCF, skcf.NeighborhoodCF:
        model = make(n_jobs=n_jobs).fit(train[IDS], train["rating"])
        rows[make.__name__] = round(rmse(model.predict(test[IDS]), train, test), 5)
    for row, value in rows.items():
        record("accuracy", row, {name: value})
    if name in COMPONENT_SPLITS:
        model = skcf.SlopeOneCF(n_jobs=n_jobs).fit(train[IDS], train["rating"])
        parts = model.predict_components(test[IDS]).drop(columns=["item_mean", "user_mean"])
        parts.insert(4, "both", (parts["items"] + parts["users"]) / 2)
        record(
            "components", name, {part: round(rmse(parts[part], train, test), 5) for part in parts}
        )


def measure_latest_ratings(data, name, n_jobs):
    """Predict each user's last five ratings, at their own times and a year later."""
    table = split(data, name)[0]
    train, test = (table.iloc[rows] for rows in next(LastNSplit(5).split(table)))
    blend = skcf.BlendedCF(time_col="time", random_state=0, n_jobs=n_jobs)
    blend.fit(train, train["rating"])
    later = test.assign(time=test["time"] + np.timedelta64(365, "D"))
    queries = {"without time": test[IDS], "at their own times": test, "a year later": later}
    figures = {label: round(rmse(blend.predict(X), train, test), 5) for label, X in queries.items()}
    record("latest_ratings", name, figures)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["skcf", "peers", "latest"])
    parser.add_argument("--splits", nargs="+", default=[*FOLDS, *SPLITS[1:]])
    parser.add_argument("--n-jobs", type=int, default=2)
    args = parser.parse_args()
    for name in args.splits:
        if args.only in (None, "skcf"):
            measure_ours(args.data, name, args.n_jobs)
        train, test = split(args.data, name)
        if args.only in (None, "latest") and name in SPLITS and "time" in train:
            measure_latest_ratings(args.data, name, args.n_jobs)
        for peer, predict in PEERS.items() if args.only in (None, "peers") else ():
            record("accuracy", peer, {name: round(rmse(predict(train, test), train, test), 5)})
