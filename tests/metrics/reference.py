"""Scores and baselines in plain Python, one user at a time. Rows are (user, item, time)."""

from collections import Counter
from math import log2


def scores(listed, relevant, k):
    ranks = [rank for rank, item in enumerate(listed[:k], 1) if item in relevant]
    most_hits = min(len(relevant), k)
    ideal = sum(1 / log2(rank + 1) for rank in range(1, most_hits + 1))
    return {
        "ndcg": sum(1 / log2(rank + 1) for rank in ranks) / ideal,
        "precision": len(ranks) / k,
        "recall": len(ranks) / len(relevant),
        "map": sum(hits / rank for hits, rank in enumerate(ranks, 1)) / most_hits,
        "mrr": 1 / ranks[0] if ranks else 0,
        "hit_rate": float(bool(ranks)),
    }


def novelty(listed, train):
    users_of = Counter(item for _, item in {row[:2] for row in train})
    n_users = len({user for user, _, _ in train})
    surprises = [-log2(max(users_of[item], 1) / n_users) for item in listed]
    return sum(surprises) / len(surprises) if surprises else float("nan")


def baselines(train, user, moment, may_list):
    """Whole rankings. Without times, give each row its own, and leave `moment` at None."""
    if moment is not None:  # A list sees at least the first time in the log.
        moment = max(moment, min(time for _, _, time in train) + 0.5)
    past = [row for row in sorted(set(train)) if moment is None or row[2] < moment]
    charts = {"popular": Counter(item for _, item in {row[:2] for row in past})}
    if moment is not None:
        charts["trending"] = Counter()
        for _, item, time in past:
            n_since = sum(other >= time for _, _, other in train)
            charts["trending"][item] += 0.5 ** (n_since / (0.025 * len(train)))

    def ranked(chart, own):
        items = filter(may_list, {*chart, *own})
        return sorted(items, key=lambda item: (-own[item], -chart[item], item))

    so_far = [row for row in set(train) if moment is None or row[2] <= moment]
    own = Counter(item for owner, item, _ in so_far if owner == user)
    lists = {name: ranked(chart, Counter()) for name, chart in charts.items()}
    return lists | {"own": ranked(charts.get("trending", charts["popular"]), own)}
