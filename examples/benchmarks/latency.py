"""Single calls on MovieLens 1M, and first calls, beside the released version in the same run."""

import copy
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from protocol import IDS, argument_parser, load, record, split

import skcf

NAMES = ["SlopeOneCF", "PearsonCF", "UVFactorization", "BayesianFactorization", "BlendedCF"]
HORROR = [1258, 1347, 1982]  # The Shining, A Nightmare on Elm Street and Halloween
N_ROUNDS = 3
FIRST_CALL = """
import sys, time, skcf
X, y = skcf.datasets.make_ratings(50, 40, 600, random_state=0)
start = time.perf_counter()
getattr(skcf, sys.argv[1])().fit(X, y).predict(X)
print(time.perf_counter() - start)
"""


def is_visitor(table):
    return table["user"] % 100 == 0


def fitted(data, name, path):
    if path.exists():
        return pickle.loads(path.read_bytes())
    estimator, train = getattr(skcf, name)(), split(data, "1M")[0]
    # A model's size, and so its latency, does not depend on the number of sweeps.
    settings = {"max_iter": 15, "bayes__max_iter": 15, "random_state": 0}
    estimator.set_params(**{k: v for k, v in settings.items() if k in estimator.get_params()})
    train = train[~is_visitor(train)]
    model = skcf.Recommender(estimator).fit(train[IDS], train["rating"])
    path.write_bytes(pickle.dumps(model))
    return model


def serve(data, name, path):
    """In a process for each version: answer each line of input with a line of JSON."""
    model, table, test = fitted(data, name, path), load(data, "1M"), split(data, "1M")[1]
    visitors = [rows for _, rows in table[is_visitor(table)].groupby("user")]
    pairs = test[~is_visitor(test)][IDS].sample(100, random_state=0).to_numpy().tolist()
    users = np.random.default_rng(0).choice(model.users_, len(visitors), replace=False).tolist()
    calls = {
        "one pair": (model.estimator_.predict, [[pair] for pair in pairs]),
        "top ten": (model.recommend, users),
        "visitor": (
            lambda visit: model.recommend_for(*visit),
            [(rows["item"].tolist(), rows["rating"].tolist()) for rows in visitors],
        ),
    }
    for line in sys.stdin:
        if line.strip() == "lists":
            answer = visitors_lists(model, visitors[::4])
        else:
            function, arguments = calls[line.strip()]
            answer = [processor_seconds(function, argument) for argument in arguments]
        print(json.dumps(answer), flush=True)


def processor_seconds(function, argument):
    start = time.process_time()
    function(argument)
    return time.process_time() - start


def visitors_lists(model, visitors):
    def n_shared(first, second):
        return len(set(first["item"]) & set(second["item"]))

    def beside_partial_fit(rows):
        added = copy.copy(model).partial_fit(rows[IDS], rows["rating"])
        theirs = added.recommend(rows["user"].iloc[0])
        return n_shared(model.recommend_for(rows["item"], rows["rating"]), theirs)

    horror = (model.recommend_for(HORROR, [stars] * len(HORROR)) for stars in (1, 5))
    short = [rows.sample(5, random_state=0) for rows in visitors]
    return {
        "as after partial_fit, all ratings": round(
            np.mean([*map(beside_partial_fit, visitors)]), 1
        ),
        "as after partial_fit, five ratings": round(np.mean([*map(beside_partial_fit, short)]), 1),
        "horror at one star and at five": n_shared(*horror),
    }


def environment(folder, **more):
    return os.environ | {"PYTHONPATH": str(folder.resolve())} | more


def single_calls(data, name, versions, models):
    with ExitStack() as stack:
        servers = {}
        for version, folder in versions.items():
            path = models / f"{name}, {version}.pickle"
            command = [sys.executable, __file__, "--released", folder, "--data", data]
            command += ["--serve", name, path]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            servers[version] = stack.enter_context(
                subprocess.Popen(command, env=environment(folder), **pipes)
            )

        def ask(version, call):
            print(call, file=servers[version].stdin, flush=True)
            return json.loads(servers[version].stdout.readline())

        cases = [(version, call) for call in ("one pair", "top ten") for version in versions]
        cases.append(("present", "visitor"))
        # The versions take turns, so that a busy spell slows both. The first round warms up.
        rounds = [{case: ask(*case) for case in cases} for _ in range(1 + N_ROUNDS)][1:]
        ms = {case: 1000 * np.median([found[case] for found in rounds]) for case in cases}
        figures = {}
        for call in "one pair", "top ten":
            figures[f"{call}, ms"] = round(ms["present", call], 2)
            figures[f"{call}, times faster"] = round(ms["released", call] / ms["present", call], 1)
        figures["visitor ÷ top ten"] = round(ms["present", "visitor"] / ms["present", "top ten"], 2)
        record("latency", name, figures)
        record("visitors", name, ask("present", "lists"))


def first_calls(name, versions):
    seconds = {}
    for version, folder in versions.items():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_CALL, name]
            settings = {"env": environment(folder, NUMBA_CACHE_DIR=cache), "cwd": cache}
            for state in "compiling", "cached":
                seconds[version, state] = float(subprocess.check_output(command, **settings))
    for state in "compiling", "cached":
        present, released = seconds["present", state], seconds["released", state]
        figures = {f"{state}, s": present, f"{state}, times faster": released / present}
        record("first_calls", name, {label: round(x, 1) for label, x in figures.items()})


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--released", type=Path, required=True, help="a checkout of version 0.1.0")
    parser.add_argument("--names", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--parts", nargs="+", default=["single", "first"], help="single, first")
    parser.add_argument("--models", type=Path, help="a folder that keeps the fits between runs")
    parser.add_argument("--serve", nargs=2, metavar=("NAME", "PICKLE"), help="used by this script")
    args = parser.parse_args()
    if args.serve:
        serve(args.data, args.serve[0], Path(args.serve[1]))
        sys.exit()
    if not (args.released / "skcf").is_dir():
        parser.error(f"{args.released} holds no folder skcf.")
    versions = {"released": args.released, "present": Path(skcf.__file__).parents[1]}
    for name in args.names:
        if "single" in args.parts:
            with tempfile.TemporaryDirectory() as folder:
                single_calls(args.data, name, versions, args.models or Path(folder))
        if "first" in args.parts:
            first_calls(name, versions)
