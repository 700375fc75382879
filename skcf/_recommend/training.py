"""Learn the ranker from the shortlists of held-out cases, and then the tables from all events.

A *case* is a user's history with some events held out, and its *shortlist* the candidates that are
ranked for it: items *new* to the user, and perhaps their *own*. A *hit* is one that was held out.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from skcf._data.choice import Choice
from skcf._data.products import as_rows
from skcf._data.sparse import holds_entries, pair_keys, row_codes, select_rows
from skcf._kernels.rows import Rows
from skcf._kernels.scoring import NEW_ITEM, NOTHING, OWN_ITEM, Scored
from skcf._recommend.hold_outs import HoldOut, hold_outs
from skcf._recommend.log import EventLog
from skcf._recommend.ranker import Block, Examples, Ranker
from skcf._recommend.scorer import Scorer
from skcf._recommend.signal import Signal
from skcf._recommend.tables import Tables
from skcf._recommend.trends import Trends
from skcf._utils.parallel import Run, Workers, results_of

FEWEST_EVENTS = 500  # With fewer, the signals keep their prior weights.
_BATCH = 256  # lists in one task. It is fixed, so that no result follows the number of threads.
# Of each shortlist. On validation rows, learning from all of it gained under 0.2% of NDCG.
_SAMPLE_SIZES = {NEW_ITEM: 64, OWN_ITEM: 32}
# An item that is hidden from the middle of a history came on the same visits as the rest, so it is
# far easier to foresee than a new item of the future. On the validation rows of three shops, any
# factor from 10 to 100 set new items against own ones about equally well.
_GAP_ODDS = 50


def learn_ranker_and_tables(
    signals: Sequence[Signal], log: EventLog, trends: Trends, workers: Workers
) -> tuple[Ranker, Tables]:
    """Both for these signals. The `trends` are those of the whole `log`."""
    prior = Ranker.prior(signals)
    makers = hold_outs(log) if len(log) >= FEWEST_EVENTS else []
    batches: list[Examples] = []
    with workers.threads() as run, workers.progress_bar(len(makers) + 2, "fit lists") as advance:
        for make_hold_out in makers:
            batches += _examples(prior, make_hold_out(), trends, log.span, run)
            advance()
        ranker = prior.learnt_from(batches, run)
        batches.clear()  # to make room for the tables
        advance()
        tables = Tables.learn(signals, log, run)
        advance()
    return ranker, tables


def _examples(
    prior: Ranker, hold_out: HoldOut, trends: Trends, span: float, run: Run
) -> list[Examples]:
    """Batches of shortlists, which are made with tables that lack the held-out events."""
    # Trends would give away events hidden in mid-history. Later ones are safe, as each list reads
    # the trends only up to its own moment.
    if hold_out.has_gaps:
        trends = Trends(prior.signals, hold_out.shown)
    tables = Tables.learn(prior.signals, hold_out.shown, run)
    scorer = Scorer(prior, tables, hold_out.shown, trends, span)
    kinds = [NEW_ITEM, OWN_ITEM] if prior.weighs_own_items else [NEW_ITEM]
    firsts = range(0, len(hold_out.cases.users), _BATCH)
    batches = results_of([partial(_batch, scorer, hold_out, at, kinds) for at in firsts], run)
    return [batch for batch in batches if len(batch.contexts)]


def _batch(scorer: Scorer, hold_out: HoldOut, first: int, kinds: list[int]) -> Examples:
    """The shortlists with a hit, among a batch of cases from the `first`. Each kind is a block."""
    cases = np.arange(first, min(first + _BATCH, len(hold_out.cases.users)))
    choice = Choice(exclude_seen=OWN_ITEM not in kinds)
    scored = scorer.signals(hold_out.events, hold_out.cases.of(cases), choice)
    visits = _held_visits(scored, select_rows(hold_out.held, cases))
    rows = np.flatnonzero(visits.any(axis=1))
    visits = visits[rows]

    draws = 1 - np.random.default_rng(first).random(visits.shape, np.float32)
    blocks = [_block(scored, rows, kind, visits, draws) for kind in kinds]
    if hold_out.has_gaps:
        # `counts` multiply an item's odds in the ranker's softmax. Inflating those of new items
        # here makes it learn lower scores for them.
        blocks[0].counts[:] *= _GAP_ODDS
    n_hits = np.sum([block.hits.sum(axis=1) for block in blocks], axis=0)
    for block in blocks:
        block.hits[:] = _shares(block.hits, n_hits[:, None])
    # A user's events are not independent, so a list counts by the root of its hits.
    return Examples(blocks, scored.contexts[rows], importances=np.sqrt(n_hits))


def _held_visits(scored: Scored, held: Rows) -> np.ndarray:
    """For each scored item, its value in its case's row of `held`, or 0. Repeats count once."""
    is_held = holds_entries(held, as_rows(scored.items)).reshape(scored.items.shape)
    rows, places = np.nonzero(is_held & (scored.kinds != NOTHING))
    keys, entries = np.unique(pair_keys(row_codes(held.starts), held.columns), return_index=True)
    found = keys.searchsorted(pair_keys(rows, scored.items[rows, places]))
    visits = np.zeros(scored.items.shape, np.float32)
    visits[rows, places] = held.values[entries[found]]
    return visits


def _block(
    scored: Scored, rows: np.ndarray, kind: int, visits: np.ndarray, draws: np.ndarray
) -> Block:
    """A sample of the new or the own items in these rows, with hits and likely ones preferred."""
    is_kind = scored.kinds[rows] == kind
    hits = ((visits > 0) & is_kind).astype(np.float32)
    if kind == OWN_ITEM:
        # An item with many visits always has some held out, so the hits are shared out by visits.
        hits = _shares(visits * is_kind) * hits.sum(axis=1, keepdims=True)
    # The root gives a chance to items that the prior weights underrate.
    sizes = _shares(np.sqrt(scored.interest[rows]) * is_kind) + _shares(hits)
    width = min(_SAMPLE_SIZES[kind], is_kind.sum(axis=1).max(initial=1))
    places, counts = priority_sample(sizes, draws, width)
    values = np.ascontiguousarray(scored.values[rows[:, None], :, places].mT)
    return Block(values, counts, hits=np.take_along_axis(hits, places, axis=1) * counts)


def priority_sample(
    sizes: np.ndarray, draws: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """`width` places in each row, and how many each stands for (Duffield, Lund and Thorup 2007).

    Given uniform `draws` above 0, a place is kept with a chance in proportion to its size, and
    stands for 1 over that chance. A place of size 0 only fills up a row, and stands for none.
    The rows must be longer than `width`, as the best place that is dropped sets the chances.
    """
    priorities = sizes / draws
    order = np.argpartition(-priorities, width, axis=1)
    places = order[:, :width]
    best_dropped = np.take_along_axis(priorities, order[:, [width]], axis=1)
    sizes = np.take_along_axis(sizes, places, axis=1)
    return places, _shares(np.maximum(best_dropped, sizes), sizes)


def _shares(values: np.ndarray, totals: np.ndarray | None = None) -> np.ndarray:
    """The values over their totals, which by default are the rows' sums. 0 over 0 is 0."""
    totals = values.sum(axis=1, keepdims=True) if totals is None else totals
    return values / np.where(totals > 0, totals, 1)
