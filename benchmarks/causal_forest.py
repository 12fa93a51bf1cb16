"""`CausalForest` beside grf: `python -m benchmarks.causal_forest [PART ...]`."""

import numpy as np

from benchmarks.forests import fit_in_r, footprint, pension, run, simulated, timed_fit
from benchmarks.harness import race
from pyimpl import CausalForest


def contest(work, estimator, data, truth=None, target=5):
    theirs, their_time = fit_in_r(estimator, data)
    ours, our_time = timed_fit(estimator, data, repeats=1)
    row = race(work, "grf", their_time, our_time, target)
    if truth is not None:
        errors = (np.sqrt(np.mean((fit.cate - truth(data.X)) ** 2)) for fit in (theirs, ours))
        row["RMSE of row effects: grf, ours"] = ", ".join(f"{error:.3f}" for error in errors)
    return row


def speed():
    def truth(X):
        return 1 + np.tanh(2 * X[:, 3])

    small = simulated(500, 10)
    CausalForest(n_trees=50).fit(small)  # loads the kernels
    return [
        contest("500 x 10, 2,000 trees", CausalForest(), small, truth, target=2),
        contest("401(k), 2,000 trees", CausalForest(), pension()),
        contest(
            "20,000 x 10, 1,000 trees", CausalForest(n_trees=1000), simulated(20_000, 10), truth
        ),
    ]


def scale():
    large = "simulated(500_000, 10)"
    return footprint(
        [
            ("First call after installing, 500 x 10", "simulated(500, 10)", "CausalForest()", True),
            ("500,000 x 10, 200 trees", large, "CausalForest(n_trees=200)", False),
        ]
    )


if __name__ == "__main__":
    run("causal-forest", [speed, scale])
