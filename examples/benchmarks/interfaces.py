"""Each public call through pandas, polars and plain lists: no way in should be much slower."""

import argparse
import copy
import time

import numpy as np
import pandas as pd
import polars as pl

from skcf import BaselineCF, Recommender
from skcf.datasets import make_ratings
from skcf.metrics import evaluate_lists
from skcf.model_selection import PerUserKFold

SIZES = {"small": (70, 90, 2500), "large": (9000, 1300, 300_000)}
# How each takes a table, and a column.
FORMS = {
    "pandas": (pd.DataFrame.copy, pd.Series.copy),
    "polars": (pl.from_pandas, pl.from_pandas),
    "lists": (lambda table: list(table.itertuples(index=False, name=None)), pd.Series.tolist),
}


def calls(model, rows, as_table, as_column):
    """By name, with their input already in the given form."""
    ids, few = rows[["user", "item"]], rows.iloc[:: len(rows) // 50]
    X, y, plain = as_table(ids), as_column(rows["rating"]), model.estimator_
    new, stars = as_table(few[["user", "item"]]), as_column(few["rating"])
    users, items, one = as_column(few["user"]), as_column(few["item"]), as_table(ids[:1])
    stock, item = as_column(pd.Series(model.items_[::2])), model.items_[0]
    own = as_table(ids[ids["user"].isin(few["user"])])
    later = as_table(few[["user"]].assign(item=few["item"].to_numpy()[::-1]))
    return {
        "fit": lambda: BaselineCF().fit(X, y),
        "predict": lambda: plain.predict(X),
        "predict one": lambda: plain.predict(one),
        "score": lambda: plain.score(X, y),
        "partial_fit": lambda: copy.copy(plain).partial_fit(new, stars),
        "forget": lambda: copy.copy(plain).forget(pairs=new),
        "split": lambda: next(PerUserKFold(random_state=0).split(X)),
        "recommend": lambda: model.recommend(users, candidates=stock),
        "recommend, by user": lambda: model.recommend(users, exclude=own),
        "recommend_for": lambda: model.recommend_for(items, stars, candidates=stock),
        "recommend_users": lambda: model.recommend_users(item, candidates=users),
        "explain_for": lambda: model.explain_for(items, item, stars),
        "evaluate_lists": lambda: evaluate_lists(model, later),
    }


def milliseconds(call):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return 1000 * np.min(seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=list(SIZES))
    for size in parser.parse_args().sizes:
        X, y = make_ratings(*SIZES[size], random_state=7)
        for kind, ids in ("integer", X), ("text", "id " + X.astype(str)):
            model, rows = Recommender(BaselineCF()).fit(ids, y), ids.assign(rating=y)
            table = pd.DataFrame(
                {
                    form: {n: milliseconds(call) for n, call in calls(model, rows, *ways).items()}
                    for form, ways in FORMS.items()
                }
            )
            table["slowest ÷ fastest"] = table.max(axis=1) / table.min(axis=1)
            print(f"\n{size}, {kind} ids: ms of processor time\n{table.round(2)}", flush=True)
