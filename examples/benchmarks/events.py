"""Lists from events in time, beside a trending chart."""

import pandas as pd
from protocol import IDS, argument_parser, load, record

from skcf import Recommender
from skcf.metrics import evaluate_lists
from skcf.model_selection import LastNSplit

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


def ndcgs(model, test, **options):
    """Each user's NDCG@10, with a column for each kind of list."""
    by_user = evaluate_lists(model, test[COLUMNS], per_user=True, **options)
    return by_user.pivot(index="user", columns="lists", values="ndcg")


def cut_offs(table):
    for share in 0.6, 0.7, 0.8, 0.9:
        start, stop = table["time"].quantile([share, min(share + 0.1, 1)])
        train = table[table["time"] <= start]
        is_later = (table["time"] > start) & (table["time"] <= stop)
        yield train, table[is_later & table["user"].isin(train["user"])]


def after_cut_offs(table, n_jobs, least_like=None):
    """With `least_like`, the model gets the ratings, and only likes are hits."""
    found = []
    for train, test in cut_offs(table):
        model, options = Recommender(n_jobs=n_jobs), {"at": test["time"].min()}
        if least_like is None:
            model.fit(train[COLUMNS])
        else:
            model.fit(train[COLUMNS], train["rating"])
            options |= {"y": test["rating"], "threshold": least_like}
        found.append(ndcgs(model, test, **options))
    return pd.concat(found)


def next_items(table, n_held, n_jobs):
    users = table.groupby("user")
    is_test = users.cumcount(ascending=False) < n_held
    is_test &= users["item"].transform("size") >= n_held + 2
    train, test = table[~is_test], table[is_test]
    return ndcgs(Recommender(n_jobs=n_jobs).fit(train[COLUMNS]), test)


def at_each_moment(table, n_jobs):
    """Each user's last event is held out, and the lists are made for three moments."""
    train, test = (table[COLUMNS].iloc[rows] for rows in next(LastNSplit(1).split(table[COLUMNS])))
    model = Recommender(n_jobs=n_jobs).fit(train)
    lists = {
        "the test row": model,
        '`at="last_event"`': model.recommend(at="last_event"),
        "the end of the log": model.recommend(),
    }
    return ndcgs(lists, test)[list(lists)].mean().round(4).to_dict()


def after_a_new_day(table, n_jobs):
    """At each cut-off, the last day's events come late: never, by `partial_fit`, or in a refit."""
    found = []
    for train, test in cut_offs(table):
        is_late, users = train["time"] > train["time"].max() - DAY, test["user"].unique()
        model = Recommender(n_jobs=n_jobs).fit(train[~is_late][COLUMNS])
        lists = {"without the day": model.recommend(users)}
        lists["partial_fit"] = model.partial_fit(train[is_late][COLUMNS]).recommend(users)
        lists["refit"] = model.fit(train[COLUMNS]).recommend(users)
        found.append(ndcgs(lists, test, train=train[COLUMNS])[list(lists)])
    return pd.concat(found).mean().round(4).to_dict()


def report(row, found):
    figures = {
        "Trending": found["trending"].mean(),
        "Recommender()": found["model"].mean(),
        "error of the gain": (found["model"] - found["trending"]).sem(),
    }
    record("events", row, {"lists": len(found), **pd.Series(figures).round(4)})


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=list(HELD_OUT))
    parser.add_argument("--parts", nargs="+", default=["cut-off", "next", "likes", "day", "moment"])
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
            elif part == "moment":
                record("moments", name, at_each_moment(table, args.n_jobs))
            else:
                record("new_day", name, after_a_new_day(table, args.n_jobs))
