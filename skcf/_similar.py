"""Lists of similar items."""

import numpy as np
import pandas as pd


def most_similar(
    items: np.ndarray, codes: np.ndarray, similarities: np.ndarray, n: int
) -> pd.DataFrame:
    best = np.lexsort((codes, -similarities))[:n]
    return pd.DataFrame({"item": items[codes[best]], "similarity": similarities[best]})


def nearest_by_cosine(items: np.ndarray, factors: np.ndarray, code: int, n: int) -> pd.DataFrame:
    norms = np.linalg.norm(factors, axis=1).astype(np.float64)
    scales = norms * norms[code]
    cosines = np.divide(factors @ factors[code], scales, np.zeros(len(items)), where=scales > 0)
    others = np.delete(np.arange(len(items)), code)
    return most_similar(items, others, np.clip(cosines[others], -1, 1), n)
