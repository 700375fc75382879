"""Rewrite the tables in docs/benchmarks.md, and the README's chart, from `results/`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from protocol import FOLDS, SPLITS, recorded

DOCS = Path(__file__).parents[2] / "docs"


def cell(value, decimals):
    if isinstance(value, float):
        return f"{value:.{decimals}f}" if decimals else f"{value:g}"
    if isinstance(value, list):
        return " / ".join(cell(part, decimals) for part in value)
    return f"{value:,}" if isinstance(value, int) else value


def table(rows, decimals=None, columns=None):
    columns = columns or list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [["", *columns], ["---", *["---:"] * len(columns)]]
    lines += [
        [name, *(cell(row.get(c, ""), decimals) for c in columns)] for name, row in rows.items()
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def accuracy_tables():
    rows = recorded("accuracy")
    for row in rows.values():
        if all(fold in row for fold in FOLDS):
            row["100K u1–u5"] = float(np.mean([row[fold] for fold in FOLDS]))
    coverage = {name: f"{share:.1%}" for name, share in rows.pop("90% interval coverage").items()}
    ranked = sorted(rows, key=lambda name: rows[name][FOLDS[0]])
    ours = re.compile(r"CF|Factorization")
    rows = {f"**{name}**" if ours.search(name) else name: rows[name] for name in ranked}
    return {
        "accuracy": table(rows, 4, [FOLDS[0], "100K u1–u5", *SPLITS[1:]]),
        "coverage": table({"Test ratings inside": coverage}, columns=SPLITS),
    }


def speed_tables():
    races, rows = recorded("speed"), {}
    for name, race in races.items():
        for number, (peer, (seconds, error)) in enumerate(race["peers"].items()):
            rows[f"`{name}`" + " (again)" * number] = {
                "data": race["split"],
                "peer": peer,
                "peer, s": f"{seconds:.1f}",
                "ours, s": f"{race['seconds']:.2f}",
                "times faster": f"**{seconds / race['seconds']:.1f}**",
                "one thread, s": f"{race['one thread']:.2f}",
                "gain from two": f"{race['one thread'] / race['seconds']:.2f}",
                "RMSE less peer's": f"{race['rmse'] - error:+.4f}",
            }
    return {"speed": table(rows)}


def draw_chart():
    races = {name: race for name, race in recorded("speed").items() if race["split"] == "1M"}
    ours = {name: (race["seconds"], race["rmse"]) for name, race in races.items()}
    peers = {peer: point for race in races.values() for peer, point in race["peers"].items()}
    figure, ax = plt.subplots(figsize=(8.5, 5), layout="constrained")
    for label, points, color, marker in ("skcf", ours, "C0", "o"), ("peers", peers, "0.4", "s"):
        ax.scatter(*zip(*points.values(), strict=True), c=color, marker=marker, label=label)
        for name, point in points.items():
            name = re.sub(r'\(predictor="(\w+)"\)', r" (\1)", name.removesuffix("()"))
            is_below = name.startswith(("UV", "LensKit", "Pearson")) or name == "SlopeOneCF"
            offset = -45 if name.startswith("Neighborhood") else -4, -13 if is_below else 5
            place = {"xytext": offset, "textcoords": "offset points"}
            ax.annotate(name, point, color=color, size=9, **place)
    ax.set(xscale="log", title="MovieLens 1M: lower and further left is better")
    ax.set(xlabel="seconds to fit and predict, on two cores", ylabel="test RMSE")
    ax.margins(x=0.16)  # room for the names
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(alpha=0.25)
    ax.legend(loc="center right")
    figure.savefig(DOCS / "images" / "accuracy_and_time.png")


if __name__ == "__main__":
    tables = accuracy_tables() | speed_tables()
    for name in (
        "components",
        "latest_ratings",
        "robustness",
        "ranking",
        "events",
        "new_day",
        "moments",
        "shops",
        "novelty",
        "agreement",
        "new_ids",
        "features",
        "new_item_lists",
        "rolling",
    ):
        tables[name] = table(recorded(name), 4)
    for name in (
        "latency",
        "visitors",
        "first_calls",
        "scale",
        "iterations",
        "lists",
        "clicks",
        "ablation",
        "carts",
        "parameters",
        "similar_items",
        "list_speed",
        "many_new_items",
        "one_account",
        "judging",
        "reading",
        "updating",
        "caching",
        "feature_time",
        "feature_memory",
    ):
        tables[name] = table(recorded(name))
    for name in "busy", "release", "steering":
        tables[name] = table(recorded(name), 2)
    page = DOCS / "benchmarks.md"
    text = re.sub(
        r"<!-- (\w+) -->.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n\n{tables[found[1]]}\n\n<!-- end -->",
        page.read_text("utf-8"),
        flags=re.DOTALL,
    )
    page.write_text(text, "utf-8")
    draw_chart()
