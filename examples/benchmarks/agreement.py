"""The six scores of `evaluate_lists` beside LensKit's, user by user, on lists that LensKit made."""

import pandas as pd
from lenskit import batch, topn_pipeline
from lenskit.data import ItemListCollection, from_interactions_df
from lenskit.knn import ItemKNNScorer
from lenskit.metrics import ranking
from protocol import IDS, SPLITS, argument_parser, record, split

from skcf.metrics import evaluate_lists

K = 10
# Two need a setting to give our definitions. The lists are cut at K already.
LENSKIT_METRICS = {
    "ndcg": ranking.NDCG(n=K, weight=ranking.LogRankWeight(offset=1)),
    "precision": ranking.Precision(n=K),
    "recall": ranking.Recall(),
    "map": ranking.AveragePrecision(n=K),
    "mrr": ranking.RecipRank(n=K),
    "hit_rate": ranking.Hit(n=K),
}

if __name__ == "__main__":
    parts = split(argument_parser(__doc__).parse_args().data, SPLITS[0])
    train, test = (part[IDS].add_suffix("_id") for part in parts)
    pipeline = topn_pipeline(ItemKNNScorer(feedback="implicit"))
    pipeline.train(from_interactions_df(train))
    truth = ItemListCollection.from_df(test, "user_id")
    lists = batch.recommend(pipeline, test["user_id"].unique(), K, n_jobs=1)

    ours = evaluate_lists(lists.to_df(), test, k=K, train=train, per_user=True)
    ours = ours[ours["lists"] == "model"].set_index("user")
    for name, metric in LENSKIT_METRICS.items():
        theirs = pd.Series(
            {key.user_id: metric.measure_list(items, truth.lookup(key)) for key, items in lists}
        )
        gap = (ours[name] - theirs).abs().max(skipna=False)
        figures = {"skcf": ours[name].mean(), "LensKit": theirs.mean()}
        record("agreement", f"`{name}`", figures | {"largest gap for a user": f"{gap:.0e}"})
