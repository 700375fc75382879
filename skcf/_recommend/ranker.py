"""The ranker: a weighted sum of signals, whose weights depend on the user's situation.

The situation is a vector of `CONTEXTS`, such as the history's length. The model is a softmax over
each *shortlist* of candidates. Where users come back to their *own* items, those have other weights
than the items that are *new* to them.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from skcf._kernels.scoring import CONTEXTS
from skcf._recommend.signal import Own, Signal
from skcf._recommend.signals import in_order, named
from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, results_of
from skcf._utils.records import Record

_PENALTY = 25.0  # of the ridge. On validation rows, anything from 5 to 50 was about as good.
_MOST_STEPS = 20  # of Newton's method, and of each line search: a guard against endless loops
_LONGEST_STEP = 2.0  # Longer ones mostly overshot.
# These are shares of the loss, which a step is expected to take off.
_SMALL_GAIN = 1e-2  # Under it, the Hessian is used again, which saves a fifth of the time here.
_TOLERANCE = 5e-4  # Under it, the step is the last.


class Block(NamedTuple):
    """A sample of the new items, or of the own items, on each of some shortlists."""

    values: np.ndarray  # lists × signals × items
    counts: np.ndarray  # lists × items: how many on the shortlist each stands for; 0 if it is empty
    hits: np.ndarray  # lists × items: the share of the list's held-out events that those have


class Examples(NamedTuple):
    """Shortlists that hold at least one held-out event."""

    blocks: list[Block]  # of new items, and then of any own ones
    contexts: np.ndarray  # lists × contexts
    importances: np.ndarray  # each list's weight in the loss


class Ranker(Record):
    names: tuple[str, ...]  # of its signals, in the order that the compiled pass needs
    weights: np.ndarray  # new or own items × contexts × signals

    def __post_init__(self) -> None:
        require_array("signal weights", self.weights, np.float32, 2, len(CONTEXTS), len(self.names))
        require(len(self.signals) > 0, "at least one signal")
        require(self.signals == in_order(self.signals), "signals in order")

    @cached_property
    def signals(self) -> list[Signal]:
        return named(self.names)

    @property
    def weighs_own_items(self) -> bool:
        """Whether the user's own items have other weights than new ones."""
        return any(isinstance(signal.source, Own) for signal in self.signals)

    @classmethod
    def prior(cls, signals: Sequence[Signal]) -> "Ranker":
        """The ranker with the signals' own prior weights, for too little data to learn from."""
        priors = np.array([signal.prior for signal in signals], np.float32)
        impersonal = np.where([signal.is_personal for signal in signals], 0, priors)
        weights = np.zeros((2, len(CONTEXTS), len(signals)), np.float32)
        weights[:, CONTEXTS.index("base")] = priors
        weights[:, CONTEXTS.index("no history")] = impersonal / (impersonal.sum() or 1)
        return cls(tuple(signal.name for signal in signals), weights)

    def learnt_from(self, batches: Sequence[Examples], run: Run) -> "Ranker":
        """A ranker that is fitted to the examples, with a ridge towards this one's weights."""
        if not batches:
            return self
        prior = self.weights[: len(batches[0].blocks)].astype(np.float64)
        weights = _fit_softmax(batches, prior, run)
        # With only one block, own items get the weights of new ones.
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
    """Minimize the cross-entropy plus a ridge towards `prior`, by a damped Newton's method."""

    def evaluate(weights: np.ndarray) -> tuple[float, list[list[np.ndarray]]]:
        parts = results_of([partial(_loss_and_softmax, batch, weights) for batch in batches], run)
        penalty = _PENALTY / 2 * np.square(weights - prior).sum()
        return penalty + sum(loss for loss, _ in parts), [softmax for _, softmax in parts]

    weights = prior / 2  # Steps are surer while no item is far ahead.
    loss, softmaxes = evaluate(weights)
    expected_gain = np.inf
    for _ in range(_MOST_STEPS):
        pairs = list(zip(batches, softmaxes, strict=True))
        gradient = sum(results_of([partial(_gradient, *pair) for pair in pairs], run))
        gradient = (gradient + _PENALTY * (weights - prior)).ravel()
        if expected_gain > _SMALL_GAIN * loss:
            hessian = sum(results_of([partial(_hessian, *pair) for pair in pairs], run))
            factors = linalg.lu_factor(hessian + _PENALTY * np.eye(prior.size))
        step = linalg.lu_solve(factors, gradient)
        expected_gain = gradient @ step / 2  # were the loss quadratic
        step = step.reshape(prior.shape) / max(np.linalg.norm(step) / _LONGEST_STEP, 1)
        for _ in range(_MOST_STEPS):  # Halve it until it takes something off.
            new_loss, softmaxes = evaluate(weights - step)
            if new_loss <= loss:
                break
            step /= 2
        weights -= step
        loss = new_loss
        if expected_gain < _TOLERANCE * loss:
            break
    return weights


def _loss_and_softmax(batch: Examples, weights: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """The cross-entropy of the held-out events, and the probabilities of each block's items."""
    parts = []
    for block, block_weights in zip(batch.blocks, weights, strict=True):
        by_list = (batch.contexts @ block_weights).astype(np.float32)
        parts.append((by_list[:, None] @ block.values)[:, 0])
    scores = np.hstack(parts)
    counts = np.hstack([block.counts for block in batch.blocks])
    hits = np.hstack([block.hits for block in batch.blocks])
    scores -= np.where(counts > 0, scores, -np.inf).max(axis=1, keepdims=True)
    odds = counts * np.exp(scores.clip(-40, 0))  # Subnormal numbers would slow the products.
    totals = odds.sum(axis=1, keepdims=True)
    losses = (hits * (np.log(totals) - scores)).sum(axis=1, dtype=np.float64)
    ends = np.cumsum([part.shape[1] for part in parts])
    return float(batch.importances @ losses), np.hsplit(odds / totals, ends[:-1])


def _gradient(batch: Examples, softmax: list[np.ndarray]) -> np.ndarray:
    """The cross-entropy's gradient. The feature of each weight is a context times a signal."""
    weighted = batch.importances[:, None] * batch.contexts
    errors = [
        (block.values @ (probabilities - block.hits)[..., None])[..., 0]
        for block, probabilities in zip(batch.blocks, softmax, strict=True)
    ]
    return weighted.T @ np.array(errors)


def _hessian(batch: Examples, softmax: list[np.ndarray]) -> np.ndarray:
    """The cross-entropy's Hessian: the features' covariance under the softmax, over all lists."""
    contexts = batch.contexts * np.sqrt(batch.importances)[:, None]
    context_pairs = contexts[..., None] * contexts[:, None]
    means, second_moments = [], []
    for block, probabilities in zip(batch.blocks, softmax, strict=True):
        signal_means = (block.values @ probabilities[..., None])[..., 0]
        signal_pairs = (block.values * probabilities[:, None]) @ block.values.mT
        mean = (contexts[..., None] * signal_means[:, None]).reshape(len(contexts), -1)
        moment = np.tensordot(context_pairs, signal_pairs, (0, 0))  # contexts² × signals²
        means.append(mean)
        second_moments.append(moment.swapaxes(1, 2).reshape(mean.shape[1], -1))
    all_means = np.hstack(means)
    return linalg.block_diag(*second_moments) - all_means.T @ all_means
