"""Fits with `n_jobs=1` while another process keeps a core busy, on made-up ratings.

Each is timed with BLAS as it comes and under OPENBLAS_NUM_THREADS=1, in two processes that take
turns. The two should take equally long.
"""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
from protocol import ask, record, start_server, timed

import skcf

N_USERS, N_ITEMS, N_RATINGS, EMBEDDING_SIZE = 4000, 3000, 200_000, 384
NAMES = ["Recommender", f"BayesianFactorization, {EMBEDDING_SIZE} item features"]
SETTINGS = {"as it comes": {}, "OPENBLAS_NUM_THREADS=1": {"OPENBLAS_NUM_THREADS": "1"}}


def serve():
    """Time a fit of each model whose name comes as a line."""
    X, y = skcf.datasets.make_ratings(N_USERS, N_ITEMS, N_RATINGS, random_state=0)
    embedding = np.random.default_rng(0).standard_normal((N_ITEMS, EMBEDDING_SIZE), np.float32)
    features = pd.DataFrame({"embedding": list(embedding)})
    lists = skcf.Recommender(n_jobs=1)
    described = skcf.BayesianFactorization(item_features=features, random_state=0, n_jobs=1)
    fits = dict(zip(NAMES, [lambda: lists.fit(X), lambda: described.fit(X, y)], strict=True))
    for line in sys.stdin:
        print(timed(fits[line.strip()])[0], flush=True)


def compare(n_rounds):
    with ExitStack() as stack:
        unlimited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
        servers = [start_server(stack, unlimited | setting) for setting in SETTINGS.values()]
        busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
        stack.callback(busy.kill)
        for name in NAMES:
            rounds = [[ask(server, name) for server in servers] for _ in range(1 + n_rounds)]
            medians = np.median(rounds[1:], axis=0).tolist()  # The first round compiles.
            figures = {f"{label}, s": s for label, s in zip(SETTINGS, medians, strict=True)}
            figures["times as long"] = medians[0] / medians[1]
            record("busy", name, {label: round(value, 2) for label, value in figures.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--serve", action="store_true", help="used by this script itself")
    arguments = parser.parse_args()
    if arguments.serve:
        serve()
    else:
        compare(arguments.rounds)
