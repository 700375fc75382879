"""Bring the tree of an older file up to the present format, before anything is built from it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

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


Node = dict[str, Any]


def migrate(tree: Any, version: int, read_part: Callable[[str], np.ndarray]) -> Any:
    """The tree of a file of this version, as the present version would have written it."""
    steps: list[Callable[[Node], Node]] = [
        _from_version_1,
        partial(_from_version_2, read_part=read_part),
    ]
    for step in steps[version - 1 :]:
        tree = _rewritten(tree, step)
    return tree


def _rewritten(tree: Any, step: Callable[[Node], Node]) -> Any:
    """A copy with the step applied to each node, the innermost first."""
    if isinstance(tree, list):
        return [_rewritten(entry, step) for entry in tree]
    if isinstance(tree, dict):
        return step({key: _rewritten(value, step) for key, value in tree.items()})
    return tree


def _from_version_2(node: Node, read_part: Callable[[str], np.ndarray]) -> Node:
    """Version 2 counted no changes, so the net change since the last full fit stands in for them.

    Its list model had other signals, so a new one is learnt from its events.
    """
    name, fields = node.get("record"), node.get("with", {})
    if name == "fitted":
        model = fields["model"]["with"]
        if "features" in fields:
            model["features"] = fields.pop("features")
        if "members" in model:
            del model["layout"]
            for pair in model["members"]["tuple"]:
                pair["tuple"][1] = _as_member(pair["tuple"][1])
        if "estimator" in model:
            rating_model = model.pop("estimator")
            model["member"] = rating_model and _as_member(rating_model)
            if rating_model:  # A Recommender left it to count for itself.
                fields["n_learnt"] = rating_model["fitted"]["with"]["n_learnt"]
        n_ratings = len(read_part(model["ratings"]["with"]["values"]["array"]))
        fields["n_changed"] = abs(n_ratings - fields["n_learnt"])
    elif name == "stars":
        fields["level"] = 1.0
    elif name == "described id rule":
        fields["rule"]["with"]["offsets"] = fields["shifts"]
        return fields["rule"]
    elif name == "interest":
        return {"interest from": fields["events"], "threshold": fields["threshold"]}
    return node


def _as_member(fitted: Node) -> Node:
    """A fitted estimator as its parameters and its model."""
    estimator = {"class": fitted["class"], "with": fitted["with"]}
    model = fitted["fitted"]["with"]["model"]
    return {"record": "member", "with": {"estimator": estimator, "model": model}}


def _from_version_1(node: Node) -> Node:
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


def _migrate_owner(parameters: dict[str, Any], state: dict[str, Any]) -> None:
    model = state["model"]["with"]
    model["layout"] = state["layout"]
    if "members" in model:
        listed = next(iter((parameters["estimators"] or {"list": []}).values()))
        given = dict(next(iter(pair.values())) for pair in listed)
        inner = [
            (pair["tuple"][1], given.get(pair["tuple"][0])) for pair in model["members"]["tuple"]
        ]
    else:
        # Only the rating model's copy had the times.
        model["ratings"] = model["estimator"]["fitted"]["with"]["model"]["with"]["ratings"]
        # Its list model has no meaning today, so a new one is learnt from the ratings.
        events = {"events of": model["ratings"]}
        model["interest"] = {"interest from": events, "threshold": model.pop("threshold")}
        inner = [(model["estimator"], parameters["estimator"])]
    # Version 1 copied the owner's n_jobs and verbose into its fitted members.
    for fitted, template in inner:
        own = template["with"] if isinstance(template, dict) else {}
        fitted["with"] |= {"n_jobs": own.get("n_jobs"), "verbose": own.get("verbose", 0)}
