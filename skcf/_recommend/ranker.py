"""The ranker: a weighted sum of signals, whose weights depend on the user's situation.

It is a softmax over each shortlist. Where users come back to their items, those have weights of
their own.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from skcf._kernels.examples import Block
from skcf._kernels.scoring import CONTEXTS
from skcf._recommend.signal import Own, Signal
from skcf._recommend.signals import in_order, named
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, results_of
from skcf._utils.records import Record

_PENALTY = 15.0  # On validation rows, 5 and 50 were as good to within 0.3% of NDCG.
_MOST_STEPS = 20
_TOLERANCE = 1e-3  # The last step promises less than this share of the loss.


class Examples(NamedTuple):
    """Shortlists that hold at least one held-out event."""

    blocks: list[Block]
    contexts: np.ndarray  # lists × contexts
    importances: np.ndarray  # by list


class Ranker(Record):
    names: tuple[str, ...]  # of its signals, in the order that the compiled pass needs
    weights: np.ndarray  # new or own items × contexts × signals

    def __post_init__(self) -> None:
        require_array("signal weights", self.weights, np.float32, 2, len(CONTEXTS), len(self.names))
        require(
            len(self.signals) > 0 and self.signals == in_order(self.signals), "signals in order"
        )

    @cached_property
    def signals(self) -> list[Signal]:
        return named(self.names)

    @property
    def weighs_own_items(self) -> bool:
        """Whether the user's own items have other weights than new ones."""
        return any(isinstance(signal.source, Own) for signal in self.signals)

    @classmethod
    def prior(cls, signals: Sequence[Signal]) -> "Ranker":
        """For too little data to learn from."""
        priors = np.array([signal.prior for signal in signals], np.float32)
        impersonal = priors * [not signal.is_personal for signal in signals]
        weights = np.zeros((2, len(CONTEXTS), len(signals)), np.float32)
        weights[:, CONTEXTS.index("base")] = priors
        weights[:, CONTEXTS.index("no history")] = impersonal / (impersonal.sum() or 1)
        return cls(tuple(signal.name for signal in signals), weights)

    def learnt_from(self, batches: Sequence[Examples], run: Run) -> "Ranker":
        """By Newton's method, with a ridge towards this ranker's weights."""
        if not batches:
            return self
        prior = self.weights[: len(batches[0].blocks)].astype(np.float64)
        weights = _fit_softmax(batches, prior, run)
        return Ranker(self.names, weights[[0, -1]].astype(np.float32))

    def to_frame(self) -> pd.DataFrame:
        """A row for each signal of new items, and then for each of the user's own."""
        new, own = (
            pd.DataFrame(block.T.astype(np.float64), pd.Index(self.names, name="signal"), CONTEXTS)
            for block in self.weights
        )
        if not self.weighs_own_items:
            return new
        is_of_new_items = [not isinstance(signal.source, Own) for signal in self.signals]
        return pd.concat([new[is_of_new_items], own.rename("own item: {}".format)])


def _fit_softmax(batches: Sequence[Examples], prior: np.ndarray, run: Run) -> np.ndarray:
    def evaluate(weights: np.ndarray) -> tuple[float, list[np.ndarray]]:
        parts = results_of([partial(_loss_and_chances, batch, weights) for batch in batches], run)
        penalty = _PENALTY / 2 * np.square(weights - prior).sum()
        return penalty + sum(loss for loss, _ in parts), [chances for _, chances in parts]

    weights = prior
    loss, chances = evaluate(weights)
    for _ in range(_MOST_STEPS):
        tasks = [partial(_slopes, *both) for both in zip(batches, chances, strict=True)]
        gradient, hessian = (sum(terms) for terms in zip(*results_of(tasks, run), strict=True))
        gradient = (gradient + _PENALTY * (weights - prior)).ravel()
        step = np.linalg.solve(hessian + _PENALTY * np.eye(prior.size), gradient)
        is_last = gradient @ step / 2 < _TOLERANCE * loss
        step = step.reshape(prior.shape)
        for _ in range(_MOST_STEPS):  # Far from the optimum, a whole step may overshoot.
            new_loss, chances = evaluate(weights - step)
            if new_loss <= loss:
                break
            step /= 2
        weights, loss = weights - step, new_loss
        if is_last:
            break
    return weights


def _loss_and_chances(batch: Examples, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The cross-entropy of the held-out events, and the softmax over the blocks side by side."""
    parts = []
    for block, block_weights in zip(batch.blocks, weights, strict=True):
        by_list = (batch.contexts @ block_weights).astype(np.float32)
        parts.append((by_list[:, None] @ block.values)[:, 0])
    scores, counts = np.hstack(parts), np.hstack([block.counts for block in batch.blocks])
    scores -= np.where(counts > 0, scores, -np.inf).max(axis=1, keepdims=True)
    odds = counts * np.exp(scores.clip(-40, 0))  # Smaller numbers would slow the products.
    totals = odds.sum(axis=1, keepdims=True)
    hits = np.hstack([block.hits for block in batch.blocks])
    losses = (hits * (np.log(totals) - scores)).sum(axis=1, dtype=np.float64)
    return float(batch.importances @ losses), odds / totals


def _slopes(batch: Examples, all_chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the Hessian of that cross-entropy.

    A weight's feature is a context times a signal, and the Hessian is the features' covariance.
    """
    blocks, contexts, importances = batch
    weighted = importances[:, None] * contexts
    context_pairs = weighted[..., None] * contexts[:, None]
    gradients, means, moments, first = [], [], [], 0
    for block in blocks:
        chances = all_chances[:, first : first + block.hits.shape[1]]
        first += block.hits.shape[1]
        sums = block.values @ np.stack([chances, block.hits], axis=2)
        expected, observed = sums[..., 0], sums[..., 1]
        gradients.append(weighted.T @ (expected - observed))
        means.append((contexts[..., None] * expected[:, None]).reshape(len(contexts), -1))
        squares = (block.values * chances[:, None]) @ block.values.mT
        moment = np.tensordot(context_pairs, squares, (0, 0)).swapaxes(1, 2)
        moments.append(moment.reshape(means[-1].shape[1], -1))
    all_means = np.hstack(means) * np.sqrt(importances)[:, None]
    return np.array(gradients), linalg.block_diag(*moments) - all_means.T @ all_means
