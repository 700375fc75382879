"""The logs of shops and sessions, in `logs/` of the data folder."""

from functools import cache

import numpy as np
import pandas as pd
from events import COLUMNS, DAY, events_of
from protocol import IDS

START = 1.4e9  # of made-up times


@cache
def read_log(data, name):
    """A log in `data/logs`, with any times in seconds."""
    if name == "beauty":
        log = events_of(data, "Beauty").sort_values(["user", "time"])
        return log[IDS].assign(order=log.groupby("user").cumcount())
    log = pd.read_parquet(data / "logs" / f"{name}.parquet")
    if "time" in log:
        log["time"] = START + (log["time"] - log["time"].min()).dt.total_seconds()
    return log


def days_apart(log):
    """Each user's baskets or events a day apart, all ending on the same day."""
    days = log["order"] - log.groupby("user")["order"].transform("max")
    return log[IDS].assign(time=START + DAY * days)


def sessions(data):
    log = read_log(data, "diginetica")
    log = log.assign(time=START + 10 * np.arange(len(log)))
    return log[~log["test"]][COLUMNS], log[log["test"]][COLUMNS]
