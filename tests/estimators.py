"""Every estimator, with settings that keep the tests quick."""

import numpy as np
import pytest

from skcf import (
    BaselineCF,
    BayesianFactorization,
    BlendedCF,
    NeighborhoodCF,
    PearsonCF,
    SlopeOneCF,
    UVFactorization,
)


def quick_blend(**params):
    blend = BlendedCF(cv=2, random_state=0).set_params(bayes__max_iter=10, uv__max_iter=3)
    return blend.set_params(**params)


MAKERS = {
    "baseline": BaselineCF,
    "neighborhood": NeighborhoodCF,
    "slope_one": SlopeOneCF,
    "classic": lambda **params: SlopeOneCF(predictor="classic", **params),
    "pearson": PearsonCF,
    "uv": lambda **params: UVFactorization(random_state=0).set_params(**params),
    "bayes": lambda **params: BayesianFactorization(max_iter=30, random_state=0).set_params(
        **params
    ),
    "blend": quick_blend,
}

for_every_estimator = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def rmse(predicted, actual):
    return float(np.sqrt(np.mean((np.asarray(predicted) - np.asarray(actual)) ** 2)))
