"""Which of A, B, C, N, M and λ matter: each is varied alone, on validation ratings."""

import numpy as np
from protocol import SPLITS, argument_parser, fit_predict, record, rmse, split

from skcf import SlopeOneCF, UVFactorization

FACTORS = 1 / 16, 1 / 4, 1 / 2, 2, 4, 16, 64  # of the default
SYMBOLS = {
    "item_unshared_penalty": "A",
    "item_distance_offset": "B",
    "item_shrinkage": "C",
    "user_unshared_penalty": "A",
    "user_overlap_penalty": "B",
    "user_min_overlap": "C",
    "user_shrinkage": "C",
    "n_item_neighbors": "N",
    "n_user_neighbors": "M",
}


def validation_split(data, name):
    train, _ = split(data, name)
    is_held_out = np.random.RandomState(1).rand(len(train)) < 0.1
    return train[~is_held_out], train[is_held_out]


def changes(error_of, default):
    """The best change in RMSE, with its factor of the default, and the worst."""
    at_default = error_of(default)
    found = {1: 0.0} | {factor: error_of(factor * default) - at_default for factor in FACTORS}
    best = min(found, key=found.get)
    label = f"×{best}" if best >= 1 else f"÷{round(1 / best)}"
    return f"{found[best]:+.4f} ({label}) to {max(found.values()):+.3f}"


def record_set(name, train, held_out):
    def error(estimator):
        return rmse(fit_predict(estimator)(train, held_out), train, held_out)

    def error_with(parameter):
        is_count = parameter.startswith("n_")
        return lambda x: error(SlopeOneCF(**{parameter: round(x) if is_count else x}, n_jobs=2))

    for parameter, symbol in SYMBOLS.items():
        default = SlopeOneCF().get_params()[parameter]
        record(
            "parameters",
            f"{symbol}, `{parameter}`",
            {name: changes(error_with(parameter), default)},
        )

    def error_with_alpha(alpha):
        return error(UVFactorization(alpha=alpha, alpha_power=0.5, random_state=0, n_jobs=2))

    automatic = UVFactorization().fit(train, train["rating"]).alpha_
    record("parameters", "λ, `alpha`", {name: changes(error_with_alpha, automatic)})


if __name__ == "__main__":
    data = argument_parser(__doc__).parse_args().data
    for name in SPLITS:
        record_set(name, *validation_split(data, name))
