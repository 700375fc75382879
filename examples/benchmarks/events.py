"""Lists from events in time, beside a trending chart. The protocols use nothing from the model."""

import numpy as np
import pandas as pd
from protocol import IDS, argument_parser, load, record

from skcf import Recommender

COLUMNS = [*IDS, "time"]
HELD_OUT = {"100K": 5, "latest-small": 5, "MovieTweetings": 1, "Beauty": 1}
DAY = 86_400


def events_of(data, name):
    """The rows in order of time, with ties at random, and times in seconds."""
    if name == "Beauty":  # It has only an order, so each user's events are set a day apart.
        lines = (data / "amazon-beauty" / "Beauty.txt").read_text().splitlines()
        rows = [
            (user, item, 1.4e9 + DAY * (place - len(items)))
            for user, *items in (map(int, line.split()) for line in lines)
            for place, item in enumerate(items)
        ]
        table = pd.DataFrame(rows, columns=COLUMNS)
    else:
        table = load(data, name).rename(columns={"timestamp": "time"})
        table["time"] = (table["time"] - table["time"].min()).dt.total_seconds()
    return table.sample(frac=1, random_state=0).sort_values("time", kind="stable")


def ndcgs(lists, test, k=10):
    """For each user with a row in `test`."""
    discounts = 1 / np.log2(np.arange(k) + 2)
    hits = lists.merge(test[IDS].drop_duplicates())
    gains = pd.Series(discounts[hits["rank"] - 1]).groupby(hits["user"]).sum()
    counts = test.groupby("user")["item"].nunique()
    return (
        gains.reindex(counts.index, fill_value=0) / np.cumsum(discounts)[counts.clip(upper=k) - 1]
    )


def trending(train, moments, k=10):
    """Unseen items by their count up to each user's moment, halved every 2.5% of the events."""
    codes, items = pd.factorize(train["item"], sort=True)
    weights = 2 ** (np.arange(len(train)) / (0.025 * len(train)))
    seen = pd.Series(codes).groupby(train["user"].to_numpy()).agg(list)
    counts, n_counted, rows = np.zeros(len(items)), 0, []
    for moment, users in moments.groupby(moments):
        known = slice(n_counted, n_counted := train["time"].searchsorted(moment, "right"))
        np.add.at(counts, codes[known], weights[known])
        chart = np.argsort(-counts, kind="stable")
        for user in users.index:
            top = chart[: k + len(seen[user])]
            top = top[~np.isin(top, seen[user])][:k]
            rows += [(user, item, rank) for rank, item in enumerate(items[top], 1)]
    return pd.DataFrame(rows, columns=[*IDS, "rank"])


def cut_offs(table):
    for share in 0.6, 0.7, 0.8, 0.9:
        start, stop = table["time"].quantile([share, min(share + 0.1, 1)])
        train = table[table["time"] <= start]
        is_later = (table["time"] > start) & (table["time"] <= stop)
        yield train, table[is_later & table["user"].isin(train["user"])]


def after_cut_offs(table, n_jobs, least_like=None):
    """With `least_like`, the model gets the ratings, and only likes are hits."""
    found = {"Trending": [], "Recommender()": []}
    for train, test in cut_offs(table):
        test = test if least_like is None else test[test["rating"] >= least_like]
        y = None if least_like is None else train["rating"]
        model, users = Recommender(n_jobs=n_jobs).fit(train[COLUMNS], y), test["user"].unique()
        found["Recommender()"].append(ndcgs(model.recommend(users), test))
        found["Trending"].append(ndcgs(trending(train, pd.Series(np.inf, users)), test))
    return {name: pd.concat(parts) for name, parts in found.items()}


def next_items(table, n_held, n_jobs):
    users = table.groupby("user")
    is_test = users.cumcount(ascending=False) < n_held
    is_test &= users["item"].transform("size") >= n_held + 2
    train, test = table[~is_test], table[is_test]
    moments = test.groupby("user")["time"].min()
    lists = Recommender(n_jobs=n_jobs).fit(train[COLUMNS]).recommend(moments.index, at=moments)
    return {"Trending": ndcgs(trending(train, moments), test), "Recommender()": ndcgs(lists, test)}


def after_a_new_day(table, n_jobs):
    """At each cut-off, the last day's events come late: never, by `partial_fit`, or in a refit."""
    found = {"without the day": [], "partial_fit": [], "refit": []}
    for train, test in cut_offs(table):
        is_late, users = train["time"] > train["time"].max() - DAY, test["user"].unique()
        model = Recommender(n_jobs=n_jobs).fit(train[~is_late][COLUMNS])
        found["without the day"].append(ndcgs(model.recommend(users), test))
        model.partial_fit(train[is_late][COLUMNS])
        found["partial_fit"].append(ndcgs(model.recommend(users), test))
        found["refit"].append(ndcgs(model.fit(train[COLUMNS]).recommend(users), test))
    return {name: round(float(pd.concat(parts).mean()), 4) for name, parts in found.items()}


def report(row, found):
    gains = found["Recommender()"] - found["Trending"]
    figures = {name: round(float(scores.mean()), 4) for name, scores in found.items()}
    record(
        "events",
        row,
        {"lists": len(gains), **figures, "error of the gain": round(float(gains.sem()), 4)},
    )


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=list(HELD_OUT))
    parser.add_argument("--parts", nargs="+", default=["cut-off", "next", "likes", "day"])
    parser.add_argument("--n-jobs", type=int, default=2)
    args = parser.parse_args()
    tables = {name: events_of(args.data, name) for name in args.sets}
    for part in args.parts:
        for name, table in tables.items():
            if part == "next":
                report(f"Next items: {name}", next_items(table, HELD_OUT[name], args.n_jobs))
            elif name == "Beauty":
                continue
            elif part == "cut-off":
                report(f"After a cut-off: {name}", after_cut_offs(table, args.n_jobs))
            elif part == "likes":
                found = after_cut_offs(table, args.n_jobs, 8 if name == "MovieTweetings" else 4)
                report(f"Likes after a cut-off: {name}", found)
            else:
                record("new_day", name, after_a_new_day(table, args.n_jobs))
