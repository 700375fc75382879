"""Normal draws for the sampler."""

import math

import numpy as np

_OFFSETS = 2**17


class Normals:
    """Draws made once, up front. Each request gets a window on them, at a random offset.

    So every variable sees an unrelated value in each sweep. Drawing all of them afresh would be
    a third of the sampler's work on sparse data.
    """

    def __init__(self, largest_request: int, random: np.random.Generator) -> None:
        self.pool = random.standard_normal(largest_request + _OFFSETS, np.float32)
        self.pool -= self.pool.mean()
        self.pool /= self.pool.std()

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        size = math.prod(shape)
        start = int(random.random() * (len(self.pool) - size))
        return self.pool[start : start + size].reshape(shape)
