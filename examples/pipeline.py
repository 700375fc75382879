"""A Pipeline that tidies ids as people type them, tuned as a whole."""

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skcf import SlopeOneCF
from skcf.datasets import make_ratings


def tidy(table):
    return table.assign(user=table["user"].str.strip().str.lower())


X, y = make_ratings(random_state=0)
X["user"] = np.random.default_rng(0).choice(["user", "User", " USER"], len(X)) + X["user"].map(str)

pipeline = Pipeline([("tidy", FunctionTransformer(tidy)), ("cf", SlopeOneCF())])
grid = {"tidy": ["passthrough", FunctionTransformer(tidy)], "cf__n_item_neighbors": [10, 30]}
cv = KFold(3, shuffle=True, random_state=0)
search = GridSearchCV(pipeline, grid, cv=cv, scoring="neg_root_mean_squared_error").fit(X, y)

for params, score in zip(*map(search.cv_results_.get, ["params", "mean_test_score"]), strict=True):
    ids = "as typed" if params["tidy"] == "passthrough" else "tidied"
    print(f"ids {ids:8}  N={params['cf__n_item_neighbors']}  RMSE {-score:.3f}")
