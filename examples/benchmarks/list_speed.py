"""How many times faster lists are than those of an earlier release; and one account's reach.

Each version runs in a process of its own, and the two take turns.
"""

import sys
import tracemalloc
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from events import COLUMNS, events_of
from logs import read_log, sessions
from protocol import argument_parser, best_times, record, start_race, timed

import skcf

CALLS = "fit", "all lists", "one list", "one visitor"
# Each has its log, and whether its lists leave out what the user has.
SETS = {
    "Online Retail": (lambda data: read_log(data, "online_retail")[COLUMNS], False),
    "MovieTweetings": (lambda data: events_of(data, "MovieTweetings")[COLUMNS], True),
    "Diginetica": (lambda data: sessions(data)[0], False),
}


@cache
def calls_of(data, name):
    """For each call, a function that returns its time. Single lists take the median of 300."""
    read, exclude_seen = SETS[name]
    log, model = read(data), skcf.Recommender(n_jobs=2)
    users = np.random.default_rng(0).choice(model.fit(log).users_, 300).tolist()
    carts = log[log["user"].isin(users)].groupby("user")["item"].agg(list).str[-5:].tolist()

    def median_of(function, arguments):
        times = [timed(function, one, exclude_seen=exclude_seen)[0] for one in arguments]
        return np.median(times)

    return {
        "fit": lambda: timed(model.fit, log)[0],
        "all lists": lambda: median_of(model.recommend, [None]),
        "one list": lambda: median_of(model.recommend, users),
        "one visitor": lambda: median_of(model.recommend_for, carts),
    }


def serve(data):
    """Time each request that comes as a line, such as "Diginetica|fit"."""
    print(Path(skcf.__file__).parents[1], flush=True)
    for line in sys.stdin:
        name, call = line.strip().split("|")
        print(calls_of(data, name)[call](), flush=True)


def compare(args):
    with ExitStack() as stack:
        servers = start_race(stack, args.released)
        for name in args.sets:
            figures = {}
            for call in CALLS:
                before, now = best_times(servers, f"{name}|{call}", args.rounds)
                time = f"{1e3 * now:.2f} ms" if call.startswith("one") else f"{now:.2f} s"
                figures[call] = f"{time} ({before / now:.1f}×)"
            record("list_speed", name, figures)


def one_account(data):
    """The share of lists on Online Retail that hold a rare item, after one account pushes it."""
    log = read_log(data, "online_retail")
    n_buyers = log.groupby("item")["user"].nunique()
    item, user, end = n_buyers.index[n_buyers == 2][0], log["user"].iloc[0], log["time"].max()
    pushes = {
        "an order of a million units": (1, 10**6, 0),
        "1,000 clicks": (1000, 1, 1),
        "200,000 clicks": (200_000, 1, 0.01),
        "a click every two hours for a month": (360, 1, 7200),
    }
    for name, (n_rows, quantity, wait) in pushes.items():
        times = end - wait * np.arange(n_rows)
        rows = pd.DataFrame({"user": user, "item": item, "time": times, "quantity": quantity})
        pushed, shares = pd.concat([log, rows]), {}
        for label, columns in ("with times", COLUMNS), ("without", COLUMNS[:2]):
            model = skcf.Recommender(n_jobs=2)
            model.fit(pushed[columns], sample_weight=pushed["quantity"])
            others = model.users_[model.users_ != user]
            n_lists = [
                (model.recommend(others, exclude_seen=x)["item"] == item).sum()
                for x in (True, False)
            ]
            shares[label] = f"{max(n_lists) / len(others):.2%}"
        record("one_account", name, shares)


def many_new_items():
    """The memory that lists for 600 users take, with 400,000 items that have only features."""
    X, _ = skcf.datasets.make_ratings(600, 2000, 50_000, random_state=0)
    random = np.random.default_rng(0)
    features = {"kind": random.choice(list("abcdefgh"), 402_000), "price": random.random(402_000)}
    model = skcf.Recommender(item_features=pd.DataFrame(features).rename_axis("item"), n_jobs=2)
    model.fit(X).recommend(0)
    seconds = timed(model.recommend)[0]
    tracemalloc.start()
    model.recommend()
    megabytes = round(tracemalloc.get_traced_memory()[1] / 1e6)
    record("many_new_items", "600 lists", {"s": round(seconds, 1), "peak, MB": megabytes})


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--released", type=Path, help="a checkout of the release, for the race")
    parser.add_argument("--parts", nargs="+", default=["race", "account", "memory"])
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--serve", action="store_true", help="used by this script itself")
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.data)
        sys.exit()
    if "race" in arguments.parts and arguments.released:
        compare(arguments)
    if "account" in arguments.parts:
        one_account(arguments.data)
    if "memory" in arguments.parts:
        many_new_items()
