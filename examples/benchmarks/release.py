"""Warm fits, updates and queries beside those of an earlier release, on MovieLens.

Each version runs in a process of its own, and the two take turns. A ratio over 1 is a slowdown.
"""

import copy
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from protocol import (
    IDS,
    argument_parser,
    best_times,
    load_features,
    record,
    split,
    start_race,
    timed,
)

import skcf

# Each is a maker of a model from the features of its set, its columns, and whether it gets ratings.
MODELS = {
    "BaselineCF": (lambda _: skcf.BaselineCF(), IDS, True),
    "SlopeOneCF": (lambda _: skcf.SlopeOneCF(), IDS, True),
    "PearsonCF": (lambda _: skcf.PearsonCF(), IDS, True),
    "UVFactorization": (lambda _: skcf.UVFactorization(random_state=0), IDS, True),
    "BayesianFactorization": (lambda _: skcf.BayesianFactorization(random_state=0), IDS, True),
    "the same, with features": (
        lambda features: skcf.BayesianFactorization(random_state=0, **features),
        IDS,
        True,
    ),
    "BlendedCF": (lambda _: skcf.BlendedCF(random_state=0), IDS, True),
    "Recommender of ratings": (lambda _: skcf.Recommender(), IDS, True),
    "Recommender of events": (lambda _: skcf.Recommender(), [*IDS, "time"], False),
}
CALLS = "fit", "add a user", "all test rows", "one pair or list"
LEAST_SECONDS = 0.3  # A short call is repeated for so long, and its best time counts.


@cache
def calls_of(data, set_name, name, n_jobs):
    make, columns, has_ratings = MODELS[name]
    train, test = split(data, set_name)
    X, y = train.filter(columns), train["rating"] if has_ratings else None
    model = make(load_features(data, set_name.split()[0])).set_params(n_jobs=n_jobs).fit(X, y)
    is_copied = X["user"] == X["user"].iloc[0]
    added = X[is_copied].assign(user=-1), y[is_copied] if has_ratings else None
    pairs, users = test[IDS], test["user"].unique()
    first_pair = [tuple(pairs.iloc[0].tolist())]
    queries = lambda: model.predict(pairs), lambda: model.predict(first_pair)
    if isinstance(model, skcf.Recommender):
        queries = lambda: model.recommend(users), lambda: model.recommend(users[0])
    updates = lambda: copy.copy(model).fit(X, y), lambda: copy.copy(model).partial_fit(*added)
    return dict(zip(CALLS, [*updates, *queries], strict=True))


def serve(data, set_name, n_jobs):
    """Time each request that comes as a line, such as "BlendedCF|fit"."""
    print(Path(skcf.__file__).parents[1], flush=True)
    for line in sys.stdin:
        name, call = line.strip().split("|")
        function, times = calls_of(data, set_name, name, n_jobs)[call], []
        while sum(times) < LEAST_SECONDS:
            times.append(timed(function)[0])
        print(min(times), flush=True)


def compare(args):
    with ExitStack() as stack:
        servers = start_race(stack, args.released)
        for name in args.names:
            ratios = {}
            for call in CALLS:
                before, now = best_times(servers, f"{name}|{call}", args.rounds)
                ratios[call] = round(float(now / before), 2)
            record("release", f"{args.split}: {name}", ratios)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--released", type=Path, required=True, help="a checkout of the release")
    parser.add_argument("--split", default="100K u1")
    parser.add_argument("--names", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--n-jobs", type=int, default=2)
    parser.add_argument("--serve", action="store_true", help="used by this script itself")
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.data, arguments.split, arguments.n_jobs)
    else:
        compare(arguments)
