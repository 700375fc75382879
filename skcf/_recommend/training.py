"""Learn the ranker from the shortlists of held-out cases, and then the tables from all events."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from skcf._data.choice import Choice
from skcf._data.sparse import slice_rows
from skcf._kernels.examples import Block, find_hits, sample_items
from skcf._kernels.scoring import NEW_ITEM, OWN_ITEM, Scored
from skcf._recommend.hold_outs import HoldOut, hold_outs
from skcf._recommend.log import EventLog
from skcf._recommend.ranker import Examples, Ranker
from skcf._recommend.scorer import Scorer
from skcf._recommend.signal import Signal
from skcf._recommend.tables import Tables
from skcf._recommend.trends import Trends
from skcf._utils.parallel import Run, Workers, results_of

FEWEST_EVENTS = 500  # With fewer, the signals keep their prior weights.
_BATCH = 256  # lists
# Of each shortlist. On validation rows, learning from all of it gained under 0.2% of NDCG.
_SAMPLE_SIZES = {NEW_ITEM: 64, OWN_ITEM: 32}
# An item that is hidden from the middle of a history came on the same visits as the rest, so it is
# far easier to foresee than a new item of the future. On the validation rows of three shops, any
# factor from 10 to 100 set new items against own ones about equally well.
_EASE_OF_GAPS = 50


def learn_ranker_and_tables(
    signals: Sequence[Signal], log: EventLog, trends: Trends, workers: Workers
) -> tuple[Ranker, Tables]:
    prior = Ranker.prior(signals)
    makers = hold_outs(log) if len(log) >= FEWEST_EVENTS else []
    batches: list[Examples] = []
    with workers.threads() as run, workers.progress_bar(len(makers) + 2, "fit lists") as advance:
        for make_hold_out in makers:
            batches += _examples(prior, make_hold_out(), trends, log.span, run)
            advance()
        ranker = prior.learnt_from(batches, run)
        batches.clear()
        advance()
        tables = Tables.learn(signals, log, run)
        advance()
    return ranker, tables


def _examples(
    prior: Ranker, hold_out: HoldOut, trends: Trends, span: float, run: Run
) -> list[Examples]:
    """Batches of shortlists, which are made with tables that lack the held-out events."""
    if hold_out.has_gaps:
        trends = Trends(prior.signals, hold_out.shown)
    tables = Tables.learn(prior.signals, hold_out.shown, run)
    scorer = Scorer(prior, tables, hold_out.shown, trends, span)
    kinds = [NEW_ITEM, OWN_ITEM] if prior.weighs_own_items else [NEW_ITEM]
    parts = [slice(first, first + _BATCH) for first in range(0, len(hold_out.cases.users), _BATCH)]
    batches = results_of([partial(_batch, scorer, hold_out, part, kinds) for part in parts], run)
    return [batch for batch in batches if len(batch.contexts)]


def _batch(scorer: Scorer, hold_out: HoldOut, part: slice, kinds: list[int]) -> Examples:
    """Of some cases, those whose shortlists hold a held-out item."""
    choice = Choice(exclude_seen=OWN_ITEM not in kinds)
    scored = scorer.signals(hold_out.events, hold_out.cases.of(part), choice)
    visits = np.empty(scored.items.shape, np.float32)
    find_hits(scored, slice_rows(hold_out.held, part), np.zeros(scorer.n_items, np.float32), visits)
    rows = np.flatnonzero(visits.any(axis=1))

    # The draws are seeded by the batch, whose bounds do not follow the threads.
    draws = 1 - np.random.default_rng(part.start).random(visits[rows].shape, np.float32)
    blocks = [_sample(scored, rows, kind, visits[rows], draws) for kind in kinds]
    if hold_out.has_gaps:  # New items get these odds only while learning, so rank lower in lists.
        blocks[0].counts[:] *= _EASE_OF_GAPS
    n_hits = np.sum([block.hits.sum(axis=1) for block in blocks], axis=0)
    for block in blocks:
        block.hits[:] = _shares(block.hits, n_hits[:, None])
    # A user's events are not independent, so a list counts by the root of its hits.
    return Examples(blocks, scored.contexts[rows], importances=np.sqrt(n_hits))


def _sample(
    scored: Scored, rows: np.ndarray, kind: int, visits: np.ndarray, draws: np.ndarray
) -> Block:
    """Some of the new or the own items in these rows, with hits and likely ones preferred."""
    is_kind = scored.kinds[rows] == kind
    hits = ((visits > 0) & is_kind).astype(np.float32)
    if kind == OWN_ITEM:  # With large counts they are all hits, so share those out by the visits.
        hits = _shares(visits * is_kind) * hits.sum(axis=1, keepdims=True)
    # The root gives a chance to items that the prior weights underrate.
    sizes = _shares(np.sqrt(scored.interest[rows]) * is_kind) + _shares(hits)

    width = min(_SAMPLE_SIZES[kind], is_kind.sum(axis=1).max(initial=1))
    block = Block(
        values=np.zeros((len(rows), scored.values.shape[1], width), np.float32),
        counts=np.zeros((len(rows), width), np.float32),
        hits=np.zeros((len(rows), width), np.float32),
    )
    keys = np.empty(hits.shape[1] + 1, np.int64)
    sample_items(scored.values, rows, hits, sizes, draws, keys, block)
    return block


def _shares(values: np.ndarray, totals: np.ndarray | None = None) -> np.ndarray:
    """Each row over its total, which by default is its sum. A row of zeros stays so."""
    totals = values.sum(axis=1, keepdims=True) if totals is None else totals
    return values / np.where(totals > 0, totals, 1)
