"""The arguments of `recommend`, from raw ids and times to codes."""

import warnings
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skcf._base.cold_start import ColdStartWarning
from skcf._data.sparse import pair_keys
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._input.table import Table
from skcf._input.times import read_moment, read_times
from skcf._kernels.rows import Rows
from skcf._recommend.interest import Choice
from skcf._recommend.ranking import Audience, RankingModel
from skcf._recommend.unknown import UnknownCandidates
from skcf._utils.parallel import Workers

Items = tuple[Ids | None, Ids]  # any user for each entry, and the items


class Request(NamedTuple):
    audience: Audience
    choice: Choice
    unknown: UnknownCandidates | None

    def lists(self, model: RankingModel, n: int, workers: Workers) -> dict[str, np.ndarray]:
        """The columns of the table of lists."""
        lists, ids = model.top_items(self.audience, self.choice, n, workers), model.catalogue
        if self.unknown is not None:
            lists = self.unknown.appended_to(lists, model, self.audience, n, workers)
            ids = np.concatenate([ids, self.unknown.ids])
        users = {} if self.audience.visit else {"user": self.audience.ids[lists.rows]}
        columns = {"item": ids[lists.items], "rank": lists.ranks, "score": lists.scores}
        return users | columns | ({} if model.member is None else {"rating": lists.predictions})


def read_request(
    model: RankingModel, users: Any, candidates: Any, exclude: Any, exclude_seen: bool, at: Any
) -> Request:
    ratings = model.ratings
    wanted, unwanted = (None if x is None else _read_items(model, x) for x in (candidates, exclude))
    if users is not None:
        asked = Ids.of(users, "user")
    elif wanted is not None and wanted[0] is not None:
        asked = Ids(wanted[0].vocabulary, np.arange(len(wanted[0].vocabulary)), "user")
    else:
        asked = Ids(ratings.users, np.arange(len(ratings.users), dtype=np.int32), "user")
    asked = Ids(asked.vocabulary, pd.unique(asked.codes), "user")
    audience = Audience(asked.raw, asked.codes_in(ratings.users), _read_moments(model, asked, at))

    codes = [None if x is None else model.item_codes(x[1]) for x in (wanted, unwanted)]
    choice = _choice(asked, (wanted, unwanted), codes, len(model.catalogue), exclude_seen)
    if wanted is None or codes[0] is None or (is_known := codes[0] >= 0).all():
        return Request(audience, choice, None)
    if not is_known.any():
        example = ratings.items[:1].tolist()[0]
        message = f"None of the candidates is among the model's items, such as {example!r}."
        warnings.warn(message, ColdStartWarning, stacklevel=3)
    ids = wanted[1].vocabulary[np.unique(wanted[1].codes[~is_known])]
    codes = [None if x is None else x[1].codes_in(ids) for x in (wanted, unwanted)]
    among_unknown = _choice(asked, (wanted, unwanted), codes, len(ids), exclude_seen)
    return Request(audience, choice, UnknownCandidates(ids, among_unknown))


def _choice(
    asked: Ids,
    filters: tuple[Items | None, Items | None],
    codes: list[Any],
    n_items: int,
    exclude_seen: bool,
) -> Choice:
    """From the candidates and the excluded items, and their codes among `n_items`."""
    allowed, own = None, []
    for given, items, is_wanted in zip(filters, codes, (True, False), strict=True):
        owners = given and given[0]
        own.append(_by_user(asked, owners, items) if owners else None)
        if given and not owners:
            mask = _mask(items, n_items) == is_wanted
            allowed = mask if allowed is None else allowed & mask
    return Choice(exclude_seen, allowed, *own)


def is_by_user(given: Any) -> bool:
    return isinstance(given, Mapping) or _is_table(given)


def _read_items(model: RankingModel, given: Any) -> Items:
    """From a list of items for everyone, or a dict or a table of pairs."""
    if isinstance(given, Mapping):
        lists = [
            [x] if isinstance(x, str) or not np.iterable(x) else list(x) for x in given.values()
        ]
        keys, items = Ids.of(given, "user"), Ids.of(chain.from_iterable(lists), "item")
        users = Ids(keys.vocabulary, np.repeat(keys.codes, [len(x) for x in lists]), "user")
    elif _is_table(given):
        if len(given) == 0:
            return _read_items(model, {})
        table = Table(given)
        names = model.layout.id_names
        columns = names if set(names) <= set(table.names or ()) else ()
        users, items = Layout.find(table, *columns).ids(table)
    else:
        return None, Ids.of(given, "item")
    users.check_type(model.ratings.users)
    return users, items


def _is_table(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return len(given) > 0 and isinstance(given[0], list | tuple)
    return len(getattr(given, "shape", ())) == 2


def _mask(items: np.ndarray, n_items: int) -> np.ndarray:
    mask = np.zeros(n_items, bool)
    mask[items[items >= 0]] = True
    return mask


def _rows_of(users: Ids, asked: Ids) -> np.ndarray:
    """Where each of `users` is among those asked about, or −1."""
    rows = np.full(len(asked.vocabulary) + 1, -1)
    rows[asked.codes] = np.arange(len(asked.codes))
    if len(asked.codes) == 0:
        return np.full(len(users.codes), -1)
    return rows[users.codes_in(asked.vocabulary)]


def _by_user(asked: Ids, owners: Ids, items: np.ndarray) -> Rows:
    cells = np.unique(pair_keys(_rows_of(owners, asked), items))
    cells = cells[cells >= 0]  # Negative if either is unknown.
    starts = np.searchsorted(cells, pair_keys(np.arange(len(asked.codes) + 1), 0))
    return Rows(starts, cells.astype(np.uint32), np.ones(len(cells), np.float32))


def _read_moments(model: RankingModel, asked: Ids, at: Any) -> np.ndarray | None:
    trends = model.interest.signals.trends
    if trends is None:
        if at is not None:
            raise ValueError(
                "at= needs a model that was fitted with times. Add a time column to X, and set "
                "time_col if it has no usual name."
            )
        return None
    latest = trends.times[-1]
    moments = np.full(len(asked.codes), latest)
    if isinstance(at, Mapping | pd.Series):
        users, times = Ids.of(at.keys(), "user"), pd.Series(at)
        users.check_type(model.ratings.users)
        if len(users.vocabulary) < len(times):
            raise ValueError(
                "at= has several times for one user. Its index must be distinct users."
            )
        rows = _rows_of(users, asked)
        if (rows >= 0).any():
            moments[rows[rows >= 0]] = _seconds(times, latest)[rows >= 0]
        elif len(moments):
            raise ValueError("at= names none of these users. Its index must be their ids.")
    elif np.ndim(at):
        raise ValueError("at= takes one time, or a Series or a dict of times by user.")
    elif at is not None:
        moments[:] = _seconds(at, latest)
    return moments


def _seconds(at: Any, latest: float) -> Any:
    """One time or a Series of them, in seconds, for a model whose last event was at `latest`."""
    try:
        return read_times(at, latest) if isinstance(at, pd.Series) else read_moment(at, latest)
    except ValueError as error:
        raise ValueError(f"Cannot read at= as times. {error}") from error
