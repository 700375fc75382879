"""The ranker: a weighted sum of signals, whose weights depend on the user's situation."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from skcf._utils.checks import require, require_array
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
_MOST_STEPS = 12
_TOLERANCE = 3e-4


class Examples(NamedTuple):
    """Shortlists that hold at least one held-out event."""

    signals: np.ndarray  # lists × items × signals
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
    def learn(cls, names: Sequence[str], examples: Examples) -> "Ranker":
        """A softmax over each shortlist, by Newton's method, with a pull towards the fixed mix."""
        weights = _fit_softmax(examples, cls.fixed(names).weights.astype(np.float64))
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


def _fit_softmax(examples: Examples, prior: np.ndarray) -> np.ndarray:
    signals, contexts, is_listed, is_hit = examples
    n_hits = is_hit.sum(axis=1)
    importance = np.sqrt(n_hits)  # One user's events are not independent.
    shares = (is_hit / n_hits[:, None]).astype(np.float32)
    signals -= shares[:, None] @ signals  # Each list's held-out events now score 0 on average.
    closed = np.where(is_listed, np.float32(0), -np.inf)

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        own = np.einsum("lc,cs->ls", contexts, weights).astype(np.float32)
        scores = (signals @ own[..., None])[..., 0] + closed
        highest = scores.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(scores - highest, -40))
        totals = odds.sum(axis=1, keepdims=True)
        loss = np.sum(importance * (np.log(totals) + highest)[:, 0])
        return loss + _PENALTY / 2 * np.square(weights - prior).sum(), odds / totals

    weights, (loss, chances) = prior, evaluate(prior)
    pairs = np.einsum("l,lc,ld->lcd", importance, contexts, contexts)
    for _ in range(_MOST_STEPS):
        means = chances[:, None] @ signals
        spreads = (signals * chances[..., None]).mT @ signals - means.mT * means
        gradient = np.einsum("l,lc,ls->cs", importance, contexts, means[:, 0])
        hessian = np.einsum("lcd,lst->cdst", pairs, spreads).swapaxes(1, 2).reshape(prior.size, -1)
        gradient += _PENALTY * (weights - prior)
        step = np.linalg.solve(hessian + _PENALTY * np.eye(prior.size), gradient.ravel())
        for size in 0.5 ** np.arange(10):
            trial = weights - size * step.reshape(prior.shape)
            trial_loss, chances = evaluate(trial)
            if trial_loss < loss:
                break
        else:
            break
        weights, loss, gain = trial, trial_loss, loss - trial_loss
        if gain < _TOLERANCE * loss:
            break
    return weights
