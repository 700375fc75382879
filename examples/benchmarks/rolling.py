"""A window of ratings that moves through time by `partial_fit` and `forget`, beside a refit."""

import warnings

import numpy as np
from protocol import IDS, argument_parser, load, record, rmse

import skcf

WINDOW, STEP = 24_000, 1000
N_STEPS = 2 * WINDOW // STEP  # The window replaces its data twice.
CHECKED_EVERY = 4  # out of step with the full fits, so that it finds models of every age


def rating_error(model, train, test):
    return rmse(model.predict(test[IDS]), train, test)


def ndcg(model, train, test):
    return model.score(test[IDS])


# Each is a maker of models, whether they get ratings, and their score.
MODELS = {
    "UVFactorization": (lambda: skcf.UVFactorization(random_state=0), True, rating_error),
    "BayesianFactorization": (
        lambda: skcf.BayesianFactorization(random_state=0),
        True,
        rating_error,
    ),
    "BlendedCF": (lambda: skcf.BlendedCF(random_state=0), True, rating_error),
    "Recommender": (skcf.Recommender, False, ndcg),
}


def scores(table, seed, make, has_ratings, score):
    """The rolled model's score and a refit's, on a held-out tenth of the window's period."""
    table = table.sort_values("time", kind="stable").reset_index(drop=True)
    held_out = table.sample(frac=0.1, random_state=seed)
    stream = table.drop(held_out.index)

    def given(rows):
        return rows[IDS], rows["rating"] if has_ratings else None

    model = make().fit(*given(stream[:WINDOW]))
    for step in range(1, N_STEPS + 1):
        start = step * STEP
        window = stream[start : start + WINDOW]
        model.partial_fit(*given(window[-STEP:])).forget(pairs=stream[start - STEP : start][IDS])
        if step % CHECKED_EVERY == 0:
            test = held_out[held_out.index.to_series().between(window.index[0], window.index[-1])]
            yield score(model, window, test), score(make().fit(*given(window)), window, test)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["100K", "latest-small", "MovieTweetings"])
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", skcf.ColdStartWarning)
    for name in args.sets:
        for model in args.models:
            rolled, refit = np.transpose(
                [*scores(load(args.data, name), args.seed, *MODELS[model])]
            )
            worst = (refit - rolled if model == "Recommender" else rolled - refit).max()
            figures = {"rolled": rolled.mean(), "refit": refit.mean(), "worst gap": worst}
            record(
                "rolling", f"{name}: {model}", {k: round(float(x), 4) for k, x in figures.items()}
            )
