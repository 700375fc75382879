import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skcf import BaselineCF, BlendedCF, ColdStartWarning, Recommender, SlopeOneCF, UVFactorization
from skcf.datasets import make_ratings
from skcf.metrics import ranking_scorer
from skcf.model_selection import LastNSplit, PerUserKFold
from tests.estimators import MAKERS, for_every_estimator

COLUMNS = ["user", "item", "rank", "score", "rating"]


@pytest.fixture(params=[2048, 8], ids=["all in the head", "long tail"])
def head_size(request, monkeypatch):
    monkeypatch.setattr("skcf._recommend.log.HEAD_SIZES", (request.param, request.param))


def genres():
    """Five groups of users, who each rate only their own twenty items."""
    random = np.random.default_rng(0)
    pairs = [
        (user, user % 5 * 20 + item) for user in range(200) for item in random.permutation(20)[:9]
    ]
    return pairs, random.integers(1, 6, len(pairs))


@for_every_estimator
@pytest.mark.parametrize("rank_by", ["interest", "rating"])
def test_lists_are_well_formed(make, rank_by, head_size, ratings):
    X, y = ratings
    model = Recommender(make(), rank_by=rank_by).fit(X, y)
    top = model.recommend(n=7)
    assert list(top) == COLUMNS
    assert top.merge(X).empty
    assert not top.duplicated(["user", "item"]).any()
    lengths = (50 - X.groupby("user").size()).clip(upper=7)
    assert top["rank"].tolist() == [rank + 1 for length in lengths for rank in range(length)]
    assert (top.groupby("user")["score"].diff().dropna() <= 0).all()
    assert_array_equal(top["rating"], model.predict(top))


def test_the_score_is_interest_times_the_chance_of_liking(ratings):
    X, y = ratings
    model = Recommender(MAKERS["bayes"](), threshold=4).fit(X, y)
    everything = model.recommend(n=50)
    predicted, deviation = model.estimator_.predict(everything[["user", "item"]], return_std=True)
    interest = everything["score"] / norm.cdf((predicted - 3.5) / deviation)
    assert_allclose(interest.groupby(everything["user"]).sum(), 1)
    top = everything[everything["rank"] <= 3].reset_index(drop=True)
    assert_frame_equal(model.recommend(n=3), top)


def test_by_rating_covers_the_whole_catalogue():
    X, y = make_ratings(100, 900, 9000, random_state=0)
    model = Recommender(BaselineCF(), rank_by="rating").fit(X, y)
    everything = model.predict([(0, item) for item in model.items_])
    assert_array_equal(model.recommend(0, exclude_seen=False)["score"], -np.sort(-everything)[:10])


def test_ties_go_to_interest_then_popularity_then_id(head_size):
    pairs, y = genres()
    model = Recommender(DummyRegressor(), rank_by="rating").fit(pairs, y)
    assert model.recommend(2, n=5)["item"].between(40, 59).all()
    counts = pd.Series([item for _, item in pairs]).value_counts()
    expected = sorted(counts.index, key=lambda item: (-counts[item], item))
    assert model.recommend(999, n=30)["item"].tolist() == expected[:30]


def test_a_new_user_s_list_follows_their_five_films(head_size):
    model = Recommender(UVFactorization(random_state=0)).fit(*genres())
    for user, first in (500, 20), (501, 60):
        model.partial_fit([(user, first + item) for item in range(5)], [5] * 5)
        assert model.recommend(user)["item"].between(first + 5, first + 19).all()


def test_a_new_item_can_be_recommended(head_size):
    model = Recommender(BaselineCF()).fit(*genres())
    fans = range(5, 200, 5)
    model.partial_fit([(user, -1) for user in fans], [5] * len(fans))
    assert -1 in model.recommend(0)["item"].tolist()
    assert -1 not in model.recommend(1)["item"].tolist()


def test_an_unknown_user_gets_popular_well_rated_items():
    votes = {"loved": (40, 5), "hated": (45, 1), "obscure": (2, 5)}
    rows = [(user, item, r) for item, (count, r) in votes.items() for user in range(count)]
    model = Recommender(BaselineCF()).fit(rows, [row[2] for row in rows])
    assert model.recommend([999], n=1)["item"].tolist() == ["loved"]


def test_a_user_who_rated_everything_leaves_the_batch_unharmed(ratings):
    model = Recommender(BaselineCF()).fit(*ratings)
    model.partial_fit([(500, item) for item in range(50)], [3] * 50)
    assert model.recommend(500).empty
    assert_frame_equal(model.recommend([7, 500, 2, 7]), model.recommend([7, 2]))
    assert model.recommend([7, 2], n=1)["user"].tolist() == [7, 2]


def test_candidates_and_empty_requests(head_size, ratings):
    model = Recommender(BaselineCF()).fit(ratings[0].astype(str), ratings[1])
    top = model.recommend("3", n=10**9, candidates={"1", "2", "unheard of"}, exclude_seen=False)
    assert sorted(top["item"]) == ["1", "2", "unheard of"]
    for top in model.recommend([]), model.recommend(candidates=[]):
        assert top.empty
        assert list(top) == COLUMNS
    with pytest.warns(ColdStartWarning, match="None of the candidates.*such as '0'"):
        assert model.recommend("3", candidates=["01", "02"])["score"].tolist() == [0, 0]
    with pytest.raises(ValueError, match="integers"):
        model.recommend([3])
    with pytest.raises(ValueError, match="n must be"):
        model.recommend(n=0)


def test_a_batch_of_misspelt_users_gets_a_warning(ratings):
    model = Recommender().fit(ratings[0].astype({"user": str}))
    misspelt = [f"{number}.0" for number in range(60)]
    with pytest.warns(ColdStartWarning, match="None of these users.*such as '0'") as warned:
        model.recommend(misspelt)
    assert warned[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        model.recommend([*misspelt, "0"])
        model.recommend(misspelt[:3])


def test_the_default_like_suits_any_scale(ratings):
    X, y = ratings
    top, rescaled = (Recommender(BaselineCF()).fit(X, r).recommend() for r in (y, 25 * y - 70))
    assert_frame_equal(top.drop(columns="rating"), rescaled.drop(columns="rating"))
    assert not top.equals(Recommender(BaselineCF(), threshold=2).fit(X, y).recommend())
    assert Recommender(BaselineCF()).fit(X, 0 * y + 1).recommend()["score"].gt(0).all()


@pytest.mark.parametrize(
    "params", [{"threshold": 6}, {"threshold": "4"}, {"rank_by": "x"}, {"estimator": "uv"}]
)
def test_bad_settings_are_named(params, ratings):
    with pytest.raises(ValueError, match=next(iter(params))):
        Recommender(BaselineCF()).set_params(**params).fit(*ratings)


def test_it_wraps_pipelines_and_searches(ratings):
    X = ratings[0].set_axis(["who", "what"], axis=1).assign(note="x").iloc[:, ::-1]
    columns = {"user_col": "who", "item_col": "what"}
    expected = Recommender(BaselineCF()).fit(*ratings).recommend()
    search = GridSearchCV(
        BaselineCF(), {"item_shrinkage": [3, 1e6]}, cv=PerUserKFold(2, random_state=0)
    )
    for model in (
        Recommender(make_pipeline(BaselineCF()), **columns),
        Recommender(make_pipeline(BaselineCF(user_col=2, item_col=1))),
        Recommender(search, **columns),
    ):
        assert_frame_equal(model.fit(X, ratings[1]).recommend(), expected)
    assert isinstance(model.estimator_, BaselineCF)
    ridge = Recommender(make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()), **columns)
    assert len(ridge.fit(X, ratings[1]).recommend([3, 999], n=4)) == 8
    assert not hasattr(ridge, "partial_fit")


@pytest.mark.parametrize("convert", [lambda X: X, np.asarray], ids=["named", "positional"])
def test_times_reach_the_fit_but_not_the_lists(convert, ratings):
    X, y = convert(ratings[0].assign(time=np.arange(1500))), ratings[1]
    blend = BlendedCF([("baseline", BaselineCF())], time_col=2, random_state=0)
    search = GridSearchCV(BaselineCF(), {"item_shrinkage": [3]}, cv=LastNSplit(time_col=2))
    for estimator in blend, search:
        model = Recommender(estimator).fit(X, y).partial_fit(X[:5], y[:5])
        top = model.recommend([1, 2])
        assert_array_equal(top["rating"], model.estimator_.predict(top[["user", "item"]]))


def test_a_failed_update_changes_nothing(ratings):
    model = Recommender(BaselineCF(rating_range=(1, 5))).fit(*ratings)
    before = model.recommend()
    with pytest.raises(ValueError, match="outside rating_range"):
        model.partial_fit([(500, 1)], [9])
    assert_frame_equal(model.recommend(), before)


def test_chunks_and_threads_change_nothing(head_size, ratings, monkeypatch):
    expected = Recommender(SlopeOneCF()).fit(*ratings).recommend()
    monkeypatch.setattr("skcf._utils.parallel._SHORTEST_CHUNK", 1e-4)
    found = Recommender(SlopeOneCF(n_jobs=2), n_jobs=2).fit(*ratings).recommend()
    assert_frame_equal(found, expected, check_exact=True)


@for_every_estimator
def test_eight_threads_get_the_serial_answers(make, ratings, queries):
    model = Recommender(make()).fit(*ratings)

    def ask(number):
        return model.predict(queries[number:]), model.recommend(range(number, 80, 3))

    with ThreadPoolExecutor(8) as pool:
        for number, (predicted, top) in enumerate(pool.map(ask, range(16))):
            assert_array_equal(predicted, ask(number)[0])
            assert_frame_equal(top, ask(number)[1], check_exact=True)


def test_the_default_order_beats_sorting_by_rating(movielens):
    train, test = movielens
    by_interest, by_rating = (
        ranking_scorer()(model.fit(train, train["rating"]), test, test["rating"])
        for model in (Recommender(BaselineCF()), Recommender(BaselineCF(), rank_by="rating"))
    )
    assert by_interest > 2 * by_rating
