"""Time read_ratings against a pandas.read_csv that is told the format.

pandas is given the separator, names and dtypes, and leaves the Unix times as integers.
For "::" it would fall back on its slow Python engine, so it gets the fastest call that
reads such a file instead: the C engine with sep=":" and every second column.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from protocol import record

from skcf.datasets import read_ratings

DTYPES = {"user": "int64", "item": "int64", "rating": "float64", "time": "int64"}
FORMATS = {
    "comma": (",", {"sep": ","}),
    "tab": ("\t", {"sep": "\t"}),
    "`::`": ("::", {"sep": ":", "usecols": [0, 2, 4, 6]}),
}


def make_text(n_rows: int) -> str:
    rng = np.random.default_rng(0)
    columns = {
        "user": np.sort(rng.integers(1, n_rows // 100 + 2, n_rows)),
        "item": rng.integers(1, 20_000, n_rows),
        "rating": rng.integers(1, 11, n_rows) / 2,
        "time": rng.integers(900_000_000, 1_700_000_000, n_rows),
    }
    return pd.DataFrame(columns).to_csv(header=False, index=False, lineterminator="\n")


def seconds(read: Callable[[], pd.DataFrame], clock: Callable[[], float]) -> float:
    start = clock()
    read()
    return clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=5, help="the best run counts")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not wall time")
    args = parser.parse_args()
    clock = time.process_time if args.cpu else time.perf_counter

    with TemporaryDirectory() as folder:
        path = Path(folder, "ratings.txt")
        for n_rows in args.rows:
            text = make_text(n_rows)
            for label, (sep, options) in FORMATS.items():
                path.write_bytes(text.replace(",", sep).encode())
                guessing = partial(read_ratings, path)
                told = partial(pd.read_csv, path, names=list(DTYPES), dtype=DTYPES, **options)
                pd.testing.assert_frame_equal(guessing().iloc[:, :3], told().iloc[:, :3])
                runs = [
                    (seconds(guessing, clock), seconds(told, clock)) for _ in range(args.repeats)
                ]
                ours, theirs = np.min(runs, axis=0)
                seconds_taken = {"read_ratings, s": ours, "read_csv, s": theirs}
                figures = seconds_taken | {"ratio": ours / theirs}
                record(
                    "reading",
                    f"{n_rows:,} rows, {label}",
                    {k: round(float(v), 2 if k == "ratio" else 3) for k, v in figures.items()},
                )


if __name__ == "__main__":
    main()
