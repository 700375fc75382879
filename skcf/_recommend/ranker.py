"""The ranker: a weighted sum of signals, whose weights depend on the user's situation."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from skcf._utils.checks import require, require_array
from skcf._utils.parallel import Run, results_of
from skcf._utils.records import Record

CONTEXTS = "base", "long history", "long absence", "no history"
# For too little data, and what learning starts from. Any other signal has the weight 0.
FIXED_MIX = {
    "similar users": 0.4,
    "links": 0.6,
    "links, frequent": 0.2,
    "links, liked": 0.2,
    "links, disliked": -0.2,
    "links, recent": 0.2,
    "reverse links": 0.2,
    "head": 0.4,
    "head, liked": 0.1,
    "head, disliked": -0.1,
    "fine taste": 0.1,
    "follows, last": 0.3,
    "own, frequent": 0.3,
    "own, recent": 0.2,
    "popularity": 0.5,
    "volume": 0.3,
    "trend, 2.5%": 0.3,
    "trend, 10%": 0.3,
}
_IMPERSONAL = "popularity", "volume", "trend, 2.5%", "trend, 10%"
_PENALTY = 15.0
_MOST_STEPS = 20
_TOLERANCE = 1e-3


class Examples(NamedTuple):
    """Shortlists that hold at least one held-out event."""

    signals: np.ndarray  # lists × signals × items
    contexts: np.ndarray  # lists × contexts
    is_listed: np.ndarray  # lists × items
    is_hit: np.ndarray


class Ranker(Record):
    names: tuple[str, ...]
    weights: np.ndarray  # contexts × signals

    def __post_init__(self) -> None:
        require_array("signal weights", self.weights, np.float32, len(CONTEXTS), len(self.names))
        require(len(set(self.names)) == len(self.names), "distinct signals")

    @classmethod
    def fixed(cls, names: Sequence[str]) -> "Ranker":
        weights = np.zeros((len(CONTEXTS), len(names)), np.float32)
        weights[0] = [FIXED_MIX.get(name, 0) for name in names]
        weights[-1] = weights[0] * [name in _IMPERSONAL for name in names]
        weights[-1] /= weights[-1].sum() or 1
        return cls(tuple(names), weights)

    @classmethod
    def learn(cls, names: Sequence[str], batches: Sequence[Examples], run: Run) -> "Ranker":
        """A softmax over each shortlist, by Newton's method, with a pull towards the fixed mix."""
        weights = _fit_softmax(batches, cls.fixed(names).weights.astype(np.float64), run)
        return cls(tuple(names), weights.astype(np.float32))

    def extended(self, names: Sequence[str]) -> "Ranker":
        """For these signals. Those that it was not learnt with keep their fixed weights."""
        if tuple(names) == self.names:
            return self
        weights = Ranker.fixed(names).weights
        for place, name in enumerate(names):
            if name in self.names:
                weights[:, place] = self.weights[:, self.names.index(name)]
        return Ranker(tuple(names), weights)

    def scores(self, signals: dict[str, np.ndarray], contexts: np.ndarray) -> np.ndarray:
        """The log-odds of each item. BLAS is avoided, as its rounding would follow the batch."""
        weights = (contexts[..., None] * self.extended(tuple(signals)).weights).sum(axis=1)
        terms = (w[:, None] * s for w, s in zip(weights.T, signals.values(), strict=True))
        return reduce(np.add, terms)


def _fit_softmax(batches: Sequence[Examples], prior: np.ndarray, run: Run) -> np.ndarray:
    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and Newton's step from there."""
        parts = results_of([partial(_loss_and_slopes, batch, weights) for batch in batches], run)
        loss, gradient, hessian = (reduce(np.add, terms) for terms in zip(*parts, strict=True))
        gradient = (gradient + _PENALTY * (weights - prior)).ravel()
        step = np.linalg.solve(hessian + _PENALTY * np.eye(prior.size), gradient)
        return loss + _PENALTY / 2 * np.square(weights - prior).sum(), step.reshape(prior.shape)

    weights, (loss, step) = prior, evaluate(prior)
    for _ in range(_MOST_STEPS):
        new_loss, new_step = evaluate(weights - step)
        if not new_loss <= loss:
            step = step / 3
            continue
        weights, loss, step, gain = weights - step, new_loss, new_step, loss - new_loss
        if gain <= _TOLERANCE * loss:
            break
    return weights


def _loss_and_slopes(batch: Examples, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The cross-entropy of the held-out events, its gradient and its Hessian."""
    signals, contexts, is_listed, is_hit = batch
    n_hits = is_hit.sum(axis=1, keepdims=True)
    importance, shares = np.sqrt(n_hits), is_hit / n_hits  # A user's events are not independent.
    scores = ((contexts @ weights).astype(np.float32)[:, None] @ signals)[:, 0]
    log_chances = log_softmax(np.where(is_listed, scores, -1e30), axis=1)
    chances = np.exp(np.maximum(log_chances, -40))
    means = signals @ chances[..., None]
    errors = (signals @ (chances - shares).astype(np.float32)[..., None])[..., 0]
    covariances = (signals * chances[:, None]) @ signals.mT - means * means.mT
    pairs = (importance * contexts)[..., None] * contexts[:, None]
    hessian = np.tensordot(pairs, covariances, (0, 0)).swapaxes(1, 2).reshape(weights.size, -1)
    return -np.sum(importance * shares * log_chances), (importance * contexts).T @ errors, hessian
