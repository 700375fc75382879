"""Collaborative filtering as scikit-learn estimators."""

from skcf import datasets, metrics, model_selection
from skcf._base.baseline import BaselineCF
from skcf._base.cold_start import ColdStartWarning
from skcf._blend.estimator import BlendedCF
from skcf._factorization.bayesian.estimator import BayesianFactorization
from skcf._factorization.uv import UVFactorization
from skcf._neighbors.estimators import NeighborhoodCF, SlopeOneCF
from skcf._neighbors.explanation import Explanation
from skcf._neighbors.pearson import PearsonCF
from skcf._persistence import load, save
from skcf._recommend.estimator import Recommender
from skcf._recommend.explain import Reason
from skcf._utils.version import __version__ as __version__

__all__ = [
    "BaselineCF",
    "BayesianFactorization",
    "BlendedCF",
    "ColdStartWarning",
    "Explanation",
    "NeighborhoodCF",
    "PearsonCF",
    "Reason",
    "Recommender",
    "SlopeOneCF",
    "UVFactorization",
    "datasets",
    "load",
    "metrics",
    "model_selection",
    "save",
]
