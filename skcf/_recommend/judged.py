"""A fitted `Recommender` as `skcf.metrics` sees it: a training log and tables of lists."""

from typing import Any, NamedTuple

import numpy as np

from skcf._data.choice import Filters
from skcf._data.steering import Steering
from skcf._input.ids import Ids
from skcf._input.layout import Layout
from skcf._input.table import Table
from skcf._recommend.lists import columns_of_lists
from skcf._recommend.model import RankingModel
from skcf._recommend.request import make_request
from skcf._utils.parallel import Workers
from skcf.metrics._log import Log, Training, mean_of


class JudgedModel(NamedTuple):
    """Adapts a fitted model to the `ListModel` protocol, by which the metrics get its lists."""

    recommender: Any
    layout: Layout
    model: RankingModel
    workers: Workers

    @property
    def uses_times(self) -> bool:
        return self.model.interest.events.times is not None

    @property
    def mean_rating(self) -> float | None:
        return mean_of(self.model.ratings.values)

    def read(self, X: Any) -> Log:
        """The events in a test table, whose ids must have the types of the training ones."""
        table, known = Table(X), self.model.ratings
        users, items = self.layout.ids(table, self.recommender)
        users.check_type(known.users)
        items.check_type(known.items)
        times = self.layout.seconds(table, known.times) if self.uses_times else None
        return Log(users, items, times)

    def training(self) -> Training:
        events, known = self.model.interest.events, self.model.ratings
        log = Log(
            users=Ids(known.users, events.users.view(np.int32), "user"),
            items=Ids(known.items, events.items.view(np.int32), "item"),
            times=events.times,
            # Without times, repeats have been added up. With them, a weight may be a quantity.
            counts=None if self.uses_times else events.weights,
        )
        return Training(log, self.layout, self.model.catalogue)

    def is_stranger(self, users: np.ndarray) -> np.ndarray:
        """Whether the model has neither events nor features of each of these sorted raw ids."""
        return self.model.is_stranger(Ids.each(users, "user"))

    def lists(
        self,
        users: np.ndarray,
        n: int,
        filters: Filters,
        steering: Steering,
        moments: np.ndarray | None,
    ) -> dict[str, np.ndarray]:
        """The columns of the top-`n` lists for these sorted raw ids, by default as of now."""
        asked = Ids.each(users, "user")
        codes = asked.codes_in(self.model.ratings.users)
        if moments is None or not self.uses_times:
            moments = np.full(len(codes), self.model.interest.trends.now)
        cases = self.model.cases(codes, moments)
        request = make_request(self.model, asked, cases, filters, steering)
        return columns_of_lists(request, self.model, n, self.workers)
