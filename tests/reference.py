"""The formulas of docs/algorithms.md, written slowly and plainly. Ratings are {(user, item): r}."""

from math import sqrt
from statistics import fmean, pstdev
from types import SimpleNamespace

import numpy as np


def rows(ratings, axis):
    grouped = {}
    for pair, rating in sorted(ratings.items()):
        grouped.setdefault(pair[axis], {})[pair[1 - axis]] = rating
    return grouped


def average(terms):
    return sum(weight * value for weight, value in terms) / sum(weight for weight, _ in terms)


def nearest_first(distances, count):
    return sorted(distances, key=lambda key: (round(distances[key], 9), key))[:count]


class Side:
    def __init__(self, stars, axis, shrinkage, remove_scale):
        self.rows, g, spread = rows(stars, axis), fmean(stars.values()), pstdev(stars.values())
        self.mean, self.deviation, self.centred = {}, {}, {}
        for key, row in self.rows.items():
            mean = self.mean[key] = (sum(row.values()) + shrinkage * g) / (len(row) + shrinkage)
            squares = sum((r - mean) ** 2 for r in row.values()) + shrinkage * spread**2
            deviation = sqrt(squares / (len(row) + shrinkage)) / spread if remove_scale else 1
            self.deviation[key] = deviation
            self.centred[key] = {other: (r - mean) / deviation for other, r in row.items()}

    def cosine(self, a, b):
        x, y = self.centred[a], self.centred[b]
        norms = sqrt(sum(v * v for v in x.values()) * sum(v * v for v in y.values()))
        cosine = sum(x[k] * y[k] for k in x.keys() & y.keys()) / norms if norms else 0
        return round(cosine, 12)

    def carry(self, rating, source, query):
        ratio = np.sign(self.cosine(query, source)) * self.deviation[query] / self.deviation[source]
        return self.mean[query] + ratio * (rating - self.mean[source])


def neighborhood_components(ratings, queries, params):
    p, low, high = SimpleNamespace(**params), min(ratings.values()), max(ratings.values())
    stars = {pair: 1 + 4 * (r - low) / (high - low) for pair, r in ratings.items()}
    users = Side(stars, 0, p.user_shrinkage, p.remove_scale)
    items = Side(stars, 1, p.item_shrinkage, p.remove_scale)
    found = [_components(stars, users, items, user, item, p) for user, item in queries]
    return low + (np.clip(found, 1, 5) - 1) * (high - low) / 4


def _weight(p, cosine, distance, shared):
    return {
        "combined": abs(cosine) / distance,
        "cosine": abs(cosine),
        "inverse_distance": 1 / distance,
        "shared": shared,
    }[p.weighting]


def _similar_items(users, items, u, i, p):
    distances, weights = {}, {}
    for j in users.rows[u].keys() - {i}:
        cosine, x, y = items.cosine(i, j), items.centred[i], items.centred[j]
        if cosine > 0 or (p.bipolar and cosine < 0):
            shared = x.keys() & y.keys()
            error = sum((x[v] - np.sign(cosine) * y[v]) ** 2 for v in shared)
            penalty = p.item_unshared_penalty * len(x.keys() ^ y.keys()) + p.item_distance_offset
            distances[j] = (error + penalty) / len(shared)
            weights[j] = _weight(p, cosine, sqrt(distances[j]) + 0.00001, len(shared))
    return {j: weights[j] for j in nearest_first(distances, p.n_item_neighbors)}


def _similar_users(users, items, u, i, W, p):
    distances, weights, n = {}, {}, len(W)
    for v in items.rows[i].keys() - {u}:
        if shared := W.keys() & users.rows[v].keys():
            cosine, x, y, s = users.cosine(u, v), users.centred[u], users.centred[v], len(shared)
            sign = -1 if p.bipolar and cosine < 0 else 1
            error = average([(W[j], (x[j] - sign * y[j]) ** 2) for j in shared])
            penalty = p.user_overlap_penalty * max(0, p.user_min_overlap - s)
            distances[v] = (error * s + p.user_unshared_penalty * (n - s) + penalty) / n
            if sign * cosine > 0:
                weights[v] = _weight(p, cosine, distances[v] + 2, s)
    return {v: weights[v] for v in nearest_first(distances, p.n_user_neighbors) if v in weights}


def _components(r, users, items, u, i, p):
    g = fmean(r.values())
    a, b = items.mean.get(i, g), users.mean.get(u, g)
    W = _similar_items(users, items, u, i, p) if u in users.rows and i in items.rows else {}
    V = _similar_users(users, items, u, i, W, p) if W else {}

    def slope(terms):
        terms = [(p.slope_prior_weight, 0), *terms]
        return average(terms) if any(weight for weight, _ in terms) else 0

    item_slope = {
        j: slope((V[v], r[v, i] - items.carry(r[v, j], j, i)) for v in V if (v, j) in r) for j in W
    }
    user_slope = {
        v: slope((W[j], r[u, j] - users.carry(r[v, j], v, u)) for j in W if (v, j) in r) for v in V
    }
    from_items = [(W[j], items.carry(r[u, j], j, i)) for j in W]
    from_users = [(V[v], users.carry(r[v, i], v, u)) for v in V]
    predictors = [
        from_items[:1],
        from_users[:1],
        from_items,
        from_users,
        [(W[j], items.carry(r[u, j], j, i) + item_slope[j]) for j in W],
        [(V[v], users.carry(r[v, i], v, u) + user_slope[v]) for v in V],
        [
            (
                sqrt(W[j] * V[v]),
                users.carry(items.carry(r[v, j], j, i) + item_slope[j], v, u) + user_slope[v],
            )
            for j in W
            for v in V
            if (v, j) in r
        ],
    ]
    if p.clip_terms:
        predictors = [[(w, min(max(x, 1), 5)) for w, x in terms] for terms in predictors]
    return [average(terms) if terms else a + b - g for terms in predictors] + [a, b]


def classic_slope_one(ratings, u, i):
    """None if there are no terms."""
    items, terms = rows(ratings, 1), []
    for j, rating in rows(ratings, 0)[u].items():
        if j != i and (shared := items[i].keys() & items[j].keys()):
            terms.append((len(shared), rating + fmean(items[i][v] - items[j][v] for v in shared)))
    return average(terms) if terms else None


def pearson(ratings, u, i, n_neighbors, shrinkage):
    users, similarities = rows(ratings, 0), {}
    for v in rows(ratings, 1)[i].keys() - {u}:
        shared = users[u].keys() & users[v].keys()
        x, y = ([users[w][j] for j in shared] for w in (u, v))
        if len(set(x)) > 1 and len(set(y)) > 1:
            similarity = np.corrcoef(x, y)[0, 1] * len(shared) / (len(shared) + shrinkage)
            similarities[v] = round(similarity, 12)
    kept = nearest_first({v: -abs(s) for v, s in similarities.items()}, n_neighbors)
    total = sum(abs(similarities[v]) for v in kept)
    shift = sum(similarities[v] * (users[v][i] - fmean(users[v].values())) for v in kept)
    return fmean(users[u].values()) + (shift / total if total else 0)


def als(ratings, item_factors, alpha, bias_alpha, n_iter, power=0):
    """The predicted matrix, for ids that run from 0. `bias_alpha` is None without biases."""
    has_biases, sides = bias_alpha is not None, (rows(ratings, 0), rows(ratings, 1))
    mean, k = fmean(ratings.values()) * has_biases, item_factors.shape[1]
    factors = [np.zeros((len(sides[0]), k)), item_factors.copy()]
    biases = [np.zeros(len(side)) for side in sides]
    typical = len(ratings) / sqrt(len(sides[0]) * len(sides[1]))
    for side in (0, 1) * n_iter:
        for key, row in sides[side].items():
            growth = ((len(row) + 20) / (typical + 20)) ** power
            penalty = np.diag([alpha * growth] * k + [bias_alpha if has_biases else 1])
            design = np.array([[*factors[1 - side][other], has_biases] for other in row])
            target = [r - mean - biases[1 - side][other] for other, r in row.items()]
            solution = np.linalg.solve(design.T @ design + penalty, design.T @ target)
            factors[side][key], biases[side][key] = solution[:k], solution[k]
    return mean + biases[0][:, None] + biases[1] + factors[0] @ factors[1].T


def regression_posterior(design, target, precision, prior_precisions):
    """Mean and precision matrix of x, if target ~ N(design·x, 1 / precision) and x is centred."""
    matrix = precision * design.T @ design + np.diag(prior_precisions)
    return np.linalg.solve(matrix, precision * design.T @ target), matrix


def gibbs_sweep(start, mean, matrix, normals, relaxation):
    """Redraw each coordinate of a normal in turn, with the over-relaxation of Adler (1981)."""
    x = np.array(start, float)
    for j, normal in enumerate(normals):
        others = np.arange(len(x)) != j
        centre = mean[j] - matrix[j, others] @ (x - mean)[others] / matrix[j, j]
        kept = 1 - relaxation
        x[j] = centre + kept * (x[j] - centre) + sqrt((1 - kept**2) / matrix[j, j]) * normal
    return x


def spectrum(rated):
    """Singular values and right vectors of a 0/1 matrix, scaled by count^-½ on both sides."""
    _, values, vectors = np.linalg.svd(rated / np.sqrt(np.outer(rated.sum(1), rated.sum(0))))
    return values, vectors.T


SESSION_WINDOWS = [0, 10, 30, 100, 300, 3600, 86_400, 7 * 86_400, 60 * 86_400]


def session_features(residuals, times, moment):
    """From the residuals and the times of the user's ratings of other items."""
    gaps, never = times - moment, 1e18
    centred = residuals - (residuals.mean() if len(residuals) else 0)
    weights = [abs(gaps) <= window for window in SESSION_WINDOWS] + [20 / (abs(gaps) + 10)]
    shrinkages = [1, 2, 3, 4, 5, 6, 6, 6, 6, 1]
    return [
        *(w @ centred / (w.sum() + s) for w, s in zip(weights, shrinkages, strict=True)),
        *(w.sum() for w in weights),
        np.sum(gaps < 0),
        np.mean(gaps < 0) if len(gaps) else 0,
        min(-gaps[gaps <= 0], default=never),
        min(gaps[gaps >= 0], default=never),
    ]


def ease(rated, penalty):
    """Interest from a 0/1 matrix, by one ridge regression for each item on the others."""
    scores = np.zeros(rated.shape)
    for item in range(rated.shape[1]):
        others = np.delete(rated, item, axis=1)
        gram = others.T @ others + penalty * np.eye(others.shape[1])
        scores[:, item] = others @ np.linalg.solve(gram, others.T @ rated[:, item])
    return scores
