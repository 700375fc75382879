"""Why a neighbourhood model predicts what it does."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from skcf._base.estimator import RatingEstimator
from skcf._base.similar import most_similar
from skcf._data.sparse import select_rows
from skcf._data.visitor import Answerer, Visitor
from skcf._input.ids import Ids, known_code
from skcf._neighbors.base import NeighborModel, Neighbors
from skcf._neighbors.plot import plot_local_matrix
from skcf._utils.checks import check_count
from skcf._utils.parallel import Workers

_PRINTED_ROWS = 8
_COLUMNS = ["source", "user", "item", "rating", "estimate", "share", "contribution"]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """One prediction, taken apart. All ratings are on the model's own scale.

    Its text and its plot name no other user unless asked. The tables hold every id.

    Attributes
    ----------
    user, item : int or str
        The query.
    predictor : str
        The predictor that was used.
    prediction : float
        What `predict` gives.
    local_matrix : DataFrame
        Ratings by the query user and the similar users (rows) of the query item and the similar
        items (columns), nearest first, with NaN where there is none.
    item_neighbors, user_neighbors : DataFrame
        Each neighbour's id (`item` or `user`), `weight`, and `rating` (by the query user, or of
        the query item), nearest first. An opposite, whose ratings are flipped, has a negative
        weight. For `PearsonCF` the weight is the shrunk correlation.
    contributions : DataFrame
        One row for each known `rating` used, by `user` of `item`, with the largest share first.
        `estimate` is what it suggests for the query, and `contribution` is that times its
        `share`. The contributions add up to the prediction. `source` is "item", "user" or
        "cell" for a neighbour, "baseline" for the share of plain biases, "means" for the
        fallback when `baseline_weight` is 0, and "clipping" for a step back into the rating range.
    rating_range : (float, float)
        The lowest and highest rating.
    """

    user: Any
    item: Any
    predictor: str
    prediction: float
    local_matrix: pd.DataFrame
    item_neighbors: pd.DataFrame
    user_neighbors: pd.DataFrame
    contributions: pd.DataFrame
    rating_range: tuple[float, float]

    def __repr__(self) -> str:
        return self.to_string()

    def to_string(self, *, show_users: bool = False) -> str:
        """Describe the prediction and its largest contributions.

        Parameters
        ----------
        show_users : bool, default=False
            Print the similar users' ids, in place of "neighbour 1", "neighbour 2" and so on.

        Returns
        -------
        str
        """
        shown, rest = self.contributions[:_PRINTED_ROWS], self.contributions[_PRINTED_ROWS:]
        shown = shown.assign(user=shown["user"].map(self._user_labels(show_users)))
        lines = [
            f"User {self.user!r}, item {self.item!r}: {self.prediction:.3f} ({self.predictor}; "
            f"{len(self.item_neighbors)} similar items, {len(self.user_neighbors)} similar users)",
            shown.astype({"user": "string", "item": "string"})
            .fillna({"user": "", "item": ""})
            .to_string(
                index=False,
                na_rep="",
                formatters={"rating": "{:g}".format, "share": "{:.1%}".format},
                float_format="{:.3f}".format,
            ),
        ]
        if len(rest):
            lines.append(f"... and {len(rest)} more, which add {rest['contribution'].sum():.3f}")
        return "\n".join(lines)

    def plot(
        self,
        ax: Any = None,
        *,
        n_users: int = 12,
        n_items: int = 12,
        titles: Any = None,
        show_users: bool = False,
    ) -> Any:
        """Draw the local matrix, with the neighbours' weights. This needs the `plot` extra.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        n_users, n_items : int, default=12
            How many of the nearest neighbours to show.
        titles : dict or Series, optional
            Labels to show in place of item ids.
        show_users : bool, default=False
            Label the similar users with their ids.

        Returns
        -------
        matplotlib Axes
        """
        corner = self.local_matrix.iloc[: n_users + 1, : n_items + 1]
        items = [item if titles is None else titles.get(item, item) for item in corner.columns]
        corner = corner.set_axis(items, axis=1).rename(index=self._user_labels(show_users))
        weights = self.user_neighbors["weight"], self.item_neighbors["weight"]
        return plot_local_matrix(corner, weights, self.prediction, self.rating_range, ax)

    def _user_labels(self, show_users: bool) -> dict[Any, str]:
        return {
            user: str(user) if show_users or place == 0 else f"neighbour {place}"
            for place, user in enumerate(self.local_matrix.index)
        }


AnyNeighborModel = TypeVar("AnyNeighborModel", bound=NeighborModel)


class ExplainedEstimator(RatingEstimator[AnyNeighborModel]):
    def explain(self, user: Any, item: Any) -> Explanation:
        """Show how one prediction comes about.

        Parameters
        ----------
        user, item : int or str
            Raw ids.

        Returns
        -------
        Explanation
            The local matrix, the neighbours, and contributions that add up to the prediction.
        """
        return explain(self._state.model, Ids.of([user], "user"), Ids.of([item], "item"))

    def similar_items(self, item: Any, n: int = 10) -> pd.DataFrame:
        """List the items that would weigh most as neighbours of this one.

        Parameters
        ----------
        item : int or str
            The raw id of a known item.
        n : int, default=10
            The most rows to return. Only items that agree with this one are listed.

        Returns
        -------
        DataFrame
            `item` and `similarity` (the weight W, or Pearson's shrunk correlation),
            most similar first.
        """
        model, n = self._state.model, check_count("n", n)
        codes, weights = model.item_weights(known_code(model.ratings.items, item, "item"))
        return most_similar(model.ratings.items, codes, weights, n)

    def _solve_visitor(self, model: AnyNeighborModel, visitor: Visitor) -> Answerer:
        return model.answer_for(visitor)


def explain(model: NeighborModel, user_id: Ids, item_id: Ids) -> Explanation:
    ratings, predictor = model.ratings, model.predictor
    query = user_id.codes_in(ratings.users), item_id.codes_in(ratings.items)
    (user,), (item,) = user_id.raw.tolist(), item_id.raw.tolist()
    items, users = model.neighbors(int(query[0][0]), int(query[1][0]))
    local = _local_matrix(model, np.append(query[0], users.code), np.append(query[1], items.code))
    user_ids = np.array([user, *ratings.users[users.code].tolist()], dtype=object)
    item_ids = np.array([item, *ratings.items[items.code].tolist()], dtype=object)

    def part(cells: list[Any], stars: np.ndarray, shares: Any) -> pd.DataFrame:
        estimates = ratings.stars.to_ratings(stars)
        values = [*cells, estimates, shares, estimates * shares]
        return pd.DataFrame(dict(zip(_COLUMNS, values, strict=True)), dtype=object)

    parts, found, rest = [], model.estimates(*query, Workers(1)), 0.0
    for name, (estimate, (total,)) in found.items():
        source, rows, columns, stars, weights = _terms(name, items, users, local, model)
        pull = model.baseline_share(total) if len(stars) else 1.0
        rest += pull / len(found)
        if not len(stars):
            fallback = estimate
        else:
            cells = [source, user_ids[rows], item_ids[columns], local[rows, columns]]
            parts.append(part(cells, stars, weights / weights.sum() * (1 - pull) / len(found)))
    if model.baseline_weight:
        parts.append(part(["baseline", None, None, np.nan], model.biases.predict(*query), rest))
    elif rest:
        parts.append(part(["means", None, None, np.nan], fallback, rest))
    table = pd.concat(parts).sort_values("share", ascending=False, kind="stable", ignore_index=True)
    prediction = float(ratings.clip(model.combine(found, *query))[0])
    if abs(clipped := prediction - table["contribution"].sum()) > 1e-6 * ratings.stars.unit:
        table.loc[len(table)] = ["clipping", None, None, np.nan, np.nan, np.nan, clipped]

    return Explanation(
        user,
        item,
        predictor,
        prediction,
        pd.DataFrame(local, pd.Index(user_ids, name="user"), pd.Index(item_ids, name="item")),
        _neighbor_table("item", ratings.items, items, local[0, 1:]),
        _neighbor_table("user", ratings.users, users, local[1:, 0]),
        table.astype(dict.fromkeys(_COLUMNS[3:], float)),
        (ratings.low, ratings.high),
    )


def _neighbor_table(
    role: str, ids: np.ndarray, found: Neighbors, ratings: np.ndarray
) -> pd.DataFrame:
    weights = found.weight * np.sign(found.gain)
    return pd.DataFrame({role: ids[found.code], "weight": weights, "rating": ratings})


def _local_matrix(model: NeighborModel, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    ratings = model.ratings
    rows = select_rows(ratings.by_user(ratings.values), np.maximum(users, 0))
    numbered = np.arange(1, len(rows.values) + 1), rows.columns, rows.starts  # 0 can be a rating.
    entries = sparse.csr_array(numbered, (len(users), len(ratings.items)))[:, items].toarray()
    entries[users < 0], entries[:, items < 0] = 0, 0
    return np.append(np.nan, rows.values)[entries]


def _terms(
    name: str, items: Neighbors, users: Neighbors, local: np.ndarray, model: NeighborModel
) -> tuple[str, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A predictor's terms: their source, places in the local matrix, stars and weights."""
    if name == "off_axis":
        v, j = np.nonzero(~np.isnan(local[1:, 1:]))
        source, rows, columns = "cell", v + 1, j + 1
        cells = model.ratings.stars.to_units(local[rows, columns])
        at_item = items.gain[j] * cells + items.shift[j] + items.slope[j]
        stars = users.gain[v] * at_item + users.shift[v] + users.slope[v]
        weights = np.sqrt(items.weight[j] * users.weight[v])
    else:
        source, side = ("user", users) if "user" in name else ("item", items)
        used = np.arange(len(side.code))[: 1 if name.startswith("one") else None]
        rows, columns = (used + 1, 0 * used) if source == "user" else (0 * used, used + 1)
        stars = (side.gain * side.rating + side.shift + side.slope * name.endswith("slope"))[used]
        weights = side.weight[used]
    return source, rows, columns, np.clip(stars, *model.term_range), weights
