"""The data sets, splits and bookkeeping that the benchmarks have in common."""

import argparse
import json
import os
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import skcf
from skcf.datasets import fetch_movielens, read_ratings

RESULTS = Path(__file__).parent / "results"
FOLDERS = {
    "100K": "ml-100k",
    "1M": "ml-1m",
    "latest-small": "ml-latest-small",
    "MovieTweetings": "movietweetings",
    "Last.fm": "lastfm",
}
FOLDS = [f"100K u{fold}" for fold in range(1, 6)]
SPLITS = [FOLDS[0], "1M", "latest-small", "MovieTweetings"]
IDS = ["user", "item"]


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("data"),
        help=f"a folder with any of {', '.join(FOLDERS.values())}; MovieLens sets that it lacks "
        "are downloaded",
    )
    return parser


@cache
def load(data, name):
    folder = data / FOLDERS[name]
    if name == "Last.fm":  # HetRec 2011. Play counts stand in for ratings.
        return read_ratings(folder / "user_artists.dat", rating_col="weight")
    for path in [*folder.glob("u.data"), *folder.glob("ratings.*")]:
        return read_ratings(path)
    if name == "MovieTweetings":
        raise SystemExit(f"Put ratings.dat from MovieTweetings' 100K snapshot in {folder}.")
    return fetch_movielens(FOLDERS[name]).ratings


def split(data, name):
    """Train and test rows: GroupLens's own folds for 100K, otherwise a seeded tenth."""
    table = load(data, name.split()[0])
    is_test = np.zeros(len(table), bool)
    if name in FOLDS:
        is_test[20_000 * FOLDS.index(name) :][:20_000] = True
    else:
        is_test[np.random.RandomState(0).permutation(len(table))[: len(table) // 10]] = True
    return table[~is_test], table[is_test]


@cache
def load_features(data, name):
    """Genres and year by item, and age, gender and occupation by user where the set has them."""
    folder, users = data / FOLDERS[name], None
    read = partial(pd.read_csv, header=None, index_col=0, encoding="latin-1", engine="python")
    if name == "100K":
        table = read(folder / "u.item", sep="|")
        flags = table.loc[:, 5:].to_numpy()
        genres = ["|".join(f"genre {n}" for n in np.flatnonzero(row)) for row in flags]
        films = pd.DataFrame({"title": table[1], "genres": genres})
        users = read(folder / "u.user", sep="|", names=["user", "age", "gender", "job", "zip"])
    elif name == "latest-small":
        films = pd.read_csv(folder / "movies.csv", index_col=0)
    else:
        films = read(folder / "movies.dat", sep="::", names=["item", "title", "genres"])
    if name == "1M":
        users = read(folder / "users.dat", sep="::", names=["user", "gender", "age", "job", "zip"])
    if load(data, name)["item"].dtype.kind != "i":
        films.index = [f"{film:07}" for film in films.index]
    years = films["title"].str.extract(r"\((\d{4})\)[^(]*(?:\(V\))?$")[0].astype(float)
    return {
        "item_features": pd.DataFrame({"genres": films["genres"], "year": years}),
        "user_features": None if users is None else users.drop(columns="zip").astype({"job": str}),
    }


def rmse(predicted, train, test):
    clipped = np.clip(predicted, train["rating"].min(), train["rating"].max())
    return float(np.sqrt(np.mean((clipped - test["rating"].to_numpy()) ** 2)))


def fit_predict(estimator, columns=IDS):
    """An skcf estimator in the form of a peer: a function from train and test to predictions."""
    return lambda train, test: estimator.fit(train[columns], train["rating"]).predict(test[columns])


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def recorded(benchmark):
    path = RESULTS / f"{benchmark}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def record(benchmark, row, figures):
    """Add figures to a row of the benchmark's results, which `report.py` turns into the docs."""
    print(row, figures, flush=True)
    results = recorded(benchmark)
    results.setdefault(row, {}).update(figures)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{benchmark}.json").write_text(json.dumps(results, indent=1) + "\n")


def start_server(stack, environment):
    """Run this script again with `--serve`, in a process that ends with the `ExitStack`."""
    command = [sys.executable, *sys.argv, "--serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return stack.enter_context(subprocess.Popen(command, env=environment, **pipes))


def start_version(stack, folder):
    """A server with the skcf in this folder. Its first line must say which one it has."""
    server = start_server(stack, os.environ | {"PYTHONPATH": str(folder)})
    if Path(server.stdout.readline().strip()) != folder:
        raise SystemExit(f"Could not run the skcf in {folder}.")
    return server


def ask(server, *request):
    """Send a line, and return the number that comes back."""
    print(*request, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def start_race(stack, released):
    """Two servers: one with the skcf in the folder `released`, and one with this one."""
    folders = released.resolve(), Path(skcf.__file__).parents[1]
    return [start_version(stack, folder) for folder in folders]


def best_times(servers, request, n_rounds):
    """Each server's best time for a request, as they take turns. The first round may compile."""
    return np.min([[ask(server, request) for server in servers] for _ in range(n_rounds)], axis=0)
