"""Ratings from files, from GroupLens, or made up."""

from skcf.datasets._matrix import from_matrix
from skcf.datasets._movielens import fetch_movielens
from skcf.datasets._read import read_ratings
from skcf.datasets._synthetic import make_ratings

__all__ = ["fetch_movielens", "from_matrix", "make_ratings", "read_ratings"]
