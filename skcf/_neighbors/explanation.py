"""Why a neighbourhood model predicts what it does."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from skcf._base.estimator import RatingEstimator
from skcf._base.similar import most_similar
from skcf._data.ratings import Ratings
from skcf._data.sparse import row_codes, select_rows
from skcf._data.visitor import Answerer, Visitor
from skcf._input.ids import Ids, known_code
from skcf._neighbors.base import NOBODY, Estimate, NeighborModel, Neighbors
from skcf._neighbors.plot import plot_local_matrix
from skcf._utils.checks import check_count
from skcf._utils.parallel import ONE_THREAD

_PRINTED_ROWS = 8  # of the contributions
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
        users = shown["user"].map(self._user_labels(show_users))
        shown = shown.assign(
            user=users.astype("string").fillna(""), item=shown["item"].astype("string").fillna("")
        )
        table = shown.to_string(
            index=False,
            na_rep="",
            formatters={"rating": "{:g}".format, "share": "{:.1%}".format},
            float_format="{:.3f}".format,
        )
        lines = [
            f"User {self.user!r}, item {self.item!r}: {self.prediction:.3f} ({self.predictor}; "
            f"{len(self.item_neighbors)} similar items, {len(self.user_neighbors)} similar users)",
            table,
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
        weights = self.user_neighbors["weight"][:n_users], self.item_neighbors["weight"][:n_items]
        return plot_local_matrix(corner, *weights, self.prediction, self.rating_range, ax)

    def _user_labels(self, show_users: bool) -> dict[Any, str]:
        """The text to show for each user id. The query's own user, in place 0, is always named."""
        return {
            user: str(user) if show_users or place == 0 else f"neighbour {place}"
            for place, user in enumerate(self.local_matrix.index)
        }


AnyNeighborModel = TypeVar("AnyNeighborModel", bound=NeighborModel)


class ExplainedEstimator(RatingEstimator[AnyNeighborModel]):
    """An estimator whose predictions can be traced to neighbours."""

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
        """Answers for a user who is not in the model, from the ratings that they bring."""
        return model.answer_for(visitor)


def explain(model: NeighborModel, user_id: Ids, item_id: Ids) -> Explanation:
    """Take apart the prediction for one user and one item, which may be unknown."""
    ratings = model.ratings
    user, item = user_id.codes_in(ratings.users), item_id.codes_in(ratings.items)  # one code each
    if user[0] >= 0 and item[0] >= 0:
        items, users = model.neighbors(int(user[0]), int(item[0]))
        cells = _ratings_at(ratings, np.append(user, users.code), np.append(item, items.code))
    else:
        items = users = NOBODY
        cells = np.full((1, 1), np.nan)
    user_ids = [*user_id.raw.tolist(), *ratings.users[users.code].tolist()]
    item_ids = [*item_id.raw.tolist(), *ratings.items[items.code].tolist()]
    local = pd.DataFrame(
        cells,
        index=pd.Index(user_ids, dtype=object, name="user"),
        columns=pd.Index(item_ids, dtype=object, name="item"),
    )

    estimates = model.estimates(user, item, ONE_THREAD)
    prediction = float(ratings.clip(model.combine(estimates, user, item))[0])
    baseline = model.biases.predict(user, item)
    table = _contributions(model, estimates, baseline, items, users, local)
    clipped = prediction - table["contribution"].sum()
    if abs(clipped) > 1e-6 * ratings.stars.unit:  # Anything smaller is rounding error.
        table.loc[len(table)] = ["clipping", None, None, np.nan, np.nan, np.nan, clipped]
    return Explanation(
        user=user_ids[0],
        item=item_ids[0],
        predictor=model.predictor,
        prediction=prediction,
        local_matrix=local,
        item_neighbors=_neighbor_table("item", ratings.items, items, cells[0, 1:]),
        user_neighbors=_neighbor_table("user", ratings.users, users, cells[1:, 0]),
        contributions=table.astype(dict.fromkeys(_COLUMNS[3:], float)),
        rating_range=(ratings.low, ratings.high),
    )


def _ratings_at(ratings: Ratings, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """A dense table of these users' ratings of these distinct items, with NaN for none."""
    starts, rated, values = select_rows(ratings.by_user(ratings.values), users)
    column_of_item = np.full(len(ratings.items), -1)
    column_of_item[items] = np.arange(len(items))
    rows, columns = row_codes(starts), column_of_item[rated]
    is_wanted = columns >= 0
    table = np.full((len(users), len(items)), np.nan)
    table[rows[is_wanted], columns[is_wanted]] = values[is_wanted]
    return table


def _neighbor_table(
    role: str, ids: np.ndarray, found: Neighbors, ratings: np.ndarray
) -> pd.DataFrame:
    weights = found.weight * np.sign(found.gain)  # negative for an opposite, whose ratings flip
    return pd.DataFrame({role: ids[found.code], "weight": weights, "rating": ratings})


def _contributions(
    model: NeighborModel,
    estimates: list[Estimate],
    baseline: np.ndarray,
    items: Neighbors,
    users: Neighbors,
    local: pd.DataFrame,
) -> pd.DataFrame:
    """A row for each neighbour's term, and one for the share that they leave. Largest first."""
    scale, cells = model.ratings.stars, local.to_numpy()  # Stars are ratings mapped onto 1 to 5.

    def part(origin: list[Any], stars: np.ndarray, shares: Any) -> pd.DataFrame:
        """Rows of the result. `origin` is their source, user, item and rating."""
        suggested = scale.to_ratings(stars)
        values = [*origin, suggested, shares, suggested * shares]
        return pd.DataFrame(dict(zip(_COLUMNS, values, strict=True)), dtype=object)

    parts = []
    share_left = 0.0
    fallback = None  # what an estimate with no terms says
    for estimate in estimates:
        if estimate.predictor == "off_axis":
            terms = _off_axis_terms(items, users, scale.to_units(cells[1:, 1:]))
        else:
            terms = _neighbor_terms(estimate.predictor, items, users)
        source, rows, columns, stars, weights = terms
        if len(stars) == 0:
            share_left += 1 / len(estimates)
            fallback = estimate.stars
            continue
        baseline_share = model.baseline_share(estimate.weight[0])
        share_left += baseline_share / len(estimates)
        shares = weights / weights.sum() * (1 - baseline_share) / len(estimates)
        origin = [source, local.index.values[rows], local.columns.values[columns]]
        stars = np.clip(stars, *model.term_range)
        parts.append(part([*origin, cells[rows, columns]], stars, shares))
    if model.baseline_weight:
        parts.append(part(["baseline", None, None, np.nan], baseline, share_left))
    elif fallback is not None:
        parts.append(part(["means", None, None, np.nan], fallback, share_left))
    return pd.concat(parts).sort_values("share", ascending=False, kind="stable", ignore_index=True)


class _Terms(NamedTuple):
    """What a predictor averages, and where in the local matrix each term's rating is."""

    source: str
    rows: np.ndarray
    columns: np.ndarray
    stars: np.ndarray
    weights: np.ndarray


def _neighbor_terms(predictor: str, items: Neighbors, users: Neighbors) -> _Terms:
    """The terms from the similar items, in row 0, or from the similar users, in column 0."""
    found = users if "user" in predictor else items
    stars, weights = found.gain * found.rating + found.shift, found.weight
    if predictor in ("item_slope", "user_slope"):
        stars = stars + found.slope
    if predictor in ("one_item", "one_user"):
        stars, weights = stars[:1], weights[:1]
    places, zeros = np.arange(1, len(stars) + 1), np.zeros(len(stars), int)
    if "user" in predictor:
        return _Terms("user", places, zeros, stars, weights)
    return _Terms("item", zeros, places, stars, weights)


def _off_axis_terms(items: Neighbors, users: Neighbors, stars: np.ndarray) -> _Terms:
    """Carry each similar user v's rating of each similar item j, `stars[v, j]`, to the query."""
    v, j = np.nonzero(~np.isnan(stars))
    at_item = items.gain[j] * stars[v, j] + items.shift[j] + items.slope[j]
    at_query = users.gain[v] * at_item + users.shift[v] + users.slope[v]
    return _Terms("cell", v + 1, j + 1, at_query, np.sqrt(items.weight[j] * users.weight[v]))
