"""The tables, the trends, the compiled pass and the ranker, against formulas on dense matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

from skcf import Recommender
from skcf._data.choice import Choice
from skcf._kernels import signals as kernel
from skcf._kernels.scoring import CONTEXTS, NEW_ITEM, NOTHING, OWN_ITEM
from skcf._recommend import signal as kinds
from skcf._recommend.ranker import Block, Examples, Ranker
from skcf._recommend.signals import ease, named, sequence, slim
from skcf._recommend.tables import sources_of
from skcf._recommend.training import priority_sample
from skcf._utils.parallel import run_in_turn
from tests import reference
from tests.recommend.logs import shop


@pytest.fixture(scope="module")
def log():
    """Under 128 items, so no table is cut short. Ids are codes, and visits have several events."""
    X = shop(900, 40).query("item % 40 < 24")
    random = np.random.default_rng(0)
    return X.assign(
        item=np.unique(X["item"], return_inverse=True)[1],
        quantity=random.choice([1, 2, 9], len(X)),
        rating=1 + (X["user"] + X["item"]) % 5,
    )


@pytest.fixture(scope="module")
def model(log):
    fitted = Recommender().fit(log[["user", "item", "time"]], log["rating"], log["quantity"])
    return fitted._state.model


@pytest.fixture(scope="module")
def has(log):
    return pd.crosstab(log["user"], log["item"]).clip(upper=1).to_numpy(float)


def table_of(model, wanted):
    """A dense matrix, whose row i is what item i says for each other."""
    signals, tables = model.interest.ranker.signals, model.interest.tables
    size, places = model.interest.log.n_items, np.argsort(tables.common_items)
    for source, table in zip(sources_of(signals, kinds.SparseTable), tables.sparse, strict=True):
        if source == wanted:
            matrix = sparse.csr_array((table.weights, table.items, table.starts), (size, size))
            return matrix.toarray().T
    for source, table in zip(sources_of(signals, kinds.DenseTable), tables.dense, strict=True):
        if source == wanted:
            return table[np.ix_(places, places)]
    return tables.vectors[0][places] @ tables.vectors[0][places].T


def test_ease_is_a_ridge_regression_for_each_item(model, has):
    expected = reference.ease(has, has.sum() ** 0.5)
    assert_allclose(has @ table_of(model, ease.TABLE), expected, atol=1e-5)


def test_slim_is_one_pass_of_ridge_regression(model, has):
    columns, counts = has * has.sum(axis=1, keepdims=True) ** -0.05, has.sum(axis=0)
    columns /= np.linalg.norm(columns, axis=0)
    cosines, found = columns.T @ columns, table_of(model, slim.TABLE)
    for item in np.flatnonzero(counts >= 4):
        closeness = (cosines[item] * counts**0.25).round(5)
        weights = np.zeros(len(cosines))
        for other in np.argsort(-closeness, kind="stable"):
            if other != item:
                weights[other] = max(cosines[item, other] - cosines[other] @ weights, 0) / 3
        assert_allclose(found[:, item], weights * (counts[item] / counts) ** 0.25, atol=1e-5)


def faded_histories(log, decay):
    """For each event: the weights of the items before it, its own item, and its share."""
    histories = np.zeros((len(log), log["item"].max() + 1))
    for rows in log.groupby("user").indices.values():
        for gap, weight in enumerate(decay, 1):
            histories[rows[gap:], log["item"].to_numpy()[rows[:-gap]]] += weight
    shares = 1 / log.groupby(["user", "item"])["time"].transform("size").to_numpy()
    return histories, np.eye(histories.shape[1])[log["item"]], shares[:, None]


def test_transitions_are_discounted_counts_within_a_window(model, log, has):
    histories, items, shares = faded_histories(log, 0.75 ** np.arange(8))
    expected = (histories * shares).T @ items / np.sqrt(np.outer(has.sum(axis=0), has.sum(axis=0)))
    np.fill_diagonal(expected, 0)
    assert_allclose(table_of(model, sequence.TRANSITIONS), expected, atol=1e-6)


def test_the_next_item_is_a_ridge_regression_on_the_faded_history(model, log):
    histories, items, shares = faded_histories(log, 0.5 ** (np.arange(40) / 2))
    gram = (histories * shares).T @ histories
    gram += np.diag(gram.diagonal() + 0.3 * gram.diagonal().mean())
    expected = np.linalg.solve(gram, (histories * shares).T @ items)
    found = table_of(model, sequence.NEXT_ITEM)
    assert_allclose(found, expected, atol=0.004)  # Its window is cut short.


def with_visits(log):
    """The log with each user's visits numbered, and the first event with an item in each marked."""
    opens = log.groupby("user")["time"].diff().fillna(np.inf) > 3600
    log = log.assign(visit=opens.groupby(log["user"]).cumsum())
    return log.assign(ticks=~log.duplicated(["user", "item", "visit"]))


def trend(log, half_life, moment, n_items):
    ticks = with_visits(log).query("ticks")
    past = ticks[ticks["time"] < moment]
    weights = pd.Series(0.5 ** (np.arange(len(past))[::-1] / (half_life * len(ticks))), past.index)
    latest = (
        (weights * past["weight"]).replace(0, np.nan).groupby([past["item"], past["user"]]).last()
    )
    return latest.groupby("item").sum().reindex(range(n_items), fill_value=0).to_numpy()


@pytest.mark.parametrize("moment", [0, 7777, 30_000, 1e9])
def test_trends_count_each_person_once_and_only_the_past(model, log, moment):
    trends, items = model.interest.trends, np.arange(model.interest.log.n_items, dtype=np.uint32)
    found = trends.counts(items, int(trends.clock(np.array(moment))))
    for source, counts in zip(trends.sources, found.T, strict=True):
        by_user = log.sort_values(["user", "time"]).index
        weights = pd.Series(source.weigh(model.interest.log) if source.weigh else 1, by_user)
        expected = trend(log.assign(weight=weights), source.half_life, moment, len(items))
        assert_allclose(counts, expected, atol=1e-4)


def test_an_item_speaks_for_few_others_even_if_they_tie():
    users = np.arange(1500)
    X = pd.DataFrame({"user": np.tile(users, 2), "item": np.append(0 * users, 1 + users)})
    scorer = Recommender(signals="slim").fit(X)._state.model.interest.scorer
    assert np.diff(scorer.model.tables.sparse.starts).max() == 512


def view_of(view, own, moment, model):
    """One user's weight for each item."""
    log = model.interest.log
    is_first, is_liked = ~own.duplicated("item"), model.are_liked(own["rating"])
    typical = np.exp(np.average(np.log(log.item_counts), weights=log.item_counts))
    before = own[own["time"] <= moment]
    is_going_on = moment - before["time"].max() <= kernel.VISIT_GAP
    is_this_visit = is_going_on & (own["time"] <= moment) & (own["visit"] == before["visit"].max())
    amounts = {
        kernel.HAS: is_first,
        kernel.RARITY: is_first * np.sqrt(typical / log.item_counts[own["item"]]),
        kernel.LIKED: is_first & is_liked,
        kernel.DISLIKED: is_first & ~is_liked,
        kernel.EVENTS: np.ones(len(own)),
        kernel.VISITS: own["ticks"],
        kernel.THIS_VISIT: own["ticks"] * is_this_visit,
        kernel.QUANTITY: own["quantity"] / np.median(model.interest.events.weights),
    }[view.counts]
    is_past = own["time"] <= moment
    if view.fades == kernel.BY_EVENTS:
        half_lives = (is_past.sum() - 1 - np.arange(len(own)))[is_past] / view.half_life
        amounts = amounts[is_past] * 0.5**half_lives * (half_lives < 6)
    elif view.fades == kernel.BY_VISITS:
        visits = own["visit"][is_past]
        amounts = amounts[is_past] * 0.5 ** ((visits.max() - visits) / view.half_life)
    elif view.fades == kernel.BY_TIME:
        ages = (moment - own["time"][is_past]) / log.span
        amounts = amounts[is_past] * 0.5 ** (ages / view.half_life)
    weights = np.bincount(own["item"][: len(amounts)], amounts, log.n_items)
    return np.sqrt(weights) if view.counts == kernel.QUANTITY else weights


def raw_signal(signal, user, moment, model, log, has):
    """For each item. None for those whose tables have tests of their own."""
    own = with_visits(log).query("user == @user")
    source, weights = signal.source, view_of(signal.view, own, moment, model)
    if isinstance(source, kinds.Own):
        return weights
    if isinstance(source, kinds.Neighbors):
        by_user, by_item = has.sum(axis=1, keepdims=True) ** -0.5, has.sum(axis=0)
        overlaps = (has * by_user * by_item**-0.5) @ weights
        overlaps[user] = 0
        return overlaps**2 @ (has * by_user * by_item**-0.2)
    if isinstance(source, kinds.Trait):
        return source.count(model.interest.log)
    if isinstance(source, kinds.Trend):
        trends = model.interest.trends
        items, tick = np.arange(has.shape[1], dtype=np.uint32), int(trends.clock(np.array(moment)))
        return trends.counts(items, tick)[:, trends.sources.index(source)]
    return weights @ table_of(model, source)


@pytest.mark.parametrize(("user", "moment"), [(3, 1e5), (11, 1e5), (11, 40_000.0)])
def test_the_compiled_pass_follows_the_formulas(user, moment, model, log, has):
    interest = model.interest
    cases = model.cases(np.array([user], np.int32), np.array([moment]))
    scored = interest.scorer.signals(interest.log.histories, cases, Choice(exclude_seen=False))
    is_scored = scored.kinds[0] != NOTHING
    items, item_kinds = scored.items[0, is_scored], scored.kinds[0, is_scored]
    is_new = item_kinds == NEW_ITEM
    assert set(items) == set(log["item"][log["time"] < moment])
    assert (has[user, items] == (item_kinds == OWN_ITEM)).all()

    expected = {}
    for signal in interest.ranker.signals:
        if isinstance(signal.source, kinds.Product):
            first, second = expected[signal.source.first], expected[signal.source.second]
            values = (first - first[is_new].mean()) * (second - second[is_new].mean()) / 3
        else:
            raw = raw_signal(signal, user, moment, model, log, has)[items]
            if isinstance(signal.source, kinds.Own):
                raw = 4 * raw
            elif signal.is_personal:
                raw = (2 * raw / (np.sqrt(np.mean(raw[is_new] ** 2)) + 1e-12)).clip(-16, 1000)
            values = np.arcsinh(raw)
        expected[signal.name] = values
    assert {signal.kind for signal in interest.ranker.signals} == set(kinds.KINDS.values())
    values = np.array(list(expected.values()))
    assert_allclose(scored.values[0][:, is_scored], values, atol=2e-3)

    new_scores, own_scores = scored.contexts[0] @ interest.ranker.weights @ values
    chances = softmax(np.where(is_new, new_scores, own_scores))
    assert_allclose(scored.interest[0, is_scored], chances, rtol=5e-3)


def test_a_sample_of_a_shortlist_stands_for_the_whole():
    random = np.random.default_rng(0)
    values, hits = np.arange(1, 41), np.arange(40) % 4 == 0
    sizes = np.tile(np.sqrt(values), (4000, 1))
    places, counts = priority_sample(sizes, draws=1 - random.random(sizes.shape), width=8)
    assert (counts * values[places]).sum(axis=1).mean() == pytest.approx(820, rel=0.02)
    assert (counts * hits[places]).sum(axis=1).mean() == pytest.approx(10, rel=0.04)


def test_the_ranker_finds_the_weights_behind_its_examples():
    random, n_lists = np.random.default_rng(0), 12_000
    values = random.standard_normal((2, n_lists, 2, 6), np.float32)
    contexts = np.zeros((n_lists, len(CONTEXTS)), np.float32)
    contexts[:, 0], contexts[:, 1] = 1, random.standard_normal(n_lists)
    weights = np.zeros((2, len(CONTEXTS), 2))
    weights[:, :2] = [[1, -0.5], [0, 0.7]], [[-0.4, 0.2], [0.5, 0]]
    counts = np.tile(np.array([1, 1, 1, 3, 1, 0], np.float32), (n_lists, 1))
    odds = np.hstack(counts * np.exp(np.einsum("blsi,bls->bli", values, contexts @ weights)))
    hits = random.multinomial(1, odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)
    blocks = [Block(values[0], counts, hits[:, :6]), Block(values[1], counts, hits[:, 6:])]

    prior = Ranker.prior(named(["own, quantity", "popularity"]))
    examples = Examples(blocks, contexts, np.ones(n_lists, np.float32))
    found = prior.learnt_from([examples], run_in_turn).weights
    assert_allclose(found[:, :2], weights[:, :2], atol=0.06)
