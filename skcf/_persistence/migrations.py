"""Bring the tree of an older file up to the present format, before anything is built from it.

A node has the form that docs/format.md gives. Where a value must be computed, a step writes a node
such as `{"seconds of": ...}`, and the `Decoder` works it out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Node = dict[str, Any]

# Version 1 saved records under the names of their classes.
_RECORDS_OF_VERSION_1 = {
    "Fitted": "fitted",
    "Layout": "layout",
    "Ratings": "ratings",
    "Stars": "stars",
    "BaselineModel": "baseline",
    "NeighborhoodModel": "neighborhood",
    "NeighborhoodOptions": "neighborhood options",
    "PearsonModel": "pearson",
    "Scale": "scale",
    "Objective": "objective",
    "UVModel": "uv",
    "Posterior": "posterior",
    "Summary": "posterior side",
    "BlendModel": "blend",
    "Combiner": "combiner",
    "Linear": "linear",
    "Trees": "trees",
    "RankingModel": "ranking",
}


def migrate(tree: Any, version: int, read_part: Callable[[str], np.ndarray]) -> Any:
    """The tree of a file of this version, as the present version would have written it."""
    if version <= 1:
        tree = _rewritten(tree, _from_version_1)
    if version <= 2:
        tree = _rewritten(tree, partial(_from_version_2, read_part=read_part))
    return tree


def _rewritten(tree: Any, step: Callable[[Node], Node]) -> Any:
    """A copy with the step applied to each node, the innermost first."""
    if isinstance(tree, list):
        return [_rewritten(entry, step) for entry in tree]
    if isinstance(tree, dict):
        return step({key: _rewritten(value, step) for key, value in tree.items()})
    return tree


def _from_version_2(node: Node, read_part: Callable[[str], np.ndarray]) -> Node:
    """A node of version 2, as one of version 3."""
    name, fields = node.get("record"), node.get("with", {})
    if name == "fitted":
        _migrate_state(fields, read_part)
    elif name == "stars":
        fields["level"] = 1.0  # The lowest rating was always 1 star.
    elif name == "described id rule":  # It only wrapped a rule for new ids, to add these offsets.
        fields["rule"]["with"]["offsets"] = fields["shifts"]
        return fields["rule"]
    elif name == "interest":  # It had other signals, so a new one is learnt from its events.
        return {"interest from": fields["events"], "threshold": fields["threshold"]}
    return node


def _migrate_state(state: Node, read_part: Callable[[str], np.ndarray]) -> None:
    """Change in place the fitted state of an estimator of version 2.

    Version 3 keeps side features in the model. It holds an inner estimator as a `member`, which
    shares its owner's layout of columns and count of changes.
    """
    model = state["model"]["with"]
    if "features" in state:
        model["features"] = state.pop("features")
    if "members" in model:  # a blend
        del model["layout"]
        for pair in model["members"]["tuple"]:
            pair["tuple"][1] = _as_member(pair["tuple"][1])
    if "estimator" in model:  # a Recommender
        rating_model = model.pop("estimator")
        model["member"] = rating_model and _as_member(rating_model)
        if rating_model:  # Only it knew the number of ratings at the last full fit.
            state["n_learnt"] = rating_model["fitted"]["with"]["n_learnt"]
    # Changes were not counted, so the net change since the last full fit stands in for them.
    n_ratings = len(read_part(model["ratings"]["with"]["values"]["array"]))
    state["n_changed"] = abs(n_ratings - state["n_learnt"])


def _as_member(fitted: Node) -> Node:
    """A fitted estimator's node, as a `member` record of its parameters and its model."""
    estimator = {"class": fitted["class"], "with": fitted["with"]}
    model = fitted["fitted"]["with"]["model"]
    return {"record": "member", "with": {"estimator": estimator, "model": model}}


def _from_version_1(node: Node) -> Node:
    """A node of version 1, as one of version 2. Newer parameters get the values that do nothing."""
    name, fields = node.get("class"), node.get("with", {})
    if name in ("NeighborhoodCF", "SlopeOneCF", "PearsonCF"):
        fields["baseline_weight"] = 0
    elif name == "UVFactorization":
        fields["alpha_power"] = 0
    elif name == "BlendedCF":
        fields["gaussian_process"] = False
    elif name == "Ratings" and fields["times"] is not None:
        fields["times"] = {"seconds of": fields["times"]}  # It took any Unix time for seconds.
    elif name == "BlendModel" and (times := fields["ratings"]["with"]["times"]) is not None:
        fields["combiner"]["with"]["ticks_per_second"] = {"ticks of": times["seconds of"]}
    elif name == "UVModel":
        fields["user_rows"], fields["item_rows"] = fields.pop("rows")["tuple"]
    elif name == "Posterior":
        n_factors = fields.pop("n_factors")
        fields["users"]["with"]["n_factors"] = fields["items"]["with"]["n_factors"] = n_factors
    elif name == "Combiner":
        for old, new in ("scale", "stars"), ("in_parts", "by_component"), ("moods", "sessions"):
            fields[new] = fields.pop(old)
    if name in ("BlendedCF", "Recommender") and "fitted" in node:
        _migrate_owner(fields, node["fitted"]["with"])
    if name in _RECORDS_OF_VERSION_1:
        return {"record": _RECORDS_OF_VERSION_1[name], "with": fields}
    return node


def _migrate_owner(parameters: Node, state: Node) -> None:
    """Change in place the fitted state of a blend or a Recommender of version 1."""
    model = state["model"]["with"]
    model["layout"] = state["layout"]
    if "members" in model:
        given = dict(_entries(pair) for pair in _entries(parameters["estimators"]))
        for name, member in map(_entries, _entries(model["members"])):
            _restore_execution(member, given.get(name))
    else:
        # Only the rating model's copy had the times.
        model["ratings"] = model["estimator"]["fitted"]["with"]["model"]["with"]["ratings"]
        # Its list model has no meaning today, so a new one is learnt from the ratings.
        events = {"events of": model["ratings"]}
        model["interest"] = {"interest from": events, "threshold": model.pop("threshold")}
        _restore_execution(model["estimator"], parameters["estimator"])


def _entries(node: Node | None) -> list[Any]:
    """The entries of a list's or a tuple's node."""
    if node is None:
        return []
    return node["list"] if "list" in node else node["tuple"]


def _restore_execution(member: Node, as_given: Node | None) -> None:
    """Undo version 1's copying of the owner's `n_jobs` and `verbose` into a fitted member."""
    own = as_given["with"] if isinstance(as_given, dict) else {}
    member["with"] |= {"n_jobs": own.get("n_jobs"), "verbose": own.get("verbose", 0)}
