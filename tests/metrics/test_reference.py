"""Every figure of the report equals a plain reference, on random logs with random options."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcf.metrics import evaluate_lists
from tests.metrics import reference

N_USERS, N_ITEMS = 14, 16


def random_log(random, n_rows, n_users):
    """With repeats, copies of rows and many equal times."""
    users, items = random.integers(n_users, size=n_rows), N_ITEMS * random.random(n_rows) ** 2
    times = random.integers(12, size=n_rows)
    return pd.DataFrame({"user": users, "item": items.astype(int), "time": times})


def random_filter(random, size):
    """None, one list for everyone, or a dict that lacks user 0."""

    def items():
        return random.permutation(N_ITEMS + 2)[:size].tolist()

    return [None, items(), {user: items() for user in range(1, N_USERS)}][random.integers(3)]


def items_for(user, given, default):
    if given is None:
        return set(default)
    return set(given.get(user, ()) if isinstance(given, dict) else given)


def expected_by_user(lists, train, test, k, has_times, options):
    """Each judged user's figures and list, by kind of list."""
    rows, found = list(train.itertuples(index=False, name=None)), []
    for user, later in test.groupby("user"):
        earlier = train[train["user"] == user]
        allowed = items_for(user, options["candidates"], range(99))
        allowed -= items_for(user, options["exclude"], ())
        allowed -= set(earlier["item"]) if options["exclude_seen"] else set()
        if not (relevant := set(later["item"]) & allowed):
            continue
        moment = later["time"].min() if has_times else None
        if options["at"] == "last_event" and len(earlier):
            moment = earlier["time"].max()
        made = {"model": lists.get(user, [])}
        made |= reference.baselines(rows, user, moment, allowed.__contains__)
        if options["exclude_seen"]:
            del made["own"]
        for name, listed in made.items():
            row = {"user": user, "lists": name, "known": len(earlier) > 0, "listed": listed[:k]}
            row["novelty"] = reference.novelty(listed[:k], rows)
            found.append(row | reference.scores(listed, relevant, k))
    return pd.DataFrame(found)


@pytest.mark.parametrize("seed", range(40))
def test_the_report_equals_the_reference(seed, monkeypatch):
    random = np.random.default_rng(seed)
    # With no spare leaders, most users need the search of the whole catalogue.
    monkeypatch.setattr("skcf.metrics._baselines._SPARE_LEADERS", [0, 2, 64][seed % 3])
    train, test = random_log(random, 90, N_USERS - 3), random_log(random, 50, N_USERS)
    has_times, k = seed % 4 > 0, int(random.choice([1, 3, 5, 30]))
    options = {
        "candidates": random_filter(random, 12),
        "exclude": random_filter(random, 3),
        "exclude_seen": bool(random.integers(2)),
        "at": "last_event" if has_times and random.integers(2) else None,
    }
    lists = {u: random.permutation(N_ITEMS + 3)[: random.integers(8)].tolist() for u in range(20)}
    table = pd.DataFrame(
        [(user, item, rank) for user in lists for rank, item in enumerate(lists[user], 1)],
        columns=["user", "item", "rank"],
    ).sample(frac=1, random_state=seed)
    columns = ["user", "item", "time"][: 2 + has_times]
    given = {"X": test[columns], "train": train[columns], "k": [k, 7], **options}
    train = train if has_times else train.assign(time=range(len(train)))
    expected = expected_by_user(lists, train, test, k, has_times, options)
    figures = ["novelty", "ndcg", "precision", "recall", "map", "mrr", "hit_rate"]

    by_user = evaluate_lists(table, per_user=True, **given).query("k == @k")
    by_user = by_user.set_index(["user", "lists"]).sort_index()
    in_order = expected.set_index(["user", "lists"]).sort_index()
    assert by_user["known"].to_dict() == in_order["known"].to_dict()
    assert_allclose(by_user[figures], in_order[figures])

    report = evaluate_lists(table, **given)
    groups = {"all": expected, "known": expected.query("known"), "new": expected.query("~known")}
    for group, members in groups.items():
        first = members.query("lists == 'model'")["ndcg"].to_numpy()
        for name, rows in members.groupby("lists"):
            row, gains = report.loc[group, k, name], rows["ndcg"] - first
            listed = {item for items in rows["listed"] for item in items} & set(train["item"])
            assert row["n_users"] == len(rows)
            assert row["coverage"] == pytest.approx(len(listed) / train["item"].nunique())
            assert_allclose(row[figures], rows[figures].mean())
            assert_allclose(row[[f"{x}_se" for x in figures]], rows[figures].sem(), atol=1e-12)
            assert_allclose(row["ndcg_diff"], gains.mean(), atol=1e-12)
            assert_allclose(row["ndcg_diff_se"], gains.sem(), atol=1e-12)
