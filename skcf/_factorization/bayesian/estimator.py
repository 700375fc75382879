"""Bayesian matrix factorization."""

from functools import cache, partial
from typing import Any

import numpy as np

from skcf._base.side_features import SideFeatureEstimator
from skcf._base.similar import FactorEstimator
from skcf._data.ratings import Ratings
from skcf._data.training import TrainingSet, Update
from skcf._data.visitor import Answerer, Visitor
from skcf._factorization.bayesian.fold_in import fold_in
from skcf._factorization.bayesian.gibbs import sample_posterior
from skcf._factorization.bayesian.noise import guard_noise
from skcf._factorization.bayesian.posterior import Posterior
from skcf._factorization.bayesian.side_features import prior_columns, with_feature_regressions
from skcf._factorization.bayesian.visitor import answer_for
from skcf._factorization.factors import MOST_FACTORS
from skcf._features.feature_map import Described
from skcf._input.columns import Column
from skcf._input.names import ITEM, ROLES, USER
from skcf._utils.checks import check_count, draw_seed, is_auto
from skcf._utils.docs import with_shared_docs
from skcf._utils.parallel import Workers

_PILOT_SWEEPS = 30  # of a short first fit, which need only be roughly right
_GUARDED_SWEEPS = 100  # On skewed ratings, a longer chain drifts towards the outliers.


@with_shared_docs
class BayesianFactorization(SideFeatureEstimator[Posterior], FactorEstimator[Posterior]):
    """Matrix factorization by Gibbs sampling, with nothing to tune.

    Each standardized rating is modelled as::

        Normal(bias_u + bias_i + p_u·q_i,  1 / (τ·τ_u·τ_i))

    so every user and item has a noise level of their own. The prior of a user's factors is
    learnt from which items they rated, and an item's from who rated it.

    Parameters
    ----------
    n_factors : int or "auto", default="auto"
        The length of each vector. "auto" grows with the data, from 14 to 62. With the two
        biases, those sizes fill the processor's vectors.
    max_iter : int or "auto", default="auto"
        The number of sweeps. "auto" is 300 up to two million ratings, and falls to 90 on larger
        data; on very skewed ratings it is at most 100. The first tenth are discarded.
        The model's size does not grow with it.
    {features}
    {random_state}
    {rating_range}
    {columns}
    {execution}

    Examples
    --------
    >>> from skcf import BayesianFactorization
    >>> from skcf.datasets import make_ratings
    >>> X, y = make_ratings(random_state=0)
    >>> model = BayesianFactorization(random_state=0).fit(X, y)
    >>> rating, deviation = model.predict([(3, 14)], return_std=True)
    """

    def __init__(
        self,
        *,
        n_factors: int | str = "auto",
        max_iter: int | str = "auto",
        item_features: Any = None,
        user_features: Any = None,
        random_state: int | np.random.RandomState | None = None,
        rating_range: tuple[float, float] | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_factors = n_factors
        self.max_iter = max_iter
        self.item_features = item_features
        self.user_features = user_features
        self.random_state = random_state
        self.rating_range = rating_range
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def n_factors_(self) -> int:
        """The number of factors that was used."""
        return self._state.model.n_factors

    @property
    def n_iter_(self) -> int:
        """The number of sweeps that `fit` ran."""
        return self._state.model.n_iter

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict ratings. An unknown user or item gets an estimate from what is known.

        Parameters
        ----------
        X : table, array or list of shape (n_pairs, n_columns)
            The (user, item) pairs.
        return_std : bool, default=False
            Also return how far the actual rating may be from the prediction.

        Returns
        -------
        ratings : ndarray of shape (n_pairs,)
            Ratings inside the rating range.
        deviations : ndarray of shape (n_pairs,)
            Only with `return_std`: the noise and the model's own uncertainty together.
        """
        answers = self._ask(self._state, X, "spread" if return_std else "mean")
        return (answers.mean, answers.spread) if return_std else answers.mean

    def _item_vectors(self, model: Posterior) -> np.ndarray:
        factors = model.item_factors(slice(None))
        return factors - factors.mean(axis=0)  # The prior's mean is not 0.

    def _learn(self, data: TrainingSet, workers: Workers) -> Posterior:
        ratings = data.ratings
        if is_auto(self.n_factors):
            n_factors = _auto_factors(ratings)
        else:
            n_factors = check_count('n_factors, unless "auto",', self.n_factors, most=MOST_FACTORS)
        if is_auto(self.max_iter):
            n_sweeps = auto_sweeps(ratings)
        else:
            n_sweeps = check_count('max_iter, unless "auto",', self.max_iter)
        seed = draw_seed(self.random_state)
        sample = partial(sample_posterior, n_factors=n_factors, seed=seed, workers=workers)
        pilot = partial(sample, n_sweeps=min(n_sweeps, _PILOT_SWEEPS))
        # Skewed or heavy-tailed ratings need limits on the noise, or the factors fit the outliers.
        guards = guard_noise(ratings, pilot)
        if guards.are_active and is_auto(self.max_iter):
            n_sweeps = min(n_sweeps, _GUARDED_SWEEPS)

        described = [
            Described.among(ratings.vocabularies[side], data.features[side], ROLES[side])
            for side in (USER, ITEM)
        ]
        short_fit = cache(partial(pilot, ratings, guards))  # It sums up features that are many.
        columns = [prior_columns(ratings, s, described[s], short_fit) for s in (USER, ITEM)]
        model = sample(ratings, guards, n_sweeps=n_sweeps, columns=columns)
        return with_feature_regressions(model, described) if any(described) else model

    def _fold_in(self, model: Posterior, update: Update, workers: Workers) -> Posterior:
        return fold_in(model, update, workers)

    def _solve_visitor(self, model: Posterior, visitor: Visitor) -> Answerer:
        return answer_for(model, visitor)


def _auto_factors(ratings: Ratings) -> int:
    """More factors pay only with more ratings, in all and for each row.

    The thresholds were chosen on validation rows. With the two biases, the sizes fill SIMD vectors.
    """
    per_row = len(ratings) / sum(ratings.shape)
    if len(ratings) >= 400_000 and per_row >= 20:
        return 62
    if len(ratings) >= 20_000 and per_row >= 6:
        return 30
    return 14


def auto_sweeps(ratings: Ratings) -> int:
    """The gain from more sweeps falls as 1 / sweeps, and their cost grows with the ratings."""
    return int(np.clip(300 * (2e6 / len(ratings)) ** 0.5, 90, 300))
