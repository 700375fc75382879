"""The report on lists from any library, beside simple baselines."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from skcf._input.columns import Column, find_column
from skcf._input.ids import refuse_guests
from skcf._input.layout import Layout, usual_time_column
from skcf._input.table import Table
from skcf._input.target import read_target
from skcf._utils.checks import check_count, check_flag, naming
from skcf.metrics._baselines import baseline_lists
from skcf.metrics._lists import read_lists, require_table, top_items
from skcf.metrics._log import Log, Training, mean_of, read_log
from skcf.metrics._models import ModelUnderTest, require_same_ids, transformed
from skcf.metrics._summary import Results
from skcf.metrics._truth import Options, read_truth


def evaluate_lists(
    model: Any,
    X: Any,
    y: Any = None,
    k: int | Sequence[int] = 10,
    threshold: float | None = None,
    per_user: bool = False,
    *,
    train: Any = None,
    user_col: Column | None = None,
    item_col: Column | None = None,
    time_col: Column | Literal[False] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Judge top-N lists against held-out events, beside simple baselines.

    The baselines are the items with the most users ("popular"); with times, those with the most
    recent events ("trending"); and with `exclude_seen=False`, the user's most frequent ("own").
    With times, a list is for the moment of the user's first test row. Charts and trends count
    only the events from strictly before it.

    Parameters
    ----------
    model : Recommender, table or dict
        A fitted `Recommender`, or a Pipeline or search that ends in one. Or a table of lists from
        any library, with the columns `user`, `item` and perhaps `rank`, which is judged as it
        stands. Without `rank`, each user's best item comes first. Or a dict of any of these, whose
        keys name the report's rows. A judged user with no list counts as a miss.
    X : table, array or list of shape (n_events, n_columns)
        The held-out rows. If the training rows have times, these need times too, or else `at`.
    y : array-like of shape (n_events,), optional
        Their ratings. With them only likes are relevant, and without them every row is.
    k : int or list of int, default=10
        The lengths of the lists.
    threshold : float, optional
        The lowest rating that counts as a like. By default, any above the mean rating of the
        first model with ratings, or else of a rating column in `train`, or else of `y`.
    per_user : bool, default=False
        Give each user's own figures, and not their means.
    train : table, array or list, optional
        The rows that the lists were made from, laid out like `X`. They say what each user has
        seen, and make the baselines, of which "trending" needs their times. They change no model's
        lists. By default, those of the first `Recommender` with times, or else of the first.
    user_col, item_col, time_col : str or int, optional
        The columns of `train` and `X`, as for a `Recommender`. If one is being judged, they are
        its own, and cannot be set here.
    **options
        `exclude_seen`, `candidates`, `exclude`, `users` and `at`, as in `Recommender.recommend`.
        Models and baselines follow them, and test pairs that they rule out are left out. So by
        default a pair that was in training is left out, and with `exclude_seen=False` it is a hit.
        Unlike in `recommend`, other users' events at the very time `at` count as later. Only
        those at the log's first time are always seen.
        `boost`, `groups`, `max_per_group` and `novelty` steer the models' lists. The baselines and
        any tables stay as they are, and no test pair is left out for them.

    Returns
    -------
    DataFrame
        A row for each group of `users` ("all", and any "known" or "new"), each `k` and each kind
        of `lists` ("model" or the dict's keys, and the baselines). The columns are `n_users`; the
        means of `ndcg`, `precision`, `recall`, `map`, `mrr`, `hit_rate` and `novelty`;
        `coverage`; and each mean's standard error, such as `ndcg_se`. Novelty is −log₂ of the
        share of users who have a listed item, and coverage is the share of items in any list.
        `ndcg_diff` is the NDCG less that of the first kind of lists, and `ndcg_diff_se` is the
        standard error of that difference, taken user by user.
        With `per_user`, there is a row for each `user`, `k` and kind of `lists`.

    Examples
    --------
    >>> from skcf import Recommender
    >>> from skcf.metrics import evaluate_lists
    >>> train = [(1, "a"), (1, "b"), (2, "a"), (3, "c"), (4, "c"), (5, "c")]
    >>> lists = {"skcf": Recommender().fit(train), "by hand": [(2, "c"), (2, "b")]}
    >>> evaluate_lists(lists, [(2, "b")], k=2).loc["known", 2]["mrr"].to_dict()
    {'skcf': 1.0, 'by hand': 0.5, 'popular': 0.5}
    """
    ks = sorted({check_count("k", length) for length in (k if np.iterable(k) else [k])})
    if not ks:
        raise ValueError("k must hold at least one length.")
    per_user = check_flag("per_user", per_user)
    settings = Options.read(threshold, options)
    given = model if isinstance(model, Mapping) else {"model": model}
    models, tables = _models_and_tables(given, X)

    if models:
        if any(column is not None for column in (user_col, item_col, time_col)):
            raise ValueError(
                "user_col, item_col and time_col are the Recommender's own. Omit them."
            )
        with_times = [tested for tested in models.values() if tested.model.uses_times]
        # One model reads the training and the test rows for all.
        reader = with_times[0] if with_times else next(iter(models.values()))
        training, test = _training_of(reader, train), reader.test
        uses_times = reader.model.uses_times
    elif settings.steering.is_plain:
        training, test = _read_without_model(train, X, user_col, item_col, time_col)
        uses_times = training.log.times is not None
    else:
        raise ValueError("boost, groups and novelty steer a Recommender. A table stays as it is.")
    ratings = mean_rating = None
    if y is not None:
        mean_rating = _mean_rating(models.values(), train) if threshold is None else None
        ratings = read_target(y, len(test.users.codes))
    truth = read_truth(training, test, ratings, mean_rating, settings, uses_times)

    baselines = baseline_lists(truth, max(ks))
    if taken := given.keys() & baselines.keys():
        raise ValueError(f"The name {taken.pop()!r} is that of a baseline. Choose another.")
    lists = {}
    for name, table in tables.items():  # first, so that a bad one fails before any slow list
        with naming(f"the lists {name!r}" if len(given) > 1 else "the lists"):
            users, items, ranks = read_lists(table, training.layout)
            lists[name] = top_items(users, items, ranks, truth, max(ks))
    for name, tested in models.items():
        lists[name] = tested.top(truth, max(ks), settings.steering)

    in_order: dict[Hashable, np.ndarray] = {name: lists[name] for name in given}
    results = Results(in_order | baselines, ks, truth, training)
    return results.by_user() if per_user else results.means()


def _models_and_tables(given: Mapping, X: Any) -> tuple[dict[Any, ModelUnderTest], dict[Any, Any]]:
    """Sort what is being judged into models and tables of lists, each under its name."""
    if not given:
        raise ValueError("The dict of models and lists is empty.")
    models, tables = {}, {}
    for name, value in given.items():
        if hasattr(type(value), "fit"):  # A table itself may have a column of that name.
            models[name] = ModelUnderTest.of(value, X)
        else:
            require_table(value)
            tables[name] = value
    require_same_ids(list(models.values()), X, has_tables=bool(tables))
    return models, tables


def _read_without_model(
    train: Any, X: Any, user_col: Any, item_col: Any, time_col: Any
) -> tuple[Training, Log]:
    """The training and the test rows, whose columns are found as `Recommender.fit` would."""
    if train is None:
        raise ValueError(
            "Without a Recommender, pass the rows that the lists were made from, as train=. "
            "They say what each user has seen, and make the baselines."
        )
    with naming("train"):
        table = Table(train)
        if time_col is None:
            time_col = usual_time_column(table, (), user_col, item_col)
        layout = Layout.find(table, user_col, item_col, None if time_col is False else time_col)
        log = read_log(train, layout)
        refuse_guests(log.users)
    with naming("X"):
        test = read_log(X, layout, held=log.times)
    return Training(log, layout, log.items.vocabulary), test


def _training_of(tested: ModelUnderTest, train: Any) -> Training:
    """The model's own training rows, or else `train` as that model would read it."""
    own = tested.model.training()
    if train is None:
        return own
    with naming("train"):
        log = tested.model.read(transformed(train, tested.steps))
        refuse_guests(log.users)
    return own._replace(log=log, catalogue=np.union1d(own.catalogue, log.items.vocabulary))


def _mean_rating(models: Iterable[ModelUnderTest], train: Any) -> float | None:
    """The mean training rating of the first model that has one, or else of a column in `train`."""
    for tested in models:
        if (mean := tested.model.mean_rating) is not None:
            return mean
    if train is None:
        return None
    with naming("train"):
        table = Table(train)
        column = find_column(table.labels, "rating")
        return None if column is None else mean_of(read_target(table.column(column), table.n_rows))
