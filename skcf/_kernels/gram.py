"""The normal equations of one row, from a single pass over the factors that it rated.

A popular item's raters outgrow the processor's caches. Summing their products once is then
cheaper than fetching them from main memory for every step of conjugate gradients.
"""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, step
from skcf._kernels.simd import LANES, aligned_zeros, load, padded, prefetch, store, zero

_TILE = 64
_BAND = 8  # As many sums as stay in registers.
_CACHED_ROW_BYTES = 2**18
_ROUNDING = 2e-5
_WIDEST = 128  # Beyond this, the products cost more than the waiting.


class Gram(NamedTuple):
    least_ratings: float  # of a row for which it pays
    products: np.ndarray  # Σ v·vᵀ
    moments: np.ndarray  # Σ target·v
    tile: np.ndarray


def new_gram(n_coordinates: int) -> Gram:
    width = padded(n_coordinates)
    if width > _WIDEST:
        return Gram(np.inf, aligned_zeros(0, width), aligned_zeros(0), aligned_zeros(0, width))
    products = aligned_zeros(-(-n_coordinates // _BAND) * _BAND, width)
    least_ratings = _CACHED_ROW_BYTES / products[0].nbytes
    return Gram(least_ratings, products, aligned_zeros(width), aligned_zeros(_TILE, width))


@inlined_step
def add_products(tile: np.ndarray, i: int, k: int, products: np.ndarray) -> None:
    """Add the tile's part of a band of rows from `i`, in a vector of columns from `k`."""
    width = tile.shape[1]
    a = b = c = d = e = f = g = h = zero()
    for entry in range(len(tile)):
        part, band = load(tile, entry * width + k), tile[entry, i:]
        a, b, c, d = a + part * band[0], b + part * band[1], c + part * band[2], d + part * band[3]
        e, f, g, h = e + part * band[4], f + part * band[5], g + part * band[6], h + part * band[7]
    place = i * width + k
    for sums in (a, b, c, d, e, f, g, h):
        store(products, place, load(products, place) + sums)
        place += width


@step
def fill_gram(columns: np.ndarray, targets: np.ndarray, other: np.ndarray, gram: Gram) -> None:
    _, products, moments, tile = gram
    width = len(moments)
    for k in range(0, products.size, LANES):
        store(products, k, zero())
    for k in range(0, width, LANES):
        store(moments, k, zero())
    for start in range(0, len(columns), len(tile)):
        rated, coming = columns[start : start + len(tile)], columns[start + len(tile) :]
        for k in range(0, width, LANES):
            sums = zero()
            for entry in range(len(rated)):
                part = load(other, rated[entry] * width + k)
                store(tile, entry * width + k, part)
                sums += part * np.float32(targets[start + entry])
            store(moments, k, load(moments, k) + sums)
        for i in range(0, len(products), _BAND):
            for k in range(0, i + 1, LANES):
                for column in coming[:4]:  # A few at a time, so that the arithmetic goes on.
                    for line in range(0, width, LANES):
                        prefetch(other, column * width + line)
                coming = coming[4:]
                add_products(tile[: len(rated)], i, k, products)
    for i in range(len(products)):
        for k in range(i):
            products[k, i] = products[i, k]


@step
def outweighs_rounding(penalty: float, gram: Gram) -> bool:
    """Whether the Gram matrix stays positive definite in float32; otherwise CG diverges."""
    trace = 0.0
    for i in range(len(gram.products)):
        trace += gram.products[i, i]
    return penalty > _ROUNDING * trace


@step
def add_summed_errors(gram: Gram, x: np.ndarray, target_share: float, out: np.ndarray) -> None:
    """out += target_share·Σ target·v − (Σ v·vᵀ)·x"""
    width = len(x)
    for k in range(0, width, LANES):
        sums = load(gram.moments, k) * target_share
        for i in range(len(gram.products)):
            sums -= load(gram.products, i * width + k) * x[i]
        store(out, k, load(out, k) + sums)
