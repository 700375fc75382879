"""Small samples of shortlists, from which the ranker learns nearly as well as from the whole."""

from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import kernel
from skcf._kernels.rows import Rows, row_of
from skcf._kernels.scoring import NOTHING, Scored
from skcf._kernels.select import descending_key, keep_smallest, position_of


class Block(NamedTuple):
    """Some of the new items, or of the own items, on each of some shortlists."""

    values: np.ndarray  # lists × signals × items
    counts: np.ndarray  # lists × items: how many on the shortlist each stands for; 0 if it is empty
    hits: np.ndarray  # lists × items: the held-out events of those


@kernel(writes="visits hits")
def find_hits(scored: Scored, held: Rows, visits: np.ndarray, hits: np.ndarray) -> None:
    """Fill `hits` with each scored item's value in its row of `held`, or 0.

    `visits` is zeroed work space, by item.
    """
    for row in range(len(hits)):
        items, values = row_of(held, row)
        for entry in range(len(items)):
            visits[items[entry]] = values[entry]
        for place in range(hits.shape[1]):
            is_scored = scored.kinds[row, place] != NOTHING
            hits[row, place] = visits[scored.items[row, place]] if is_scored else 0
        for item in items:
            visits[item] = 0


@kernel(writes="keys block")
def sample_items(
    values: np.ndarray,
    rows: np.ndarray,
    hits: np.ndarray,
    sizes: np.ndarray,
    draws: np.ndarray,
    keys: np.ndarray,
    block: Block,
) -> None:
    """Fill a zeroed block from these `rows` of `values`, by priority sampling.

    An item is kept with a chance in proportion to its size, and stands for 1 over that chance
    (Duffield, Lund and Thorup 2007). `hits`, `sizes` and `draws` have a row for each of the `rows`.
    """
    width = block.counts.shape[1]
    for row in range(len(rows)):
        n_keys = 0
        for place in range(sizes.shape[1]):
            keys[n_keys] = descending_key(sizes[row, place] / draws[row, place], place)
            n_keys += sizes[row, place] > 0  # Branch-free: other keys are overwritten.
        n_kept = keep_smallest(keys, n_keys, width)
        threshold = 0.0  # the highest priority that was dropped
        for key in keys[n_kept:n_keys]:
            threshold = max(threshold, sizes[row, position_of(key)] / draws[row, position_of(key)])

        for kept in range(n_kept):
            place = position_of(keys[kept])
            keys[kept] = place
            block.counts[row, kept] = max(threshold / sizes[row, place], 1)
            block.hits[row, kept] = hits[row, place] * block.counts[row, kept]
        for signal in range(values.shape[1]):
            for kept in range(n_kept):
                block.values[row, signal, kept] = values[rows[row], signal, np.uint64(keys[kept])]
