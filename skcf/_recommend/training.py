"""Learn the ranker from the shortlists of held-out cases."""

from collections.abc import Callable
from functools import partial

import numpy as np

from skcf._data.products import holds
from skcf._recommend.events import Events
from skcf._recommend.hold_outs import Cases, hold_outs
from skcf._recommend.ranker import Examples, Ranker
from skcf._recommend.signals import SHORTLIST, Signals
from skcf._recommend.tables import Matrix, Tables
from skcf._utils.parallel import Run, results_of

FEWEST_EVENTS = 500
_LEAST_REPEATS = 0.02  # as a share of all events


def learn_rankers(
    events: Events, liked: np.ndarray | None, run: Run
) -> tuple[Ranker, Ranker | None]:
    """The ranker of items that are new to a user; and, if users come back to theirs, of all."""
    if len(events) < FEWEST_EVENTS:
        return Ranker.fixed([]), None
    has_repeats = 1 - len(events.ratings) / len(events) > _LEAST_REPEATS
    found: dict[bool, list[tuple[tuple[str, ...], Examples]]] = {True: []}
    if has_repeats:
        found[False] = []
    for shown, trends, batches in hold_outs(events, liked):
        matrix = Matrix(shown.items, events.n_items)
        signals = Signals(shown, matrix, Tables.learn(shown, matrix, run), trends)
        for exclude_seen, examples in found.items():
            tasks = [partial(_examples, signals, batch, exclude_seen) for batch in batches]
            examples += results_of(tasks, run)
        del signals, matrix, tasks  # Else two sets of tables would be held at once.
    return _ranker(found[True], run), _ranker(found[False], run) if has_repeats else None


def _ranker(found: list[tuple[tuple[str, ...], Examples]], run: Run) -> Ranker:
    batches = [examples for _, examples in found if len(examples.contexts)]
    return Ranker.learn(found[0][0], batches, run) if batches else Ranker.fixed([])


def _examples(
    signals: Signals, make_cases: Callable[[], Cases], exclude_seen: bool
) -> tuple[tuple[str, ...], Examples]:
    """The signals' names, and those shortlists of a batch that hold a held-out item."""
    users, histories, moments, held = make_cases()
    profiles = signals.profiles(histories, users, moments, exclude_seen)
    # An item with no shown event is in the catalogue only because somebody will pick it up.
    # With times, the shortlist itself leaves such items out.
    allowed = signals.volumes > 0 if moments is None else None
    items, is_listed = signals.shortlist(profiles, SHORTLIST, profiles.seen, allowed)
    values = signals.of(profiles, items, is_listed)
    is_hit = is_listed & holds(held, items)
    rows = is_hit.any(axis=1)
    stacked = np.stack([signal[rows] for signal in values.values()], axis=1)
    return tuple(values), Examples(stacked, profiles.contexts[rows], is_listed[rows], is_hit[rows])
