"""Single calls on MovieLens 1M, first calls, and the instructions in the compiled kernels."""

import os
import re
import subprocess
import sys
import tempfile

import numpy as np
from protocol import IDS, argument_parser, record, split, timed

import skcf
from skcf._kernels import als, classic, gibbs, interest, neighborhood, priors

NAMES = ["SlopeOneCF", "PearsonCF", "UVFactorization", "BayesianFactorization", "BlendedCF"]
KERNELS = [
    *(neighborhood.components, classic.slope_one, classic.pearson, als.conjugate_gradient),
    *(als.cholesky, gibbs.sample_rows, priors.sample_effects, interest.most_interesting),
]
# Packed arithmetic on x86's 256- and 512-bit registers, or on Arm's vector registers.
VECTOR_ARITHMETIC = re.compile(r"v(add|sub|mul|fn?m(add|sub)\d+)p[sd]\s.*[yz]mm|f\w+\s+v\d+\.[24]")
FIRST_CALL = """
import sys, time, skcf
X, y = skcf.datasets.make_ratings(50, 40, 600, random_state=0)
start = time.perf_counter()
getattr(skcf, sys.argv[1])().fit(X, y).predict(X)
print(time.perf_counter() - start)
"""


def median_milliseconds(function, arguments):
    return round(1000 * float(np.median([timed(function, value)[0] for value in arguments])), 2)


def single_calls(data):
    train, test = split(data, "1M")
    pairs = [[pair] for pair in test[IDS].sample(100, random_state=0).to_numpy().tolist()]
    for name in NAMES:
        estimator = getattr(skcf, name)(n_jobs=2)
        # A model's size, and so its latency, does not depend on the number of sweeps.
        sweeps = {"max_iter", "bayes__max_iter"} & estimator.get_params().keys()
        estimator.set_params(**dict.fromkeys(sweeps, 15))
        model = skcf.Recommender(estimator).fit(train[IDS], train["rating"])
        users = [user for ((user, _),) in pairs[:30]]
        figures = {
            "predict, ms": median_milliseconds(model.estimator_.predict, pairs),
            "recommend, ms": median_milliseconds(model.recommend, users),
        }
        record("latency", name, figures)


def first_calls():
    for name in NAMES:
        with tempfile.TemporaryDirectory() as cache:
            for label in "first call, compiling, s", "first call, cached, s":
                command = [sys.executable, "-c", FIRST_CALL, name]
                seconds = subprocess.check_output(
                    command, env=os.environ | {"NUMBA_CACHE_DIR": cache}
                )
                record("latency", name, {label: round(float(seconds), 1)})


def vector_instructions():
    X, y = skcf.datasets.make_ratings(random_state=0)
    for model in (
        *(skcf.BlendedCF(), skcf.PearsonCF(), skcf.SlopeOneCF(predictor="classic")),
        skcf.UVFactorization(solver="cholesky"),
    ):
        skcf.Recommender(model).fit(X, y).recommend(0)
    for kernel in KERNELS:
        (assembly,) = kernel.compiled.inspect_asm().values()
        record("vectors", kernel.__name__, {"count": len(VECTOR_ARITHMETIC.findall(assembly))})


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--vectors", action="store_true", help="needs an empty NUMBA_CACHE_DIR")
    args = parser.parse_args()
    if args.vectors:
        vector_instructions()
    else:
        single_calls(args.data)
        first_calls()
