"""A regression from features to vectors, which learns how far to trust each feature.

It is fitted once without each fold of the ids. That gives every known id an answer that has not
seen it, and a new id gets the average.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import nnls

from skcf._features.encoding import Encoded, Encoding
from skcf._features.table import Features
from skcf._utils.checks import require_array
from skcf._utils.parallel import blocks
from skcf._utils.records import Record

_N_FOLDS = 5
_FEWEST_DESCRIBED = _N_FOLDS
_ROUNDS, _FIRST_VARIANCE = 8, 0.03
_GROUP_PULL = 2  # A column's variance leans on its feature's, as if by so many weights.
_MARGIN = 3
_TAG_SHRINKAGE = 3
_MOST_TRUST = 1.0, 3.0  # in the dense columns, and in a column's rare tags


class Described(NamedTuple):
    """The rated ids that have features, with an encoding learnt from them."""

    codes: np.ndarray
    encoding: Encoding
    encoded: Encoded

    @classmethod
    def among(cls, rated: np.ndarray, features: Features | None, role: str) -> "Described | None":
        """None if they are too few to learn from."""
        if features is None:
            return None
        rows = features.rows_of(rated, role)
        if len(codes := np.flatnonzero(rows >= 0)) < _FEWEST_DESCRIBED:
            return None
        encoding = Encoding.learn(features := features.take(rows[codes]))
        return cls(codes, encoding, encoding.encode(features))


class FeatureMap(Record):
    encoding: Encoding
    weights: np.ndarray  # (a constant, dense columns, rare tags) × targets

    def __post_init__(self) -> None:
        require_array("feature weights", self.weights, np.float32, None, None)

    @classmethod
    def learn(
        cls, described: Described, targets: np.ndarray, importance: np.ndarray
    ) -> tuple["FeatureMap", np.ndarray]:
        """The map to the targets less their mean, and its held-out answers.

        The first target is a level, such as a bias. It has its own relevances; the rest share.
        """
        dense, groups, rare = described.encoded
        importance = importance * importance.sum() / np.square(importance).sum()
        centre = (importance / importance.sum()).astype(np.float32) @ dense
        dense = dense - centre
        targets = targets - np.average(targets, axis=0, weights=importance)
        kinds = [slice(0, 1), slice(1, None)][: targets.shape[1]]
        folds = np.random.default_rng(0).permutation(len(targets)) % _N_FOLDS
        held_out = [np.flatnonzero(folds == fold) for fold in range(_N_FOLDS)]
        grams = [_gram(dense, targets, importance, rows) for rows in held_out]

        fits, answers = [], np.zeros((1 + len(rare), *targets.shape), np.float32)
        for fold, rows in enumerate(held_out):
            gram, seen = sum(grams) - grams[fold], importance * (folds != fold)
            slopes = np.hstack([_slopes(gram, groups, kind, seen.sum()) for kind in kinds])
            fitted = dense @ slopes.astype(np.float32)
            answers[0, rows], residuals = fitted[rows], seen[:, None] * (targets - fitted)
            fits.append([np.vstack([-centre @ slopes, slopes])])
            for part, tags in enumerate(rare, 1):
                sizes = tags.power(2).T @ seen + _TAG_SHRINKAGE * importance.mean()
                fits[-1].append(tags.T @ residuals / sizes[:, None])
                answers[part, rows] = tags[rows] @ fits[-1][-1]
        trust = np.hstack([_trust(answers[..., k], targets[:, k], importance) for k in kinds])
        weights = sum(np.vstack(list(map(np.multiply, parts, trust))) for parts in fits) / _N_FOLDS
        held_out_answers = (answers * trust[:, None]).sum(axis=0)
        return cls(described.encoding, np.asarray(weights, np.float32)), held_out_answers

    def predict(self, features: Features, rows: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(rows, return_inverse=True)
        return _apply(self.encoding.encode(features.take(distinct)), self.weights)[places]

    def limited_to(self, features: Features | None) -> "FeatureMap":
        """The same map, without the values and tags that no id in `features` has.

        None means that no id is left. Answers for the ids in `features` hardly change.
        """
        encoding, is_tag_kept = self.encoding.limited_to(features)
        n_others = len(self.weights) - len(is_tag_kept)
        is_kept = np.concatenate([np.ones(n_others, bool), is_tag_kept])
        return FeatureMap(encoding, self.weights[is_kept])


def _apply(encoded: Encoded, weights: np.ndarray) -> np.ndarray:
    ends = np.cumsum([1, encoded.dense.shape[1], *(tags.shape[1] for tags in encoded.rare)])
    constant, slopes, *effects = np.split(weights, ends[:-1])
    # Unlike a matrix product, this rounds each row the same way in any batch.
    answers = constant + np.einsum("if,fk->ik", encoded.dense, slopes).astype(np.float64)
    return sum((tags @ own for tags, own in zip(encoded.rare, effects, strict=True)), answers)


def _gram(
    dense: np.ndarray, targets: np.ndarray, importance: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The weighted products of all columns, with the targets last."""
    gram = np.zeros((dense.shape[1] + targets.shape[1],) * 2)
    for block in blocks(len(rows), cost=len(gram) // 8 + 1):
        part = rows[block]
        table = np.hstack([dense[part], targets[part]]) * np.sqrt(importance[part, None])
        gram += table.T @ table
    return gram


def _slopes(gram: np.ndarray, groups: np.ndarray, kind: slice, n_rows: float) -> np.ndarray:
    """Ridge regression with a prior variance for each column, by MacKay's evidence updates."""
    width = len(groups)
    products, moments = gram[:width, :width], gram[:width, width:][:, kind]
    totals, slopes = gram.diagonal()[width:][kind], 0 * moments
    if width == 0 or totals.sum() <= 0:
        return slopes
    n_targets = totals.sum() ** 2 / np.square(totals).sum()  # Weak ones hardly count.
    # Among many useless features some fit by chance, so each must beat chance by a margin.
    margin = 1 + _MARGIN / np.sqrt(n_targets * np.bincount(groups)[groups])
    variances = np.full(width, _FIRST_VARIANCE)
    for _ in range(_ROUNDS):
        # The covariance is `root.T @ root`. Its root takes a third of the work of an inverse.
        lower = cholesky(products + np.diag(1 / variances), lower=True, check_finite=False)
        root = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
        slopes = root.T @ (root @ moments)
        noise = max(totals.sum() - np.sum(slopes * moments), 1e-3 * totals.sum()) / n_rows
        squares = np.square(slopes).sum(axis=1) / noise
        uncertainty = np.einsum("ij,ij->j", root, root)
        known = np.maximum(1 - uncertainty / variances, 1e-9)  # how well each is fixed
        shared = (np.bincount(groups, squares) / np.bincount(groups, known).clip(1e-9))[groups]
        pull = _GROUP_PULL / n_targets
        variances = ((squares + pull * shared) / (known + pull) / margin).clip(1e-9, 1e3)
    return slopes


def _trust(answers: np.ndarray, targets: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The multiple of each part's held-out answers that fits best: parts × targets."""
    products = np.einsum("pik,qik->pq", answers * importance[:, None], answers)
    moments = np.einsum("pik,ik->p", answers, targets * importance[:, None])
    root = np.linalg.cholesky(products + np.eye(len(products)) * (1e-6 * products.trace() + 1e-30))
    trust = nnls(root.T, np.linalg.solve(root, moments))[0]
    trust = np.minimum(trust, np.repeat(_MOST_TRUST, [1, len(trust) - 1]))
    return np.repeat(trust[:, None], targets.shape[1], axis=1)
