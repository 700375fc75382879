"""The lists that anyone could make by counting, for a model's lists to be judged beside."""

import numpy as np

from skcf._data.products import as_rows, largest
from skcf._data.sparse import lengths
from skcf._recommend.interest import Interest
from skcf._recommend.ranking import Audience, Lists
from skcf._recommend.signals import SHORTLIST
from skcf._utils.parallel import blocks


def chart_lists(interest: Interest, audience: Audience, n: int) -> dict[str, Lists]:
    """Each user's unseen items: by their number of users, and by the trend at the user's moment."""
    signals, n_items = interest.signals, interest.events.n_items
    trends, size = signals.trends, min(n + SHORTLIST, n_items)
    by_popularity = np.argsort(-signals.counts, kind="stable")
    found: dict[str, list[Lists]] = {"popular": []} | ({"trending": []} if trends else {})
    for block in blocks(len(audience.codes), 8 * size):
        rows = np.arange(len(audience.codes))[block]
        seen = interest.histories.of(audience.codes[rows]).items
        for name, parts in found.items():
            charts, whose = [by_popularity], np.zeros(len(rows))
            if name == "trending" and trends and audience.moments is not None:
                charts, whose = trends.charts(audience.moments[rows])
            tops = np.array([chart[: size + lengths(seen).max()] for chart in charts])
            table = as_rows(tops, 1 / (1 + np.arange(tops.shape[1])))
            items, sums = largest(as_rows(whose[:, None]), table, n_items, size, seen)
            scores = signals.counts[items]
            if name == "trending" and trends and audience.moments is not None:
                scores = trends.signals(items, audience.moments[rows])["trend, 2.5%"]
            parts.append(Lists.top(rows, items, np.where(sums > 0, scores, -np.inf), scores, n))
    return {name: Lists.joined(parts) for name, parts in found.items()}
