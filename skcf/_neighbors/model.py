"""The fitted state of NeighborhoodCF and SlopeOneCF, and its calls into the kernels."""

from functools import cached_property
from typing import Any

import numpy as np

from skcf._base.model import Model
from skcf._data.biases import Biases
from skcf._data.queries import Answers, Detail, Queries
from skcf._data.sparse import residuals_by_row, select_rows
from skcf._kernels.classic import slope_one
from skcf._kernels.neighborhood import ITEM_WEIGHT, OUTPUTS, compare_with_all, components
from skcf._kernels.neighbors import WEIGHTINGS, Neighbors, Settings, Side, Workspace, new_workspace
from skcf._kernels.overlap import SHARED, X, Y, new_overlap
from skcf._neighbors.baseline_weight import pull_to_baseline
from skcf._neighbors.star_matrix import Axis, Batch, StarMatrix, answer_by_item
from skcf._utils.checks import check_count, check_flag, check_number, check_option
from skcf._utils.parallel import Workers, blocks_of_rows
from skcf._utils.records import Record

MEAN_PREDICTORS = ("both", "one_item", "one_user", "items", "users")
SLOPE_PREDICTORS = ("item_slope", "user_slope", "off_axis", "classic")
COMPONENTS = (*OUTPUTS[:ITEM_WEIGHT], "item_mean", "user_mean")

# For each predictor that is averaged: its stars, and its neighbours' total weights.
Estimates = dict[str, tuple[np.ndarray, np.ndarray]]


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


class NeighborhoodModel(Model):
    """Neighbours are found when a query comes, so fitting only summarizes the ratings."""

    options: NeighborhoodOptions
    baseline_weight: float = 0.0

    def __post_init__(self) -> None:
        check_number("baseline_weight", self.baseline_weight)

    @cached_property
    def biases(self) -> Biases:
        return self.ratings.biases

    @cached_property
    def matrix(self) -> StarMatrix:
        return StarMatrix(self.ratings, self.options.user_shrinkage, self.options.item_shrinkage)

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.matrix.users, self.matrix.items

    @cached_property
    def sides(self) -> tuple[Side, Side]:
        (users, items), options = self.axes, self.options
        return (
            self._side(users, items, options.user_shrinkage, _values32(users, users.means)),
            self._side(items, users, options.item_shrinkage, _values32(items, 0 * items.means)),
        )

    @cached_property
    def settings(self) -> Settings:
        (users, items), options = self.axes, self.options
        return Settings(
            min(options.n_item_neighbors, int(users.counts.max())),
            options.item_unshared_penalty,
            options.item_distance_offset,
            min(options.n_user_neighbors, int(items.counts.max())),
            options.user_unshared_penalty,
            options.user_overlap_penalty,
            options.user_min_overlap,
            options.slope_prior_weight,
            True,
            WEIGHTINGS.index(options.weighting),
            options.bipolar,
            *((1.0, 5.0) if options.clip_terms else (-np.inf, np.inf)),
        )

    def _side(self, axis: Axis, other: Axis, shrinkage: float, values32: np.ndarray) -> Side:
        squares = residuals_by_row(axis.rows, axis.means, np.zeros(len(other.counts)))[1]
        deviations = np.ones(len(squares))
        if self.options.remove_scale and (variance := self.matrix.users.rows.values.var()):
            relative = np.sqrt((squares / variance + shrinkage) / (axis.counts + shrinkage))
            deviations = np.where(relative > 1e-6, relative, 1.0)
        return Side(axis.rows, axis.means, np.sqrt(squares), 1 / deviations, values32)

    @property
    def least_work(self) -> Settings:
        """The settings, less the stages that the chosen predictor does not need."""
        predictor = self.options.predictor
        if predictor in ("one_item", "items"):
            return self.settings._replace(n_users=0)
        return self.settings._replace(with_user_slopes=predictor in ("user_slope", "off_axis"))

    def predict(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        return self.combine(self.estimates(users, items, workers), users, items)

    def estimates(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> Estimates:
        if self.options.predictor != "classic":
            return self._chosen(self._outputs(users, items, workers, self.least_work))
        queries = users, items, self.matrix.blank_answers(users, items)
        found = answer_by_item(NeighborhoodModel._classic, self, self.axes, queries, workers)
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

    def combine(self, estimates: Estimates, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        baseline = self.biases.predict(users, items)
        stars = [pull_to_baseline(*e, baseline, self.baseline_weight) for e in estimates.values()]
        return self.ratings.stars.to_ratings(sum(stars) / len(stars))

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        """Only Slope One has components. Its evidence is each set of neighbours' total weight."""
        predictor, ratings = self.options.predictor, self.ratings
        if detail != "components" or predictor in MEAN_PREDICTORS:
            return super().answer(queries, workers, detail)
        pairs = queries.users, queries.items
        outputs = self._outputs(*pairs, workers, self.settings)
        user_means, item_means = self.matrix.means(*pairs)
        stars = np.vstack([outputs[:, :ITEM_WEIGHT].T, item_means, user_means])
        parts = dict(zip(COMPONENTS, ratings.clip(ratings.stars.to_ratings(stars)), strict=True))
        if predictor == "classic":
            mean = parts[predictor] = super().answer(queries, workers, "mean").mean
        else:
            mean = ratings.clip(self.combine(self._chosen(outputs), *pairs))
        return Answers(mean, None, parts, outputs[:, ITEM_WEIGHT:])

    def neighborhood(self, user: int, item: int) -> Workspace:
        """The kernel's work space, as one query leaves it."""
        query = np.array([user], np.int32), np.array([item], np.int32), np.zeros((1, len(OUTPUTS)))
        return _run(self.sides, self.least_work, query)[1]

    def classic_neighbors(self, user: int, item: int) -> Neighbors:
        """The terms of classic Slope One: the weight is c(j), and the shift is dev(j)."""
        users, overlap = np.array([user], np.int32), new_overlap(len(self.ratings.items))
        rows = self.matrix.users.rows, self.matrix.items.rows
        slope_one(*rows, users, np.array([item], np.int32), overlap, np.zeros((1, 2)))
        _, codes, stars = select_rows(rows[0], users)
        is_used = overlap.sums[codes, SHARED] > 0
        codes, stars, sums = codes[is_used], stars[is_used], overlap.sums[codes[is_used]].T
        shared, deviations = sums[SHARED], (sums[X] - sums[Y]) / sums[SHARED]
        ones = np.ones(len(codes))
        return Neighbors(codes, -shared, stars, shared, ones, deviations, 0 * ones)

    def item_weights(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """The codes and weights W of all the items that agree with this one."""
        n_items = len(self.ratings.items)
        settings = self.settings._replace(n_items=n_items, n_users=0, bipolar=False)
        work = new_workspace(0, n_items, settings)
        compare_with_all(*self.sides, settings, item, np.arange(n_items, dtype=np.uint32), work)
        return work.items.code[: work.found[0]], work.items.weight[: work.found[0]]

    def _outputs(
        self, users: np.ndarray, items: np.ndarray, workers: Workers, settings: Settings
    ) -> np.ndarray:
        outputs = np.zeros((len(users), len(OUTPUTS)))
        outputs[:, :ITEM_WEIGHT] = self.matrix.fallback(users, items)[:, None]
        cells_per_rater = settings.n_items * (settings.n_users > 0) * (4 if settings.bipolar else 1)
        queries = users, items, outputs
        answer_by_item(
            _predict_batch, (self.sides, settings), self.axes, queries, workers, cells_per_rater
        )
        np.clip(outputs[:, :ITEM_WEIGHT], 1, 5, out=outputs[:, :ITEM_WEIGHT])
        return outputs

    def _classic(self, batch: Batch) -> np.ndarray:
        users, items, stars = batch[0], batch[1], np.array(batch[2])
        overlap = new_overlap(len(self.ratings.items))
        slope_one(self.matrix.users.rows, self.matrix.items.rows, users, items, overlap, stars)
        return stars


def _values32(axis: Axis, offsets: np.ndarray) -> np.ndarray:
    """The ratings less their row's offset, as float32."""
    values32, starts = np.empty(len(axis.rows.values), np.float32), axis.rows.starts
    for part in blocks_of_rows(starts):
        entries = slice(starts[part.start], starts[part.stop])
        repeated = np.repeat(offsets[part], axis.counts[part])
        np.subtract(axis.rows.values[entries], repeated, out=values32[entries])
    return values32


def _predict_batch(task: tuple[tuple[Side, Side], Settings], batch: Batch) -> np.ndarray:
    return _run(*task, batch)[0]


def _run(
    sides: tuple[Side, Side], settings: Settings, batch: Batch
) -> tuple[np.ndarray, Workspace]:
    users, items, outputs = batch[0], batch[1], np.array(batch[2])
    starts = sides[1].rows.starts
    most_raters = int((starts[items + 1] - starts[items]).max()) if settings.n_users else 0
    work = new_workspace(len(sides[0].mean), len(sides[1].mean), settings, most_raters)
    components(*sides, settings, users, items, work, outputs)
    return outputs, work
