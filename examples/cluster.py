"""Tune and recommend on a Dask cluster: `python cluster.py [tcp://SCHEDULER:8786]`.

With no address, this starts two local workers. Every worker needs the same version of skcf,
and enough memory for the whole model.
"""

import sys

import joblib
from distributed import Client
from sklearn.model_selection import GridSearchCV

from skcf import Recommender, UVFactorization
from skcf.datasets import make_ratings
from skcf.model_selection import PerUserKFold

if __name__ == "__main__":
    X, y = make_ratings(2000, 500, random_state=0)
    local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    client = Client(sys.argv[1]) if len(sys.argv) > 1 else Client(**local)
    with client, joblib.parallel_config(backend="dask"):
        search = GridSearchCV(UVFactorization(), {"alpha": [4, 8, 16]}, cv=PerUserKFold(3))
        top = Recommender(search).fit(X, y).recommend(n=3)
    print(top)
