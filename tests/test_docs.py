"""Every code sample in the README, the manual and the docstrings, and every example, runs."""

import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skcf
from skcf.datasets import make_ratings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# What each example prints, or the picture that it draws.
EXAMPLES = {
    "blend_weights": "blend_weights.png",
    "cluster": "rows x 5 columns",
    "file_to_recommender": "NDCG@10",
    "local_matrix": "local_matrix.png",
    "new_films": "New this week",
    "novelty": "novelty.png",
    "pipeline": "ids tidied",
    "shop": "trending",
    "validation_curves": "validation_curves.png",
}


@pytest.fixture(autouse=True)
def folder_with_ratings(tmp_path, monkeypatch):
    """The samples read a `ratings.csv`, which stands for the reader's own."""
    monkeypatch.chdir(tmp_path)
    X, y = make_ratings(60, 150, 1200, random_state=0)  # Nobody has rated everything.
    X.assign(rating=y, timestamp=1_700_000_000 + 600 * X.index).to_csv("ratings.csv", index=False)


def check_result(value):
    """Fail on what a reader would take for a fault: nothing, NaN or a list out of order."""
    if isinstance(value, float | np.floating | np.ndarray):
        assert np.size(value), "an empty array"
        assert not pd.isna(np.asarray(value)).any(), "NaN"
    elif isinstance(value, pd.DataFrame | pd.Series):
        assert value.notna().to_numpy().any(), "a table with no values"
    if isinstance(value, pd.DataFrame) and {"user", "item", "rank"} <= set(value):
        assert value["score"].notna().all(), "NaN"
        assert (value.groupby("user")["score"].diff().dropna() <= 0).all(), "a list out of order"


def run_samples(samples, name):
    """Run them as one program. Each must print, assert, fit or make a table, with sound results."""
    printed = []
    namespace = {"__name__": "__main__", "print": lambda *values, **_: printed.extend(values)}
    for sample in samples:
        printed.clear()
        before = dict(namespace)
        exec(compile(sample, name, "exec"), namespace)
        made = [value for key, value in namespace.items() if value is not before.get(key)]
        assert all(value is not None for value in printed), "None is printed"
        for value in printed + made:
            check_result(value)
        has_results = any(isinstance(value, pd.DataFrame | np.ndarray) for value in made)
        has_model = any(hasattr(value, "n_features_in_") for value in made)
        assert printed or has_results or has_model or "assert " in sample, f"no result: {sample}"


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```py" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_samples_in_pages(page):
    text = page.read_text("utf-8")
    samples = SAMPLE.findall(text)
    assert len(samples) == text.count("```py"), "A sample is fenced so that it would not be run."
    run_samples(samples, page.name)


@pytest.mark.parametrize(
    ("sample", "fault"),
    [
        ("import skcf", "no result"),
        ("print([].sort())", "None"),
        ("print(float('nan'))", "NaN"),
        ("top = pd.DataFrame(columns=['item'])", "no values"),
        ("print(pd.DataFrame(dict(user=0, item=[1, 2], rank=[1, 2], score=[3, 4])))", "order"),
    ],
)
def test_a_faulty_sample_is_caught(sample, fault):
    with pytest.raises(AssertionError, match=fault):
        run_samples([f"import pandas as pd\n{sample}"], "faulty")


def test_samples_in_docstrings():
    names = [module.name for module in pkgutil.walk_packages(skcf.__path__, "skcf.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 40
    assert not any(result.failed for result in results)


def run(example, *arguments):
    command = [sys.executable, "-X", "utf8", ROOT / "examples" / f"{example}.py", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_no_example_is_left_out():
    assert {path.stem for path in (ROOT / "examples").glob("*.py")} == {*EXAMPLES, "quickstart"}


@pytest.mark.parametrize(("example", "product"), EXAMPLES.items())
def test_examples(example, product):
    result = run(example)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    assert product in result.stdout or Path(product).read_bytes().startswith(b"\x89PNG")


def test_quickstart_on_a_file():
    result = run("quickstart", "ratings.csv")
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    for expected in "1,200 ratings", "BlendedCF", *(f"  {s}  " for s in "ABCNMλ"), "10. ", "Why":
        assert expected in result.stdout
    assert len(re.findall(r"never saw: default \d\.\d+, tuned \d\.\d+", result.stdout)) == 2


def test_quickstart_on_a_bad_file():
    result = run("quickstart", ROOT / "tests" / "input" / "inputs" / "word-as-rating.csv")
    assert result.returncode == 1
    assert "line 4" in result.stderr
    assert "Traceback" not in result.stderr
