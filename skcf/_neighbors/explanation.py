"""Why a neighbourhood model predicts what it does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skcf._data.ids import Ids
from skcf._data.sparse import select_rows
from skcf._neighbors.baseline_weight import baseline_share
from skcf._neighbors.model import NeighborhoodModel, Neighbors
from skcf._neighbors.plot import plot_explanation
from skcf._utils.parallel import Workers

_PRINTED_ROWS = 8
_COLUMNS = ["source", "user", "item", "rating", "estimate", "share", "contribution"]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """One prediction, taken apart. All ratings are on the model's own scale.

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
        the query item), nearest first.
    contributions : DataFrame
        One row for each known `rating` used, by `user` of `item`, with the largest share first.
        `estimate` is what it suggests for the query, and `contribution` is that times its
        `share`. The contributions add up to the prediction. `source` is "item", "user" or
        "cell" for a neighbour, "baseline" for the share of plain biases, "means" for the
        fallback when `baseline_weight` is 0, and "clipping" for a step back into the rating range.
    """

    user: Any
    item: Any
    predictor: str
    prediction: float
    local_matrix: pd.DataFrame
    item_neighbors: pd.DataFrame
    user_neighbors: pd.DataFrame
    contributions: pd.DataFrame

    def __repr__(self) -> str:
        shown, rest = self.contributions[:_PRINTED_ROWS], self.contributions[_PRINTED_ROWS:]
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
        self, ax: Any = None, *, n_users: int = 12, n_items: int = 12, titles: Any = None
    ) -> Any:
        """Draw the local matrix. This needs the `plot` extra.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        n_users, n_items : int, default=12
            How many of the nearest neighbours to show.
        titles : dict or Series, optional
            Labels to show in place of item ids.

        Returns
        -------
        matplotlib Axes
        """
        corner = self.local_matrix.iloc[: n_users + 1, : n_items + 1]
        return plot_explanation(corner, self.prediction, titles, ax)


def explain(model: NeighborhoodModel, user_id: Ids, item_id: Ids) -> Explanation:
    ratings, predictor = model.ratings, model.options.predictor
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
    for name, (_, (total,)) in found.items():
        source, rows, columns, stars, weights = _terms(name, items, users, local, model)
        pull = baseline_share(total, model.baseline_weight) if len(stars) else 1.0
        rest += pull / len(found)
        if len(stars):
            cells = [source, user_ids[rows], item_ids[columns], local[rows, columns]]
            parts.append(part(cells, stars, weights / weights.sum() * (1 - pull) / len(found)))
    if model.baseline_weight:
        parts.append(part(["baseline", None, None, np.nan], model.biases.predict(*query), rest))
    elif rest:
        parts.append(part(["means", None, None, np.nan], model.matrix.fallback(*query), rest))
    table = pd.concat(parts).sort_values("share", ascending=False, kind="stable", ignore_index=True)
    prediction = float(ratings.clip(model.combine(found, *query))[0])
    if abs(clipped := prediction - table["contribution"].sum()) > 1e-6 * ratings.stars.size:
        table.loc[len(table)] = ["clipping", None, None, np.nan, np.nan, np.nan, clipped]

    return Explanation(
        user,
        item,
        predictor,
        prediction,
        pd.DataFrame(local, pd.Index(user_ids, name="user"), pd.Index(item_ids, name="item")),
        pd.DataFrame(
            {"item": ratings.items[items.code], "weight": items.weight, "rating": local[0, 1:]}
        ),
        pd.DataFrame(
            {"user": ratings.users[users.code], "weight": users.weight, "rating": local[1:, 0]}
        ),
        table.astype(dict.fromkeys(_COLUMNS[3:], float)),
    )


def _local_matrix(model: NeighborhoodModel, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    ratings = model.ratings
    rows = select_rows(ratings.by_user(ratings.values), np.maximum(users, 0))
    numbered = np.arange(1, len(rows.values) + 1), rows.columns, rows.starts  # 0 can be a rating.
    entries = sparse.csr_array(numbered, (len(users), len(ratings.items)))[:, items].toarray()
    entries[users < 0], entries[:, items < 0] = 0, 0
    return np.append(np.nan, rows.values)[entries]


def _terms(
    name: str, items: Neighbors, users: Neighbors, local: np.ndarray, model: NeighborhoodModel
) -> tuple[str, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A predictor's terms: their source, places in the local matrix, stars and weights."""
    if name == "off_axis":
        v, j = np.nonzero(~np.isnan(local[1:, 1:]))
        source, rows, columns = "cell", v + 1, j + 1
        cells = model.ratings.stars.of(local[rows, columns])
        at_item = items.gain[j] * cells + items.shift[j] + items.slope[j]
        stars = users.gain[v] * at_item + users.shift[v] + users.slope[v]
        weights = np.sqrt(items.weight[j] * users.weight[v])
    else:
        source, side = ("user", users) if "user" in name else ("item", items)
        used = np.arange(len(side.code))[: 1 if name.startswith("one") else None]
        rows, columns = (used + 1, 0 * used) if source == "user" else (0 * used, used + 1)
        stars = (side.gain * side.rating + side.shift + side.slope * name.endswith("slope"))[used]
        weights = side.weight[used]
    if name != "classic":
        stars = np.clip(stars, model.search.terms.lowest, model.search.terms.highest)
    return source, rows, columns, stars, weights
