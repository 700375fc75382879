"""From test rows to the users who are judged, their relevant items and their lists' moments."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skcf._data.choice import Choice, Filters
from skcf._data.moments import is_last_event, just_after, not_before_the_log, read_at
from skcf._data.ratings import Ratings
from skcf._data.sparse import holds_entries, kept, lengths, select_rows
from skcf._data.steering import UNSTEERED, Steering
from skcf._input.ids import Ids, look_up
from skcf._kernels.rows import Rows
from skcf._utils.checks import check_flag, check_number, naming
from skcf.metrics._log import Log, Timeline, Training, mean_of


class Options(NamedTuple):
    """The lowest liked rating, and the options of `recommend` as they were given."""

    threshold: float | None = None
    users: Any = None
    candidates: Any = None
    exclude: Any = None
    exclude_seen: bool = True
    at: Any = None
    steering: Steering = UNSTEERED  # `boost`, `groups`, `max_per_group` and `novelty`

    @classmethod
    def read(cls, threshold: float | None, given: dict[str, Any]) -> "Options":
        names = "users", "candidates", "exclude", "exclude_seen", "at", *Steering._fields
        if unknown := given.keys() - names:
            raise TypeError(
                f"Got the unknown option {min(unknown)!r}. The options are {', '.join(names)}, "
                "and k is the length of the lists."
            )
        if threshold is not None:
            threshold = check_number("threshold", threshold, -math.inf)
        # A scorer reads its options at each call, which would find an iterator used up.
        given = {name: list(x) if isinstance(x, Iterator) else x for name, x in given.items()}
        rules = {name: given.pop(name, default) for name, default in UNSTEERED._asdict().items()}
        options = cls(threshold, **given, steering=Steering.read(**rules))
        check_flag("exclude_seen", options.exclude_seen)
        return options


class Truth(NamedTuple):
    """What lists are judged against. Each `Rows` has a row for each of the `users`."""

    users: np.ndarray  # the sorted raw ids of those with a relevant item
    codes: np.ndarray  # theirs in the `timeline`, or −1 for a new user
    items: np.ndarray  # the sorted raw ids of the catalogue and the test rows, by code
    relevant: Rows
    seen: Rows  # their training events
    filters: Filters  # `candidates`, `exclude` and `exclude_seen`, with raw ids
    choice: Choice  # the filters, in codes
    moments: np.ndarray | None  # the time that each user's list is for, if times are used
    timeline: Timeline  # the training events of all users, oldest first

    @property
    def outside_item(self) -> int:
        """The code of any listed item that is not among the `items`."""
        return len(self.items)

    @property
    def empty_place(self) -> int:
        """The code that pads a short list. It is the highest of all."""
        return len(self.items) + 1


def read_truth(
    training: Training,
    test: Log,
    ratings: np.ndarray | None,
    training_mean: float | None,
    options: Options,
    uses_times: bool,
) -> Truth:
    """The users to judge, with the items that are relevant to each and their lists' moments.

    `ratings` are those of the test rows, and `training_mean` is any mean training rating.
    Test pairs that the options rule out are left out, as no list could hold them.
    """
    known_users = training.log.users.vocabulary
    test.users.check_type(known_users, "The training rows have")
    test.items.check_type(training.log.items.vocabulary, "The training rows have")
    items = test.items.added_to(np.sort(training.catalogue, kind="stable"))
    users = Ids.each(test.users.vocabulary, "user")
    codes = users.codes_in(known_users)
    timeline = Timeline.of(training.log, items)
    seen = timeline.events_of(codes)

    filters = Filters.read(
        options.candidates, options.exclude, options.exclude_seen, training.layout, known_users
    )
    choice = filters.choice(users, lambda ids: ids.codes_in(items), len(items))
    liked = _liked_items(test, ratings, items, options.threshold, training_mean)
    is_relevant = choice.allows(liked)
    if options.exclude_seen:
        is_relevant &= ~holds_entries(seen, liked)
    relevant = kept(liked, is_relevant)

    is_judged = lengths(relevant) > 0
    if options.users is not None:
        with naming("users"):
            wanted = Ids.of(options.users, "user")
            wanted.check_type(users.vocabulary, "The test rows have")
        is_judged &= users.rows_in(wanted) >= 0
    if not is_judged.any():
        _warn_of_nobody(were_all_seen=options.exclude_seen and all(holds_entries(seen, liked)))
    judged = np.flatnonzero(is_judged)

    moments = None
    if uses_times:
        moments = _moments(options.at, test, timeline, codes)[judged]
    elif options.at is not None:
        raise ValueError("at= needs training rows with times. Add a time column, or set time_col.")
    return Truth(
        users=users.vocabulary[judged],
        codes=codes[judged],
        items=items,
        relevant=select_rows(relevant, judged),
        seen=seen if is_judged.all() else select_rows(seen, judged),
        filters=filters,
        choice=choice.of(judged),
        moments=moments,
        timeline=timeline,
    )


def _warn_of_nobody(were_all_seen: bool) -> None:
    message = (
        "candidates, exclude or users rule out every relevant test pair that is new, so the score "
        "is NaN. Any candidates of a user must include their test items."
    )
    if were_all_seen:
        message = (
            "Every relevant test pair was in the training data, so the score is NaN. Score on rows "
            "that were held out. If these are such rows, and all repeats, pass exclude_seen=False."
        )
    warnings.warn(message, UndefinedMetricWarning, stacklevel=4)


def _liked_items(
    test: Log,
    ratings: np.ndarray | None,
    items: np.ndarray,
    threshold: float | None,
    training_mean: float | None,
) -> Rows:
    """Each test user's distinct liked items. Of a repeated pair, the latest rating counts."""
    if ratings is not None:
        pairs = Ratings.build(test.users, test.items, ratings, times=test.times)
    elif threshold is None:
        pairs = Ratings.build(test.users, test.items, np.ones(len(test.users.codes)))
    else:
        raise ValueError("threshold needs the test ratings, as y.")

    mean = mean_of(pairs.values) if training_mean is None else training_mean
    if threshold is not None:
        is_liked = pairs.values >= threshold
    elif ratings is not None and mean is not None:
        is_liked = pairs.values > mean
    else:
        is_liked = np.ones(len(pairs), bool)
    if not is_liked.any():
        raise ValueError("No test rating counts as a like. Lower the threshold.")
    columns = look_up(items, pairs.items).view(np.uint32)[pairs.item_codes]
    return kept(Rows(pairs.starts, columns, pairs.values), is_liked)


def _moments(at: Any, test: Log, timeline: Timeline, codes: np.ndarray) -> np.ndarray:
    """The time that each test user's list is for. `codes` are theirs in the `timeline`."""
    if test.times is not None:  # By default, it is the time of their first test row.
        default = np.full(len(codes), np.inf)
        np.minimum.at(default, test.users.codes, test.times)
    elif at is None or timeline.times is None:
        raise ValueError(
            "The training rows have times, but the test rows do not, so it is unclear which moment "
            "the lists are for. Keep the time column in X. Or give evaluate_lists or "
            'ranking_scorer at="last_event", or at= the time at which the test period starts.'
        )
    else:
        default = np.full(len(codes), just_after(timeline.times[-1]))

    if not is_last_event(at):
        given = read_at(at, Ids.each(test.users.vocabulary, "user"), near=default[0])
    elif timeline.times is None:
        raise ValueError('at="last_event" needs the times of the training rows. Add them to train.')
    else:
        given = timeline.last_times(codes)
    moments = np.where(np.isnan(given), default, given)
    # A moment that would see no training event at all moves to just after the log's first time.
    return moments if timeline.times is None else not_before_the_log(moments, timeline.times[0])
