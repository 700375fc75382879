"""Features as numbers of one size. scikit-learn's transformers learn the encoding, which is then
kept as plain arrays, so that it can be saved without pickle."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import QuantileTransformer, StandardScaler, normalize

from skcf._features.columns import Numbers, Tags
from skcf._features.table import Features
from skcf._input.ids import require_vocabulary
from skcf._utils.checks import require, require_array
from skcf._utils.records import Record

_N_QUANTILES, _DEGREE = 64, 5
_MOST_CURVES = 64  # More columns of numbers than this are taken for one embedding.
_WIDEST_EMBEDDING, _REDUCED_WIDTH, _SVD_SAMPLE = 512, 256, 20_000
_MOST_COMMON_TAGS, _FEWEST_USES = 128, 5
_FAR_OUT = 5  # standard deviations
_BLIND = 1e38  # a deviation that turns any number into 0, as a gap is


class Curve(Record):
    """Polynomials in a number's rank, so that its scale and its outliers do not matter."""

    column: int
    knots: np.ndarray
    ranks: np.ndarray
    has_gaps: bool
    degree: int = _DEGREE

    def __post_init__(self) -> None:
        require_array("knots", self.knots, np.float64, None)
        require_array("ranks", self.ranks, np.float64, len(self.knots))
        require(0 < self.degree < _N_QUANTILES, "a low degree")

    @classmethod
    def learn(cls, column: int, values: np.ndarray) -> "Curve":
        filled = values[~np.isnan(values)].astype(np.float64)[:, None]
        if len(knots := np.unique(filled)) <= 2:
            knots = knots if len(knots) else np.zeros(1)
            return cls(column, knots, np.linspace(0, 1, len(knots)), len(filled) < len(values))
        ranker = QuantileTransformer(n_quantiles=min(_N_QUANTILES, len(filled)), subsample=None)
        knots, ties = np.unique(ranker.fit(filled).quantiles_[:, 0], return_inverse=True)
        ranks = np.bincount(ties, ranker.references_) / np.bincount(ties)
        return cls(column, knots, ranks, len(filled) < len(values))

    @property
    def degrees(self) -> range:
        """Of its columns. That of degree 0 flags the gaps."""
        return range(not self.has_gaps, min(len(self.knots) - 1, self.degree) + 1)

    def encode(self, features: Features) -> np.ndarray:
        values = _numbers(features, (self.column,))[:, 0]
        ranks = 2 * np.interp(values, self.knots, self.ranks) - 1
        terms, is_gap = legvander(ranks.astype(np.float32), self.degrees.stop - 1), np.isnan(values)
        terms[is_gap] = 0
        terms[:, 0] = is_gap
        return terms[:, self.degrees.start :]

    def limited_to(self, features: Features | None) -> "Curve":
        """With each knot moved along the curve to the nearest value in `features`.

        Knots are ids' own values. Their number stays, as it sets the width of the encoding.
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
    """Standardized numbers that share one relevance, and their main directions if they are many."""

    columns: tuple[int, ...]
    means: np.ndarray
    deviations: np.ndarray
    directions: np.ndarray | None

    def __post_init__(self) -> None:
        require_array("means", self.means, np.float64, None)
        require_array("deviations", self.deviations, np.float64, len(self.means))
        if self.directions is not None:
            require_array("directions", self.directions, np.float32, len(self.means), None)

    @classmethod
    def learn(cls, columns: tuple[int, ...], features: Features) -> "Embedding":
        sample = features.take(
            np.arange(0, len(features.ids), len(features.ids) // _SVD_SAMPLE + 1)
        )
        with np.errstate(invalid="ignore", divide="ignore"):  # A column may be all gaps.
            scaler = StandardScaler().fit(_numbers(sample, columns))
        means, deviations = np.nan_to_num(scaler.mean_), np.nan_to_num(scaler.scale_, nan=1)
        plain = cls(columns, means, deviations, None)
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
        return (values if self.directions is None else values @ self.directions) / 2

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

    column: int
    tags: np.ndarray
    common: np.ndarray

    def __post_init__(self) -> None:
        require_vocabulary(self.tags)
        require_array("common tags", self.common, np.int64, None)

    def encode(self, features: Features) -> tuple[np.ndarray, sparse.csr_array]:
        column = features.columns[self.column]
        require(isinstance(column, Tags), "tags where there were tags")
        matrix = column.over(self.tags)  # type: ignore[union-attr]
        matrix = normalize(matrix.astype(np.float64), "max")
        rare = matrix[:, self.is_rare]
        return matrix[:, self.common].toarray(), normalize(rare) if rare.shape[1] else rare

    @property
    def is_rare(self) -> np.ndarray:
        is_rare = np.ones(len(self.tags), bool)
        is_rare[self.common] = False
        return is_rare

    def is_held(self, features: Features | None) -> np.ndarray:
        """For each tag, whether an id in `features` has it."""
        if features is None:
            return np.zeros(len(self.tags), bool)
        matrix = features.columns[self.column].over(self.tags)  # type: ignore[union-attr]
        return np.bincount(matrix.indices, minlength=len(self.tags)) > 0


class Encoded(NamedTuple):
    dense: np.ndarray
    groups: np.ndarray  # for each dense column, the feature that it comes from
    rare: list[sparse.csr_array]  # for each column with rare tags


class Encoding(Record):
    curves: tuple[Curve, ...]
    embeddings: tuple[Embedding, ...]
    vocabularies: tuple[Vocabulary, ...]

    @classmethod
    def learn(cls, features: Features) -> "Encoding":
        columns = dict(enumerate(features.columns))
        numbers = {at: c.values for at, c in columns.items() if isinstance(c, Numbers)}
        single = tuple(at for at, values in numbers.items() if values.shape[1] == 1)
        groups: list[tuple[int, ...]] = [(at,) for at in numbers if at not in single]
        if len(single) > _MOST_CURVES:
            single, groups = (), [*groups, single]
        return cls(
            tuple(Curve.learn(at, numbers[at][:, 0]) for at in single),
            tuple(Embedding.learn(group, features) for group in groups),
            _vocabularies({at: c for at, c in columns.items() if isinstance(c, Tags)}),
        )

    def bends(self) -> np.ndarray:
        """The dense columns that bend a number's effect away from a straight line."""
        degrees = [n for curve in self.curves for n in curve.degrees]
        return np.flatnonzero(np.array(degrees) > 1)

    def encode(self, features: Features) -> Encoded:
        tags = [vocabulary.encode(features) for vocabulary in self.vocabularies]
        parts = [part.encode(features) for part in (*self.curves, *self.embeddings)]  # type: ignore[attr-defined]
        parts += [common for common, _ in tags]
        dense = np.hstack([np.empty((len(features.ids), 0)), *parts], dtype=np.float32)
        groups = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts] or 0)
        return Encoded(dense, groups, [rare for _, rare in tags if rare.shape[1]])

    def limited_to(self, features: Features | None) -> tuple["Encoding", np.ndarray]:
        """With no value or tag that is not in `features`, and which tags' columns are kept.

        Those are the last columns: the common tags of each vocabulary, and then the rare ones.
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
    return np.hstack([features.columns[at].values for at in columns])  # type: ignore[union-attr]


def _vocabularies(columns: dict[int, Tags]) -> tuple[Vocabulary, ...]:
    uses = {at: np.bincount(c.codes, minlength=len(c.vocabulary)) for at, c in columns.items()}
    ranked = np.sort(np.concatenate([np.zeros(_MOST_COMMON_TAGS + 1), *uses.values()]))
    least = max(ranked[-_MOST_COMMON_TAGS - 1] + 1, _FEWEST_USES)
    return tuple(
        Vocabulary(at, columns[at].vocabulary[n > 1], np.flatnonzero(n[n > 1] >= least))
        for at, n in uses.items()
        if n.max() > 1
    )
