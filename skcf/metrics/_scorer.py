"""One score of a model's lists, as `scoring=` in a search."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from skcf._base.cold_start import SIZEABLE_BATCH, ColdStartWarning
from skcf._input.target import read_target, read_weights
from skcf._utils.checks import check_count, check_option
from skcf.metrics._models import ListModel, ModelUnderTest
from skcf.metrics._scores import METRICS, list_scores
from skcf.metrics._truth import Options, Truth, read_truth


def ranking_scorer(
    metric: str = "ndcg", k: int = 10, threshold: float | None = None, **options: Any
) -> Callable[..., float]:
    """Make a scorer of a `Recommender`'s lists against held-out events or ratings.

    It gives the figure that `evaluate_lists` reports for all users: the mean over those with a
    relevant test item, or NaN if there are none. A user with no list scores 0.

    Parameters
    ----------
    metric : {"ndcg", "precision", "recall", "map", "mrr", "hit_rate"}, default="ndcg"
        Relevance is yes or no. Precision divides the hits by `k`, recall by the user's relevant
        items, and average precision by the smaller of the two. "mrr" is one over the rank of the
        first hit, and "hit_rate" is whether there is any.
    k : int, default=10
        The length of the lists.
    threshold : float, optional
        The lowest rating that counts as a like, as in `evaluate_lists`.
    **options
        Those of `Recommender.recommend`, as in `evaluate_lists`.

    Returns
    -------
    callable
        `scorer(model, X, y=None)`, from 0 to 1, where higher is better. The model is a
        `Recommender`, or a Pipeline or search that ends in one.

    Examples
    --------
    >>> from skcf import BaselineCF, Recommender
    >>> from skcf.metrics import ranking_scorer
    >>> model = Recommender(BaselineCF()).fit([(1, "a"), (1, "b"), (2, "a")], [2, 5, 2])
    >>> ranking_scorer("recall", k=1)(model, [(2, "b")], [5])
    1.0
    """
    check_option("metric", metric, METRICS)
    return _RankingScorer(metric, check_count("k", k), Options.read(threshold, options))


@dataclass(frozen=True, eq=False)
class _RankingScorer:
    metric: str
    k: int
    options: Options

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        tested = ModelUnderTest.of(estimator, X)
        model, test = tested.model, tested.test
        weights = read_weights(sample_weight, len(test.users.codes))
        ratings = None if y is None else read_target(y, len(test.users.codes))
        if weights is not None:  # Rows of weight 0 are left out. Other weights play no part.
            rows = np.flatnonzero(weights)
            test = test.select(rows)
            ratings = None if ratings is None else ratings[rows]

        truth = read_truth(
            model.training(), test, ratings, model.mean_rating, self.options, model.uses_times
        )
        if len(truth.users) == 0:
            return np.nan
        _warn_if_mostly_new(model, truth)
        lists = tested.top(truth, self.k, self.options.steering)
        return float(list_scores(lists, truth.relevant, self.k)[self.metric].mean())

    def get_metadata_routing(self) -> MetadataRequest:
        """With metadata routing on, it asks for any `sample_weight`."""
        request = MetadataRequest(owner="ranking_scorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """What scikit-learn asks of each scorer in a dict, with metadata routing off."""
        return True


def _warn_if_mostly_new(model: ListModel, truth: Truth) -> None:
    """Warn if most judged users have neither events nor features, unless the test is tiny."""
    share = model.is_stranger(truth.users).mean()
    if len(truth.relevant.columns) >= SIZEABLE_BATCH and share > 0.5:
        warnings.warn(
            f"{share:.0%} of the users in this score are new to the model, so they get "
            "only a chart. The usual causes are an unshuffled cv on sorted data (use "
            "skcf.model_selection.PerUserKFold) and a test period with new users, whom "
            "skcf.metrics.evaluate_lists reports apart.",
            ColdStartWarning,
            stacklevel=3,
        )
