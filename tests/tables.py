"""Small tables of ratings, as {(user, item): rating}."""

from itertools import product

import numpy as np
import pandas as pd

from skcf._kernels.rows import Rows


def cells(matrix):
    return {(u, i): r for u, row in enumerate(matrix) for i, r in enumerate(row) if r is not None}


def fit(estimator, ratings):
    return estimator.fit(list(ratings), list(ratings.values()))


def random_table(random):
    """Ratings on one of several scales, with every id from 0 up in use."""
    n_users, n_items = random.integers(5, 24), random.integers(5, 14)
    scales = [1, 2, 3, 4, 5], np.arange(1, 11) / 2, [-1, 0, 1], random.normal(50, 20, 99)
    scale, density = scales[random.integers(4)], random.uniform(0.2, 0.9)
    return {
        (u, i): float(random.choice(scale))
        for u, i in product(range(n_users), range(n_items))
        if random.random() < density or u % n_items == i or i % n_users == u
    }


def all_pairs(ratings, beyond=0):
    return list(product(*(range(max(ids) + 1 + beyond) for ids in zip(*ratings, strict=True))))


def compressed(matrix):
    """The non-zero cells of an array, as kernels take them."""
    starts = np.append(0, np.cumsum(np.count_nonzero(matrix, axis=1)))
    return Rows(starts, np.nonzero(matrix)[1].astype(np.uint32), matrix[matrix != 0])


def described_ratings(n_users=150, n_items=120, seed=0):
    """Ratings that follow from features, and tables of those. Users pick their own genre most."""
    random = np.random.default_rng(seed)
    genres = np.array(["drama", "comedy", "horror"])
    films = pd.DataFrame(
        {"genre": random.choice(genres, n_items), "year": random.integers(1950, 2020, n_items)}
    ).rename_axis("item")
    people = pd.DataFrame(
        {"favourite": random.choice(genres, n_users), "age": random.uniform(18, 80, n_users)}
    ).rename_axis("user")
    table = people.reset_index().merge(films.reset_index(), how="cross")
    is_match = table["favourite"] == table["genre"]
    table["rating"] = 2.5 + is_match + (table["year"] - 1985) / 40 + (table["age"] - 49) / 50
    table["rating"] += random.normal(0, 0.3, len(table))
    return table[random.random(len(table)) < np.where(is_match, 0.4, 0.08)], films, people
