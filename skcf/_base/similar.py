"""Lists of similar items, and the estimators that make them from item vectors."""

from typing import Any

import numpy as np
import pandas as pd

from skcf._base.incremental import IncrementalEstimator
from skcf._base.model import AnyModel
from skcf._input.ids import known_code
from skcf._utils.checks import check_count

_SHRINKAGE = 20  # ratings at which a cosine is halved, as a few ratings can point anywhere


def most_similar(
    items: np.ndarray, codes: np.ndarray, similarities: np.ndarray, n: int
) -> pd.DataFrame:
    """A table of the `n` most similar among some `codes` into `items`. Ties go by id."""
    best = np.lexsort((codes, -similarities))[:n]
    return pd.DataFrame({"item": items[codes[best]], "similarity": similarities[best]})


class FactorEstimator(IncrementalEstimator[AnyModel]):
    """An estimator that has a vector for each item."""

    def similar_items(self, item: Any, n: int = 10) -> pd.DataFrame:
        """List the items whose factors point most nearly the same way as this one's.

        Parameters
        ----------
        item : int or str
            The raw id of a known item.
        n : int, default=10
            The most rows to return.

        Returns
        -------
        DataFrame
            `item` and `similarity`, most similar first. That is the cosine times `n / (n + 20)` for
            an item with `n` ratings, as a few ratings can point anywhere.
        """
        model = self._state.model
        items = model.ratings.items
        vectors = self._item_vectors(model)
        code = known_code(items, item, "item")
        norms = np.linalg.norm(vectors, axis=1).astype(np.float64)
        scales = norms * norms[code]
        products = vectors @ vectors[code]
        cosines = np.divide(products, scales, out=np.zeros_like(scales), where=scales > 0)
        counts = model.ratings.item_counts
        cosines *= counts / (counts + _SHRINKAGE)
        others = np.delete(np.arange(len(vectors)), code)
        return most_similar(items, others, cosines[others].clip(-1, 1), check_count("n", n))

    def _item_vectors(self, model: AnyModel) -> np.ndarray:
        """A row of factors for each item."""
        raise NotImplementedError
