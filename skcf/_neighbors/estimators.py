"""Two estimators that predict from a query's neighbourhood, with Bloom's (2008) constants."""

from typing import Any, ClassVar

import pandas as pd

from skcf._data.training import TrainingSet
from skcf._input.columns import Column
from skcf._neighbors.base import resolve_baseline_weight
from skcf._neighbors.explanation import ExplainedEstimator
from skcf._neighbors.model import (
    COMPONENTS,
    MEAN_PREDICTORS,
    SLOPE_PREDICTORS,
    NeighborhoodModel,
    NeighborhoodOptions,
)
from skcf._neighbors.star_matrix import ITEM_SHRINKAGE, USER_SHRINKAGE
from skcf._utils.checks import check_option
from skcf._utils.docs import with_shared_docs
from skcf._utils.parallel import Workers

# What baseline_weight="auto" means on ordinary star ratings. Each weighting has its own scale.
_BASELINE_WEIGHTS = {"combined": 0.25, "cosine": 0.4, "inverse_distance": 4.0, "shared": 75.0}
_TEXTBOOK = "classic", "one_item", "one_user"  # For these it means 0: the plain formula.


class _NeighborhoodEstimator(ExplainedEstimator[NeighborhoodModel]):
    """Both estimators learn the same model, and differ in the predictors that they offer."""

    predictor: str
    baseline_weight: float | str
    _predictors: ClassVar[tuple[str, ...]]

    def _learn(self, data: TrainingSet, workers: Workers) -> NeighborhoodModel:
        check_option("predictor", self.predictor, self._predictors)
        options = NeighborhoodOptions.of(self.get_params())
        usual = 0.0 if self.predictor in _TEXTBOOK else _BASELINE_WEIGHTS[options.weighting]
        weight = resolve_baseline_weight(self.baseline_weight, usual, data.ratings)
        return NeighborhoodModel(data.ratings, options, baseline_weight=weight)


@with_shared_docs
class NeighborhoodCF(_NeighborhoodEstimator):
    """Predict from the items most like the query item and the users most like the query user.

    With `a` and `b` the shrunk item and user means, and `W` and `V` the neighbours' weights::

        items = avg{W(j): clip(r(u,j) + a(i) − a(j))}
        users = avg{V(v): clip(r(v,i) + b(u) − b(v))}

    Every predictor uses `n_item_neighbors` and the item distance. "items" and "one_item" seek no
    similar users, so they are much faster, and ignore `n_user_neighbors` and the user distance.
    A single neighbour has no use for `clip_terms`, nor "one_item" for `weighting`, and
    `n_user_neighbors` matters to "one_user" only when it is so small that all are dropped.

    Parameters
    ----------
    predictor : {"both", "items", "users", "one_item", "one_user"}, default="both"
        One of the two averages, their mean, or the term of the nearest neighbour alone.
    {neighborhood}
    {rating_range}
    {columns}
    {execution}

    Examples
    --------
    >>> from skcf import NeighborhoodCF
    >>> from skcf.datasets import make_ratings
    >>> X, y = make_ratings(random_state=0)
    >>> NeighborhoodCF(n_item_neighbors=20).fit(X, y).predict([(3, 14), (15, 9)]).shape
    (2,)
    """

    _predictors = MEAN_PREDICTORS

    def __init__(
        self,
        *,
        predictor: str = "both",
        n_item_neighbors: int = 30,
        n_user_neighbors: int = 100,
        item_shrinkage: float = ITEM_SHRINKAGE,
        user_shrinkage: float = USER_SHRINKAGE,
        item_unshared_penalty: float = 0.016,
        item_distance_offset: float = 4,
        user_unshared_penalty: float = 1,
        user_overlap_penalty: float = 1.168,
        user_min_overlap: float = 7.7,
        weighting: str = "combined",
        clip_terms: bool = True,
        remove_scale: bool = False,
        bipolar: bool = False,
        baseline_weight: float | str = "auto",
        rating_range: tuple[float, float] | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.predictor = predictor
        self.n_item_neighbors = n_item_neighbors
        self.n_user_neighbors = n_user_neighbors
        self.item_shrinkage = item_shrinkage
        self.user_shrinkage = user_shrinkage
        self.item_unshared_penalty = item_unshared_penalty
        self.item_distance_offset = item_distance_offset
        self.user_unshared_penalty = user_unshared_penalty
        self.user_overlap_penalty = user_overlap_penalty
        self.user_min_overlap = user_min_overlap
        self.weighting = weighting
        self.clip_terms = clip_terms
        self.remove_scale = remove_scale
        self.bipolar = bipolar
        self.baseline_weight = baseline_weight
        self.rating_range = rating_range
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.verbose = verbose


@with_shared_docs
class SlopeOneCF(_NeighborhoodEstimator):
    """Slope One, with each slope measured inside the query's own neighbourhood.

    It finds neighbours as `NeighborhoodCF` does, then carries their ratings to the query::

        step(j)    = avg{p: a(i) − a(j);  V(v): r(v,i) − r(v,j)}
        item_slope = avg{W(j): clip(r(u,j) + step(j))}

    "item_slope", "user_slope" and "off_axis" use every parameter. "classic" uses only a numeric
    `baseline_weight`, and the two shrinkages when it finds no neighbour.

    Parameters
    ----------
    predictor : {"item_slope", "user_slope", "off_axis", "classic"}, default="item_slope"
        Carry ratings from the similar items, from the similar users, or from the cells where
        both meet. "classic" is weighted Slope One over all of the user's items.
    slope_prior_weight : float, default=0.0075
        p, the weight that a slope gives to the plain difference of the two means.
    {neighborhood}
    {rating_range}
    {columns}
    {execution}

    Examples
    --------
    >>> from skcf import SlopeOneCF
    >>> pairs = [(1, "a"), (1, "b"), (2, "a")]
    >>> SlopeOneCF(predictor="classic").fit(pairs, [2, 4, 1]).predict([(2, "b")])
    array([3.])
    """

    _predictors = SLOPE_PREDICTORS

    def __init__(
        self,
        *,
        predictor: str = "item_slope",
        slope_prior_weight: float = 0.0075,
        n_item_neighbors: int = 30,
        n_user_neighbors: int = 100,
        item_shrinkage: float = ITEM_SHRINKAGE,
        user_shrinkage: float = USER_SHRINKAGE,
        item_unshared_penalty: float = 0.016,
        item_distance_offset: float = 4,
        user_unshared_penalty: float = 1,
        user_overlap_penalty: float = 1.168,
        user_min_overlap: float = 7.7,
        weighting: str = "combined",
        clip_terms: bool = True,
        remove_scale: bool = False,
        bipolar: bool = False,
        baseline_weight: float | str = "auto",
        rating_range: tuple[float, float] | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.predictor = predictor
        self.slope_prior_weight = slope_prior_weight
        self.n_item_neighbors = n_item_neighbors
        self.n_user_neighbors = n_user_neighbors
        self.item_shrinkage = item_shrinkage
        self.user_shrinkage = user_shrinkage
        self.item_unshared_penalty = item_unshared_penalty
        self.item_distance_offset = item_distance_offset
        self.user_unshared_penalty = user_unshared_penalty
        self.user_overlap_penalty = user_overlap_penalty
        self.user_min_overlap = user_min_overlap
        self.weighting = weighting
        self.clip_terms = clip_terms
        self.remove_scale = remove_scale
        self.bipolar = bipolar
        self.baseline_weight = baseline_weight
        self.rating_range = rating_range
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    def predict_components(self, X: Any) -> pd.DataFrame:
        """Compute all seven predictors and the two means, in one pass.

        They are the plain formulas: `baseline_weight` does not change them.

        Parameters
        ----------
        X : table, array or list of shape (n_pairs, n_columns)
            The (user, item) pairs.

        Returns
        -------
        DataFrame of shape (n_pairs, 9)
            `one_item`, `one_user`, `items`, `users`, `item_slope`, `user_slope`, `off_axis`,
            `item_mean` and `user_mean`. A pandas `X` lends its index.
        """
        components = self._ask(self._state, X, "components").components
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(components, index=index, columns=COMPONENTS)
