"""The global mean plus a bias for each user and item."""

import numpy as np

from skcf._base.estimator import WeightedEstimator
from skcf._base.model import Model
from skcf._data.biases import Biases
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.training import TrainingSet
from skcf._data.visitor import Answerer, Visitor
from skcf._input.columns import Column
from skcf._utils.checks import check_number, require_array
from skcf._utils.docs import with_shared_docs
from skcf._utils.parallel import Workers


class BaselineModel(Model):
    """The mean and biases are in *stars*: ratings rescaled so that their range is 1 to 5."""

    mean: float
    user_biases: np.ndarray
    item_biases: np.ndarray

    def __post_init__(self) -> None:
        require_array("user biases", self.user_biases, np.float64, len(self.ratings.users))
        require_array("item biases", self.item_biases, np.float64, len(self.ratings.items))

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        stars = Biases(self.mean, self.user_biases, self.item_biases).predict(users, items)
        return self.ratings.stars.to_ratings(stars)


@with_shared_docs
class BaselineCF(WeightedEstimator[BaselineModel]):
    """Predict the global mean plus a shrunk bias for the user and one for the item.

    This is the score to beat, and on very sparse data it is hard to beat.

    Parameters
    ----------
    user_shrinkage : float, default=3
        A user's bias is the sum of their residuals over their count plus this.
    item_shrinkage : float, default=3
        An item's bias is the sum of its residuals over its count plus this.
    {rating_range}
    {columns}
    {execution}

    Examples
    --------
    >>> from skcf import BaselineCF
    >>> model = BaselineCF().fit([("u1", "tea"), ("u1", "jam"), ("u2", "tea")], [5, 2, 4])
    >>> model.predict([("u2", "jam")]).round(1)
    array([3.3])
    """

    def __init__(
        self,
        *,
        user_shrinkage: float = 3,
        item_shrinkage: float = 3,
        rating_range: tuple[float, float] | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.user_shrinkage = user_shrinkage
        self.item_shrinkage = item_shrinkage
        self.rating_range = rating_range
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def user_bias_(self) -> np.ndarray:
        """One bias for each of `users_`, in rating units."""
        model = self._state.model
        return model.user_biases * model.ratings.stars.unit

    @property
    def item_bias_(self) -> np.ndarray:
        """One bias for each of `items_`, in rating units."""
        model = self._state.model
        return model.item_biases * model.ratings.stars.unit

    @property
    def intercept_(self) -> float:
        """The global mean. Add both biases to it for an unclipped prediction."""
        model = self._state.model
        return model.ratings.stars.to_ratings(model.mean)

    def _learn(self, data: TrainingSet, workers: Workers) -> BaselineModel:
        user_shrinkage = check_number("user_shrinkage", self.user_shrinkage)
        item_shrinkage = check_number("item_shrinkage", self.item_shrinkage)
        biases = data.ratings.fit_biases(user_shrinkage, item_shrinkage)
        return BaselineModel(data.ratings, *biases)

    def _solve_visitor(self, model: BaselineModel, visitor: Visitor) -> Answerer:
        """A function that answers for a user who brings ratings but is not stored in the model."""
        biases = Biases(model.mean, model.user_biases, model.item_biases)
        bias = visitor.bias(biases, check_number("user_shrinkage", self.user_shrinkage))

        def answer(queries: Queries, detail: Detail) -> Answers:
            stars = biases.predict(queries.users, queries.items) + bias  # An unknown user adds 0.
            return Answers(model.ratings.clip(model.ratings.stars.to_ratings(stars)))

        return answer
