"""The average-effect estimators beside their R twins: `python -m benchmarks.average_effects`."""

import sys

import numpy as np

from benchmarks.forests import pension
from benchmarks.harness import THREADS, duration, in_new_process, publish, r_seconds, race, seconds
from pyimpl import (
    AIPW,
    IPW,
    TMLE,
    Data,
    DifferenceInMeans,
    DoubleSelection,
    KernelRegression,
    PlugIn,
)
from pyimpl.learners import Linear, Logit

PREPARE = """frame <- data.frame(y, d, X)
terms <- paste(names(frame)[-(1:2)], collapse = " + ")
of <- function(response) as.formula(paste(response, "~", terms))
"""
# Each twin is called as its manual shows, with the same models as ours.
TWINS = {
    "DifferenceInMeans": (
        DifferenceInMeans(),
        "estimatr",
        "estimatr::difference_in_means(y ~ d, frame)",
    ),
    "IPW": (
        IPW(),
        "WeightIt",
        'WeightIt::lm_weightit(y ~ d, frame, WeightIt::weightit(of("d"), frame))',
    ),
    "AIPW": (
        AIPW(),
        "PSweight",
        """PSweight::PSweight(of("d"), yname = "y", data = frame, weight = "IPW",
             augmentation = TRUE, out.formula = of("y"))""",
    ),
    "TMLE, linear models": (
        TMLE(outcome_learner=Linear(), treatment_learner=Logit()),
        "tmle",
        """tmle::tmle(y, d, frame[-(1:2)], Qform = paste("Y ~ A * (", terms, ")"), gform = of("A"),
             cvQinit = FALSE, prescreenW.g = FALSE, evalATT = FALSE)""",
    ),
    "PlugIn, linear models": (
        PlugIn(outcome_learner=Linear()),
        "estimatr",
        'estimatr::lm_lin(y ~ d, of(""), frame, se_type = "HC0")',
    ),
    "DoubleSelection": (
        DoubleSelection(),
        "hdm",
        'hdm::rlassoEffect(X, y, d, method = "double selection")',
    ),
    "KernelRegression": (
        KernelRegression(),
        "np",
        """options(np.messages = FALSE)
        for (arm in 0:1) {
          rows <- frame[d == arm, ]
          chosen <- np::npregbw(xdat = rows[-(1:2)], ydat = rows$y, nmulti = 1)
          np::npreg(chosen, txdat = rows[-(1:2)], tydat = rows$y, exdat = frame[-(1:2)])
        }""",
    ),
}


def arrays(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    d = 1.0 * (rng.logistic(size=n) < 0.5 * X[:, 0] - 0.3 * X[:, 1])
    return d + X[:, 0] + np.sin(X[:, 1]) + rng.normal(size=n), d, X


def simulated(n, p):
    return Data.from_arrays(*arrays(n, p))


def contest(name, label, data):
    estimator, package, code = TWINS[name]
    inputs = {"y": data.y, "d": data.d, "X": data.X}
    theirs = r_seconds(PREPARE + code, inputs, [package])
    ours = seconds(lambda: estimator.fit(data, n_jobs=THREADS))
    return race(f"{name}, {label}", package, theirs, ours)


def small():
    data, names = pension(), [name for name in TWINS if name != "KernelRegression"]
    few = data.subset(np.arange(0, data.n_obs, 20))
    return [
        *(contest(name, "401(k)", data) for name in names),
        contest("KernelRegression", f"{few.n_obs} rows of the 401(k)", few),
        contest("DoubleSelection", "100 x 200", simulated(100, 200)),
    ]


def large():
    data, slow = simulated(100_000, 50), ("AIPW", "KernelRegression")
    return [
        *(contest(name, "100,000 x 50", data) for name in TWINS if name not in slow),
        contest("AIPW", "10,000 x 50", simulated(10_000, 50)),
        contest("KernelRegression", "2,000 x 3", simulated(2_000, 3)),
    ]


def scale():
    rows = []
    for call, n, p, cold in [
        ("OLS()", 10_000_000, 20, False),
        ("IPW()", 10_000_000, 20, False),
        ("AIPW()", 10_000_000, 20, False),
        ("KernelRegression()", 10_000, 9, False),
        ("KernelRegression(on='propensity')", 100_000, 50, False),
        ("KernelRegression(on='propensity')", 1_000_000, 10, False),
        ("DoubleSelection()", 500, 10, True),
    ]:
        setup = f"""from benchmarks.average_effects import *
from pyimpl import OLS
own = arrays({n}, {p})
data = Data.from_arrays(*own)"""
        elapsed, peak = in_new_process(setup, f"{call}.fit(data, n_jobs={THREADS})", cold=cold)
        size = 8 * n * (p + 2) / 2**20
        rows.append(
            {
                "Work": f"`{call}`, {n:,} x {p}{', first call after installing' * cold}",
                "Time": duration(elapsed),
                "Peak memory": f"{peak:,.0f} MB",
                "Times the data": f"{peak / size:.2f}" if size > 1000 else "",
            }
        )
    return rows


if __name__ == "__main__":
    for part in sys.argv[1:] or ["small", "large", "scale"]:
        publish("average-effects", part, {"small": small, "large": large, "scale": scale}[part]())
