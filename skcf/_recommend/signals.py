"""From histories to shortlists of items, and the signals that speak for each item."""

from typing import NamedTuple

import numpy as np

from skcf._data.products import (
    as_rows,
    dots_at,
    holds,
    identity,
    largest,
    largest_in,
    no_rows,
    positive_rows,
    scaled,
    sum_vectors,
    sums_at,
    transposed,
    with_values,
)
from skcf._data.sparse import kept, lengths
from skcf._kernels.rows import Rows
from skcf._recommend.events import Histories
from skcf._recommend.tables import Matrix, Tables, places_among, restricted
from skcf._recommend.trends import Trends

SHORTLIST = 200
BATCH = 256  # users, whose signals then stay in the processor's cache
_N_NEIGHBORS = 100
_MOST_LINKS = 512
_HALF_LIVES = {"last": 1.5, "recent": 8}  # in the user's own events
_N_LEADERS = 20  # of a shortlist, from which the second links start
_RANK_OFFSET = 20
_TYPICAL_HISTORY = 20
# Of the events that a steady rate would have given an item by a past moment. On validation rows,
# a half removed all gain from unforeseeable deals, and cost real logs under 1% of their NDCG.
_LEAST_EARLY_SHARE = 0.5


class Profiles(NamedTuple):
    """What the signals need to know about some users."""

    views: dict[str, Rows]  # their histories, weighted in several ways; "" is the plain one
    events: Rows | None  # with times, their own up to their moments
    neighbors: Rows
    moments: np.ndarray | None
    contexts: np.ndarray
    exclude_seen: bool

    @property
    def seen(self) -> Rows:
        """The items that are left out for that reason."""
        return self.views[""] if self.exclude_seen else no_rows(len(self.contexts))


class Signals:
    """The tables in the form that queries need, with all that is counted and not learnt."""

    def __init__(
        self, histories: Histories, matrix: Matrix, tables: Tables, trends: Trends | None
    ) -> None:
        self.tables, self.n_items, self.n_users = tables, matrix.n_items, matrix.n_users
        self.counts = counts = matrix.item_counts
        user_discounts = matrix.user_counts**-0.5
        self.places = places_among(tables.common_items, self.n_items)
        self.users_of = scaled(matrix.short_columns, counts**-0.5, user_discounts)
        self.items_of = scaled(matrix.short_rows, user_discounts, counts**-0.2)
        self.links = _links_from(tables.links.rows, counts)
        self.itself = identity(self.n_items)
        self.has_counts = histories.has_counts
        self.volumes = np.bincount(histories.items.columns, histories.items.values, self.n_items)
        self.chart = np.argsort(-self.volumes, kind="stable").astype(np.uint32)
        self.trends = trends
        self.end_of_tables = -np.inf if histories.times is None else histories.times.max()

    def profiles(
        self,
        histories: Histories,
        users: np.ndarray,
        moments: np.ndarray | None,
        exclude_seen: bool,
    ) -> Profiles:
        """`users` are their codes, or −1, so that nobody is their own neighbour."""
        items, events, absence = histories.items, None, np.zeros(len(users))
        views = {"": with_values(items, np.ones(len(items.columns), np.float32))}
        if self.has_counts:
            views["frequent"] = items
        if histories.liked is not None:
            views["liked"] = kept(views[""], histories.liked)
            views["disliked"] = kept(views[""], ~histories.liked)
        if self.trends is not None and moments is not None:
            events, latest = histories.until(moments)
            ages = np.repeat(events.starts[1:] - 1, lengths(events)) - np.arange(events.starts[-1])
            for name, half_life in _HALF_LIVES.items():
                faded = with_values(events, np.exp2(-ages / half_life))
                views[name] = kept(faded, ages < 6 * half_life)
            absence = 2 * self.trends.distance(latest, moments) - 1
        selves = positive_rows(users[:, None].astype(np.uint32), users[:, None] >= 0)
        others, overlaps = largest(views[""], self.users_of, self.n_users, _N_NEIGHBORS, selves)
        length = np.log(np.maximum(lengths(items), 1) / _TYPICAL_HISTORY) / 2
        is_known = overlaps[:, 0] > 0  # A history that nobody shares says nothing.
        contexts = np.array(
            [is_known, is_known * length, is_known * absence, ~is_known], np.float32
        )
        neighbors = positive_rows(others, overlaps**2)
        return Profiles(views, events, neighbors, moments, contexts.T, exclude_seen)

    def shortlist(
        self, profiles: Profiles, size: int, skipped: Rows, allowed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each user's promising items, by reciprocal rank fusion, and which places hold one."""
        views, size = profiles.views, min(size, self.n_items)
        learnt = [(views[""], self.links), (profiles.neighbors, self.items_of)]
        if "last" in views:
            learnt += [(views["recent"], self.links), (views["last"], self.tables.followers.rows)]
        counted = [] if profiles.exclude_seen else [(views.get("frequent", views[""]), self.itself)]
        counted.append(self.charts(profiles, size + lengths(skipped).max(), allowed))

        lists = [
            largest(*source, self.n_items, size, skipped, allowed) for source in learnt + counted
        ]
        items, sums = (np.hstack(arrays) for arrays in zip(*lists, strict=True))
        votes = (sums > 0) / np.tile(_RANK_OFFSET + np.arange(size, dtype=np.float32), len(lists))
        votes *= self.have_appeared(items, profiles)
        from_tables = slice(len(learnt) * size)  # Each list is `size` wide.
        votes[:, from_tables] *= self._are_foreseeable(items[:, from_tables], profiles)
        items, sums = largest_in(as_rows(items, votes), self.n_items, size)
        return items, sums > 0

    def have_appeared(self, items: np.ndarray, profiles: Profiles) -> np.ndarray | bool:
        """Whether each of a row of items for each user had an event before that user's moment."""
        trends, moments, events = self.trends, profiles.moments, profiles.events
        if trends is None or moments is None or events is None or moments.min() >= trends.now:
            return True
        # The user's own events count at the moment too.
        return trends.have_appeared(items, moments) | holds(events, items)

    def _are_foreseeable(self, items: np.ndarray, profiles: Profiles) -> np.ndarray | bool:
        """For a row of items for each user: False where an item's rush came after their moment.

        Tables that were learnt from later events would give such a rush away.
        """
        trends, moments = self.trends, profiles.moments
        if trends is None or moments is None or moments.min() > self.end_of_tables:
            return True
        at_a_steady_rate = trends.share_elapsed(items, moments) * self.volumes[items]
        return trends.volumes(items, moments) >= _LEAST_EARLY_SHARE * at_a_steady_rate

    def charts(
        self, profiles: Profiles, length: int, allowed: np.ndarray | None = None
    ) -> tuple[Rows, Rows]:
        """Which chart held at each user's moment, and the top of those charts."""
        charts, numbers = [self.chart], np.zeros(len(profiles.contexts))
        if self.trends is not None and profiles.moments is not None:
            charts, numbers = self.trends.charts(profiles.moments)
        tops = np.array([(c if allowed is None else c[allowed[c]])[:length] for c in charts])
        return as_rows(numbers[:, None]), as_rows(tops, 1 / (1 + np.arange(tops.shape[1])))

    def of(
        self, profiles: Profiles, items: np.ndarray, is_shortlisted: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The signals for a row of items for each user, which starts with their shortlist."""
        personal = self.personal(profiles, items, is_shortlisted)
        squashed = _squashed(np.array(list(personal.values())), is_shortlisted)
        signals = dict(zip(personal, squashed, strict=True))
        signals["in head"] = (self.places[items] < len(self.tables.head_weights)).astype(np.float32)
        if self.trends is not None and profiles.moments is not None:
            signals |= self.trends.signals(items, profiles.moments)
        else:
            signals["popularity"] = np.log(self.counts[items])
            if self.has_counts:
                signals["volume"] = np.log(self.volumes[items] + 1, dtype=np.float32)
        return signals | _interactions(signals, is_shortlisted)

    def personal(
        self, profiles: Profiles, items: np.ndarray, is_shortlisted: np.ndarray
    ) -> dict[str, np.ndarray]:
        tables, plain, counts = self.tables, profiles.views[""], self.counts[items]
        places, head_size = self.places[items], len(tables.head_weights)
        is_head, has_vector = places < head_size, places < len(tables.vectors)
        head_cells = (
            np.arange(len(items))[:, None] * tables.head_weights.shape[1] + places * is_head
        )

        def through(view: Rows, table: Rows) -> np.ndarray:
            return sums_at(view, table, self.n_items, items)

        taste = sum_vectors(restricted(plain, self.places, len(tables.vectors)), tables.vectors)
        broad, fine = dots_at(taste, tables.vectors, places * has_vector) * has_vector
        neighbors, is_leader = profiles.neighbors, is_shortlisted[:, :_N_LEADERS]
        evenly = with_values(neighbors, np.sqrt(neighbors.values))
        by_popularity = with_values(plain, np.sqrt(self.counts[plain.columns]))
        leaders = as_rows(
            items[:, : is_leader.shape[1]], is_leader / (5 + np.arange(is_leader.shape[1]))
        )
        signals = {
            "similar users": through(neighbors, self.items_of) * counts**0.2,
            "similar users, evenly": through(evenly, self.items_of),
            "links, from popular items": through(by_popularity, self.links) / np.sqrt(counts),
            "reverse links": through(plain, tables.links.rows),
            "second links": through(leaders, self.links),
            "second reverse links": through(leaders, tables.links.rows),
            "broad taste": broad,
            "fine taste": broad + fine,
        }
        if last := profiles.views.get("last"):
            latest = kept(last, last.values == 1)
            signals["follows, latest"] = through(latest, tables.followers.rows)
        for name, view in profiles.views.items():
            head = sum_vectors(restricted(view, self.places, head_size), tables.head_weights)
            found = {"links": through(view, self.links), "head": head.take(head_cells) * is_head}
            if name in _HALF_LIVES:
                found["follows"] = through(view, tables.followers.rows)
                found["precedes"] = through(view, tables.forerunners.rows)
            if not profiles.exclude_seen:
                found["own"] = through(view, self.itself)
            signals |= {f"{kind}, {name}" if name else kind: sums for kind, sums in found.items()}
        return signals


def _links_from(links: Rows, counts: np.ndarray) -> Rows:
    """What each item adds to the regressions of others, with their scaling undone."""
    n_items = len(counts)
    links = transposed(links, n_items)
    links.values[:] *= scaled(links, counts**-0.5, counts**0.5).values
    long, least = np.flatnonzero(lengths(links) > _MOST_LINKS), np.zeros(n_items, np.float32)
    least[long] = largest(as_rows(long[:, None]), links, n_items, _MOST_LINKS)[1][:, -1]
    return kept(links, links.values >= np.repeat(least, lengths(links)))


def _interactions(
    signals: dict[str, np.ndarray], is_shortlisted: np.ndarray
) -> dict[str, np.ndarray]:
    """The same evidence means more for some items than for others."""
    factors = {name: signals[name] for name in ("links", "head")}
    for name in "popularity", "trend, 2.5%":
        if name in signals:
            factors[name] = signals[name] - _typical(signals[name], is_shortlisted)
    traits = {"popularity": factors["popularity"] / 3}
    if "newness" in signals:
        traits["newness"] = signals["newness"]
    products = {f"{a} × {b}": x * y for a, x in factors.items() for b, y in traits.items()}
    return products | {"fine taste, squared": signals["fine taste"] ** 2 / 2}


def _typical(values: np.ndarray, is_shortlisted: np.ndarray) -> np.ndarray:
    """The mean over each user's shortlist."""
    sums = (values[..., : is_shortlisted.shape[1]] * is_shortlisted).sum(axis=-1, keepdims=True)
    return sums / np.maximum(is_shortlisted.sum(axis=1, keepdims=True, dtype=np.float32), 1)


def _squashed(values: np.ndarray, is_shortlisted: np.ndarray) -> np.ndarray:
    """The arcsinh of each value, in halves of its root mean square over the user's shortlist."""
    sizes = np.abs(values) * (2 / (np.sqrt(_typical(values * values, is_shortlisted)) + 1e-6))
    return np.copysign(np.log(sizes + np.sqrt(sizes * sizes + 1)), values)  # np.arcsinh is slower.
