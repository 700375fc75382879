"""Plot a local matrix: ratings by a user and similar users, of an item and similar items."""

from typing import Any

import numpy as np
import pandas as pd

from skcf._utils.extras import import_extra

_LONGEST_LABEL = 32  # characters, so that long titles leave room for the matrix
_AS_TYPED = {"parse_math": False, "usetex": False}  # Ids and titles may hold $ or \.


def plot_local_matrix(
    local: pd.DataFrame,
    user_weights: pd.Series,
    item_weights: pd.Series,
    prediction: float,
    rating_range: tuple[float, float],
    ax: Any,
) -> Any:
    """Draw `local` as a heat map with its own labels, and the prediction in the query's corner."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    cells = local.to_numpy(copy=True)
    cells[0, 0] = prediction
    if ax is None:
        inches = 4.5 + 0.5 * cells.shape[1], 3.6 + 0.34 * cells.shape[0]  # margins, then cells
        _, ax = pyplot.subplots(figsize=inches, layout="constrained")
    ax.set_facecolor("0.85")
    low, high = rating_range
    image = ax.imshow(cells, cmap="YlGnBu", aspect="auto", vmin=low, vmax=high)
    for (row, column), rating in np.ndenumerate(cells):
        if not np.isnan(rating):
            color = "white" if image.norm(rating) > 0.55 else "black"  # High cells are dark.
            ax.text(column, row, f"{rating:.3g}", ha="center", va="center", color=color, size=9)
    ax.add_patch(pyplot.Rectangle((-0.5, -0.5), 1, 1, fill=False, ec="red", lw=2.5, clip_on=False))

    ax.set_yticks(range(len(local)), [_shorten(user) for user in local.index], **_AS_TYPED)
    items = [_shorten(item) for item in local.columns]
    ax.set_xticks(range(len(items)), items, rotation=40, ha="right", **_AS_TYPED)
    right, top = ax.secondary_yaxis("right"), ax.secondary_xaxis("top")
    for margin, weights in (right, user_weights), (top, item_weights):
        labels = [f"{weight:.2g}" for weight in weights]
        margin.set_ticks(range(1, len(labels) + 1), labels, size=8)
    right.set_ylabel("weight")
    top.set_xlabel("weight")
    ax.set(
        xlabel="the item, then similar items",
        ylabel="the user, then similar users",
        title=f"The prediction, {prediction:.2f} (in red), and the ratings around it",
    )
    ax.figure.colorbar(image, ax=ax, label="rating (grey: none)")
    return ax


def _shorten(label: object) -> str:
    text = str(label)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
