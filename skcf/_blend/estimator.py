"""The blend of several estimators."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import Bunch
from sklearn.utils.metaestimators import available_if

from skcf._base.incremental import IncrementalEstimator
from skcf._base.settings import is_estimator
from skcf._base.side_features import SideFeatureEstimator
from skcf._blend.combiner import average_of, learn_combiner
from skcf._blend.fitting import MemberFitter
from skcf._blend.folds import make_folds
from skcf._blend.model import BlendModel
from skcf._blend.process import bayesian_member
from skcf._compose.nesting import check_regressor, given_column, inner_copy, inner_splitter
from skcf._data.training import TrainingSet, Update
from skcf._data.visitor import Answerer, Visitor
from skcf._factorization.bayesian.estimator import BayesianFactorization
from skcf._factorization.uv import UVFactorization
from skcf._input.columns import Column
from skcf._neighbors.estimators import SlopeOneCF
from skcf._utils.checks import check_count, check_flag, check_number, draw_seed
from skcf._utils.docs import with_shared_docs
from skcf._utils.memory import as_memory
from skcf._utils.parallel import Workers


def _members_can_update(blend: "BlendedCF") -> bool:
    """For `available_if`, which gives this error as the cause of its own."""
    for name, member in blend._named_members().items():
        if not hasattr(member, "partial_fit"):
            raise AttributeError(f"The member {name!r} has no partial_fit.")
    return True


@with_shared_docs
class BlendedCF(SideFeatureEstimator[BlendModel], IncrementalEstimator[BlendModel]):
    """Combine several estimators, with weights learnt on ratings that they did not see.

    This is the most accurate estimator, and it needs no tuning. The members' predictions are
    combined by least squares, and small boosted trees correct the result where that helps.

    Parameters
    ----------
    estimators : list of (str, regressor), optional
        The members. Each is given a table of just the user and item columns. By default,
        "neighborhood" (`SlopeOneCF`), "uv" (`UVFactorization`) and "bayes"
        (`BayesianFactorization`). Either way, set a member's parameter as in `uv__alpha`, and
        leave a member out as in `bayes="drop"`. The blend's `random_state`, `n_jobs`, `verbose`
        and `rating_range` reach members that leave theirs unset.
    cv : int or splitter, default=5
        How ratings are held out. Rows are shuffled first, except for `TimeSeriesSplit`, which gets
        them in order of `time_col`, or else as given. Folds stop once 100,000 ratings have been
        held out, so large data costs two fits, and very large data one. With under 200 ratings, the
        members are simply averaged.
    boost : bool, default=True
        Try a boosted correction. It is kept only if it clearly helps on rows set aside.
    gaussian_process : bool, default=True
        If a member is a `BayesianFactorization`, add a correction from each user's residuals on
        the items whose factors are nearest. Its weight is learnt like the others.
    memory : str, path or joblib.Memory, optional
        A folder that keeps the members' fits, so that a search refits only the members that a
        candidate changes. It holds the ratings too. A `random_state` of None then means 0.
    time_col : str or int, optional
        A column of dates or Unix times. It helps to fill gaps among a user's known
        ratings. A pair dated after the user's last rating, or with no time column, is
        predicted as without it.
    {features}
    {random_state}
    {rating_range}
    {columns}
    {execution}

    Examples
    --------
    >>> from skcf import BlendedCF
    >>> from skcf.datasets import make_ratings
    >>> X, y = make_ratings(random_state=0)
    >>> blend = BlendedCF(random_state=0).set_params(bayes__max_iter=50).fit(X, y)
    >>> list(blend.weights_.index[-3:])
    ['uv', 'bayes', 'intercept']
    >>> blend.predict_interval([(3, 14)], coverage=0.9).shape
    (1, 2)
    """

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]] | None = None,
        *,
        cv: Any = 5,
        boost: bool = True,
        gaussian_process: bool = True,
        memory: Any = None,
        time_col: Column | None = None,
        item_features: Any = None,
        user_features: Any = None,
        random_state: int | np.random.RandomState | None = None,
        rating_range: tuple[float, float] | None = None,
        user_col: Column | None = None,
        item_col: Column | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.boost = boost
        self.gaussian_process = gaussian_process
        self.memory = memory
        self.time_col = time_col
        self.item_features = item_features
        self.user_features = user_features
        self.random_state = random_state
        self.rating_range = rating_range
        self.user_col = user_col
        self.item_col = item_col
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def weights_(self) -> pd.Series:
        """The weight of any `gaussian_process`, each member or `member__component`, and
        the `intercept`."""
        return self._state.model.combiner.weights()

    @property
    def named_estimators_(self) -> Bunch:
        """Copies of the fitted members, by name. Changing one does not change the blend."""
        state, workers = self._state, self._workers()
        return Bunch(**{name: m.as_estimator(state, workers) for name, m in state.model.members})

    @property
    def boosted_(self) -> bool:
        """Whether a boosted correction helped, and is in use."""
        combiner = self._state.model.combiner
        return combiner.trees is not None or combiner.time_trees is not None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters; with `deep`, also each member and its parameters."""
        params = super().get_params(deep=False)
        if not deep:
            return params
        for name, member in self._named_members(with_dropped=True).items():
            params[name] = member
            if is_estimator(member):
                params.update({f"{name}__{k}": v for k, v in member.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, members (`uv=...`) or members' parameters (`uv__alpha=...`)."""
        if "estimators" in params:
            self.estimators = params.pop("estimators")
        members = self._named_members(with_dropped=True)
        if any(key.partition("__")[0] in members for key in params):
            # This also spells the default members out, so that they survive `clone`.
            self.estimators = [(name, params.pop(name, old)) for name, old in members.items()]
        return super().set_params(**params)

    @available_if(_members_can_update)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add or change ratings in the members, and keep the members' `weights_`.

        Once the ratings have more than doubled since the last full fit, or a tenth of them have
        been replaced, it makes another. `sample_weight` is in the unit of that given to `fit`, and
        is the typical one by default.
        """
        return super().partial_fit(X, y, sample_weight)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Give a range that holds the actual rating with the chosen probability.

        Widths are calibrated on the held-out ratings, and are smaller for consistent users.

        Parameters
        ----------
        X : table, array or list of shape (n_pairs, n_columns)
            The (user, item) pairs.
        coverage : float, default=0.9
            The share of ratings that should fall inside, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_pairs, 2)
            The lower and upper ends, inside the rating range.
        """
        if not 0 < check_number("coverage", coverage) < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
        state = self._state
        quantiles = state.model.combiner.error_quantiles
        # The half-width in spreads, from quantiles of |error| / spread at evenly spaced levels.
        reach = np.interp(coverage, np.linspace(0, 1, len(quantiles)), quantiles)
        answers = self._ask(state, X, "spread")
        assert answers.spread is not None
        ends = answers.mean[:, None] + np.outer(answers.spread, [-reach, reach])
        return state.model.ratings.clip(ends)

    def _named_members(self, with_dropped: bool = False) -> dict[str, Any]:
        """The members by name. A malformed `estimators` has none, as only `fit` may complain."""
        if self.estimators is None:
            return {
                "neighborhood": SlopeOneCF(),
                "uv": UVFactorization(),
                "bayes": BayesianFactorization(),
            }
        is_listed = isinstance(self.estimators, list | tuple) and all(
            isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
            for pair in self.estimators
        )
        members = dict(self.estimators) if is_listed else {}
        return {
            name: member for name, member in members.items() if with_dropped or member != "drop"
        }

    def _checked_members(self) -> dict[str, Any]:
        members = self._named_members()
        n_names = len(self._named_members(with_dropped=True))
        if not members or (self.estimators is not None and n_names != len(self.estimators)):
            raise ValueError(
                "estimators must be None or a list of (name, regressor) pairs with distinct names, "
                f"got {self.estimators!r}."
            )
        for name, member in members.items():
            if "__" in name or name == "intercept" or name in self.get_params(deep=False):
                raise ValueError(f"The name {name!r} in estimators is reserved or contains '__'.")
            check_regressor(f"{name!r} in estimators", member)
            if given_column(member, "time_col") is not None:
                raise ValueError(
                    f"{name!r} in estimators has a time_col, but members are given only the ids. "
                    "Set time_col on this blend instead."
                )
        return members

    def _checked_cv(self) -> Any:
        if isinstance(self.cv, PredefinedSplit):
            raise ValueError("cv cannot name rows, as the blend merges and shuffles them first.")
        if hasattr(self.cv, "get_n_splits"):
            if hasattr(self.cv, "time_col") and self.time_col is None:
                raise ValueError("cv splits by time, so the blend needs its own time_col.")
            return inner_splitter(self.cv)
        return check_count("cv, unless a splitter,", self.cv, least=2)

    def _learn(self, data: TrainingSet, workers: Workers) -> BlendModel:
        cv = self._checked_cv()
        boost = check_flag("boost", self.boost)
        has_process = check_flag("gaussian_process", self.gaussian_process)
        memory = None if self.memory is None else as_memory(self.memory)
        random_state = self.random_state
        if memory is not None and random_state is None:  # A new seed would never find a kept fit.
            random_state = 0
        seed = draw_seed(random_state)
        random = np.random.default_rng(seed)
        settings = {
            "random_state": random_state if isinstance(random_state, Integral) else seed,
            "rating_range": self.rating_range,
        }
        estimators = {
            name: inner_copy(estimator, data.layout, **settings)
            for name, estimator in self._checked_members().items()
        }

        folds = make_folds(data, cv, random)
        process_member = bayesian_member(estimators) if has_process and folds else None
        fitter = MemberFitter(data, estimators, process_member, memory, workers)
        if folds:
            held_out, as_if_new, finished = fitter.hold_out(folds)
            with_features = fitter.members_with_features()
            combiner = learn_combiner(
                data.ratings, held_out, as_if_new, with_features, boost, random, workers
            )
        else:
            finished = {}
            combiner = average_of(tuple(estimators), data.ratings.stars)
        members, process = fitter.fit_all(finished)
        return BlendModel(data.ratings, tuple(members.items()), combiner, process)

    def _fold_in(self, model: BlendModel, update: Update, workers: Workers) -> BlendModel:
        return model.updated(update, workers)

    def _solve_visitor(self, model: BlendModel, visitor: Visitor) -> Answerer:
        return model.for_visitor(visitor)
