"""Look-ups in unsorted rows, and the baselines' lists, which are made by replaying a log.

A *chart* ranks the items by their scores so far. Events only raise scores, so items only move up.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skcf._kernels.compile import inlined_step, kernel, step
from skcf._kernels.rows import Rows, row_of


@kernel(writes="last_row out")
def mark_held(
    held_starts: np.ndarray,
    held: np.ndarray,
    wanted_starts: np.ndarray,
    wanted: np.ndarray,
    last_row: np.ndarray,
    out: np.ndarray,
) -> None:
    """Whether each `wanted` column is `held` in the same row. `last_row` starts at −1."""
    for row in range(len(held_starts) - 1):
        for column in held[held_starts[row] : held_starts[row + 1]]:
            last_row[column] = row
        for entry in range(wanted_starts[row], wanted_starts[row + 1]):
            out[entry] = last_row[wanted[entry]] == row


@kernel(writes="last_entry out")
def find_previous(
    starts: np.ndarray, columns: np.ndarray, last_entry: np.ndarray, out: np.ndarray
) -> None:
    """The entry before each one that has its row and column, or −1. `last_entry` starts at −1."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            out[entry] = last_entry[column] if last_entry[column] >= starts[row] else -1
            last_entry[column] = entry


class Replay(NamedTuple):
    """A log's events, oldest first, and the users' lists that are drawn up between them."""

    items: np.ndarray
    gains: np.ndarray  # what each event adds to its item's score
    users: np.ndarray  # in the order in which their lists are drawn up
    n_events: np.ndarray  # how many come before each of those lists


class UserItems(NamedTuple):
    """What makes one user's list differ from the chart. Each has a row for each user."""

    favourites: Rows  # listed first, by the sums of their values
    seen: Rows  # not listed
    excluded: Rows  # not listed
    candidates: Rows  # the only ones listed; no rows at all if any item may be


class Keys(NamedTuple):
    """Items are ranked by the user's own count, then by score, and then by lowest code."""

    counts: np.ndarray
    scores: np.ndarray


class Top(NamedTuple):
    """The best few items that have been offered, kept in order by insertion."""

    items: np.ndarray  # best first, with one spare place at the end
    places: np.ndarray  # by item; the spare place for one that is not among them


@kernel(writes="keys leaders top skipped_by out")
def replay_chart(
    replay: Replay,
    own: UserItems,
    keys: Keys,
    leaders: Top,
    top: Top,
    skipped_by: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill each user's row of `out` with their favourites, then the best items at their moment.

    `leaders` follows the top of the chart through the log, and `top` holds one list at a time.
    `skipped_by` has, for each item, the latest user who may not get it, and starts at −1.
    Places of `out` that stay empty are not written.
    """
    n_replayed = n_leaders = 0
    size = out.shape[1]
    for turn in range(len(replay.users)):
        for event in range(n_replayed, replay.n_events[turn]):
            if replay.gains[event] > 0:
                keys.scores[replay.items[event]] += replay.gains[event]
                n_leaders = _offer(leaders, n_leaders, replay.items[event], keys)
        n_replayed = replay.n_events[turn]

        user = replay.users[turn]
        for item in row_of(own.seen, user)[0]:
            skipped_by[item] = user
        if len(own.excluded.columns):
            for item in row_of(own.excluded, user)[0]:
                skipped_by[item] = user
        favourites, counts = row_of(own.favourites, user)
        length = 0
        for entry in range(len(favourites)):
            keys.counts[favourites[entry]] += counts[entry]
            length = _offer(top, length, favourites[entry], keys)

        if len(own.candidates.starts) > 1:  # Each user has their own candidates.
            candidates = row_of(own.candidates, user)[0]
            length = _offer_each(top, length, candidates, keys, skipped_by, user)
        else:
            for item in leaders.items[:n_leaders]:
                if length == size:
                    break
                if skipped_by[item] != user:
                    length = _offer(top, length, item, keys)
            is_full = n_leaders == len(leaders.items) - 1  # Then other items may have scores too.
            if length < size and is_full:  # This rare user skips nearly all of the leaders.
                length = _offer_each(top, length, range(len(skipped_by)), keys, skipped_by, user)

        # Write the list, and clear `top` and the counts for the next user.
        for place in range(length):
            out[user, place] = top.items[place]
            top.places[top.items[place]] = size
        for item in favourites:
            keys.counts[item] = 0


@step
def _offer_each(
    top: Top, length: int, items: Iterable[int], keys: Keys, skipped_by: np.ndarray, user: int
) -> int:
    """`_offer` each of these items that has had an event, unless the user skips it."""
    for item in items:
        if skipped_by[item] != user and keys.scores[item] > 0:
            length = _offer(top, length, item, keys)
    return length


@inlined_step
def _offer(top: Top, length: int, item: int, keys: Keys) -> int:
    """Move an item up to its place among the `length` best, and return their new number.

    An item that is not among them starts just past their end, and pushes out the last if need be.
    """
    place = min(top.places[item], length)
    is_added = place == length and length < len(top.items) - 1
    while place > 0 and _beats(item, top.items[place - 1], keys):
        overtaken = top.items[place - 1]
        top.items[place] = overtaken
        top.places[overtaken] = place
        place -= 1
    top.items[place] = item
    top.places[item] = place
    return length + 1 if is_added else length


@inlined_step
def _beats(item: int, other: int, keys: Keys) -> bool:
    if keys.counts[item] != keys.counts[other]:
        return keys.counts[item] > keys.counts[other]
    if keys.scores[item] != keys.scores[other]:
        return keys.scores[item] > keys.scores[other]
    return item < other
