"""The sampler's tools: a pool of normal draws, and the drawing of factor rows on threads."""

import math
from functools import partial

import numpy as np

from skcf._data.sparse import slice_rows
from skcf._kernels.compile import read_only
from skcf._kernels.gibbs import Conditional, Design, new_work, sample_rows
from skcf._kernels.rows import Rows
from skcf._utils.parallel import Run, sweep_chunks

RELAXATION = 1.6  # Overshooting draws cancel each other's noise, so fewer sweeps are needed.
_N_OFFSETS = 2**17  # So many that a variable seldom gets the same normal draw twice.
_SECONDS_PER_COORDINATE = 4e-10  # of one rating; a rough cost, to cut the work into chunks


class Normals:
    """Standard normal draws, made once. Each request gets a window on them, at a random offset.

    So every variable sees an unrelated value in each sweep. Drawing all of them afresh would be
    a third of the sampler's work on sparse data.
    """

    def __init__(self, largest_request: int, random: np.random.Generator) -> None:
        pool = random.standard_normal(largest_request + _N_OFFSETS, np.float32)
        pool -= pool.mean()  # Reused draws would repeat any error in their mean or spread.
        pool /= pool.std()
        self.pool = read_only(pool)

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        size = math.prod(shape)
        start = int(random.random() * (len(self.pool) - size))
        return self.pool[start : start + size].reshape(shape)


class RowSampler:
    """Draws the factors of some users or items given their ratings, in chunks for threads."""

    def __init__(self, rows: Rows, width: int, n_passes: int, run: Run) -> None:
        self.n_passes, self.run = n_passes, run
        work = n_passes * np.diff(rows.starts) + 40  # A row's overhead is that of some 40 ratings.
        parts = sweep_chunks(work * width * _SECONDS_PER_COORDINATE)
        self.chunks = [(part, read_only(slice_rows(rows, part))) for part in parts]

    def draw(self, factors: np.ndarray, design: Design, given: Conditional) -> np.ndarray:
        """Redraw `factors` in place, and return each row's weighted sum of squared errors."""
        errors = np.empty(len(factors), np.float32)

        def draw_chunk(part: slice, rows: Rows) -> None:
            work = new_work(rows, factors.shape[1])
            own = given.of_rows(part)
            sample_rows(rows, design, own, self.n_passes, factors[part], errors[part], work)

        self.run(partial(draw_chunk, part, rows) for part, rows in self.chunks)
        return errors
