"""The Gibbs sampler of BayesianFactorization. docs/algorithms.md has the model.

After the burn-in, the sweeps are cut into consecutive *blocks*, and each block's means are kept.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skcf._data.ratings import Ratings
from skcf._factorization.bayesian.cold_start import ColdStartRegression
from skcf._factorization.bayesian.noise import NOISE_SHAPE, NoiseGuards, error_counts
from skcf._factorization.bayesian.posterior import Posterior, Summary
from skcf._factorization.bayesian.prior import Prior
from skcf._factorization.bayesian.sampling import RELAXATION, Normals, RowSampler
from skcf._factorization.factors import blank_rows, free_coordinates, row_width
from skcf._input.names import ITEM, USER
from skcf._kernels.gibbs import Conditional, Design
from skcf._kernels.rows import Rows
from skcf._utils.parallel import Run, Workers

_N_BLOCKS = 6  # Factors drift and rotate, so only those of nearby sweeps can be averaged.
_BURN_IN_SHARE = 0.1  # of the sweeps, which still owe too much to the start
_START_DEVIATION = 0.1  # small, but enough to tell the factors apart
_EVEN_NOISE_SWEEPS = 3  # Early errors say nothing about who is noisy.


class Chain:
    """The current draw of the users' or the items' variables, and their sums over a block."""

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
        rows = matrix[side]
        self.n_factors, self.random, self.normals = n_factors, random, normals
        self.counts = np.diff(rows.starts)
        self.root_weights = np.sqrt(weights)
        self.n_errors = error_counts(rows, weights)
        self.sampler = RowSampler(rows, row_width(n_factors), n_passes=1, run=run)

        n_rows = len(self.counts)
        self.factors = blank_rows(n_rows, n_factors, side)
        start = random.standard_normal((n_rows, n_factors), np.float32)
        self.factors[:, :n_factors] = _START_DEVIATION * start
        self.noise_precision = np.ones(n_rows, np.float32)  # relative to the global one
        is_free = free_coordinates(n_factors, side)
        self.prior = Prior(rows, matrix[1 - side], is_free, random, normals, run, columns)
        self.sums: dict[str, Any] = defaultdict(float)

    def draw(self, other: "Chain", precision: float, evidence: float) -> float:
        """Redraw each row's factors and noise, and return a new draw of the global `precision`.

        `evidence` is what each error adds to the Gamma shape of its row's noise precision.
        """
        roots = np.sqrt(other.noise_precision)
        n_used = self.n_factors + 2  # with the bias, and a 1 for the other side's bias
        design = Design(other.factors, roots, n_used, self.root_weights)
        given = Conditional(
            prior_mean=self.prior.mean,
            prior_precision=self.prior.precision * self.prior.is_free,
            noise_precision=self.noise_precision * np.float32(precision),
            normal=self.normals.draw(self.factors.shape, self.random),
            relaxation=RELAXATION,
        )
        squared_errors = self.sampler.draw(self.factors, design, given)
        if evidence:
            draws = self.random.standard_gamma(NOISE_SHAPE + evidence * self.n_errors)
            self.noise_precision[:] = draws / (NOISE_SHAPE + evidence * precision * squared_errors)
        # The global precision has the prior Gamma(1, 1).
        squares = float((self.noise_precision * squared_errors).sum(dtype=np.float64))
        return self.random.standard_gamma(1 + self.n_errors.sum() / 2) / (1 + squares / 2)

    def add_to_block(self) -> None:
        self.sums["factors"] += self.factors
        self.sums["noise"] += 1 / self.noise_precision
        self.sums["variance"] += 1 / self.prior.precision
        self.sums["slopes"] += self.prior.slopes
        self.sums["effects"] += self.prior.effects

    def close_block(self, n_sweeps: int, summary: Summary, block: int) -> None:
        """Write the means over the last `n_sweeps` into a block of `summary`, and start afresh."""
        means = {name: total / n_sweeps for name, total in self.sums.items()}
        self.sums.clear()
        summary.factors[:-1, block] = means["factors"]
        summary.noise[:] += means["noise"] / summary.factors.shape[1]
        variance = means["variance"] + self.prior.variance_of_means(means["effects"])
        summary.precision[block] = self.prior.is_free / variance
        shares = (self.counts / self.counts.sum()).astype(np.float32)
        summary.power[block] = np.einsum("i,ik,ik->k", shares, self.factors, self.factors)
        trend, effects = self.prior.as_trend_and_effects(means["slopes"], means["effects"])
        summary.trend[:, block] = trend
        summary.effects[:, block] = effects


def sample_posterior(
    ratings: Ratings,
    guards: NoiseGuards,
    n_factors: int,
    n_sweeps: int,
    seed: int,
    workers: Workers,
    columns: Sequence[np.ndarray | None] = (None, None),
) -> Posterior:
    """Run the sampler. `columns` are the users' and the items' side features, for their priors."""
    scale = guards.scale
    matrix, weights = scale.matrix(ratings), scale.weights(ratings)
    kept = np.arange(int(_BURN_IN_SHARE * n_sweeps), n_sweeps)
    blocks = np.array_split(kept, min(_N_BLOCKS, len(kept)))
    block_ending_at = {int(sweeps[-1]): block for block, sweeps in enumerate(blocks)}
    summaries = [Summary.blank(ratings, side, len(blocks), n_factors) for side in (USER, ITEM)]
    streams = np.random.Generator(np.random.SFC64(seed)).spawn(3)  # users, items, normals
    normals = Normals(max(ratings.shape) * row_width(n_factors), streams[-1])
    precision = 1.0  # the current draw for the global noise
    noise = 0.0  # the mean of its inverse over the kept sweeps

    with workers.threads() as run:
        users, items = chains = [
            Chain(
                side, matrix, weights[side], n_factors, streams[side], normals, run, columns[side]
            )
            for side in (USER, ITEM)
        ]
        for sweep in workers.progress(range(n_sweeps), n_sweeps, "sample"):
            evidence = guards.evidence if sweep >= _EVEN_NOISE_SWEEPS else 0.0
            precision = min(users.draw(items, precision, evidence), 1 / guards.floor)
            precision = min(items.draw(users, precision, evidence), 1 / guards.floor)
            run(users.prior.tasks(users.factors) + items.prior.tasks(items.factors))
            users.prior.draw_slope_scales()
            items.prior.draw_slope_scales()
            if sweep < kept[0]:
                continue
            noise += 1 / (precision * len(kept))
            for chain, summary in zip(chains, summaries, strict=True):
                chain.add_to_block()
                if (block := block_ending_at.get(sweep)) is not None:
                    chain.close_block(len(blocks[block]), summary, block)

    for summary in summaries:  # The row for unknown ids.
        summary.factors[-1] = summary.factors[:-1].mean(0, np.float64)
    model = Posterior(
        ratings,
        scale,
        n_iter=n_sweeps,
        noise=float(noise),
        users=summaries[USER],
        items=summaries[ITEM],
        noise_evidence=guards.evidence,
    )
    new_users, new_items = (
        ColdStartRegression.learn(ratings, scale, side, model.known_rows(side, offsets=None))
        for side in (USER, ITEM)
    )
    return replace(model, new_users=new_users, new_items=new_items)
