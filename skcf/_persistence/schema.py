"""Models to and from JSON trees. Only the classes in these tables are ever built.

A record's fields are part of the file format: changing one needs a new version and a migration.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import fields
from datetime import date
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from skcf._base.baseline import BaselineCF, BaselineModel
from skcf._base.estimator import Fitted
from skcf._blend.boosting import Trees
from skcf._blend.estimator import BlendedCF
from skcf._blend.model import BlendModel, Combiner, Linear
from skcf._data.layout import Layout
from skcf._data.ratings import Ratings, Stars
from skcf._factorization.als import Objective, UVModel
from skcf._factorization.bayesian.estimator import BayesianFactorization
from skcf._factorization.bayesian.posterior import Posterior, Summary
from skcf._factorization.factors import Scale
from skcf._factorization.uv import UVFactorization
from skcf._neighbors.estimators import NeighborhoodCF, SlopeOneCF
from skcf._neighbors.model import NeighborhoodModel, NeighborhoodOptions
from skcf._neighbors.pearson import PearsonCF, PearsonModel
from skcf._persistence.archive import part_name
from skcf._recommend.estimator import Recommender
from skcf._recommend.interest import Interest
from skcf._recommend.ranking import RankingModel
from skcf._utils.checks import require
from skcf.model_selection import LastNSplit, PerUserKFold, TimeSplit

_MODEL_OF: dict[type, type] = {
    BaselineCF: BaselineModel,
    NeighborhoodCF: NeighborhoodModel,
    SlopeOneCF: NeighborhoodModel,
    PearsonCF: PearsonModel,
    UVFactorization: UVModel,
    BayesianFactorization: Posterior,
    BlendedCF: BlendModel,
    Recommender: RankingModel,
}
_SPLITTERS = KFold, ShuffleSplit, TimeSeriesSplit, PerUserKFold, LastNSplit, TimeSplit
_RECORDS = (
    *_MODEL_OF.values(),
    *(Fitted, Layout, Ratings, Stars, Scale, NeighborhoodOptions, Objective, Summary),
    *(Combiner, Linear, Trees, Interest),
)
_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in (*_MODEL_OF, *_SPLITTERS, *_RECORDS)}


class Encoder:
    def __init__(self) -> None:
        self.parts: dict[str, np.ndarray] = {}

    def encode_model(self, model: Any) -> Any:
        if type(model) not in _MODEL_OF:
            raise _cannot_store(model)
        return self._encode(model)

    def _encode(self, value: Any) -> Any:
        cls = type(value)
        if isinstance(value, date | np.datetime64):
            return {"time": pd.Timestamp(value).isoformat()}
        if isinstance(value, np.generic):
            return self._encode(value.item())
        if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
            return value
        if cls in (list, tuple):
            return {cls.__name__: [self._encode(entry) for entry in value]}
        if isinstance(value, np.ndarray) and _is_plain(value):
            array = np.ascontiguousarray(value)
            self.parts[name := part_name(array)] = array
            return {"array": name}
        if _CLASSES.get(cls.__name__) is not cls:
            raise _cannot_store(value)
        names = inspect.signature(cls).parameters
        node = {"class": cls.__name__, "with": {n: self._encode(getattr(value, n)) for n in names}}
        if cls in _MODEL_OF and value.__sklearn_is_fitted__():
            node["fitted"] = self._encode(value._fitted)
        return node


def _is_plain(array: np.ndarray) -> bool:
    if array.dtype == object:
        return array.ndim == 1 and set(map(type, array)) <= {int, str}
    return array.dtype.kind in "iuf"


def _cannot_store(value: Any) -> TypeError:
    what = repr(value) if isinstance(value, float) else f"a {type(value).__name__}"
    return TypeError(
        f"skcf.save cannot store {what}: only skcf's own estimators, with plain parameters or "
        "the usual splitters. For a search, put its best estimator in its place. "
        "For anything else, use skops.io.dump, joblib.dump or pickle."
    )


class Decoder:
    def __init__(self, read_part: Callable[[str], np.ndarray]) -> None:
        self.read_part = read_part

    def decode(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | str() | float():
                return node
            case {"list": list(entries)}:
                return [self.decode(entry) for entry in entries]
            case {"tuple": list(entries)}:
                return tuple(self.decode(entry) for entry in entries)
            case {"array": str(name)}:
                return self.read_part(name)
            case {"time": str(text)}:
                return pd.Timestamp(text)
            case {"class": str(name), "with": dict(arguments)} if name in _CLASSES:
                return self._build(_CLASSES[name], arguments, node.get("fitted"))
        raise ValueError(f"It holds something that skcf does not build: {str(node)[:80]}")

    def _build(self, cls: Any, nodes: dict[str, Any], fitted_node: Any) -> Any:
        arguments = {name: self.decode(node) for name, node in nodes.items()}
        if cls in _RECORDS:
            for field in fields(cls):
                is_right = _conforms(arguments[field.name], field.type)
                require(is_right, f"{cls.__name__}.{field.name} to be of type {field.type}")
        built = cls(**arguments)
        if fitted_node is not None:
            fitted = self.decode(fitted_node)
            is_right = type(fitted) is Fitted and type(fitted.model) is _MODEL_OF[cls]
            require(is_right, f"the fitted state of a {cls.__name__}")
            built._fitted = fitted
            # Each part has checked itself. One prediction shows that they belong together.
            built.predict(fitted.layout.sample(built.users_[:1], built.items_[:1]))
        return built


def _conforms(value: Any, hint: Any) -> bool:
    if hint is Any or isinstance(hint, TypeVar):
        return True
    options = get_args(hint)
    if get_origin(hint) is UnionType:
        return any(_conforms(value, option) for option in options)
    if get_origin(hint) is tuple and type(value) is tuple:
        hints = options[:1] * len(value) if options[-1] is ... else options
        return len(hints) == len(value) and all(map(_conforms, value, hints))
    return type(value) is hint and (hint is not float or math.isfinite(value))
