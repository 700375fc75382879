"""Parameter descriptions that several estimators or methods have in common."""

from textwrap import indent
from typing import TypeVar

_SHARED = {
    "columns": """\
user_col, item_col : str or int, optional
    The name or position of each id column. By default, the columns with the usual names
    (`user`, `userId`, `movie_id`, ...), or the first two of a table without names.""",
    "rating_range": """\
rating_range : (float, float), optional
    The lowest and highest rating. Predictions stay inside it, and ratings outside it are an
    error. By default, the range of the ratings seen.""",
    "execution": """\
n_jobs : int, optional
    The number of threads; -1 means all cores. None means 1, unless `joblib.parallel_config`
    says otherwise. It never changes a result.
verbose : int, default=0
    Show a progress bar on long work.""",
    "features": """\
item_features, user_features : table or list of str, optional
    What is known about the items or the users: a table with the ids in its index or in a column
    with a usual name, or the names of some columns of X. Columns may hold numbers, dates,
    categories, lists of tags or embeddings, with gaps. They matter most for unrated ids.""",
    "steering": """\
boost : Series or dict, optional
    A factor by item id, which multiplies the item's score. Other items have the factor 1.
groups : Series or dict, optional
    Each item's group, such as its category. An item with none is a group of its own.
max_per_group : int, default=1
    The most items of one group in a list. Other groups fill the list up.
novelty : float, default=0
    The score is divided by the item's number of users to this power. Try 0.1 to 0.5.""",
    "random_state": """\
random_state : int or RandomState, optional
    The same seed gives the same model.""",
    "neighborhood": """\
n_item_neighbors : int, default=30
    N, the number of similar items. Users are compared on these, so it matters to all but
    "classic".
n_user_neighbors : int, default=100
    M, the number of similar users, before those with a negative cosine are dropped.
item_shrinkage : float, default=12.5
    C for item means: that many ratings at the global mean are added to each item's.
user_shrinkage : float, default=25
    C for user means. Predictors with no user stage use it only when they find no neighbour.
item_unshared_penalty : float, default=0.016
    A in the item distance, paid for each user who rated only one of the two items.
item_distance_offset : float, default=4
    B in the item distance, which keeps items with few shared raters far apart.
user_unshared_penalty : float, default=1
    A in the user distance, paid for each similar item that the other user did not rate.
user_overlap_penalty : float, default=1.168
    B in the user distance, paid for each shared item short of `user_min_overlap`.
user_min_overlap : float, default=7.7
    C in the user distance.
weighting : {"combined", "cosine", "inverse_distance", "shared"}, default="combined"
    A neighbour's weight: its cosine over its distance, either one alone, or the number of
    shared ratings.
clip_terms : bool, default=True
    Clip each neighbour's term to the rating range, not just their average.
remove_scale : bool, default=False
    Divide centred ratings by their item's or user's deviation, and restore the query's.
bipolar : bool, default=False
    Keep neighbours with a negative cosine, with their centred ratings flipped. Slower, as every
    rater's cosine is needed.
baseline_weight : float or "auto", default="auto"
    k. The prediction is `(W·p + k·b) / (W + k)`, where `p` is the neighbours' answer, `W` their
    total weight, and `b` the answer of `BaselineCF`. 0 gives the plain formula. "auto" is 0.25
    with the default weighting, and more for skewed or heavy-tailed ratings. It is 0 for
    "classic", "one_item" and "one_user".\
""",
}

Documented = TypeVar("Documented")


def with_shared_docs(documented: Documented) -> Documented:
    """Replace each line `{name}` in the docstring of a class or a method with that description."""
    lines = []
    for line in (documented.__doc__ or "").splitlines():
        if line.strip().startswith("{") and (shared := _SHARED.get(line.strip()[1:-1])):
            line = indent(shared, line[: line.index("{")])
        lines.append(line)
    documented.__doc__ = "\n".join(lines)
    return documented
