"""The other libraries, each as a function from train and test rows to predictions."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold

SEARCH_FOLDS = KFold(3, shuffle=True, random_state=0)


def surprise_dataset(train):
    from surprise import Dataset, Reader

    reader = Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    return Dataset.load_from_df(train[["user", "item", "rating"]], reader)


def surprise_predictions(model, test):
    pairs = zip(test["user"], test["item"], strict=True)
    return np.array([model.predict(user, item).est for user, item in pairs])


def surprise(algorithm, train, test, **options):
    import surprise

    model = getattr(surprise, algorithm)(**options)
    return surprise_predictions(model.fit(surprise_dataset(train).build_full_trainset()), test)


def surprise_search(train, test):
    """Surprise's own search over 12 settings, in two processes, on the folds that ours gets."""
    from surprise import KNNBaseline
    from surprise.model_selection import GridSearchCV

    def split(dataset):
        for rows in SEARCH_FOLDS.split(train):
            fitted, held_out = ([dataset.raw_ratings[row] for row in part] for part in rows)
            yield dataset.construct_trainset(fitted), dataset.construct_testset(held_out)

    similarity = {"name": ["pearson_baseline"], "user_based": [False], "shrinkage": [25, 100, 400]}
    grid = {"k": [10, 20, 40, 80], "sim_options": similarity, "verbose": [False]}
    folds = SimpleNamespace(split=split, get_n_folds=SEARCH_FOLDS.get_n_splits)
    search = GridSearchCV(KNNBaseline, grid, ["rmse"], folds, refit=True, n_jobs=2)
    search.fit(surprise_dataset(train))
    return surprise_predictions(search, test)


def lenskit_item_knn(train, test):
    from lenskit import batch, data, knn, pipeline

    names = {"user": "user_id", "item": "item_id"}
    model = pipeline.predict_pipeline(knn.ItemKNNScorer(max_nbrs=30))
    model.train(data.from_interactions_df(train[[*names, "rating"]].rename(columns=names)))
    pairs = test[list(names)].rename(columns=names)
    queries = data.ItemListCollection.from_df(pairs, "user_id")
    scores = batch.predict(model, queries, n_jobs=1).to_df()
    return pairs.merge(scores, how="left")["score"].to_numpy()


def cmfrec(train, test, **options):
    from cmfrec import CMF

    names = {"user": "UserId", "item": "ItemId", "rating": "Rating"}
    model = CMF(k=50, niter=15, use_float=True, nthreads=2, verbose=False, **options)
    model.fit(train[list(names)].rename(columns=names))
    return model.predict(test["user"].to_numpy(), test["item"].to_numpy())


def myfm(train, test, rank):
    from myfm import MyFMRegressor, RelationBlock

    both, n = pd.concat([train, test]), len(train)
    users, items = pd.factorize(both["user"])[0], pd.factorize(both["item"])[0]
    shape = users.max() + 1, items.max() + 1
    rated = sparse.csr_matrix((np.ones(n), (users[:n], items[:n])), shape)

    def id_and_set(sets):
        scale = sparse.diags(np.maximum(sets.getnnz(axis=1), 1) ** -0.5)
        return sparse.hstack([sparse.identity(sets.shape[0]), scale @ sets], format="csr")

    sides = [(users, id_and_set(rated)), (items, id_and_set(rated.T.tocsr()))]
    model = MyFMRegressor(rank=rank).fit(
        None,
        train["rating"].to_numpy(),
        X_rel=[RelationBlock(codes[:n], features) for codes, features in sides],
        group_shapes=[*shape, *shape[::-1]],
        n_iter=200,
        n_kept_samples=195,
    )
    return model.predict(None, [RelationBlock(codes[n:], features) for codes, features in sides])


PEERS = {
    "Surprise BaselineOnly": partial(surprise, "BaselineOnly", verbose=False),
    "Surprise SlopeOne": partial(surprise, "SlopeOne"),
    "Surprise KNNWithMeans": partial(
        surprise, "KNNWithMeans", sim_options={"name": "pearson"}, verbose=False
    ),
    "Surprise KNNBaseline": partial(
        surprise,
        "KNNBaseline",
        sim_options={"name": "pearson_baseline", "user_based": False},
        verbose=False,
    ),
    "Surprise SVD": partial(surprise, "SVD", random_state=0),
    "Surprise SVD++": partial(surprise, "SVDpp", cache_ratings=True, random_state=0),
    "LensKit item kNN": lenskit_item_knn,
    "cmfrec CG": partial(
        cmfrec, lambda_=20, use_cg=True, finalize_chol=False, precompute_for_predictions=False
    ),
    "cmfrec implicit features": partial(
        cmfrec, lambda_=15, add_implicit_features=True, w_implicit=0.5
    ),
    "myFM rank 10": partial(myfm, rank=10),
    "myFM rank 32": partial(myfm, rank=32),
}
SEARCHES = {"Surprise search of KNNBaseline": surprise_search}


def as_numbers(features):
    """Flags for genres and categories, and standardized numbers with flags for their deciles."""
    parts = []
    for name, column in features.items():
        if column.dtype.kind in "if":
            parts.append(((column - column.mean()) / column.std()).fillna(0))
            column = pd.qcut(column, 10, labels=False, duplicates="drop").astype(str)
        parts.append(column.fillna("").str.get_dummies().add_prefix(f"{name} "))
    return pd.concat(parts, axis=1).astype(np.float32)


def cmfrec_with_features(train, test, item_features, user_features, model, **options):
    """Ids without ratings go in with their features, which is how cmfrec takes them at fit."""
    import cmfrec

    names, tables = {"user": "UserId", "item": "ItemId", "rating": "Rating"}, {}
    for key, role, features in ("I", "item", item_features), ("U", "user", user_features):
        if features is not None:
            table = as_numbers(features).loc[pd.concat([train, test])[role].unique()]
            tables[key] = table.rename_axis(names[role]).reset_index()
    fitted = getattr(cmfrec, model)(use_float=True, nthreads=1, verbose=False, **options)
    fitted.fit(train[list(names)].rename(columns=names), **tables)
    return fitted.predict(test["user"].to_numpy(), test["item"].to_numpy())


def myfm_with_features(train, test, item_features, user_features, rank):
    from myfm import MyFMRegressor, RelationBlock

    both, n, sides, shapes = pd.concat([train, test]), len(train), [], []
    for role, features in ("user", user_features), ("item", item_features):
        codes, ids = pd.factorize(both[role])
        groups = [sparse.identity(len(ids))]
        for name in [] if features is None else features:
            groups.append(sparse.csr_matrix(as_numbers(features[[name]]).loc[ids].to_numpy()))
        sides.append((codes, sparse.hstack(groups, format="csr", dtype=np.float64)))
        shapes += [group.shape[1] for group in groups]
    model = MyFMRegressor(rank=rank).fit(
        None,
        train["rating"].to_numpy(),
        X_rel=[RelationBlock(codes[:n], table) for codes, table in sides],
        group_shapes=shapes,
        n_iter=200,
        n_kept_samples=195,
    )
    return model.predict(None, [RelationBlock(codes[n:], table) for codes, table in sides])


FEATURE_PEERS = {
    "cmfrec, collective model": partial(
        cmfrec_with_features, model="CMF", k=50, niter=15, lambda_=15, w_item=10, w_user=10
    ),
    "cmfrec, offsets model": partial(
        cmfrec_with_features, model="OMF_explicit", k=20, lambda_=100, method="lbfgs", maxiter=150
    ),
    "myFM rank 10": partial(myfm_with_features, rank=10),
}
