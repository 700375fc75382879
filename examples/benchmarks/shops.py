"""Lists for shops, baskets, sequences and sessions; and what each family of signals adds."""

import numpy as np
import pandas as pd
from clicks import gowalla, lastfm
from events import COLUMNS, DAY, cut_offs, events_of
from logs import START, days_apart, read_log, sessions
from protocol import IDS, argument_parser, record

from skcf import Recommender
from skcf._recommend.signals import FAMILIES
from skcf.metrics import evaluate_lists


def scores(lists, train, test, metric="ndcg", **options):
    """Each user's score, with a column for the model and for each baseline."""
    by_user = evaluate_lists(lists, test, train=train, per_user=True, **options)
    return by_user.pivot(index="user", columns="lists", values=metric)


def after_cut_offs(make, log, columns=COLUMNS, weight=None):
    """Repeats are hits. Where the log has kinds of event, only purchases are tested."""
    found = []
    for train, test in cut_offs(log):
        test = test[test["event"] == "purchase"] if "event" in test else test
        model = make().fit(train[columns], sample_weight=train[weight] if weight else None)
        lists = model.recommend(test["user"].unique(), exclude_seen=False)
        moment = {"at": test["time"].min()} if "time" in columns else {}
        found.append(scores(lists, train[columns], test[columns], exclude_seen=False, **moment))
    return pd.concat(found)


def last_basket(make, log):
    is_last = log["order"] == log.groupby("user")["order"].transform("max")
    train, test = days_apart(log[~is_last]), log[is_last][IDS].assign(time=START + DAY)
    lists = make().fit(train).recommend(exclude_seen=False)
    return scores(lists, train, test, "recall", exclude_seen=False)


def next_ranks(model, histories, following, n, exclude_seen):
    """The rank of each following item in the list of a visitor with that history, or infinity."""
    ranks = []
    for history, item in zip(histories, following, strict=True):
        top = model.recommend_for(history, n=n, exclude_seen=exclude_seen)["item"].tolist()
        ranks.append(top.index(item) + 1 if item in top else np.inf)
    return pd.DataFrame({"model": ranks})


def leave_one_out(make, log):
    """As in the papers, the fit has neither the last item nor the one kept for validation."""
    log = log.sort_values(["user", "order"])
    model = make().fit(days_apart(log[log.groupby("user").cumcount(ascending=False) >= 2]))
    items = log.groupby("user")["item"].agg(list)
    return 1 / np.log2(1 + next_ranks(model, items.str[:-1], items.str[-1], 10, True))


def next_clicks(make, data):
    """The reciprocal rank of each test click, from those before it in its session."""
    train, test = sessions(data)
    clicks = test.groupby("user")["item"].agg(list)
    cases = [(items[:n], items[n]) for items in clicks for n in range(1, len(items))]
    return 1 / next_ranks(make().fit(train), *zip(*cases, strict=True), 20, False)


def random_split(make, train, test):
    model = make().fit(train[IDS], sample_weight=train["count"])
    return scores(model, None, test[IDS], k=20)


def tweets(make, data):
    found = []
    for train, test in cut_offs(events_of(data, "MovieTweetings")):
        found.append(scores(make().fit(train[COLUMNS]), None, test[COLUMNS], at=test["time"].min()))
    return pd.concat(found)


def jobs(data):
    """By name, a function from a maker of models to the score of each list."""

    def on(name, protocol, **options):
        return lambda make: protocol(make, read_log(data, name), **options)

    return {
        "Online Retail": on("online_retail", after_cut_offs),
        "with quantities": on("online_retail", after_cut_offs, weight="quantity"),
        "without times": on("online_retail", after_cut_offs, columns=IDS),
        "with quantities, without times": on(
            "online_retail", after_cut_offs, columns=IDS, weight="quantity"
        ),
        "Tmall": on("tmall", after_cut_offs),
        "Ta-Feng": on("tafeng_nbr", last_basket),
        "MovieLens 1M": on("ml1m_sequences", leave_one_out),
        "Beauty": on("beauty", leave_one_out),
        "Sports": on("amazon_sports", leave_one_out),
        "Diginetica": lambda make: next_clicks(make, data),
        "MovieTweetings": lambda make: tweets(make, data),
        "Gowalla": lambda make: random_split(make, *gowalla(data)),
        "Last.fm": lambda make: random_split(make, *lastfm(data)),
    }


def maker(n_jobs, without=None):
    families = without and [family for family in FAMILIES if family != without]
    return lambda: Recommender(signals=families, n_jobs=n_jobs)


def record_scores(name, found):
    figures = {"Recommender()": found["model"].mean(), "its error": found["model"].sem()}
    if "own" in found:
        figures["own favourites"] = found["own"].mean()
        figures["error of the gain"] = (found["model"] - found["own"]).sem()
    record("shops", name, {"lists": len(found), **pd.Series(figures).round(4)})


def record_ablation(name, job, whole, n_jobs):
    """The change in percent without each family. A star marks over two paired standard errors."""
    changes = {}
    for family in FAMILIES:
        loss = job(maker(n_jobs, without=family))["model"] - whole
        star = "*" if abs(loss.mean()) > 2 * loss.sem() else ""
        changes[f"`{family}`"] = (
            f"{100 * loss.mean() / whole.mean():+.1f}{star}" if loss.any() else ""
        )
    record("ablation", name, changes)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--ablation", action="store_true", help="takes eight times as long")
    parser.add_argument("--n-jobs", type=int, default=2)
    args = parser.parse_args()
    for name, job in jobs(args.data).items():
        if args.sets and name not in args.sets:
            continue
        found = job(maker(args.n_jobs))
        if name == "Diginetica":
            record_scores("Diginetica, HR@20", found > 0)
            record_scores("Diginetica, MRR@20", found)
        elif name not in ("MovieTweetings", "Gowalla", "Last.fm"):  # Other tables have those.
            record_scores(name, found)
        if args.ablation and not name.startswith("with"):
            record_ablation(name, job, found["model"], args.n_jobs)
