"""From a raw file to a saved Recommender that has learnt of a new user."""

from sklearn.model_selection import GridSearchCV

import skcf
from skcf.datasets import make_ratings, read_ratings
from skcf.metrics import ranking_scorer
from skcf.model_selection import LastNSplit

# A stand-in for your file: semicolons, decimal commas and column names of its own.
X, y = make_ratings(step=0.5, random_state=0)
raw = X.assign(stars=y, timestamp=1_700_000_000 + 60 * X.index)
raw.columns = ["Customer ID", "Product ID", "Stars", "Timestamp"]
raw.to_csv("export.csv", sep=";", decimal=",", index=False)

ratings = read_ratings("export.csv")
search = GridSearchCV(
    skcf.Recommender(skcf.UVFactorization(random_state=0)),
    {"estimator__alpha": [2, 6, 18]},
    cv=LastNSplit(3),
    scoring=ranking_scorer("ndcg", k=10),
).fit(ratings[["user", "item", "time"]], ratings["rating"])
print(search.best_params_, f"NDCG@10 {search.best_score_:.3f}")

model = search.best_estimator_
newcomer = ratings[:3].assign(user=1000, rating=[5, 5, 1])
skcf.save(model.partial_fit(newcomer, newcomer["rating"]), "shop.skcf")
print(skcf.load("shop.skcf").recommend(1000, n=5))
