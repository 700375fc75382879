"""Models to and from JSON trees, by the tables in `records`. docs/format.md lists the nodes."""

import inspect
import math
from collections.abc import Callable
from dataclasses import fields
from datetime import date
from types import SimpleNamespace, UnionType
from typing import Any, TypeVar, get_args, get_origin

import numpy as np
import pandas as pd

from skcf._base.model import Fitted
from skcf._compose.adapter import SklearnAdapter
from skcf._compose.native import NativeMember, is_native
from skcf._input.times import PER_SECOND, unix_unit
from skcf._kernels.simd import aligned_zeros, padded
from skcf._persistence.archive import part_name
from skcf._persistence.frames import from_plain, is_table, to_plain
from skcf._persistence.records import FORMS, MODEL_OF, PUBLIC_CLASSES, Form
from skcf._recommend.estimator import Recommender
from skcf._recommend.events import Events
from skcf._recommend.interest import Interest
from skcf._utils.checks import require
from skcf._utils.parallel import Workers

_RECORD_NAMES = {form.cls: name for name, form in FORMS.items()}


class Encoder:
    """Turns a model into a tree, and collects in `parts` the arrays that the tree names."""

    def __init__(self) -> None:
        self.parts: dict[str, np.ndarray] = {}

    def encode_model(self, model: Any) -> Any:
        if type(model) not in MODEL_OF:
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
            name = part_name(array)
            self.parts[name] = array
            return {"array": name}
        if isinstance(value, pd.Index) or (cls is np.ndarray and value.dtype.kind == "U"):
            return self._encode(value.tolist())
        if is_table(value):
            return {"table": self._encode(to_plain(value))}
        if cls in _RECORD_NAMES:
            return self._encode_record(_RECORD_NAMES[cls], value)
        if PUBLIC_CLASSES.get(cls.__name__) is not cls:
            raise _cannot_store(value)
        # A cache folder belongs to one machine, and its files are pickles.
        names = [name for name in inspect.signature(cls).parameters if name != "memory"]
        node = {"class": cls.__name__, "with": {n: self._encode(getattr(value, n)) for n in names}}
        if cls in MODEL_OF and value.__sklearn_is_fitted__():
            node["fitted"] = self._encode(value._fitted)
        return node

    def _encode_record(self, name: str, record: Any) -> Any:
        form = FORMS[name]
        nodes = {}
        for saved, attribute in form.attributes.items():
            value = getattr(record, attribute)
            if form.width and attribute in form.padded.split():
                value = value[..., : form.width(record)]
            nodes[saved] = self._encode(value)
        return {"record": name, "with": nodes}


def _is_plain(array: np.ndarray) -> bool:
    """Whether it holds numbers, or ids that JSON can hold."""
    if array.dtype == object:
        return array.ndim == 1 and set(map(type, array)) <= {int, str}
    return array.dtype.kind in "iuf"


def _cannot_store(value: Any) -> TypeError:
    """The error for a value that the format has no node for."""
    if isinstance(value, SklearnAdapter) and type(value.estimator) is Recommender:
        return TypeError(
            "skcf.save cannot store a Recommender as a member. Only its predicted ratings are used "
            "there, so put its own estimator in its place, with any features, and fit again. "
            "Or use joblib.dump or pickle."
        )
    what = repr(value) if isinstance(value, float) else f"a {type(value).__name__}"
    if isinstance(value, SklearnAdapter):
        what = f"a {type(value.estimator).__name__} as a member"
    return TypeError(
        f"skcf.save cannot store {what}: only skcf's own estimators, with plain parameters or "
        "the usual splitters. For a search, put its best estimator in its place. "
        "For anything else, use skops.io.dump, joblib.dump or pickle."
    )


class Decoder:
    """Builds a model from a tree that may be damaged or crafted, and checks each part."""

    def __init__(self, read_part: Callable[[str], np.ndarray]) -> None:
        self.read_part = read_part
        self.ratings: dict[str, Any] = {}  # those built so far, by the text of their nodes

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
            case {"table": dict(plain)}:
                return from_plain(self.decode(plain))
            case {"time": str(text)}:
                return pd.Timestamp(text)
            case {"record": "ratings", "with": dict(nodes)}:  # Members share their owner's.
                if (key := str(nodes)) not in self.ratings:
                    self.ratings[key] = self._build_record(FORMS["ratings"], nodes)
                return self.ratings[key]
            case {"record": str(name), "with": dict(nodes)} if name in FORMS:
                return self._build_record(FORMS[name], nodes)
            case {"class": str(name), "with": dict(nodes)} if name in PUBLIC_CLASSES:
                return self._build_public(PUBLIC_CLASSES[name], nodes, node.get("fitted"))
            # Only migrations write these four, for values that an older file lacks.
            case {"seconds of": stamps}:  # Unix times in any unit, as seconds
                return self.decode(stamps) / self.decode({"ticks of": stamps})
            case {"ticks of": stamps}:  # how many of their unit make a second
                return PER_SECOND[unix_unit(self.decode(stamps).max())]
            case {"events of": ratings}:
                return Events.of(self.decode(ratings))
            case {"interest from": events, "threshold": None | float() as threshold}:
                return Interest.learn(self.decode(events), threshold, None, Workers())
        raise ValueError(f"It holds something that skcf does not build: {str(node)[:80]}")

    def _build_record(self, form: Form, nodes: dict[str, Any]) -> Any:
        values = {form.attributes[saved]: self.decode(node) for saved, node in nodes.items()}
        for field in fields(form.cls):
            is_right = field.name not in values or _conforms(values[field.name], field.type)
            require(is_right, f"{form.cls.__name__}.{field.name} to be of type {field.type}")
        if form.cls is NativeMember:
            is_right = type(values["model"]) is MODEL_OF[type(values["estimator"])]
            require(is_right and is_native(values["estimator"]), "a model of its member's kind")
        if form.width:  # The record cannot be built until its rows are padded.
            width = form.width(SimpleNamespace(**values))
            values |= {name: _pad(values[name], width) for name in form.padded.split()}
        return form.cls(**values)

    def _build_public(self, cls: Any, nodes: dict[str, Any], fitted_node: Any) -> Any:
        """A splitter or an estimator, from its parameters and any fitted state."""
        require("memory" not in nodes, "no cache folder")
        built = cls(**{name: self.decode(node) for name, node in nodes.items()})
        if fitted_node is not None:
            fitted = self.decode(fitted_node)
            is_right = type(fitted) is Fitted and type(fitted.model) is MODEL_OF[cls]
            require(is_right, f"the fitted state of a {cls.__name__}")
            built._fitted = fitted
            # Each part has checked itself. One prediction shows that they belong together.
            if hasattr(built, "predict"):
                built.predict(fitted.layout.sample(built.users_[:1], built.items_[:1]))
        return built


def _pad(array: np.ndarray, width: int) -> np.ndarray:
    """The first `width` columns, aligned and padded to whole SIMD vectors for the kernels."""
    require(array.ndim and 0 <= width <= array.shape[-1], f"rows of {width} numbers")
    rows = aligned_zeros(*array.shape[:-1], padded(width), dtype=array.dtype)
    rows[..., :width] = array[..., :width]
    return rows


def _conforms(value: Any, hint: Any) -> bool:
    """Whether the value has exactly the type of a field's annotation. Floats must be finite."""
    if hint is Any or isinstance(hint, TypeVar):
        return True
    options = get_args(hint)
    if get_origin(hint) is UnionType:
        return any(_conforms(value, option) for option in options)
    if get_origin(hint) is tuple and type(value) is tuple:
        hints = options[:1] * len(value) if options[-1] is ... else options
        return len(hints) == len(value) and all(map(_conforms, value, hints))
    return type(value) is hint and (hint is not float or math.isfinite(value))
