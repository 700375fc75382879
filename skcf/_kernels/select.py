"""Choose the nearest few of many candidates, with ties going to the earlier one.

A candidate is one int64 *key*: the bits of a float32, then a position. Floats that are not
negative sort as their bits do, so one comparison of keys orders by value and breaks the tie.
"""

import numpy as np

from skcf._kernels.compile import step

LARGEST_BITS = 0x7FFFFFFF
NO_KEY = LARGEST_BITS << 32  # The `descending_key` of a value of 0, which sorts last.


@step
def ranking_key(distance: float, position: int) -> int:
    """One integer that orders by distance, then position.

    Rounding to float32 makes ties of distances that differ by rounding alone. Adding 1e-6 does the
    same near 0, where floats lie much closer together.
    """
    return (np.int64(np.float32(distance + 1e-6).view(np.int32)) << 32) | position  # type: ignore[return-value]


@step
def descending_key(value: float, position: int) -> int:
    """One integer that orders by falling value, which must not be negative, and then position."""
    bits = np.int64(np.float32(value).view(np.int32))
    return (LARGEST_BITS - bits) << 32 | np.int64(position)  # type: ignore[return-value]


@step
def position_of(key: int) -> int:
    return key & 0xFFFFFFFF


@step
def keep_smallest(keys: np.ndarray, count: int, wanted: int) -> int:
    """Move the `wanted` smallest of `keys[:count]` to the front, in no order, by quickselect.

    The keys must be distinct. It returns how many were kept.
    """
    low, high = 0, count  # Keys before `low` are kept, and those from `high` on are not.
    while low < wanted < high:
        first, middle, last = keys[low], keys[(low + high) // 2], keys[high - 1]
        # A low pivot settles more if few are wanted. Of two keys, the higher would split nothing.
        if 3 * (wanted - low) < high - low or high - low == 2:
            pivot = min(first, middle, last)
        else:
            pivot = max(min(first, middle), min(max(first, middle), last))  # the median
        unsettled = keys[low:high]
        below = np.uint64(0)
        for position in range(len(unsettled)):  # Swapping always is cheaper than branching.
            key = unsettled[position]
            unsettled[position] = unsettled[below]
            unsettled[below] = key
            below += np.uint64(key <= pivot)
        split = low + int(np.int64(below))
        if split <= wanted:
            low = split
        else:
            high = split
    return min(count, wanted)


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances and positions in an array of ranking keys."""
    distances = (keys >> 32).astype(np.int32).view(np.float32)
    return distances, keys & 0xFFFFFFFF


def descending_keys(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """`descending_key` for an array of float32."""
    return (LARGEST_BITS - values.view(np.int32)).astype(np.int64) << 32 | positions


def unpack_descending(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions and values in an array of descending keys."""
    values = (LARGEST_BITS - (keys >> 32)).astype(np.int32).view(np.float32)
    return keys.astype(np.uint32), values
