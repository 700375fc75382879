"""Features as numbers of one size, for a regression.

The encoding is kept as plain arrays, not as scikit-learn's transformers, so that it can be saved
without pickle. When a model erases some ids, each `limited_to(features)` drops the values that only
they had. Its `features` are those of the ids that remain, or None if none does.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import StandardScaler, normalize

from skcf._features.columns import Numbers, Tags
from skcf._features.table import Features
from skcf._input.ids import require_vocabulary
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

_DEGREE = 5  # enough for an effect that rises and falls twice
_N_QUANTILES = 64  # far finer than a curve of that degree can bend
_FEWEST_USES = 5  # A rarer tag has too few ids to learn a variance of its own from.
_FAR_OUT = 5  # Embeddings are clipped at so many standard deviations, to tame outliers.
_BLIND = 1e38  # a deviation so large that any number is standardized to about 0, like a gap
# These bound the dense columns, as the regression's time grows with the cube of their number.
_MOST_CURVES = 64  # More columns of numbers than this are taken for one embedding.
_MOST_COMMON_TAGS = 128
_WIDEST_EMBEDDING = 512  # A wider one is reduced by truncated SVD.
_REDUCED_WIDTH = 256
_SAMPLE_IDS = 20_000  # plenty for an embedding's means and main directions


class Curve(Record):
    """Legendre polynomials of a number's rank, so that its scale and outliers do not matter."""

    column: int  # the position among the features
    knots: np.ndarray  # quantiles of the number
    ranks: np.ndarray  # of the knots, from 0 to 1
    has_gaps: bool
    degree: int = _DEGREE

    def __post_init__(self) -> None:
        require_array("knots", self.knots, np.float64, None)
        require_array("ranks", self.ranks, np.float64, len(self.knots))
        require(0 < self.degree < _N_QUANTILES, "a low degree")

    @classmethod
    def learn(cls, column: int, values: np.ndarray) -> "Curve":
        """With knots at evenly spaced quantiles. Equal quantiles become one, at their mean rank."""
        filled = values[~np.isnan(values)].astype(np.float64)
        if len(filled) == 0:
            return cls(column, knots=np.zeros(1), ranks=np.zeros(1), has_gaps=True)
        ranks = np.linspace(0, 1, min(_N_QUANTILES, len(filled)))
        # With "nearest", a flag has two knots, and so one column.
        knots, ties = np.unique(np.quantile(filled, ranks, method="nearest"), return_inverse=True)
        mean_ranks = np.bincount(ties, ranks) / np.bincount(ties)
        return cls(column, knots, mean_ranks, has_gaps=len(filled) < len(values))

    @property
    def degrees(self) -> range:
        """The degree of each encoded column. In place of a constant, degree 0 flags any gaps."""
        lowest = 0 if self.has_gaps else 1
        highest = min(len(self.knots) - 1, self.degree)
        return range(lowest, highest + 1)

    def encode(self, features: Features) -> np.ndarray:
        values = _numbers(features, (self.column,))[:, 0]
        ranks = 2 * np.interp(values, self.knots, self.ranks) - 1  # from −1 to 1
        terms = legvander(ranks.astype(np.float32), self.degrees.stop - 1)
        is_gap = np.isnan(values)
        terms[is_gap] = 0
        terms[:, 0] = is_gap
        return terms[:, self.degrees.start :]

    def limited_to(self, features: Features | None) -> "Curve":
        """With each knot moved along the curve to the nearest value in `features`.

        A knot may be an erased id's own value. Their number stays, as it sets the encoding's width.
        """
        values = np.empty(0) if features is None else _numbers(features, (self.column,))
        values = np.unique(values[~np.isnan(values)]).astype(np.float64)
        if len(values) == 0:
            middle = np.full(len(self.ranks), 0.5)
            return replace(self, knots=np.zeros(len(self.knots)), ranks=middle)
        midpoints = values[:-1] / 2 + values[1:] / 2
        knots = values[midpoints.searchsorted(self.knots)]
        return replace(self, knots=knots, ranks=np.interp(knots, self.knots, self.ranks))


class Embedding(Record):
    """Standardized numbers that count as one feature, on their main `directions` if many."""

    columns: tuple[int, ...]
    means: np.ndarray
    deviations: np.ndarray
    directions: np.ndarray | None  # numbers × components of a truncated SVD

    def __post_init__(self) -> None:
        require_array("means", self.means, np.float64, None)
        require_array("deviations", self.deviations, np.float64, len(self.means))
        if self.directions is not None:
            require_array("directions", self.directions, np.float32, len(self.means), None)

    @classmethod
    def learn(cls, columns: tuple[int, ...], features: Features) -> "Embedding":
        step = len(features.ids) // _SAMPLE_IDS + 1
        sample = features.take(np.arange(0, len(features.ids), step))
        with np.errstate(invalid="ignore", divide="ignore"):  # A column may be all gaps.
            scaler = StandardScaler().fit(_numbers(sample, columns))
        means = np.nan_to_num(scaler.mean_)
        deviations = np.nan_to_num(scaler.scale_, nan=1)
        plain = cls(columns, means, deviations, directions=None)
        if len(means) <= _WIDEST_EMBEDDING or len(sample.ids) < 2:
            return plain
        svd = TruncatedSVD(min(_REDUCED_WIDTH, len(sample.ids)), n_iter=2, random_state=0)
        directions = svd.fit(plain.encode(sample)).components_.T.astype(np.float32, order="C")
        return cls(columns, means, deviations, directions)

    def encode(self, features: Features) -> np.ndarray:
        values = _numbers(features, self.columns)
        values -= self.means
        values /= self.deviations
        values = np.nan_to_num(values.clip(-_FAR_OUT, _FAR_OUT, out=values), copy=False)
        if self.directions is not None:
            values = values @ self.directions
        return values / 2  # about the size of a curve's terms, which lie between −1 and 1

    def limited_to(self, features: Features | None) -> "Embedding":
        """Blind to the numbers that no id in `features` has: their mean may be one id's own."""
        is_held = np.zeros(len(self.means), bool)
        if features is not None:
            is_held = ~np.isnan(_numbers(features, self.columns)).all(axis=0)
        return replace(
            self,
            means=np.where(is_held, self.means, 0),
            deviations=np.where(is_held, self.deviations, _BLIND),
            directions=None if self.directions is None else self.directions * is_held[:, None],
        )


class Vocabulary(Record):
    """The tags of a column that several ids have. Only the common ones get dense columns."""

    column: int  # the position among the features
    tags: np.ndarray
    common: np.ndarray  # positions in `tags`

    def __post_init__(self) -> None:
        require_vocabulary(self.tags)
        require_array("common tags", self.common, np.int64, None)

    def encode(self, features: Features) -> tuple[np.ndarray, sparse.csr_array]:
        """The common tags' dense columns, and the rare tags' sparse ones in rows of unit norm."""
        matrix = normalize(self._matrix(features).astype(np.float64), "max")
        rare = matrix[:, self.is_rare]
        return matrix[:, self.common].toarray(), normalize(rare) if rare.shape[1] else rare

    def _matrix(self, features: Features) -> sparse.csr_array:
        column = features.columns[self.column]
        require(isinstance(column, Tags), "tags where there were tags")
        return column.over(self.tags)  # type: ignore[union-attr]

    @property
    def is_rare(self) -> np.ndarray:
        is_rare = np.ones(len(self.tags), bool)
        is_rare[self.common] = False
        return is_rare

    def is_held(self, features: Features | None) -> np.ndarray:
        """For each tag, whether an id in `features` has it."""
        if features is None:
            return np.zeros(len(self.tags), bool)
        return np.bincount(self._matrix(features).indices, minlength=len(self.tags)) > 0


class Encoded(NamedTuple):
    dense: np.ndarray  # ids × columns: the curves, the embeddings, and then the common tags
    groups: np.ndarray  # for each dense column, the feature that it comes from
    rare: list[sparse.csr_array]  # for each column with rare tags


class Encoding(Record):
    """How to encode each column of some features."""

    curves: tuple[Curve, ...]
    embeddings: tuple[Embedding, ...]
    vocabularies: tuple[Vocabulary, ...]

    @classmethod
    def learn(cls, features: Features) -> "Encoding":
        numbers = {at: c.values for at, c in enumerate(features.columns) if isinstance(c, Numbers)}
        tags = {at: c for at, c in enumerate(features.columns) if isinstance(c, Tags)}
        scalars = tuple(at for at, values in numbers.items() if values.shape[1] == 1)
        embedded: list[tuple[int, ...]] = [(at,) for at in numbers if at not in scalars]
        if len(scalars) > _MOST_CURVES:
            embedded.append(scalars)
            scalars = ()
        return cls(
            curves=tuple(Curve.learn(at, numbers[at][:, 0]) for at in scalars),
            embeddings=tuple(Embedding.learn(columns, features) for columns in embedded),
            vocabularies=_vocabularies(tags),
        )

    def bends(self) -> np.ndarray:
        """The positions of the dense columns that are polynomials of degree 2 or more."""
        degrees = [n for curve in self.curves for n in curve.degrees]
        return np.flatnonzero(np.array(degrees) > 1)

    def encode(self, features: Features) -> Encoded:
        tags = [vocabulary.encode(features) for vocabulary in self.vocabularies]
        parts = [curve.encode(features) for curve in self.curves]
        parts += [embedding.encode(features) for embedding in self.embeddings]
        parts += [common for common, _ in tags]
        dense = np.hstack([np.empty((len(features.ids), 0)), *parts], dtype=np.float32)
        widths = np.array([part.shape[1] for part in parts], int)
        groups = np.repeat(np.arange(len(parts)), widths)
        return Encoded(dense, groups, [rare for _, rare in tags if rare.shape[1]])

    def limited_to(self, features: Features | None) -> tuple["Encoding", np.ndarray]:
        """This encoding with only the values and tags in `features`, and a mask of the tags kept.

        The mask covers the last encoded columns: all the common tags, and then all the rare ones.
        """
        vocabularies, kept_common, kept_rare = [], [], []
        for vocabulary in self.vocabularies:
            is_held = vocabulary.is_held(features)
            kept_common.append(is_held[vocabulary.common])
            kept_rare.append(is_held[vocabulary.is_rare])
            if is_held.any():
                common = np.flatnonzero(~vocabulary.is_rare[is_held])
                vocabularies.append(Vocabulary(vocabulary.column, vocabulary.tags[is_held], common))
        limited = Encoding(
            tuple(curve.limited_to(features) for curve in self.curves),
            tuple(embedding.limited_to(features) for embedding in self.embeddings),
            tuple(vocabularies),
        )
        return limited, np.concatenate([np.empty(0, bool), *kept_common, *kept_rare])


def _numbers(features: Features, columns: tuple[int, ...]) -> np.ndarray:
    """A copy of the values of some columns of numbers, side by side."""
    return np.hstack([features.columns[at].values for at in columns])  # type: ignore[union-attr]


def _vocabularies(columns: dict[int, Tags]) -> tuple[Vocabulary, ...]:
    """A vocabulary for each column of tags, by position, unless no two ids share a tag in it."""
    uses = {at: np.bincount(c.codes, minlength=len(c.vocabulary)) for at, c in columns.items()}
    # A common tag must beat the most used one that misses the limit, which all columns share.
    # The zeros stand in for that one if there are too few tags.
    ranked = np.sort(np.concatenate([np.zeros(_MOST_COMMON_TAGS + 1), *uses.values()]))
    fewest_uses = max(ranked[-_MOST_COMMON_TAGS - 1] + 1, _FEWEST_USES)
    vocabularies = []
    for at, counts in uses.items():
        is_shared = counts > 1
        if is_shared.any():
            common = np.flatnonzero(counts[is_shared] >= fewest_uses)
            vocabularies.append(Vocabulary(at, columns[at].vocabulary[is_shared], common))
    return tuple(vocabularies)
