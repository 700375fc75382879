"""Time and peak memory on synthetic ratings, up to the size of the Netflix Prize. Linux only.

Each job runs in a new process, whose peak includes Python, the libraries and the input table.
"""

import argparse
import signal
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from protocol import record, timed

from skcf import (
    BlendedCF,
    NeighborhoodCF,
    PearsonCF,
    SlopeOneCF,
    UVFactorization,
)
from skcf.datasets import make_ratings

UV, ITEMS = UVFactorization(tol=0), NeighborhoodCF(predictor="items")
BLEND = BlendedCF(random_state=0)
NEIGHBORHOODS = [NeighborhoodCF(), SlopeOneCF(), SlopeOneCF(predictor="classic"), PearsonCF()]
# Users, items and ratings; then each estimator with its number of queries.
TABLES = {
    "wide": ((150_000, 100_000, 3_000_000), [(m, 100_000) for m in [*NEIGHBORHOODS, UV]]),
    "1M": ((4_802, 17_770, 1_000_000), [(UV, 14_000), (BLEND, 14_000)]),
    "10M": ((48_019, 17_770, 10_000_000), [(UV, 140_000), (BLEND, 140_000)]),
    "Netflix": (
        (480_189, 17_770, 100_000_000),
        [(UV, 1_400_000), (ITEMS, 1_400_000), (SlopeOneCF(), 100_000), (BLEND, 14_000)],
    ),
}


def gigabytes(field):
    lines = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(lines[field].split()[0]) * 1024 / 1e9


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def write_table(path, shape, n_extra):
    X, y = make_ratings(*shape[:2], shape[2] + n_extra, random_state=0)
    np.savez(path, user=X["user"], item=X["item"], rating=y)


class Heartbeat:
    """Finds the longest time for which Python could not have reacted to Ctrl-C."""

    def __enter__(self):
        self.last, self.longest, self.place = time.perf_counter(), 0.0, None
        signal.signal(signal.SIGALRM, self.beat)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        return self

    def beat(self, _, frame):
        now = time.perf_counter()
        if now - self.last > self.longest:
            self.longest, self.place = now - self.last, f"{frame} from {frame.f_back}"
        self.last = now

    def __exit__(self, *_):
        signal.setitimer(signal.ITIMER_REAL, 0)
        print("The longest wait was in", self.place, flush=True)


def fit_and_predict(path, n_ratings, estimator, n_queries):
    table = pd.DataFrame(dict(np.load(path)), copy=False)
    train, test = table[:n_ratings], table[n_ratings:][:n_queries]
    estimator.set_params(n_jobs=2).fit(train[:1000], train["rating"][:1000]).predict(train[:10])
    with Heartbeat() as heartbeat:
        fit = timed(estimator.fit, train, train["rating"])[0]
        predict = timed(estimator.predict, test)[0]
    return {
        "queries": n_queries,
        "fit, s": round(fit, 1),
        "predict, s": round(predict, 1),
        "peak, GB": round(gigabytes("VmHWM"), 2),
        "Ctrl-C, s": round(heartbeat.longest, 2),
    }


def time_iteration(path, n_ratings):
    """The median of UVFactorization's iterations, as its progress bar is told of them."""
    table, moments = pd.DataFrame(dict(np.load(path)), copy=False)[:n_ratings], []

    def progress(_, steps, *__):
        for step in steps:
            moments.append(time.perf_counter())
            yield step

    with mock.patch("skcf._utils.parallel.Workers.progress", progress):
        UV.set_params(n_jobs=2).fit(table, table["rating"])
    seconds = float(np.median(np.diff(moments)))
    return {"iteration, s": round(seconds, 3), "ns a rating": round(1e9 * seconds / n_ratings)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--only", default="", help="the start of an estimator's name")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ratings.npz"
        for name in args.tables:
            shape, jobs = TABLES[name]
            in_new_process(write_table, path, shape, max(n_queries for _, n_queries in jobs))
            jobs = [job for job in jobs if repr(job[0]).startswith(args.only)]
            for estimator, n_queries in jobs:
                figures = in_new_process(fit_and_predict, path, shape[2], estimator, n_queries)
                record("scale", f"{name}: {estimator!r}", figures)
            if any(estimator is UV for estimator, _ in jobs):
                record("iterations", name, in_new_process(time_iteration, path, shape[2]))
