"""Judge lists against held-out events."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skcf._base.cold_start import SIZEABLE_BATCH, ColdStartWarning
from skcf._base.model import Fitted
from skcf._data.ratings import Ratings
from skcf._data.sparse import pair_keys, row_codes
from skcf._features.table import Features
from skcf._input.ids import look_up
from skcf._input.table import Table
from skcf._input.target import read_target, read_weights
from skcf._recommend.interest import Choice, is_liked
from skcf._recommend.ranking import Audience, Lists, RankingModel

METRICS = "ndcg", "precision", "recall", "map", "mrr", "hit_rate"


class Truth(NamedTuple):
    """The users who are judged, and the items that are relevant to each."""

    audience: Audience
    n_relevant: np.ndarray
    cells: np.ndarray  # keys of (row, item), for the items that the model knows

    def scores(self, lists: Lists, k: int) -> dict[str, np.ndarray]:
        """Each metric, for each user."""
        is_hit = np.isin(pair_keys(lists.rows, lists.items), self.cells) & (lists.ranks <= k)
        rows, ranks = lists.rows[is_hit], lists.ranks[is_hit]

        def total(gains: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(rows, gains, len(self.n_relevant))

        most_hits = np.minimum(self.n_relevant, k)
        ideal = np.cumsum(1 / np.log2(np.arange(most_hits.max(initial=0)) + 2))
        hits_so_far = np.arange(1, len(rows) + 1) - np.searchsorted(rows, rows)
        return {
            "ndcg": total(1 / np.log2(ranks + 1)) / ideal[most_hits - 1],
            "precision": total() / k,
            "recall": total() / self.n_relevant,
            "map": total(hits_so_far / ranks) / most_hits,
            "mrr": total((hits_so_far == 1) / ranks).astype(np.float64),
            "hit_rate": (total() > 0).astype(np.float64),
        }


def read_truth(
    recommender: Any,
    state: Fitted[RankingModel],
    X: Any,
    y: Any,
    threshold: float | None,
    sample_weight: Any = None,
) -> Truth:
    """Test pairs that were in training are left out, as no list can hold them."""
    table, model, known = Table(X), state.model, state.model.ratings
    users, items = state.layout.ids(table, recommender)
    users.check_type(known.users)
    items.check_type(known.items)
    if y is None and threshold is not None:
        raise ValueError("threshold needs the test ratings, as y.")
    values = np.ones(table.n_rows) if y is None else read_target(y, table.n_rows)
    trends = model.interest.signals.trends
    times = None if trends is None else state.layout.seconds(table, known.times)
    if (weights := read_weights(sample_weight, table.n_rows)) is not None:
        rows = np.flatnonzero(weights)
        users, items, values = users.select(rows), items.select(rows), values[rows]
        times = None if times is None else times[rows]

    test = Ratings.build(users, items, values, times=times)
    is_relevant = np.ones(len(test), bool)
    if y is not None and (threshold is not None or not known.are_all_equal):
        is_relevant = is_liked(test.values, threshold, known)
    if not is_relevant.any():
        raise ValueError("No test rating counts as a like. Lower the threshold.")
    codes, rows = look_up(known.users, test.users), row_codes(test.starts)
    item_codes = model.item_codes(test.item_ids())
    trained = pair_keys(row_codes(known.starts), known.item_codes)
    pairs = pair_keys(codes[rows], item_codes)
    is_relevant &= trained[np.searchsorted(trained[:-1], pairs)] != pairs
    if not is_relevant.any():
        message = (
            "Every relevant test pair was in the training data, and lists leave such pairs out, "
            "so the score is NaN. Score on rows that were held out."
        )
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)

    moments = None if trends is None else np.full(len(codes), trends.times[-1])
    if times is not None:
        moments = np.full(len(codes), np.inf)
        np.minimum.at(moments, users.codes, times)
    judged, rows, counts = np.unique(rows[is_relevant], return_inverse=True, return_counts=True)
    cells = pair_keys(rows, item_codes[is_relevant])
    return Truth(Audience(test.users, codes, moments).of(judged), counts, cells[cells >= 0])


def mean_score(
    recommender: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    metric: str,
    k: int,
    threshold: float | None,
) -> float:
    state = recommender._state_for(X)
    truth = read_truth(recommender, state, X, y, threshold, sample_weight)
    if len(truth.n_relevant) == 0:
        return np.nan
    _warn_if_mostly_new(truth, state.model.features[0])
    lists = state.model.top_items(truth.audience, Choice(), k, recommender._workers())
    return float(truth.scores(lists, k)[metric].mean())


def _warn_if_mostly_new(truth: Truth, users: Features | None) -> None:
    is_new = truth.audience.codes < 0
    if users is not None:
        is_new &= users.rows_of(truth.audience.ids, "user") < 0
    if truth.n_relevant.sum() >= SIZEABLE_BATCH and is_new.mean() > 0.5:
        warnings.warn(
            f"{is_new.mean():.0%} of the users in this score are new to the model, so they get "
            "only a chart. The usual causes are an unshuffled cv on sorted data (use "
            "skcf.model_selection.PerUserKFold) and a test period with new users, whom "
            "skcf.metrics.evaluate_lists reports apart.",
            ColdStartWarning,
            stacklevel=4,
        )
