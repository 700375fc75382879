"""The picture of a local matrix."""

from typing import Any

import numpy as np
import pandas as pd

from skcf._utils.extras import import_extra

_LONGEST_LABEL = 32


def plot_explanation(local: pd.DataFrame, prediction: float, titles: Any, ax: Any) -> Any:
    """Items run down the side, where long titles have room."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    cells = local.to_numpy(copy=True).T
    cells[0, 0] = prediction
    if ax is None:
        size = 4.5 + 0.45 * cells.shape[1], 2.2 + 0.36 * cells.shape[0]
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.set_facecolor("0.85")
    image = ax.imshow(cells, cmap="YlGnBu", aspect="auto")
    for (row, column), rating in np.ndenumerate(cells):
        if not np.isnan(rating):
            color = "white" if image.norm(rating) > 0.55 else "black"
            ax.text(column, row, f"{rating:.3g}", ha="center", va="center", color=color, size=9)
    ax.add_patch(pyplot.Rectangle((-0.5, -0.5), 1, 1, fill=False, ec="red", lw=2.5, clip_on=False))

    items = [item if titles is None else titles.get(item, item) for item in local.columns]
    as_typed = {"parse_math": False, "usetex": False}
    ax.set_yticks(range(len(items)), [_shorten(item) for item in items], **as_typed)
    users = [_shorten(user) for user in local.index]
    ax.set_xticks(range(len(users)), users, rotation=45, ha="right", **as_typed)
    ax.set(
        xlabel="the user, then similar users",
        ylabel="the item, then similar items",
        title=f"The prediction, {prediction:.2f} (in red), and the ratings around it",
    )
    ax.figure.colorbar(image, ax=ax, label="rating (grey: none)")
    return ax


def _shorten(label: object) -> str:
    text = str(label)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
