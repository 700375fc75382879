"""On Online Retail: a customer's cart, `novelty`, how exact and quick steered lists are."""

import itertools
import warnings
from functools import partial

import numpy as np
import pandas as pd
from events import COLUMNS, DAY, cut_offs
from logs import read_log
from protocol import argument_parser, record, timed

from skcf import ColdStartWarning, Recommender
from skcf.metrics import evaluate_lists

CART = 3  # items
NOVELTIES = 0, 0.25, 0.3, 0.35, 0.5, 1
LATELY = 60 * DAY
MANY = 100_000  # items in a boost


def ndcg(items, wanted):
    gains = 1 / np.log2(np.arange(10) + 2)
    return gains[: len(items)] @ items.isin(wanted) / gains[: len(wanted)].sum()


def cart_scores(model, train, test, is_shuffled, exclude_seen):
    """For each customer's first test basket: the NDCG of the rest, given three of its items."""
    lines = test[test["basket"] == test.groupby("user")["basket"].transform("first")]
    lines = lines.drop_duplicates(["user", "item"])
    if is_shuffled:
        lines = lines.sample(frac=1, random_state=0)
    histories = train.groupby("user")["item"].unique()
    for user, basket in lines.groupby("user")["item"].agg(list).items():
        cart = basket[:CART]
        skipped = [*cart, *histories[user]] if exclude_seen else cart
        wanted = set(basket) - set(skipped)
        if not wanted:
            continue
        options = {"exclude": skipped, "exclude_seen": exclude_seen}
        lists = {
            "cart": model.recommend_for(cart, exclude=skipped),
            "history": model.recommend(user, **options),
            "both": model.recommend_for(cart, user=user, **options),
        }
        yield {name: ndcg(top["item"], wanted) for name, top in lists.items()}


def record_carts(fits):
    for exclude_seen, is_shuffled in itertools.product([False, True], [True, False]):
        cases = (cart_scores(*fit, is_shuffled, exclude_seen) for fit in fits)
        scores = pd.DataFrame(itertools.chain(*cases))
        figures = {
            "lists": len(scores),
            "cart alone": round(scores["cart"].mean(), 4),
            "history alone": round(scores["history"].mean(), 4),
            "`user=`": round(scores["both"].mean(), 4),
        }
        for other in "cart", "history":
            gains = scores["both"] - scores[other]
            figures[f"errors above the {other}"] = round(gains.mean() / gains.sem(), 1)
        given = "any three" if is_shuffled else "the first three"
        record("carts", f"{'new items' if exclude_seen else 'repeats too'}, {given}", figures)


def by_novelty(novelty, train):
    return {"novelty": novelty}


def by_recent_buyers(power, train):
    lately = train[train["time"] > train["time"].max() - LATELY]
    return {"boost": (1 + lately.groupby("item")["user"].nunique()) ** -power}


def record_variety(fits, name, rules_for):
    """Lists are for the moment of the cut. Both figures are means over the cuts."""
    figures = {}
    for kind, exclude_seen in ("new items", True), ("repeats too", False):
        ndcgs, n_items = [], []
        for model, train, test in fits:
            options = {"exclude_seen": exclude_seen, **rules_for(train)}
            lists = model.recommend(test["user"].unique(), **options)
            report = evaluate_lists(
                lists, test[COLUMNS], train=train[COLUMNS], exclude_seen=exclude_seen
            )
            ndcgs.append(report.loc[("all", 10, "model"), "ndcg"])
            n_items.append(lists["item"].nunique())
        figures[f"{kind}: NDCG@10"] = round(np.mean(ndcgs), 4)
        figures[f"{kind}: different items"] = round(np.mean(n_items))
    record("novelty", name, figures)


def sets_of_rules(train):
    """A family is the first three signs of a stock code, and a band is a range of prices."""
    prices = train.groupby("item")["price"].median().clip(lower=0.01)
    families = pd.Series(prices.index.str[:3], prices.index)
    bands = np.floor(np.log2(prices)).astype(int)
    all_three = {"boost": prices**0.5, "groups": families, "max_per_group": 2, "novelty": 0.25}
    others = pd.Series(1.5, [f"other {number}" for number in range(MANY - len(prices))])
    large = pd.concat([all_three["boost"], others])
    return {
        "all three rules": all_three,
        "the same, as dicts": all_three | {"boost": dict(prices**0.5), "groups": dict(families)},
        f"the same, with a Series of {MANY:,} boosts": all_three | {"boost": large},
        f"the same, with a dict of {MANY:,}": all_three | {"boost": large.to_dict()},
        "40 random items × 100": {"boost": pd.Series(100, prices.sample(40, random_state=0).index)},
        "`novelty=0.5`": {"novelty": 0.5},
        "`novelty=1`": {"novelty": 1},
        "one of each price band": {"groups": bands, "max_per_group": 1},
    }


def steered_by_hand(everything, n_users, boost=None, groups=None, max_per_group=1, novelty=0):
    """The top ten, from the plain scores of the whole catalogue."""
    items = everything["item"]
    factors = 1 if boost is None else items.map(boost).fillna(1)
    table = everything.assign(score=everything["score"] * factors / items.map(n_users) ** novelty)
    table = table.sort_values("score", ascending=False, kind="stable")
    if groups is not None:
        table = table[table.groupby(["user", table["item"].map(groups)]).cumcount() < max_per_group]
    return table.groupby("user").head(10)


def cost(call, rules):
    """The time with the rules over that without, at the best of some turns each."""
    times = [[timed(call, **options)[0] for options in ({}, rules)] for _ in range(9)]
    plain, steered = np.min(times, axis=0)
    return round(steered / plain, 2)


def record_rules(model, train):
    users = np.random.default_rng(0).choice(model.users_, 500, replace=False)
    everything = model.recommend(users, n=len(model.items_))
    n_users = train.groupby("item")["user"].nunique()
    cart = list(model.items_[:CART])
    calls = {
        "one list": lambda **rules: [model.recommend(user, **rules) for user in users[:100]],
        "one visitor": lambda **rules: [model.recommend_for(cart, **rules) for _ in range(100)],
        "all lists": model.recommend,
    }
    for name, rules in sets_of_rules(train).items():
        lists = model.recommend(users, **rules)
        wanted = steered_by_hand(everything, n_users, **rules)
        figures = {"shared": round(len(wanted.merge(lists, on=["user", "item"])) / len(wanted), 3)}
        if "groups" in rules:
            sizes = lists.groupby(["user", lists["item"].map(rules["groups"])]).size()
            figures["over the limit"] = int((sizes > rules["max_per_group"]).sum())
        record("steering", name, figures | {job: cost(call, rules) for job, call in calls.items()})


def record_similar_items(train):
    fit_time, model = timed(Recommender().fit, train[COLUMNS])
    seconds = min(timed(model.similar_items, model.items_)[0] for _ in range(3))
    figures = {"fit, s": round(fit_time, 2), "similar items for all, s": round(seconds, 2)}
    record("similar_items", "Online Retail", figures)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ColdStartWarning)  # A few carts hold only new items.
    log = read_log(argument_parser(__doc__).parse_args().data, "online_retail")
    fits = [(Recommender().fit(train[COLUMNS]), train, test) for train, test in cut_offs(log)]
    record_carts(fits)
    for novelty in NOVELTIES:
        record_variety(fits, f"`novelty={novelty}`", partial(by_novelty, novelty))
    for power in 0.3, 0.4:
        record_variety(
            fits, f"recent buyers to the power −{power}", partial(by_recent_buyers, power)
        )
    record_rules(*fits[-1][:2])
    record_similar_items(fits[-1][1])
