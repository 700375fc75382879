"""From each user's lists to the tables that `evaluate_lists` returns."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from skcf._data.sparse import count_codes, lengths
from skcf._input.ids import look_up
from skcf.metrics._log import Training
from skcf.metrics._scores import list_scores
from skcf.metrics._truth import Truth

Figures = dict[str, np.ndarray]  # by name, a number for each judged user


class Results(NamedTuple):
    """Several kinds of list for the same users, to be scored at several lengths."""

    lists: dict[Hashable, np.ndarray]  # by name, a row of item codes for each judged user
    ks: list[int]
    truth: Truth
    training: Training

    def by_user(self) -> pd.DataFrame:
        """A row for each length, kind of list and user."""
        users = self.truth.users
        facts = {"known": self.truth.codes >= 0, "n_relevant": lengths(self.truth.relevant)}
        tables = [
            pd.DataFrame({"user": users, "k": k, "lists": [name] * len(users)} | facts | figures)
            for (k, name), figures in self._figures().items()
        ]
        return pd.concat(tables, ignore_index=True)

    def means(self) -> pd.DataFrame:
        """A row for each group of users, length and kind of list."""
        figures = self._figures()
        is_known = self.truth.codes >= 0
        groups = {"all": self._rows(slice(None), figures)}
        for name, is_member in ("known", is_known), ("new", ~is_known):
            if is_member.any():
                groups[name] = groups["all"] if is_member.all() else self._rows(is_member, figures)
        rows = [row for group in groups.values() for row in group]
        return pd.DataFrame(rows, _index(users=list(groups), k=self.ks, lists=list(self.lists)))

    def _rows(
        self, members: np.ndarray | slice, all_figures: dict[tuple[int, Hashable], Figures]
    ) -> list[dict[str, float]]:
        """The report's rows for one group of users."""
        first_name = next(iter(self.lists))
        catalogue = look_up(self.truth.items, self.training.catalogue)
        rows = []
        for (k, name), figures in all_figures.items():
            estimates = {metric: _estimate(values[members]) for metric, values in figures.items()}
            counts = self._item_counts(self.lists[name][members, :k])
            differences = (figures["ndcg"] - all_figures[k, first_name]["ndcg"])[members]
            row: dict[str, float] = {"n_users": len(differences)}
            row |= {metric: mean for metric, (mean, _) in estimates.items()}
            row["coverage"] = np.mean(counts[catalogue] > 0)
            row |= {f"{metric}_se": error for metric, (_, error) in estimates.items()}
            row["ndcg_diff"], row["ndcg_diff_se"] = _estimate(differences)
            rows.append(row)
        return rows

    def _figures(self) -> dict[tuple[int, Hashable], Figures]:
        """The six scores and the novelty, for each length and kind of list."""
        timeline = self.truth.timeline
        n_users = len(self.training.log.users.vocabulary)
        users_of_item = self._item_counts(timeline.items[timeline.is_first])
        novelties = -np.log2(np.maximum(users_of_item, 1) / n_users)
        novelties[self.truth.empty_place] = 0
        found = {}
        for k in self.ks:
            for name, lists in self.lists.items():
                found[k, name] = list_scores(lists, self.truth.relevant, k)
                found[k, name]["novelty"] = self._mean_of_listed(novelties, lists[:, :k])
        return found

    def _mean_of_listed(self, by_item: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """The mean of a number over the items in each list, or NaN. Padding's number must be 0."""
        # einsum adds up short rows several times faster than sum does.
        sizes = np.einsum("up->u", lists != self.truth.empty_place, dtype=np.int32)
        return np.einsum("up->u", by_item[lists]) / np.where(sizes > 0, sizes, np.nan)

    def _item_counts(self, codes: np.ndarray) -> np.ndarray:
        """How often each item's code occurs, then `outside_item` and `empty_place`."""
        return count_codes(codes.ravel(), self.truth.empty_place + 1)


def _estimate(values: np.ndarray) -> tuple[float, float]:
    """The mean of the values that are not NaN, and its standard error."""
    values = values[~np.isnan(values)]
    mean = values.mean() if len(values) else np.nan
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return mean, error


def _index(**levels: list) -> pd.MultiIndex:
    """Every combination of the labels. Unlike `from_product`, it keeps each level's order."""
    codes = np.indices([len(level) for level in levels.values()]).reshape(len(levels), -1)
    labels = [pd.Index(level, tupleize_cols=False) for level in levels.values()]
    return pd.MultiIndex(labels, list(codes), names=list(levels))
