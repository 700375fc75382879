"""A regression from features to vectors, which learns how far to trust each feature.

The dense columns get a ridge regression with automatic relevance determination (ARD): a learnt
prior variance for each column. Each rare tag then gets the shrunk mean residual of its ids.

It is fitted once without each fold of the ids. That gives every known id an answer that has not
seen it, and a new id gets the average of the fits.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import nnls

from skcf._features.encoding import Encoded, Encoding
from skcf._features.table import Features
from skcf._utils.checks import require_array
from skcf._utils.records import Record

_N_FOLDS = 5  # Each fit sees most ids, and the folds share one pass over the data.
_ARD_ROUNDS = 8  # 30 rounds gain under 0.001 of new items' validation RMSE.
_FIRST_VARIANCE = 0.03  # of a slope, as a multiple of the noise's: a feature starts out weak
_TAG_SHRINKAGE = 3  # A rare tag's effect is shrunk as if so many more ids had a residual of 0.
# With 50 useless columns, new items' validation RMSE rises by up to 0.002 without the first of
# these, and 0.006 without the second.
_GROUP_PULL = 2  # A column's variance is shrunk to its feature's, which counts as so many slopes.
_MARGIN = 3  # standard errors by which a feature must beat a chance fit


class Described(NamedTuple):
    """The rated ids that have features, with an encoding learnt from them."""

    codes: np.ndarray  # their positions among the rated ids
    encoding: Encoding
    encoded: Encoded

    @classmethod
    def among(cls, rated: np.ndarray, features: Features | None, role: str) -> "Described | None":
        """Those of the `rated` raw ids that have features, or None if fewer than the folds."""
        if features is None:
            return None
        rows = features.rows_of(rated, role)
        codes = np.flatnonzero(rows >= 0)
        if len(codes) < _N_FOLDS:
            return None
        features = features.take(rows[codes])
        encoding = Encoding.learn(features)
        return cls(codes, encoding, encoding.encode(features))


class FeatureMap(Record):
    """A linear map from encoded features to some targets."""

    encoding: Encoding
    weights: np.ndarray  # (a constant, dense columns, rare tags) × targets

    def __post_init__(self) -> None:
        require_array("feature weights", self.weights, np.float32, None, None)

    @classmethod
    def learn(
        cls, described: Described, targets: np.ndarray, importance: np.ndarray
    ) -> tuple["FeatureMap", np.ndarray]:
        """The map to the targets less their mean, and its held-out answers for the described ids.

        `targets` has a row for each of those ids, and `importance` their weights in any unit. The
        first target is a level, such as a bias, with prior variances of its own. The rest, such as
        latent factors, share theirs.
        """
        dense, groups, rare = described.encoded
        # Scale the weights to sum to Kish's effective sample size.
        importance = importance * importance.sum() / np.square(importance).sum()
        centre = (importance / importance.sum()).astype(np.float32) @ dense
        dense = dense - centre
        targets = targets - np.average(targets, axis=0, weights=importance)
        # Were the level to share as well, new users' validation RMSE would rise by 0.0016.
        kinds = [slice(0, 1), slice(1, None)] if targets.shape[1] > 1 else [slice(0, 1)]
        folds = np.random.default_rng(0).permutation(len(targets)) % _N_FOLDS
        held_out = [np.flatnonzero(folds == fold) for fold in range(_N_FOLDS)]
        grams = [_gram(dense[rows], targets[rows], importance[rows]) for rows in held_out]

        # The map has one part for the dense columns, and one for each feature's rare tags.
        answers = np.zeros((1 + len(rare), *targets.shape), np.float32)  # each part's, held out
        fits = []  # each fold's weights
        for fold, rows in enumerate(held_out):
            seen = np.where(folds == fold, 0, importance)
            gram = sum(grams) - grams[fold]
            slopes = np.hstack([_ard_slopes(gram, groups, kind, seen.sum()) for kind in kinds])
            fitted = dense @ slopes.astype(np.float32)
            answers[0, rows] = fitted[rows]
            weights = [-centre @ slopes, slopes]  # The constant undoes the centring.
            residuals = seen[:, None] * (targets - fitted)
            for part, tags in enumerate(rare, 1):
                sizes = tags.power(2).T @ seen + _TAG_SHRINKAGE * importance.mean()
                effects = tags.T @ residuals / sizes[:, None]
                answers[part, rows] = tags[rows] @ effects
                weights.append(effects)
            fits.append(np.vstack(weights))

        trust = np.empty((len(answers), targets.shape[1]))  # parts × targets
        for kind in kinds:
            trust[:, kind] = _trust(answers[..., kind], targets[:, kind], importance)[:, None]
        part_sizes = [1 + dense.shape[1], *(tags.shape[1] for tags in rare)]
        mean_weights = sum(fits) / _N_FOLDS * np.repeat(trust, part_sizes, axis=0)
        held_out_answers = (answers * trust[:, None]).sum(axis=0)
        return cls(described.encoding, mean_weights.astype(np.float32)), held_out_answers

    def predict(self, features: Features, rows: np.ndarray) -> np.ndarray:
        """The targets less their mean, for the ids in some rows of `features`."""
        distinct, places = np.unique(rows, return_inverse=True)
        dense, _, rare = self.encoding.encode(features.take(distinct))
        ends = np.cumsum([1, dense.shape[1], *(tags.shape[1] for tags in rare)])
        constant, slopes, *tag_effects = np.split(self.weights, ends[:-1])
        # Unlike a matrix product, this rounds each row the same way in any batch.
        answers = constant + np.einsum("if,fk->ik", dense, slopes).astype(np.float64)
        for tags, effects in zip(rare, tag_effects, strict=True):
            answers += tags @ effects
        return answers[places]

    def limited_to(self, features: Features | None) -> "FeatureMap":
        """This map without the values and tags that no id in `features` has.

        None means that no id is left. Answers for the ids in `features` hardly change.
        """
        encoding, is_tag_kept = self.encoding.limited_to(features)
        n_others = len(self.weights) - len(is_tag_kept)
        is_kept = np.concatenate([np.ones(n_others, bool), is_tag_kept])
        return FeatureMap(encoding, self.weights[is_kept])


def _gram(dense: np.ndarray, targets: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The weighted Gram matrix of the dense columns and then the targets, in float64."""
    table = np.hstack([dense, targets], dtype=np.float64)
    table *= np.sqrt(importance[:, None])
    return table.T @ table


def _ard_slopes(gram: np.ndarray, groups: np.ndarray, kind: slice, n_rows: float) -> np.ndarray:
    """Ridge slopes for the targets in the slice `kind`, with a prior variance for each column.

    The variances are multiples of the noise's, and are learnt by MacKay's evidence updates. `gram`
    has the columns and then the targets, and `groups` says which feature each column comes from.
    """
    width = len(groups)
    products = gram[:width, :width]
    moments = gram[:width, width:][:, kind]
    target_squares = gram.diagonal()[width:][kind]
    total = target_squares.sum()
    if width == 0 or total <= 0:
        return np.zeros_like(moments)
    # The effective number of targets, in which those of low variance hardly count.
    n_targets = total**2 / np.square(target_squares).sum()
    # Among many useless features some fit by chance, so each must beat chance by a margin.
    margin = 1 + _MARGIN / np.sqrt(n_targets * np.bincount(groups)[groups])
    pull = _GROUP_PULL / n_targets
    variances = np.full(width, _FIRST_VARIANCE)
    for _ in range(_ARD_ROUNDS):  # The clips only keep each step finite and positive.
        # The covariance is `root.T @ root`. Its root takes a third of the work of an inverse.
        lower = cholesky(products + np.diag(1 / variances), lower=True, check_finite=False)
        root, _ = lapack.dtrtri(lower, lower=True, overwrite_c=True)
        slopes = root.T @ (root @ moments)
        noise = max(total - np.sum(slopes * moments), 1e-3 * total) / n_rows
        squares = np.square(slopes).sum(axis=1) / noise
        posterior_variances = np.einsum("ij,ij->j", root, root)
        # MacKay's gamma: how far the data, and not the prior, fix each slope.
        determined = np.maximum(1 - posterior_variances / variances, 1e-9)
        group_variances = np.bincount(groups, squares) / np.bincount(groups, determined).clip(1e-9)
        variances = (squares + pull * group_variances[groups]) / (determined + pull)
        variances = (variances / margin).clip(1e-9, 1e3)
    return slopes


def _trust(answers: np.ndarray, targets: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """A factor for each part of a map, by non-negative least squares on its held-out answers.

    `answers` are parts × ids × targets: first the dense columns', then each feature's rare tags'.
    """
    products = np.einsum("pik,qik->pq", answers * importance[:, None], answers)
    moments = np.einsum("pik,ik->p", answers, targets * importance[:, None])
    jitter = 1e-6 * products.trace() + 1e-30  # A part may answer only zeros.
    # `nnls` takes no normal equations, but their Cholesky factor poses the same problem.
    root = np.linalg.cholesky(products + jitter * np.eye(len(products)))
    trust, _ = nnls(root.T, np.linalg.solve(root, moments))
    # Dense slopes are already shrunk as the data ask, but rare tags' shrinkage is only a guess.
    most_trust = [1] + [3] * (len(trust) - 1)
    return np.minimum(trust, most_trust)
