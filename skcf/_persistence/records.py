"""The names under which things are saved. Only the classes in these tables are ever built.

These names are the format, so classes and fields can be renamed freely. A field that a file lacks
gets its default; any other change needs a new version and a migration.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from skcf._base.baseline import BaselineCF, BaselineModel
from skcf._base.model import Fitted
from skcf._blend.boosting import Trees
from skcf._blend.combiner import Combiner, Linear, NewIdBlend
from skcf._blend.estimator import BlendedCF
from skcf._blend.model import BlendModel
from skcf._blend.process import FactorProcess
from skcf._compose.native import NativeMember
from skcf._data.ratings import Ratings
from skcf._data.scale import RatingScale
from skcf._factorization.als import Objective, UVModel
from skcf._factorization.bayesian.cold_start import ColdStartRegression
from skcf._factorization.bayesian.estimator import BayesianFactorization
from skcf._factorization.bayesian.feature_offsets import FeatureOffsets
from skcf._factorization.bayesian.posterior import Posterior, Summary
from skcf._factorization.factors import Scale
from skcf._factorization.uv import UVFactorization
from skcf._features.columns import Numbers, Tags
from skcf._features.encoding import Curve, Embedding, Encoding, Vocabulary
from skcf._features.feature_map import FeatureMap
from skcf._features.table import Features
from skcf._input.layout import Layout
from skcf._neighbors.estimators import NeighborhoodCF, SlopeOneCF
from skcf._neighbors.model import NeighborhoodModel, NeighborhoodOptions
from skcf._neighbors.pearson import PearsonCF, PearsonModel
from skcf._recommend.cold_start import Affinity
from skcf._recommend.estimator import Recommender
from skcf._recommend.events import Events
from skcf._recommend.interest import Interest
from skcf._recommend.model import RankingModel
from skcf._recommend.ranker import Ranker
from skcf._recommend.tables import ItemTable, Tables
from skcf.model_selection import LastNSplit, PerUserKFold, TimeSplit

# The class of each estimator's fitted model
MODEL_OF: dict[type, type] = {
    BaselineCF: BaselineModel,
    NeighborhoodCF: NeighborhoodModel,
    SlopeOneCF: NeighborhoodModel,
    PearsonCF: PearsonModel,
    UVFactorization: UVModel,
    BayesianFactorization: Posterior,
    BlendedCF: BlendModel,
    Recommender: RankingModel,
}
_SPLITTERS = KFold, ShuffleSplit, TimeSeriesSplit, PerUserKFold, LastNSplit, TimeSplit
PUBLIC_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in (*MODEL_OF, *_SPLITTERS)}


class Form(NamedTuple):
    """How one class of `Record` is saved."""

    cls: Any
    names: str  # of the fields; `saved=attribute` where the two differ
    padded: str = ""  # the attributes whose last axis is padded to whole SIMD vectors in memory
    width: Callable[[Any], int] | None = None  # that axis's saved length, given the record

    @property
    def attributes(self) -> dict[str, str]:
        """Each field's attribute, by its saved name."""
        return {name.split("=")[0]: name.split("=")[-1] for name in self.names.split()}


FORMS = {
    "fitted": Form(Fitted, "layout model n_learnt n_changed"),
    "member": Form(NativeMember, "estimator model"),
    "layout": Form(Layout, "names width user item time by_name was_given"),
    "ratings": Form(Ratings, "users items starts item_codes values times low high weights"),
    "stars": Form(RatingScale, "low=anchor size=unit level"),
    "baseline": Form(BaselineModel, "ratings features mean user_biases item_biases"),
    "neighborhood": Form(NeighborhoodModel, "ratings features options baseline_weight"),
    "neighborhood options": Form(
        NeighborhoodOptions,
        "predictor n_item_neighbors n_user_neighbors item_shrinkage user_shrinkage "
        "item_unshared_penalty item_distance_offset user_unshared_penalty user_overlap_penalty "
        "user_min_overlap weighting clip_terms remove_scale bipolar slope_prior_weight",
    ),
    "pearson": Form(PearsonModel, "ratings features n_neighbors kind shrinkage baseline_weight"),
    "scale": Form(Scale, "centre=anchor unit level limit typical_weight"),
    "objective": Form(Objective, "n_factors alpha bias_alpha alpha_power typical_count"),
    "uv": Form(
        UVModel,
        "ratings features scale objective user_rows item_rows n_iter",
        padded="user_rows item_rows",
        width=lambda model: model.objective.n_factors + 2,  # with a bias and a constant
    ),
    "posterior": Form(
        Posterior,
        "ratings features scale n_iter noise users items new_items new_users noise_evidence "
        "described_users described_items",
    ),
    "new id rule": Form(ColdStartRegression, "weights variance offsets"),
    "features": Form(Features, "ids columns in_x"),
    "numbers": Form(Numbers, "name values unit"),
    "tags": Form(Tags, "name vocabulary starts codes weights separator"),
    "encoding": Form(Encoding, "curves embeddings vocabularies"),
    "curve": Form(Curve, "column knots ranks has_gaps degree"),
    "embedding": Form(Embedding, "columns means deviations directions"),
    "vocabulary": Form(Vocabulary, "column tags common"),
    "feature map": Form(FeatureMap, "encoding weights"),
    "shifts": Form(FeatureOffsets, "map centre basis held_out"),
    "posterior side": Form(
        Summary,
        "n_factors factors noise power precision trend effects",
        padded="factors power precision trend effects",
        width=lambda summary: summary.n_factors + 2,
    ),
    "blend": Form(BlendModel, "ratings features members combiner process"),
    "process": Form(FactorProcess, "centre directions vectors duals"),
    "combiner": Form(
        Combiner,
        "stars names by_component linear trees sessions time_trees error_quantiles "
        "new_users new_items both_new_stretch ticks_per_second",
    ),
    "new id blend": Form(NewIdBlend, "linear spread_stretch"),
    "linear": Form(Linear, "weights intercept"),
    "trees": Form(Trees, "n_features features thresholds values"),
    "ranking": Form(RankingModel, "ratings features layout interest member rank_by affinity"),
    "interest": Form(
        Interest,
        "events threshold families ranker tables n_behind_tables n_behind_ranker "
        "n_changed_since_tables n_changed_since_ranker",
    ),
    "affinity": Form(Affinity, "vectors strengths user_map item_map usual_share"),
    "events": Form(Events, "ratings pairs weights times n_rows"),
    "tables": Form(Tables, "common_items sparse dense vectors"),
    "item table": Form(ItemTable, "starts items weights"),
    "ranker": Form(Ranker, "names weights"),
}
