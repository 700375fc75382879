"""Collaborative filtering as scikit-learn estimators."""

from skcf import datasets, metrics, model_selection
from skcf._base import ColdStartWarning
from skcf._baseline import BaselineCF
from skcf._bayesian import BayesianFactorization
from skcf._blend import BlendedCF
from skcf._explanation import Explanation
from skcf._factorization import UVFactorization
from skcf._neighborhood import NeighborhoodCF, SlopeOneCF
from skcf._pearson import PearsonCF
from skcf._persistence import load, save
from skcf._recommender import Recommender

__version__ = "0.1.0"

__all__ = [
    "BaselineCF",
    "BayesianFactorization",
    "BlendedCF",
    "ColdStartWarning",
    "Explanation",
    "NeighborhoodCF",
    "PearsonCF",
    "Recommender",
    "SlopeOneCF",
    "UVFactorization",
    "datasets",
    "load",
    "metrics",
    "model_selection",
    "save",
]
