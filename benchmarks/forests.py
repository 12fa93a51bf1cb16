"""DML with forests beside DoubleML with ranger: `python -m benchmarks.forests [PART ...]`."""

import sys
import warnings

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.harness import THREADS, duration, in_new_process, publish, r_reply, race, seconds
from pyimpl import DML, Data, datasets
from pyimpl.learners import Forest, Tree
from rbridge.call import prepare

PENSION = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]


def pension():
    frame = datasets.load("pension_401k")
    return Data(frame, outcome="net_tfa", treatment="e401", covariates=PENSION)


def simulated(n_rows, n_columns):
    """Normal covariates, of which four matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    d = 0.6 * X[:, 0] + 0.3 * X[:, 1] + rng.logistic(size=n_rows) > 0
    y = X[:, 0] + X[:, 1] * X[:, 2] + d * (1 + np.tanh(2 * X[:, 3])) + rng.normal(size=n_rows)
    return Data.from_arrays(y, d, X)


def irm(learner, **options):
    return DML(outcome_learner=learner, treatment_learner=learner, **options)


def fit_in_r(estimator, data):
    """R's result, and its seconds without loading packages or moving data."""
    call = prepare(estimator, data, n_jobs=THREADS)
    reply = r_reply(call.code, call.arrays, call.packages)
    return call.read(reply.value), reply.seconds


def timed_fit(estimator, data, repeats):
    """Our result, and its best seconds."""
    fits = []
    elapsed = seconds(lambda: fits.append(estimator.fit(data, n_jobs=THREADS)), repeats)
    return fits[0], elapsed


def contest(work, learners, data, peer="ranger", target=5, repeats=2):
    """A row for each variant of our learner, against the twin of the plain one."""
    theirs, their_time = fit_in_r(irm(learners[""]), data)
    rows = []
    for variant, learner in learners.items():
        ours, our_time = timed_fit(irm(learner), data, repeats)
        ratios = (ours.nuisance_error[k] / error for k, error in theirs.nuisance_error.items())
        row = race(work + variant, f"DoubleML, {peer}", their_time, our_time, target)
        rows.append(row | {"Held-out MSE": ", ".join(f"{ratio**2 - 1:+.1%}" for ratio in ratios)})
    return rows


def speed():
    small = simulated(500, 10)
    for learner in (Forest(n_trees=5), Tree()):  # loads the code of both sides
        fit_in_r(irm(learner), small)
    large = {"": Forest(n_trees=10), ", 256 bins": Forest(n_trees=10, max_bins=256)}
    return [
        *contest("401(k), 500 trees", {"": Forest()}, pension()),
        *contest("500 x 10, 500 trees", {"": Forest()}, small, target=2),
        *contest("100,000 x 50, 10 trees", large, simulated(100_000, 50), repeats=1),
        *contest("401(k), `Tree`", {"": Tree()}, pension(), "rpart", target=2),
    ]


def scikit_learn():
    """Both in our own DML, so that only the forests differ."""
    rows = []
    for work, data, n_trees in [
        ("401(k)", pension(), 200),
        ("100,000 x 50", simulated(10**5, 50), 10),
    ]:
        # It counts a row once, however often it was drawn: 4 and 7 stand for 6 and 11 draws.
        peer = DML(
            outcome_learner=RandomForestRegressor(
                n_trees, max_features="sqrt", min_samples_split=4
            ),
            treatment_learner=RandomForestClassifier(n_trees, min_samples_split=7),
        )
        times = (timed_fit(one, data, 1)[1] for one in (peer, irm(Forest(n_trees=n_trees))))
        rows.append(race(f"{work}, {n_trees} trees", "scikit-learn", *times))
    return rows


def seed_noise():
    data = simulated(100_000, 50)
    folds = np.arange(data.n_obs) % 5
    fits = [irm(Forest(n_trees=10), seed=seed).fit(data, folds=folds) for seed in range(5)]
    errors = {name: [fit.nuisance_error[name] ** 2 for fit in fits] for name in fits[0].predictions}
    return [{name: f"{np.std(mse, ddof=1) / np.mean(mse):.1%}" for name, mse in errors.items()}]


def footprint(cases):
    """A new process for each case: a name, the code of its data and estimator, and `cold`."""
    rows = []
    for name, data, estimator, cold in cases:
        setup = f"from benchmarks.forests import *\nfrom pyimpl import CausalForest\ndata = {data}"
        elapsed, peak = in_new_process(setup, f"{estimator}.fit(data, n_jobs={THREADS})", cold=cold)
        rows.append({"Work": name, "Time": duration(elapsed), "Peak memory": f"{peak:,.0f} MB"})
    return rows


def scale():
    return footprint(
        [
            ("First call after installing, 500 x 10", "simulated(500, 10)", "DML()", True),
            ("1,000,000 x 20, 10 trees", "simulated(10**6, 20)", "irm(Forest(n_trees=10))", False),
        ]
    )


def run(page, parts):
    """Publish the parts named on the command line, or all."""
    warnings.simplefilter("ignore")
    for part in parts:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            publish(page, part.__name__, part())


if __name__ == "__main__":
    run("forests", [speed, seed_noise, scikit_learn, scale])
