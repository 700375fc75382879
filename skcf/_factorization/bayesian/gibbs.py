"""The Gibbs sampler of BayesianFactorization."""

from collections.abc import Sequence

import numpy as np

from skcf._data.ratings import Ratings
from skcf._factorization.bayesian.cold_start import ColdStartRegression, KnownRows
from skcf._factorization.bayesian.noise import NoiseGuards, error_counts
from skcf._factorization.bayesian.normals import Normals
from skcf._factorization.bayesian.posterior import NOISE_SHAPE, Posterior, Summary
from skcf._factorization.bayesian.prior import RELAXATION, Prior
from skcf._factorization.bayesian.row_sampling import row_chunks, row_tasks
from skcf._factorization.factors import ITEM, USER, blank_rows, free_coordinates, row_width
from skcf._kernels.gibbs import Conditional, Design
from skcf._kernels.rows import Rows
from skcf._utils.parallel import Run, Workers

# Factors drift and rotate, so only those of nearby sweeps can be averaged.
N_BLOCKS = 6
_BURN_IN_SHARE = 0.1
_START_DEVIATION = 0.1
_EVEN_NOISE_SWEEPS = 3  # Early errors say nothing about who is noisy.


class Chain:
    """The current draw of the users' or the items' variables."""

    def __init__(
        self,
        side: int,
        matrix: tuple[Rows, Rows],
        weights: np.ndarray,
        n_factors: int,
        random: np.random.Generator,
        normals: Normals,
        run: Run,
        columns: np.ndarray | None,
    ) -> None:
        self.rows, self.n_factors, self.random = matrix[side], n_factors, random
        self.counts = np.diff(self.rows.starts)
        self.root_weights, self.n_errors = np.sqrt(weights), error_counts(self.rows, weights)
        self.factors = blank_rows(len(self.counts), n_factors, side)
        start = random.standard_normal((len(self.counts), n_factors), np.float32)
        self.factors[:, :n_factors] = _START_DEVIATION * start
        self.noise_precision = np.ones(len(self.counts), np.float32)
        self.squared_errors = np.zeros(len(self.counts), np.float32)
        is_free = free_coordinates(n_factors, side)
        self.prior = Prior(self.rows, matrix[1 - side], is_free, random, normals, run, columns)
        self.chunks, self.normals = row_chunks(self.counts, len(is_free)), normals
        self.totals: dict[str, np.ndarray] = {}

    def draw_factors(self, other: "Chain", precision: float, run: Run) -> None:
        roots = np.sqrt(other.noise_precision)
        design = Design(other.factors, roots, self.n_factors + 2, self.root_weights)
        given = Conditional(
            self.prior.mean,
            self.prior.precision * self.prior.is_free,
            self.noise_precision * np.float32(precision),
            self.normals.draw(self.factors.shape, self.random),
            RELAXATION,
        )
        run(row_tasks(self.rows, design, given, 1, self.factors, self.squared_errors, self.chunks))

    def draw_noise(self, precision: float, evidence: float) -> float:
        """Redraw each row's noise precision, and return a new draw of the global one."""
        if evidence:
            draws = self.random.standard_gamma(NOISE_SHAPE + evidence * self.n_errors)
            rates = NOISE_SHAPE + evidence * precision * self.squared_errors
            self.noise_precision[:] = draws / rates
        squares = float((self.noise_precision * self.squared_errors).sum(dtype=np.float64))
        return self.random.standard_gamma(1 + self.n_errors.sum() / 2) / (1 + squares / 2)

    def add_to_block(self) -> None:
        draws = {
            "factors": self.factors,
            "noise": 1 / self.noise_precision,
            "variance": 1 / self.prior.precision,
            "slopes": self.prior.slopes,
            "effects": self.prior.effects,
        }
        for name, draw in draws.items():
            if name in self.totals:
                self.totals[name] += draw
            else:
                self.totals[name] = draw.copy()

    def close_block(self, n_sweeps: int, summary: Summary, block: int, run: Run) -> None:
        means = {name: total / n_sweeps for name, total in self.totals.items()}
        self.totals.clear()
        summary.factors[:-1, block] = means["factors"]
        summary.noise[:] += means["noise"] / summary.factors.shape[1]
        variance = means["variance"] + self.prior.mean_variance(self.rows, means["effects"], run)
        summary.precision[block] = self.prior.is_free / variance
        shares = (self.counts / self.counts.sum()).astype(np.float32)
        summary.power[block] = np.einsum("i,ik,ik->k", shares, self.factors, self.factors)
        summary.trend[:, block], summary.effects[:, block] = self.prior.as_trend_and_effects(
            means["slopes"], means["effects"]
        )


def sample_posterior(
    ratings: Ratings,
    guards: NoiseGuards,
    n_factors: int,
    n_sweeps: int,
    seed: int,
    workers: Workers,
    columns: Sequence[np.ndarray | None] = (None, None),  # of side features, for the priors
) -> Posterior:
    scale = guards.scale
    matrix, weights = scale.matrix(ratings, workers), scale.weights(ratings, workers)
    kept = np.arange(int(_BURN_IN_SHARE * n_sweeps), n_sweeps)
    blocks = np.array_split(kept, min(N_BLOCKS, len(kept)))
    block_ending_at = {int(sweeps[-1]): block for block, sweeps in enumerate(blocks)}
    summaries = [Summary.blank(ratings, side, len(blocks), n_factors) for side in (USER, ITEM)]
    streams = np.random.Generator(np.random.SFC64(seed)).spawn(3)
    normals = Normals(max(ratings.shape) * row_width(n_factors), streams[-1])
    precision, noise, evidence = 1.0, 0.0, guards.evidence

    with workers.threads() as run:
        users, items = chains = [
            Chain(
                side, matrix, weights[side], n_factors, streams[side], normals, run, columns[side]
            )
            for side in (USER, ITEM)
        ]
        for sweep in workers.progress(range(n_sweeps), n_sweeps, "sample"):
            for chain, other in ((users, items), (items, users)):
                chain.draw_factors(other, precision, run)
                precision = chain.draw_noise(precision, evidence * (sweep >= _EVEN_NOISE_SWEEPS))
                precision = min(precision, 1 / guards.floor)
            run(users.prior.tasks(users.factors) + items.prior.tasks(items.factors))
            for chain, summary in zip(chains, summaries, strict=True):
                chain.prior.finish()
                if sweep >= kept[0]:
                    chain.add_to_block()
                if (block := block_ending_at.get(sweep)) is not None:
                    chain.close_block(len(blocks[block]), summary, block, run)
            noise += (sweep >= kept[0]) / (precision * len(kept))

    for summary in summaries:
        summary.factors[-1] = summary.factors[:-1].mean(0, np.float64)
    by_user, by_item = summaries
    known_users = KnownRows.of_side(ratings, scale, USER, noise * by_user.noise)
    known_items = KnownRows.of_side(ratings, scale, ITEM, noise * by_item.noise)
    return Posterior(
        ratings,
        scale,
        n_iter=n_sweeps,
        noise=float(noise),
        users=by_user,
        items=by_item,
        new_items=ColdStartRegression.learn(ratings, scale, ITEM, known_users),
        new_users=ColdStartRegression.learn(ratings, scale, USER, known_items),
        noise_evidence=evidence,
    )
