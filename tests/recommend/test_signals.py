"""The tables, trends and ranker, against their formulas on dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from skcf import Recommender
from skcf._data.products import positive_rows
from skcf._recommend.ranker import Examples, Ranker
from skcf._recommend.trends import HALF_LIVES
from skcf._recommend.vectors import singular_vectors
from skcf._utils.parallel import ONE_THREAD
from tests import reference
from tests.recommend.logs import shop


@pytest.fixture(scope="module")
def log():
    return shop(480, 60)


@pytest.fixture(scope="module")
def interest(log):
    return Recommender().fit(log)._state.model.interest


@pytest.fixture(scope="module")
def has(log):
    return log.groupby(["user", "item"]).size().unstack(fill_value=0).clip(upper=1).to_numpy(float)


def dense(table):
    size = len(table.starts) - 1
    return sparse.csr_array((table.weights, table.items, table.starts), (size, size)).toarray()


def test_the_head_is_ease(interest, has):
    head = interest.tables.common_items
    found = has[:, head] @ interest.tables.head_weights[:, : len(head)]
    assert_allclose(found, reference.ease(has, has.sum() ** 0.5)[:, head], atol=1e-5)


def test_links_are_one_pass_of_ridge_regression(interest, has):
    columns = has * has.sum(axis=1, keepdims=True) ** -0.05
    columns /= np.linalg.norm(columns, axis=0)
    cosines, links = columns.T @ columns, dense(interest.tables.links)
    for item in np.flatnonzero(has.sum(axis=0) >= 5):
        closeness = (cosines[item] * has.sum(axis=0) ** 0.1).round(5)
        weights = np.zeros(len(cosines))
        for other in np.argsort(-closeness, kind="stable"):
            if other != item:
                weights[other] = max(cosines[item, other] - cosines[other] @ weights, 0) / 4
        assert_allclose(links[item], weights, atol=1e-5)


def test_followers_are_discounted_counts_within_a_window(interest, log):
    codes = np.unique(log["item"], return_inverse=True)[1]
    counts, expected = np.bincount(codes), np.zeros((codes.max() + 1,) * 2)
    for rows in log.groupby("user").indices.values():
        for gap in range(1, 9):
            np.add.at(expected, (codes[rows][:-gap], codes[rows][gap:]), 0.75 ** (gap - 1))
    np.fill_diagonal(expected, 0)
    expected /= np.sqrt(np.outer(counts, counts))
    assert_allclose(dense(interest.tables.followers), expected, atol=1e-6)
    assert_allclose(dense(interest.tables.forerunners), expected.T, atol=1e-6)


def test_the_vectors_span_the_leading_singular_ones(has):
    scaled = has / np.sqrt(np.outer(has.sum(axis=1), has.sum(axis=0)))
    rows = positive_rows(np.indices(has.shape, np.uint32)[1], scaled)
    with ONE_THREAD.threads() as run:
        vectors = singular_vectors(rows, has.shape[1], 15, run)
    leading = np.linalg.svd(scaled)[2][:5]
    assert_allclose(np.linalg.norm(leading @ vectors, axis=1), 1, atol=0.05)
    assert_allclose(vectors @ (vectors.T @ vectors), vectors, atol=1e-4)


def test_trends_count_only_the_past(log):
    log = log.drop_duplicates(["user", "item"])
    trends = Recommender().fit(log)._state.model.interest.signals.trends
    items, codes = np.unique(log["item"], return_inverse=True)
    moments = np.array([-1, 0, 7777, 12_000, 1e9])
    signals = trends.signals(np.tile(np.arange(len(items)), (len(moments), 1)), moments)
    for name, share in HALF_LIVES.items():
        for moment, found in zip(moments, signals[name], strict=True):
            past = codes[log["time"] < moment]
            weights = 0.5 ** (np.arange(len(past))[::-1] / (share * len(log)))
            assert_allclose(found, np.log1p(np.bincount(past, weights, len(items))), atol=1e-5)


def test_the_ranker_finds_the_weights_behind_its_examples():
    random = np.random.default_rng(0)
    signals = random.standard_normal((6000, 12, 2), np.float32)
    contexts = np.zeros((6000, 4), np.float32)
    contexts[:, 0], contexts[:, 1] = 1, random.standard_normal(6000)
    weights = np.array([[1, -0.5], [0, 0.7], [0, 0], [0, 0]])
    is_listed = np.tile(np.arange(12) < 10, (6000, 1))
    chances = softmax(np.einsum("lis,ls->li", signals[:, :10], contexts @ weights), axis=1)
    is_hit = np.pad(random.multinomial(1, chances), [(0, 0), (0, 2)]) > 0
    with ONE_THREAD.threads() as run:
        ranker = Ranker.learn(["a", "b"], [Examples(signals.mT, contexts, is_listed, is_hit)], run)
    assert_allclose(ranker.weights, weights, atol=0.06)
    assert_array_equal(ranker.extended(["b", "links"]).weights[:, 0], ranker.weights[:, 1])
