"""A search over one member of the default blend, with `memory` and without, on MovieLens 100K."""

import tempfile

import numpy as np
from protocol import FOLDS, IDS, argument_parser, record, split, timed
from sklearn.model_selection import GridSearchCV

from skcf import BlendedCF
from skcf.model_selection import PerUserKFold


def search(train, memory):
    blend = BlendedCF(memory=memory, random_state=0, n_jobs=2)
    grid = {"uv__alpha": np.geomspace(4, 30, 8)}
    fold = next(PerUserKFold(5, random_state=0).split(train))
    searcher = GridSearchCV(blend, grid, cv=[fold], refit=False)
    seconds = timed(searcher.fit, train[IDS], train["rating"])[0]
    return seconds, searcher.cv_results_["mean_test_score"]


if __name__ == "__main__":
    train, _ = split(argument_parser(__doc__).parse_args().data, FOLDS[0])
    BlendedCF(random_state=0).fit(train[IDS][:20_000], train["rating"][:20_000])
    with tempfile.TemporaryDirectory() as folder:
        (without, expected), (cached, scores) = search(train, None), search(train, folder)
    figures = {"without, s": without, "with memory, s": cached, "times faster": without / cached}
    figures = {name: round(value, 1) for name, value in figures.items()}
    figures["largest change of a score"] = float(np.abs(scores - expected).max())
    record("caching", "8 values of `uv__alpha`, one fold", figures)
