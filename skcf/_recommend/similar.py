"""The items that the same people pick up."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skcf._data.choice import Filters, is_by_user
from skcf._data.products import positive_rows, stacked
from skcf._data.sparse import row_codes, select_rows
from skcf._data.svd import normalize_rows
from skcf._input.ids import Ids
from skcf._kernels.als import pair_products
from skcf._kernels.rows import Rows
from skcf._kernels.select import descending_keys, unpack_descending
from skcf._recommend.log import EventLog
from skcf._recommend.model import RankingModel
from skcf._recommend.vectors import nearest_by_users
from skcf._utils.parallel import Run, Workers, blocks, results_of, run_in_turn, sweep_chunks

_N_COMPARED = 200  # For each item, only those that share most of its users are compared in full.
_SHRINKAGE = 20  # users, as a few can overlap by chance
_SECONDS_PER_QUERY = 5e-5  # roughly, to share out the work


def table_of_similar_items(
    model: RankingModel, items: Any, n: int, candidates: Any, exclude: Any, workers: Workers
) -> pd.DataFrame:
    """The result of `Recommender.similar_items`."""
    if any(is_by_user(given) for given in (items, candidates, exclude)):
        raise ValueError("item, candidates and exclude are flat lists of ids, not dicts or tables.")
    asked = Ids.of(items, "item")
    queries = pd.unique(model.known_item_codes(asked))
    filters = Filters.read(candidates, exclude, False, model.layout, model.ratings.users)
    allowed = filters.choice(asked, model.item_codes, len(model.catalogue)).allowed
    with workers.threads() as run:
        similar = most_similar_items(model, queries, n, allowed, run)

    columns = {"item": model.catalogue[similar.columns], "similarity": similar.values.astype(float)}
    if np.iterable(items) and not isinstance(items, str):
        columns = {"query": model.catalogue[queries[row_codes(similar.starts)]], **columns}
    return pd.DataFrame(columns, copy=False)


def most_similar_items(
    model: RankingModel,
    queries: np.ndarray,
    n: int,
    allowed: np.ndarray | None = None,
    run: Run = run_in_turn,
) -> Rows:
    """For each of these codes, a row of up to `n` items that have events, most similar first."""
    log = model.interest.log
    n = min(n, log.n_items)
    is_allowed = np.ones(log.n_items, bool) if allowed is None else allowed[: log.n_items]
    is_new = queries >= log.n_items
    rated = queries[~is_new]
    new = queries[is_new] - log.n_items  # among `model.new_items`

    chunks = sweep_chunks(np.full(len(rated), _SECONDS_PER_QUERY))
    tasks = [partial(_by_users, model, rated[chunk], n, is_allowed) for chunk in chunks]
    for block in blocks(len(new), cost=log.n_items):
        tasks.append(partial(_by_features, model, new[block], n, is_allowed))
    found = stacked(results_of(tasks, run))
    places = np.argsort(np.argsort(is_new, kind="stable"))  # The rows of new items came last.
    return select_rows(found, places)


def _by_users(model: RankingModel, items: np.ndarray, n: int, is_allowed: np.ndarray) -> Rows:
    """The most similar to items with events, by the mean of two cosines: of users and vectors."""
    log, tables = model.interest.log, model.interest.tables
    others, similarities = nearest_by_users(log, items, max(_N_COMPARED, n), is_allowed)
    if len(tables.vectors):
        vectors = tables.vectors[0]  # those of the SVD, the only signal with vectors
        places = model.interest.scorer.model.tables.places  # each item's row, if it has one
        have_vectors = (places[items, None] < len(vectors)) & (places[others] < len(vectors))
        rows, columns = np.nonzero(have_vectors & (similarities > 0))
        places = places.view(np.int32)  # the type that the kernel is compiled for
        cosines = np.empty(len(rows))
        pair_products(vectors, vectors, places[items[rows]], places[others[rows, columns]], cosines)
        similarities[rows, columns] = (similarities[rows, columns] + cosines.clip(0, 1)) / 2
    return _best(log, others, similarities, n)


def _by_features(model: RankingModel, new: np.ndarray, n: int, is_allowed: np.ndarray) -> Rows:
    """The most similar to items with no events, by the cosines of their predicted vectors."""
    affinity, log = model.affinity, model.interest.log
    assert affinity is not None
    others = np.flatnonzero(is_allowed)
    # Each coordinate counts by its `strengths`: how far users' tastes differ along it.
    own_vectors = normalize_rows(model.new_items.vectors[new] * affinity.strengths)
    other_vectors = normalize_rows(affinity.vectors[others] * affinity.strengths)
    cosines = np.einsum("qk,ik->qi", own_vectors, other_vectors)
    return _best(log, others, cosines.clip(0, 1).astype(np.float32), n)


def _best(log: EventLog, items: np.ndarray, similarities: np.ndarray, n: int) -> Rows:
    """The `n` most similar of each row of items, once those with few users are discounted."""
    counts = log.item_counts[items]
    keys = descending_keys(similarities * (counts / (counts + _SHRINKAGE)), items)
    return positive_rows(*unpack_descending(np.sort(keys)[:, :n]))
