"""The time to add one user to the default blend on MovieLens 1M, and to forget one.

Each time includes a first prediction, so that no work can hide there. An earlier release runs in a
process of its own, and the two take turns.
"""

import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from protocol import IDS, argument_parser, ask, record, split, start_version, timed

import skcf

N_USERS = 25


def serve(data, n_jobs):
    """Fit, and then time each request that comes as a line, such as "add 17"."""
    train, _ = split(data, "1M")
    blend = skcf.BlendedCF(random_state=0, n_jobs=n_jobs).fit(train[IDS], train["rating"])
    users = np.random.default_rng(0).choice(blend.users_, N_USERS + 1, replace=False)

    def add(X, y):
        blend.partial_fit(X, y).predict(X[:1])

    def forget(user, X):
        blend.forget(users=[user]).predict(X[:1])

    print(Path(skcf.__file__).parents[1], flush=True)
    for line in sys.stdin:
        action, number = line.split()
        user = users[int(number)]
        rows = train[train["user"] == user].assign(user=-user)  # a copy of a random user
        X, y = rows[IDS], rows["rating"]
        print((timed(add, X, y) if action == "add" else timed(forget, user, X))[0], flush=True)


def compare(released):
    with ExitStack() as stack:
        old, new = (
            start_version(stack, released),
            start_version(stack, Path(skcf.__file__).parents[1]),
        )
        cases = {
            "0.1.0, adding a user": (old, "add"),
            "adding a user": (new, "add"),
            "forgetting a user": (new, "forget"),
        }
        rounds = [[ask(*case, number) for case in cases.values()] for number in range(N_USERS + 1)]
    medians = np.median(rounds[1:], axis=0).tolist()  # The first round compiles.
    for name, seconds in zip(cases, medians, strict=True):
        figures = {"ms": round(1000 * seconds), "times as fast": round(medians[0] / seconds, 1)}
        record("updating", name, figures)


parser = argument_parser(__doc__)
parser.add_argument("--released", type=Path, required=True, help="a checkout of version 0.1.0")
parser.add_argument("--n-jobs", type=int, default=2)
parser.add_argument("--serve", action="store_true", help="used by this script itself")
arguments = parser.parse_args()
if arguments.serve:
    serve(arguments.data, arguments.n_jobs)
else:
    compare(arguments.released.resolve())
