"""The fitted state of NeighborhoodCF and SlopeOneCF, and its calls into the kernels."""

from functools import cached_property
from typing import Any

import numpy as np

from skcf._data.queries import Answers, Detail, Queries
from skcf._data.sparse import residuals_by_row, select_rows, slice_rows
from skcf._kernels.classic import slope_one
from skcf._kernels.neighborhood import FIELDS, ITEM_WEIGHT, OUTPUTS, WEIGHT, Terms
from skcf._kernels.neighbors import SUMMARY, WEIGHTINGS, ItemRule
from skcf._kernels.overlap import SHARED, X, Y, new_sums
from skcf._kernels.raters import UNIT, UserRule
from skcf._kernels.rows import Rows, scale_by_user
from skcf._kernels.select import unpack
from skcf._neighbors.base import Estimates, NeighborModel, Neighbors, Visit
from skcf._neighbors.grid import Grid
from skcf._neighbors.search import Search
from skcf._neighbors.star_matrix import Batch, StarMatrix, answer_in_chunks, plan_by_item
from skcf._utils.checks import check_count, check_flag, check_number, check_option
from skcf._utils.parallel import Workers, blocks_of_rows
from skcf._utils.records import Record

MEAN_PREDICTORS = ("both", "one_item", "one_user", "items", "users")
SLOPE_PREDICTORS = ("item_slope", "user_slope", "off_axis", "classic")
COMPONENTS = (*OUTPUTS[:ITEM_WEIGHT], "item_mean", "user_mean")


_LARGEST_CONSTANT = 1e15  # Distances are float32, and must stay finite.
_ZERO_NORM = 1e-9  # Anything smaller is rounding error.


class NeighborhoodOptions(Record):
    predictor: str
    n_item_neighbors: int
    n_user_neighbors: int
    item_shrinkage: float
    user_shrinkage: float
    item_unshared_penalty: float
    item_distance_offset: float
    user_unshared_penalty: float
    user_overlap_penalty: float
    user_min_overlap: float
    weighting: str
    clip_terms: bool
    remove_scale: bool
    bipolar: bool
    slope_prior_weight: float = 0.0

    def __post_init__(self) -> None:
        self._checked(vars(self))

    @classmethod
    def of(cls, parameters: dict[str, Any]) -> "NeighborhoodOptions":
        return cls(**cls._checked(parameters))

    @classmethod
    def _checked(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The values as plain Python types, so that the kernels keep one signature."""
        checks: dict[Any, Any] = {int: check_count, float: check_number, bool: check_flag}
        choices = {"predictor": MEAN_PREDICTORS + SLOPE_PREDICTORS, "weighting": WEIGHTINGS}
        return {
            name: check_option(name, given[name], choices[name])
            if kind is str
            else checks[kind](name, given[name])
            for name, kind in cls.__annotations__.items()
            if name in given
        }


class NeighborhoodModel(NeighborModel):
    """Neighbours are found when a query comes, so fitting only summarizes the ratings."""

    options: NeighborhoodOptions

    @property
    def predictor(self) -> str:
        return self.options.predictor

    @property
    def term_range(self) -> tuple[float, float]:
        is_clipped = self.options.clip_terms and self.predictor != "classic"
        return (1.0, 5.0) if is_clipped else super().term_range

    def build_matrix(self) -> StarMatrix:
        return StarMatrix(self.ratings, self.options.user_shrinkage, self.options.item_shrinkage)

    @cached_property
    def search(self) -> Search:
        if self.visit is not None:
            return self._search_with_visitor(self.visit)
        matrix, options = self.matrix, self.options
        users, items, weighting = matrix.users, matrix.items, WEIGHTINGS.index(options.weighting)
        of_users = self._summaries(users.rows, users.means, options.user_shrinkage)
        of_items = self._summaries(items.rows, items.means, options.item_shrinkage)
        units = _units(users.rows, of_users, True), _units(items.rows, of_users, False)
        grid = Grid.of(matrix)
        return Search(
            matrix,
            grid,
            grid.rescale(of_items),
            (of_users, of_items),
            units,
            units[0],
            min(options.n_item_neighbors, int(users.counts.max())),
            ItemRule(
                min(options.item_unshared_penalty, _LARGEST_CONSTANT),
                min(options.item_distance_offset, _LARGEST_CONSTANT),
                weighting,
                options.bipolar,
            ),
            UserRule(
                min(options.user_unshared_penalty, _LARGEST_CONSTANT),
                min(options.user_overlap_penalty, _LARGEST_CONSTANT),
                min(options.user_min_overlap, _LARGEST_CONSTANT),
                weighting,
                options.bipolar,
            ),
            Terms(
                min(options.n_user_neighbors, int(items.counts.max())),
                max(options.slope_prior_weight, 1e-300),
                True,
                *self.term_range,
                grid.offset,
                grid.spacing,
            ),
        )

    def _summaries(self, rows: Rows, means: np.ndarray, shrinkage: float) -> np.ndarray:
        squares = residuals_by_row(rows, means, np.zeros(max(self.ratings.shape)))[1]
        deviations, counts = np.ones(len(squares)), np.diff(rows.starts)
        if self.options.remove_scale and (variance := self.variance):
            relative = np.sqrt((squares / variance + shrinkage) / (counts + shrinkage))
            deviations = np.where(relative > 1e-6, relative, 1.0)
        fields = means, np.sqrt(squares), 1 / deviations, counts
        return np.column_stack(fields).view(SUMMARY)[:, 0]

    @cached_property
    def variance(self) -> float:
        return float(self.matrix.users.rows.values.var()) if self.options.remove_scale else 0.0

    def _search_with_visitor(self, visit: Visit) -> Search:
        """The search of the visited model, with the visitor as the one user to ask about."""
        model, visitor = visit
        search, users, row = model.search, self.matrix.users, visitor.row(visitor.stars)
        own = model._summaries(row, users.means[-1:], self.options.user_shrinkage)
        return search._replace(
            matrix=self.matrix,
            summaries=(np.concatenate([search.summaries[0], own]), search.summaries[1]),
            queried_units=users.queried._replace(values=_units(row, own, True).values),
            n_items=min(self.options.n_item_neighbors, max(search.n_items, len(row.columns))),
        )

    @property
    def least_work(self) -> Search:
        """The search, less the stages that the chosen predictor does not need."""
        predictor, terms = self.options.predictor, self.search.terms
        n_users = 0 if predictor in ("one_item", "items") else terms.n_users
        with_slopes = predictor in ("user_slope", "off_axis")
        terms = terms._replace(n_users=n_users, with_user_slopes=with_slopes)
        return self.search._replace(terms=terms)

    def estimates(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> Estimates:
        if self.options.predictor != "classic":
            return self._chosen(self._outputs(users, items, workers, self.least_work))
        queries = users, items, self.matrix.blank_answers(users, items)
        plan = plan_by_item((self.matrix.users, self.matrix.items), users, items)
        found = answer_in_chunks(NeighborhoodModel._classic, self, queries, plan, workers)
        return {"classic": (found[:, 0], found[:, 1])}

    def _chosen(self, outputs: np.ndarray) -> Estimates:
        predictor, chosen = self.options.predictor, {}
        item_weights, user_weights = outputs[:, ITEM_WEIGHT:].T
        for name in ("items", "users") if predictor == "both" else (predictor,):
            weights = user_weights if "user" in name else item_weights
            if name == "off_axis":
                weights = np.sqrt(item_weights * user_weights)
            chosen[name] = outputs[:, OUTPUTS.index(name)], weights
        return chosen

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        """Only Slope One has components. Its evidence is each set of neighbours' total weight."""
        predictor, ratings = self.options.predictor, self.ratings
        if detail != "components" or predictor in MEAN_PREDICTORS:
            return super().answer(queries, workers, detail)
        pairs = queries.users, queries.items
        outputs = self._outputs(*pairs, workers, self.search)
        user_means, item_means = self.matrix.means(*pairs)
        stars = np.vstack([outputs[:, :ITEM_WEIGHT].T, item_means, user_means])
        parts = dict(zip(COMPONENTS, ratings.clip(ratings.stars.to_ratings(stars)), strict=True))
        if predictor == "classic":
            mean = parts[predictor] = super().answer(queries, workers, "mean").mean
        else:
            mean = ratings.clip(self.combine(self._chosen(outputs), *pairs))
        return Answers(mean, None, parts, outputs[:, ITEM_WEIGHT:])

    def neighbors(self, user: int, item: int) -> tuple[Neighbors, Neighbors]:
        tables = [np.zeros((len(FIELDS), 0))] * 2
        if min(user, item) >= 0 and self.options.predictor == "classic":
            tables[0] = self._classic_neighbors(user, item)
        elif min(user, item) >= 0:
            work = self.least_work.neighborhood(user, item)
            tables = [table[:, table[WEIGHT] > 0] for table in (work.items, work.users)]
        items, users = (table[:, np.lexsort(table[:2])] for table in tables)
        return Neighbors(items[0].astype(int), *items[1:]), Neighbors(
            users[0].astype(int), *users[1:]
        )

    def _classic_neighbors(self, user: int, item: int) -> np.ndarray:
        """The terms of classic Slope One: the weight is c(j), and the shift is dev(j)."""
        users, overlap = np.array([user], np.int32), new_sums(len(self.ratings.items))
        rows = self.matrix.users.rows, self.matrix.items.rows, self.matrix.users.queried
        slope_one(*rows, users, np.array([item], np.int32), overlap, np.zeros((1, 2)))
        _, codes, stars = select_rows(rows[0], users)
        is_used = overlap[codes, SHARED] > 0
        codes, stars, sums = codes[is_used], stars[is_used], overlap[codes[is_used]].T
        shared, deviations = sums[SHARED], (sums[X] - sums[Y]) / sums[SHARED]
        ones = np.ones(len(codes))
        return np.array([codes, -shared, stars, shared, ones, deviations, 0 * ones])

    def item_weights(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        rule = self.search.item_rule._replace(bipolar=False)
        search = self.search._replace(n_items=len(self.ratings.items), item_rule=rule)
        found = search.similar_items(np.array([-1], np.int32), np.array([item], np.int32))
        return unpack(found.keys[0, : found.counts[0]])[1], found.weights[0, : found.counts[0]]

    def _outputs(
        self, users: np.ndarray, items: np.ndarray, workers: Workers, search: Search
    ) -> np.ndarray:
        outputs = np.zeros((len(users), len(OUTPUTS)))
        outputs[:, :ITEM_WEIGHT] = self.matrix.fallback(users, items)[:, None]
        search.improve((users, items, outputs), workers)
        np.clip(outputs[:, :ITEM_WEIGHT], 1, 5, out=outputs[:, :ITEM_WEIGHT])
        return outputs

    def _classic(self, batch: Batch) -> np.ndarray:
        users, items, stars = batch[0], batch[1], np.array(batch[2])
        overlap = new_sums(len(self.ratings.items))
        rows = self.matrix.users.rows, self.matrix.items.rows, self.matrix.users.queried
        slope_one(*rows, users, items, overlap, stars)
        return stars


def _units(rows: Rows, summaries: np.ndarray, is_by_user: bool) -> Rows:
    """Each user's centred ratings, as integers whose norm is UNIT."""
    norms, means = summaries["norm"], summaries["mean"].copy()
    factors = np.divide(UNIT, norms, np.zeros(len(norms)), where=norms > _ZERO_NORM)
    units = np.empty(len(rows.values), np.int32)
    for part in blocks_of_rows(rows.starts):
        own = part if is_by_user else slice(None)
        scale_by_user(slice_rows(rows, part), is_by_user, means[own], factors[own], units)
    return rows._replace(values=units)
