"""A shop with only an order log: read it, judge the lists beside two charts, and recommend."""

import numpy as np
import pandas as pd

from skcf import Recommender
from skcf.datasets import read_ratings
from skcf.metrics import evaluate_lists
from skcf.model_selection import TimeSplit

# A made-up log stands in for yours. Each customer favours one of six aisles, and each product
# sells best in the weeks after its launch.
random = np.random.default_rng(0)
days, customers = np.sort(random.uniform(0, 365, 12_000)), random.integers(1000, size=12_000)
ages = days[:, None] - random.uniform(-120, 365, 300)
is_favoured = customers[:, None] % 6 == np.arange(300) % 6
appeal = np.where(ages > 0, -ages / 60, -np.inf) + 2.5 * is_favoured
products = np.argmax(appeal + random.gumbel(size=appeal.shape), axis=1)
log = {
    "customer_id": customers,
    "sku": [f"P{product:03}" for product in products],
    "quantity": random.geometric(0.7, len(days)),
    "order_date": (pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D")).round("s"),
}
pd.DataFrame(log).to_csv("orders.csv", index=False)

orders = read_ratings("orders.csv")  # user, item, time and count

# Would the lists have foreseen the last tenth of the orders?
earlier, later = (orders.iloc[rows] for rows in next(TimeSplit(0.1).split(orders)))
model = Recommender().fit(earlier, sample_weight=earlier["count"])
report = evaluate_lists(model, later)
print(report.loc["known", 10][["ndcg", "ndcg_se", "hit_rate", "coverage"]].round(3))

# Add those orders, and make tomorrow's lists from what is in stock.
model.partial_fit(later, sample_weight=later["count"])
print(model.recommend([1, 2], n=3, exclude=["P007", "P013"]))
