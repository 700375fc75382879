"""Typos far outside the scale are refused, and unusual data is not."""

import numpy as np
import pytest

from skcf import BaselineCF, Recommender
from skcf._input.target import read_target

NONE_HELD = np.empty(0)
SCALES = {
    "stars": lambda rng, n: rng.integers(1, 6, n),
    "tens": lambda rng, n: rng.integers(1, 11, n),
    "percent": lambda rng, n: rng.integers(0, 101, n),
    "slider": lambda rng, n: rng.uniform(-10, 10, n),
    "lopsided": lambda rng, n: rng.choice([1, 2, 3, 4, 5], n, p=[0.03, 0.01, 0.01, 0.01, 0.94]),
}
OTHERS = {
    "rare ones": lambda rng, n: rng.random(n) < 0.003,
    "few low": lambda rng, n: rng.choice([1, 4, 5], n, p=[0.002, 0.498, 0.5]),
    "plays": lambda rng, n: np.ceil(rng.lognormal(5, 2, n)),
    "zipf": lambda rng, n: rng.zipf(1.8, n),
    "quantities": lambda rng, n: rng.zipf(2.5, n),
    "pareto": lambda rng, n: rng.pareto(1, n),
    "cauchy": lambda rng, n: rng.standard_t(1, n),
}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("n", [1000, 100_000])
@pytest.mark.parametrize("typo", [999, -999])
def test_a_typo_is_named(scale, n, typo):
    held = SCALES[scale](np.random.default_rng(0), n).astype(float)
    y = held.copy()
    y[[7, 70, 71]] = typo
    with pytest.raises(ValueError, match=f"row 7 .* {typo}, far outside .* rating_range"):
        read_target(y, n, None, NONE_HELD)
    with pytest.raises(ValueError, match=f"row 0 .* {typo}, far outside"):
        read_target([typo], 1, None, held)
    assert read_target(y, n, (-999, 999), NONE_HELD)[7] == typo


@pytest.mark.parametrize("kind", SCALES | OTHERS)
def test_honest_data_is_not_refused(kind):
    rng = np.random.default_rng(0)
    for n in [5, 30, 100, 1000] * 10 + [50_000]:
        y = (SCALES | OTHERS)[kind](rng, n)
        assert (read_target(y, n, None, NONE_HELD) == y).all()


def test_a_scale_may_grow():
    held = np.tile([1.0, 2, 3, 4, 5], 100)
    for rating in 0, -1, 7, 9, 10:
        assert read_target([rating], 1, None, held) == rating
    assert read_target([1, 2, 999], 3, None, NONE_HELD)[2] == 999


@pytest.mark.parametrize("wrap", [lambda model: model, Recommender])
def test_estimators_refuse_a_typo_unless_the_range_admits_it(wrap, ratings):
    X, y = ratings
    mistyped = y.mask(y.index == 9, 999)
    with pytest.raises(ValueError, match=r"row 9 .* far outside"):
        wrap(BaselineCF()).fit(X, mistyped)
    with pytest.raises(ValueError, match=r"row 0 .* far outside"):
        wrap(BaselineCF()).fit(X, y).partial_fit(X[:1], [999])
    model = wrap(BaselineCF(rating_range=(1, 999))).fit(X, mistyped).partial_fit(X[:1], [999])
    assert model.predict(X[:1]) > 5
