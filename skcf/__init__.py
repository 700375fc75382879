"""Collaborative filtering as scikit-learn estimators."""

__version__ = "0.1.0"
from skcf._baseline import BaselineCF
from skcf._neighborhood import NeighborhoodCF, SlopeOneCF
from skcf._pearson import PearsonCF
from skcf._factorization import UVFactorization
from skcf._bayesian import BayesianFactorization
from skcf._blend import BlendedCF
