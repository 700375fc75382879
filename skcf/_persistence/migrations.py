"""Bring the tree of an older file up to the present format, before anything is built from it."""

from typing import Any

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


def migrate(tree: Any, version: int) -> Any:
    return _from_version_1(tree) if version == 1 else tree


def _from_version_1(node: Any) -> Any:
    if isinstance(node, list):
        return [_from_version_1(entry) for entry in node]
    if not isinstance(node, dict):
        return node
    node = {key: _from_version_1(value) for key, value in node.items()}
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
        model["interest"] = {"interest from": model["ratings"], "threshold": model.pop("threshold")}
        inner = [(model["estimator"], parameters["estimator"])]
    # Version 1 copied the owner's n_jobs and verbose into its fitted members.
    for fitted, template in inner:
        own = template["with"] if isinstance(template, dict) else {}
        fitted["with"] |= {"n_jobs": own.get("n_jobs"), "verbose": own.get("verbose", 0)}
