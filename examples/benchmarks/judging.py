"""The time to judge a million listed items, over that of a pandas merge with the test rows."""

import argparse

import numpy as np
import pandas as pd
from protocol import IDS, record, timed

from skcf.metrics import evaluate_lists
from skcf.model_selection import LastNSplit, TimeSplit

N_USERS, N_ITEMS, N_EVENTS, K = 100_000, 20_000, 1_250_000, 10


def make_tables(splitter):
    """Lists for every user, and the training and test rows of a log with a long tail."""
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "user": random.integers(N_USERS, size=N_EVENTS),
            "item": (N_ITEMS * random.random(N_EVENTS) ** 3).astype(int),
            "time": 1_700_000_000 + np.sort(random.integers(30_000_000, size=N_EVENTS)),
        }
    )
    users, places = np.divmod(np.arange(N_USERS * K), K)
    items = (N_ITEMS * random.random(N_USERS) ** 3).astype(int)[users] + 7 * places
    lists = pd.DataFrame({"user": users, "item": items % N_ITEMS, "rank": places + 1})
    train, test = (log.iloc[rows] for rows in next(splitter.split(log)))
    return {"lists": lists, "train": train, "test": test}


def race(lists, train, test):
    calls = {
        "merge": lambda: lists.merge(test, on=IDS),
        "evaluate_lists": lambda: evaluate_lists(lists, test, train=train),
    }
    rounds = [{name: timed(call)[0] for name, call in calls.items()} for _ in range(8)]
    seconds = pd.DataFrame(rounds[1:]).median()
    figures = {f"{name}, ms": round(1000 * seconds[name]) for name in calls}
    return figures | {"ratio": round(float(seconds["evaluate_lists"] / seconds["merge"]), 1)}


def with_text_ids(table):
    return table.assign(**{name: f"{name} " + table[name].astype(str) for name in IDS})


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    for name, splitter, columns in [
        ("No times", TimeSplit(0.2), IDS),
        ("TimeSplit(0.2)", TimeSplit(0.2), [*IDS, "time"]),
        ("LastNSplit(2)", LastNSplit(2), [*IDS, "time"]),
    ]:
        tables = make_tables(splitter)
        tables |= {part: tables[part][columns] for part in ("train", "test")}
        record("judging", f"{name}, integer ids", race(**tables))
        tables = {part: with_text_ids(table) for part, table in tables.items()}
        record("judging", f"{name}, text ids", race(**tables))
