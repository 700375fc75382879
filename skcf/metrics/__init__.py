"""Judge top-N lists from any library: as a report beside simple baselines, or as `scoring=`."""

from skcf.metrics._report import evaluate_lists
from skcf.metrics._scorer import ranking_scorer

__all__ = ["evaluate_lists", "ranking_scorer"]
