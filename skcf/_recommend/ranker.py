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

_PENALTY = 25.0  # On validation rows, anything from 5 to 50 was about as good.
_MOST_STEPS = 20
_LONGEST_STEP = 2.0  # Longer ones mostly overshot.
# Shares of the loss. A step that promises less than the first is short, and than the second, last.
_NEAR = 1e-2
_TOLERANCE = 5e-4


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
    def evaluate(weights: np.ndarray) -> tuple[float, list[list[np.ndarray]]]:
        parts = results_of([partial(_loss_and_chances, batch, weights) for batch in batches], run)
        penalty = _PENALTY / 2 * np.square(weights - prior).sum()
        return penalty + sum(loss for loss, _ in parts), [chances for _, chances in parts]

    weights, promise = prior / 2, np.inf  # Steps are surer while no item is far ahead.
    loss, chances = evaluate(weights)
    for _ in range(_MOST_STEPS):
        pairs = list(zip(batches, chances, strict=True))
        gradient = sum(results_of([partial(_gradient, *pair) for pair in pairs], run))
        gradient = (gradient + _PENALTY * (weights - prior)).ravel()
        if promise > _NEAR * loss:  # After a short step, the Hessian has hardly changed.
            hessian = sum(results_of([partial(_hessian, *pair) for pair in pairs], run))
            factors = linalg.lu_factor(hessian + _PENALTY * np.eye(prior.size))
        step = linalg.lu_solve(factors, gradient)
        promise = gradient @ step / 2  # what the step would take off a quadratic loss
        step = step.reshape(prior.shape) / max(np.linalg.norm(step) / _LONGEST_STEP, 1)
        for _ in range(_MOST_STEPS):  # Halve it until it takes something off.
            new_loss, chances = evaluate(weights - step)
            if new_loss <= loss:
                break
            step /= 2
        weights, loss = weights - step, new_loss
        if promise < _TOLERANCE * loss:
            break
    return weights


def _loss_and_chances(batch: Examples, weights: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """The cross-entropy of the held-out events, and each block's part of the softmax."""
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
    ends = np.cumsum([part.shape[1] for part in parts])
    return float(batch.importances @ losses), np.hsplit(odds / totals, ends[:-1])


def _gradient(batch: Examples, chances: list[np.ndarray]) -> np.ndarray:
    """Of the cross-entropy. A weight's feature is a context times a signal."""
    weighted = batch.importances[:, None] * batch.contexts
    errors = [
        (block.values @ (own_chances - block.hits)[..., None])[..., 0]
        for block, own_chances in zip(batch.blocks, chances, strict=True)
    ]
    return weighted.T @ np.array(errors)


def _hessian(batch: Examples, chances: list[np.ndarray]) -> np.ndarray:
    """Of the cross-entropy: the covariance of the features under the softmax."""
    contexts = batch.contexts * np.sqrt(batch.importances)[:, None]
    context_pairs = contexts[..., None] * contexts[:, None]
    means, moments = [], []
    for block, own_chances in zip(batch.blocks, chances, strict=True):
        weighted = block.values * own_chances[:, None]
        expected = (block.values @ own_chances[..., None])[..., 0]
        means.append((contexts[..., None] * expected[:, None]).reshape(len(contexts), -1))
        moment = np.tensordot(context_pairs, weighted @ block.values.mT, (0, 0))
        moments.append(moment.swapaxes(1, 2).reshape(means[-1].shape[1], -1))
    all_means = np.hstack(means)
    return linalg.block_diag(*moments) - all_means.T @ all_means
