"""The time to add one user to the default blend on MovieLens 1M, beside the time of its fit."""

import numpy as np
from protocol import IDS, argument_parser, record, split, timed

from skcf import BlendedCF

train, _ = split(argument_parser(__doc__).parse_args().data, "1M")
blend = BlendedCF(random_state=0, n_jobs=2).fit(train[IDS][:5000], train["rating"][:5000])
fit = timed(blend.fit, train[IDS], train["rating"])[0]

times = []
for number, user in enumerate(np.random.default_rng(0).choice(blend.users_, 9)):
    rows = train[train["user"] == user].assign(user=-1 - number)  # a copy of a random user
    times.append(timed(blend.partial_fit, rows[IDS], rows["rating"])[0])
adding = float(np.median(times))
figures = {"fit, s": round(fit, 1), "adding a user, s": round(adding, 2)}
record("updating", "BlendedCF on 1M", figures | {"share": f"{adding / fit:.2%}"})
