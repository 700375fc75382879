"""Every code sample in the README, the manual and the docstrings, and every example, runs."""

import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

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
    "pipeline": "ids tidied",
    "validation_curves": "validation_curves.png",
}


@pytest.fixture(autouse=True)
def folder_with_ratings(tmp_path, monkeypatch):
    """The samples read a `ratings.csv`, which stands for the reader's own."""
    monkeypatch.chdir(tmp_path)
    X, y = make_ratings(60, 50, 1200, random_state=0)
    X.assign(rating=y, timestamp=1_700_000_000 + 600 * X.index).to_csv("ratings.csv", index=False)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if SAMPLE.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_samples_in_pages(page):
    namespace = {"__name__": "__main__"}
    for sample in SAMPLE.findall(page.read_text("utf-8")):
        exec(compile(sample, page.name, "exec"), namespace)
    assert len(namespace) > 2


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


def test_quickstart_on_a_bad_file():
    result = run("quickstart", ROOT / "tests" / "data" / "inputs" / "word-as-rating.csv")
    assert result.returncode == 1
    assert "line 4" in result.stderr
    assert "Traceback" not in result.stderr
