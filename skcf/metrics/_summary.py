"""From each user's lists to the tables that `evaluate_lists` returns."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from skcf._data.sparse import count_codes, lengths
from skcf._input.ids import look_up
from skcf.metrics._held_out import HeldOut, Training
from skcf.metrics._lists import empty_place
from skcf.metrics._scores import list_scores

Figures = dict[str, np.ndarray]  # by name, a number for each judged user


class Results(NamedTuple):
    """Several kinds of list for the same users, to be scored at several lengths."""

    lists: dict[Hashable, np.ndarray]  # by name, a row of item codes for each judged user
    ks: list[int]
    held_out: HeldOut
    training: Training

    def by_user(self) -> pd.DataFrame:
        """A row for each length, kind of list and user."""
        users = self.held_out.users
        facts = {"known": self._are_known(), "n_relevant": lengths(self.held_out.relevant)}
        tables = [
            pd.DataFrame({"user": users, "k": k, "lists": [name] * len(users)} | facts | figures)
            for (k, name), figures in self._figures().items()
        ]
        return pd.concat(tables, ignore_index=True)

    def means(self) -> pd.DataFrame:
        """A row for each group of users, length and kind of list."""
        is_known = self._are_known()
        groups = {"all": np.ones(len(is_known), bool), "known": is_known, "new": ~is_known}
        groups = {name: is_in for name, is_in in groups.items() if is_in.any() or name == "all"}
        all_figures = self._figures()
        rows = self._rows(groups["all"], all_figures)
        for is_member in list(groups.values())[1:]:
            # Often everyone is known, and the first rows hold again.
            rows += (
                rows[: len(all_figures)] if is_member.all() else self._rows(is_member, all_figures)
            )
        return pd.DataFrame(rows, _index(users=list(groups), k=self.ks, lists=list(self.lists)))

    def _rows(
        self, is_member: np.ndarray, all_figures: dict[tuple[int, Hashable], Figures]
    ) -> list[dict[str, float]]:
        """The report's rows for one group of users."""
        members = slice(None) if is_member.all() else np.flatnonzero(is_member)
        first_name = next(iter(self.lists))
        catalogue = look_up(self.held_out.items, self.training.catalogue)
        rows = []
        for (k, name), figures in all_figures.items():
            estimates = {metric: _estimate(values[members]) for metric, values in figures.items()}
            counts = self._item_counts(self.lists[name][members, :k])
            gains = figures["ndcg"] - all_figures[k, first_name]["ndcg"]
            row = {"n_users": is_member.sum()}
            row |= {metric: mean for metric, (mean, _) in estimates.items()}
            row["coverage"] = np.mean(counts[catalogue] > 0)
            row |= {f"{metric}_se": error for metric, (_, error) in estimates.items()}
            row["ndcg_diff"], row["ndcg_diff_se"] = _estimate(gains[members])
            rows.append(row)
        return rows

    def _are_known(self) -> np.ndarray:
        return lengths(self.held_out.seen) > 0

    def _figures(self) -> dict[tuple[int, Hashable], Figures]:
        """The six scores and the novelty, for each length and kind of list."""
        histories, n_users = self.held_out.histories, len(self.training.log.users.vocabulary)
        users_of_item = self._item_counts(histories.items[histories.is_first])
        surprises = -np.log2(np.maximum(users_of_item, 1) / n_users)
        surprises[empty_place(self.held_out)] = 0
        found = {}
        for k in self.ks:
            for name, lists in self.lists.items():
                found[k, name] = list_scores(lists, self.held_out.relevant, k)
                found[k, name]["novelty"] = self._mean_of_listed(surprises, lists[:, :k])
        return found

    def _mean_of_listed(self, by_item: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """The mean of a number over the items in each list, or NaN for an empty one."""
        # einsum adds up short rows several times faster than sum does.
        sizes = np.einsum("up->u", lists != empty_place(self.held_out), dtype=np.int32)
        return np.einsum("up->u", by_item[lists]) / np.where(sizes > 0, sizes, np.nan)

    def _item_counts(self, codes: np.ndarray) -> np.ndarray:
        return count_codes(codes.ravel(), empty_place(self.held_out) + 1)


def _estimate(values: np.ndarray) -> tuple[float, float]:
    """The mean of those that are not NaN, and its standard error."""
    values = values[~np.isnan(values)]
    mean = values.mean() if len(values) else np.nan
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return mean, error


def _index(**levels: list) -> pd.MultiIndex:
    """Every combination, in the order given. `from_product` would sort the levels apart from it."""
    codes = np.indices([len(level) for level in levels.values()]).reshape(len(levels), -1)
    labels = [pd.Index(level, tupleize_cols=False) for level in levels.values()]
    return pd.MultiIndex(labels, list(codes), names=list(levels))
