"""Share out the drawing, or solving, of factor rows among threads."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from skcf._data.sparse import slice_rows
from skcf._kernels.gibbs import Conditional, Design, new_work, sample_rows
from skcf._kernels.rows import Rows
from skcf._utils.parallel import sweep_chunks

_SECONDS_PER_COORDINATE = 4e-10


def row_chunks(counts: np.ndarray, width: int) -> list[slice]:
    return sweep_chunks((counts + 40) * width * _SECONDS_PER_COORDINATE)


def row_tasks(
    rows: Rows,
    design: Design,
    given: Conditional,
    n_passes: int,
    factors: np.ndarray,
    squared_errors: np.ndarray,
    chunks: list[slice],
) -> Iterator[partial[None]]:
    def sample(part: slice) -> None:
        mean, precision, noise_precision, normal, relaxation = given
        own = Conditional(mean[part], precision, noise_precision[part], normal[part], relaxation)
        rated = slice_rows(rows, part)
        work = new_work(rated, len(precision))
        sample_rows(rated, design, own, n_passes, factors[part], squared_errors[part], work)

    return (partial(sample, part) for part in chunks)
