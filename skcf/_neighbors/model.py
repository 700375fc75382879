"""The fitted state of NeighborhoodCF and SlopeOneCF.

*Stars* are ratings mapped onto 1 to 5. A *visitor* is a new user, answered for without a refit.
W and V are the weights of a query's similar items and similar users.
"""

from dataclasses import fields
from functools import cached_property, partial
from typing import Any

import numpy as np

from skcf._data.queries import Answers, Detail, Queries
from skcf._data.sparse import residuals_by_row, select_rows
from skcf._kernels.classic import slope_one
from skcf._kernels.cosines import UNIT, Cosines
from skcf._kernels.neighborhood import PREDICTORS, SUM_V, SUM_W, Terms
from skcf._kernels.overlap import SHARED, X, Y, new_sums
from skcf._kernels.rows import Rows, scale_by_user
from skcf._kernels.similar_items import SUMMARY, WEIGHTINGS, ItemRule
from skcf._kernels.similar_users import UserRule
from skcf._neighbors.base import NOBODY, Estimate, NeighborModel, Neighbors, Visit
from skcf._neighbors.grid import Grid
from skcf._neighbors.search import Search, empty_cosine_table
from skcf._neighbors.star_matrix import Batch, StarMatrix, answer_in_chunks, plan_by_item
from skcf._utils.checks import check_count, check_flag, check_number, check_option
from skcf._utils.parallel import Workers
from skcf._utils.records import Record

MEAN_PREDICTORS = ("both", "one_item", "one_user", "items", "users")
SLOPE_PREDICTORS = ("item_slope", "user_slope", "off_axis", "classic")
COMPONENTS = (*PREDICTORS, "item_mean", "user_mean")

_LARGEST_PENALTY = 1e15  # Distances are float32, and the product of two of these must stay finite.


class NeighborhoodOptions(Record):
    """The estimators' parameters of the same names."""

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
        """Check each value, and make it a plain Python one so that kernels keep one signature."""
        checks: dict[Any, Any] = {int: check_count, float: check_number, bool: check_flag}
        choices = {"predictor": MEAN_PREDICTORS + SLOPE_PREDICTORS, "weighting": WEIGHTINGS}
        for field in fields(self):
            check = checks.get(field.type) or partial(check_option, options=choices[field.name])
            object.__setattr__(self, field.name, check(field.name, getattr(self, field.name)))

    @classmethod
    def of(cls, parameters: dict[str, Any]) -> "NeighborhoodOptions":
        """The options among all of an estimator's parameters."""
        names = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in parameters.items() if name in names})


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
        users, items, options = self.matrix.users, self.matrix.items, self.options
        user_summaries = self._summarize(users.rows, users.means, options.user_shrinkage)
        item_summaries = self._summarize(items.rows, items.means, options.item_shrinkage)
        vectors = _unit_vectors(users.rows, user_summaries, is_by_user=True)
        grid = Grid.of(self.matrix)
        lowest, highest = self.term_range
        prior_weight = max(options.slope_prior_weight, 1e-300)  # A slope with no terms is then 0.
        return Search(
            matrix=self.matrix,
            grid=grid,
            user_summaries=user_summaries,
            item_summaries=item_summaries,
            grid_summaries=grid.rescale(item_summaries),
            cosines=Cosines(vectors, queried=vectors, table=empty_cosine_table(len(users.counts))),
            vectors_by_item=_unit_vectors(items.rows, user_summaries, is_by_user=False),
            item_rule=self._item_rule(),
            user_rule=self._user_rule(),
            terms=Terms(prior_weight, lowest, highest, grid.offset, grid.spacing),
        )

    def _search_with_visitor(self, visit: Visit) -> Search:
        """The search of the visited model, with the visitor as the one user to ask about."""
        model, visitor = visit
        search, users = model.search, self.matrix.users
        row = visitor.row(visitor.stars)
        summary = model._summarize(row, users.means[-1:], self.options.user_shrinkage)
        vector = _unit_vectors(row, summary, is_by_user=True)
        queried = users.queried._replace(values=vector.values)
        return search._replace(
            matrix=self.matrix,
            user_summaries=np.concatenate([search.user_summaries, summary]),
            cosines=Cosines(search.cosines.vectors, queried, empty_cosine_table(len(users.counts))),
            item_rule=self._item_rule(),  # The visitor's row may be the longest.
        )

    def _item_rule(self) -> ItemRule:
        """The options for similar items. These come from a user's row, which caps their number."""
        options = self.options
        return ItemRule(
            n_neighbors=min(options.n_item_neighbors, int(self.matrix.users.counts.max())),
            unshared_penalty=min(options.item_unshared_penalty, _LARGEST_PENALTY),
            distance_offset=min(options.item_distance_offset, _LARGEST_PENALTY),
            weighting=WEIGHTINGS.index(options.weighting),
            bipolar=options.bipolar,
        )

    def _user_rule(self) -> UserRule:
        options = self.options
        return UserRule(
            n_neighbors=min(options.n_user_neighbors, int(self.matrix.items.counts.max())),
            unshared_penalty=min(options.user_unshared_penalty, _LARGEST_PENALTY),
            overlap_penalty=min(options.user_overlap_penalty, _LARGEST_PENALTY),
            min_overlap=min(options.user_min_overlap, _LARGEST_PENALTY),
            weighting=WEIGHTINGS.index(options.weighting),
            bipolar=options.bipolar,
        )

    def _summarize(self, rows: Rows, means: np.ndarray, shrinkage: float) -> np.ndarray:
        """Each row's SUMMARY: its mean, the norm of its centred stars, 1 / deviation and count."""
        no_column_offsets = np.zeros(max(self.ratings.shape))
        _, squares = residuals_by_row(rows, means, no_column_offsets)
        counts = np.diff(rows.starts)
        deviations = np.ones(len(counts))
        if self.variance:  # They are relative to the global deviation, and shrunk like the means.
            deviations = np.sqrt((squares / self.variance + shrinkage) / (counts + shrinkage))
            deviations = np.where(deviations > 1e-6, deviations, 1.0)  # Equal ratings have none.
        columns = means, np.sqrt(squares), 1 / deviations, counts
        return np.column_stack(columns).view(SUMMARY)[:, 0]

    @cached_property
    def variance(self) -> float:
        """The variance of all ratings, in stars. It is 0 unless `remove_scale` needs it."""
        return float(self.matrix.users.rows.values.var()) if self.options.remove_scale else 0.0

    def _search_for_predictor(self) -> Search:
        """The search, less the stages that the chosen predictor does not need."""
        search = self.search
        if self.predictor in ("one_item", "items"):
            return search._replace(user_rule=search.user_rule._replace(n_neighbors=0))
        if self.predictor in ("user_slope", "off_axis"):
            return search
        return search._replace(terms=search.terms._replace(with_user_slopes=False))

    def estimates(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> list[Estimate]:
        if self.predictor != "classic":
            return self._estimates_in(self._search_for_predictor().outputs(users, items, workers))
        batch = Batch(users, items, self.matrix.blank_answers(users, items))
        plan = plan_by_item(self.matrix.users, self.matrix.items, batch)
        answers = answer_in_chunks(NeighborhoodModel._answer_classic, self, batch, plan, workers)
        return [Estimate("classic", stars=answers[:, 0], weight=answers[:, 1])]

    def _estimates_in(self, outputs: np.ndarray) -> list[Estimate]:
        """Pick the chosen predictor's estimates from `outputs`: the PREDICTORS, Σ W and Σ V."""
        names = ["items", "users"] if self.predictor == "both" else [self.predictor]
        estimates = []
        for name in names:
            if name == "off_axis":
                weight = np.sqrt(outputs[:, SUM_W] * outputs[:, SUM_V])
            else:
                weight = outputs[:, SUM_V if "user" in name else SUM_W]
            estimates.append(Estimate(name, outputs[:, PREDICTORS.index(name)], weight))
        return estimates

    def answer(self, queries: Queries, workers: Workers, detail: Detail) -> Answers:
        """Predict. On request, SlopeOneCF adds all the COMPONENTS, with Σ W and Σ V as evidence."""
        if detail != "components" or self.predictor in MEAN_PREDICTORS:
            return super().answer(queries, workers, detail)
        ratings, users, items = self.ratings, queries.users, queries.items
        outputs = self.search.outputs(users, items, workers)
        user_means, item_means = self.matrix.means(users, items)
        predictions, total_weights = outputs[:, : len(PREDICTORS)], outputs[:, len(PREDICTORS) :]
        stars = np.vstack([predictions.T, item_means, user_means])
        parts = dict(zip(COMPONENTS, ratings.clip(ratings.stars.to_ratings(stars)), strict=True))
        if self.predictor == "classic":
            mean = parts["classic"] = super().answer(queries, workers, "mean").mean
        else:
            mean = ratings.clip(self.combine(self._estimates_in(outputs), users, items))
        return Answers(mean, components=parts, evidence=total_weights)

    def neighbors(self, user: int, item: int) -> tuple[Neighbors, Neighbors]:
        if self.predictor == "classic":
            return self._classic_neighbors(user, item), NOBODY
        return self._search_for_predictor().neighbors(user, item)

    def item_weights(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        # Ask for all the similar items of an imaginary user 0, who has rated every item.
        n_items = len(self.ratings.items)
        row = Rows(np.array([0, n_items]), np.arange(n_items, dtype=np.uint32), np.ones(n_items))
        rule = self.search.item_rule._replace(n_neighbors=n_items, bipolar=False)
        search = self.search._replace(item_rule=rule)
        similar = search.similar_items(row, np.array([0], np.int32), np.array([item], np.int32))
        found = similar.rows[0, : similar.counts[0]]
        return found["code"], found["weight"]

    def _answer_classic(self, chunk: Batch, sums: np.ndarray | None = None) -> np.ndarray:
        """Each query's classic Slope One prediction and total weight. `sums` is work space."""
        if sums is None:
            sums = new_sums(len(self.ratings.items))
        users, items = self.matrix.users, self.matrix.items
        answers = chunk.answers.copy()
        slope_one(users.rows, items.rows, users.queried, chunk.users, chunk.items, sums, answers)
        return answers

    def _classic_neighbors(self, user: int, item: int) -> Neighbors:
        """The user's items that share raters with this one, weighted by the number of those."""
        query = Batch(np.array([user], np.int32), np.array([item], np.int32), np.zeros((1, 2)))
        sums = new_sums(len(self.ratings.items))
        # This leaves, for each item j, the shared raters' count, Σ r(v,item) in X, Σ r(v,j) in Y.
        self._answer_classic(query, sums)
        _, codes, stars = select_rows(self.matrix.users.rows, query.users)
        n_shared = sums[codes, SHARED]
        used = np.argsort(-n_shared, kind="stable")[: np.count_nonzero(n_shared)]
        codes, stars, n_shared = codes[used], stars[used], n_shared[used]
        return Neighbors(
            code=codes,
            rating=stars,
            weight=n_shared,
            gain=np.ones(len(codes)),
            shift=(sums[codes, X] - sums[codes, Y]) / n_shared,
            slope=np.zeros(len(codes)),
        )


def _unit_vectors(rows: Rows, user_summaries: np.ndarray, is_by_user: bool) -> Rows:
    """The matrix with each user's ratings centred, and scaled to integers whose norm is UNIT."""
    norms = user_summaries["norm"]
    has_spread = norms > 1e-9  # Anything smaller is rounding error.
    factors = np.divide(UNIT, norms, out=np.zeros(len(norms)), where=has_spread)
    scaled = np.empty(len(rows.values), np.int32)
    scale_by_user(rows, is_by_user, user_summaries["mean"], factors, scaled)
    return rows._replace(values=scaled)
