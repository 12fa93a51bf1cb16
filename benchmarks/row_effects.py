"""The error of row effects beside grf's and bartCause's, and the time that the analyses take.

python -m benchmarks.row_effects accuracy [FOLDER]   # FOLDER keeps finished fits, to resume
python -m benchmarks.row_effects overlap
python -m benchmarks.row_effects speed
"""

import sys
import warnings
from dataclasses import replace

import joblib
import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import pyimpl
import rbridge
from benchmarks.harness import THREADS, publish, race, seconds
from pyimpl.designs import NieWager, PoorOverlap, Thesis1, Thesis2, WagerAthey

N_DRAWS = 5
VARYING = {
    "Thesis 1, p = 5": Thesis1(heterogeneous=True),
    "Thesis 1, p = 50": Thesis1(heterogeneous=True, p=50),
    "Thesis 2, p = 5": Thesis2(heterogeneous=True),
    "Thesis 2, p = 50": Thesis2(heterogeneous=True, p=50),
    "Nie-Wager A": NieWager(),
    "Wager-Athey": WagerAthey(),
}
CONSTANT = {"Thesis 1": Thesis1(), "Thesis 2": Thesis2(), "Nie-Wager C": NieWager(setup="C")}
# Fewer trees and chains than by default, on both paths, so that R's fits take minutes in all.
FOREST, BART = pyimpl.CausalForest(n_trees=500), pyimpl.BART(n_chains=2)
PEERS = {"grf": FOREST, "bartCause": BART}
OURS = {
    type(estimator).__name__: estimator
    for estimator in (
        FOREST,
        BART,
        pyimpl.BCF(n_chains=2),
        pyimpl.GaussianProcess(),
        pyimpl.RLearner(),
        pyimpl.DRLearner(),
        pyimpl.XLearner(),
        pyimpl.SLearner(),
        pyimpl.TLearner(),
        pyimpl.IPWLearner(),
    )
}


def row_effects(method, design, seed):
    """The estimated and the true effects of one draw's rows."""
    draw = design.draw(seed)
    with warnings.catch_warnings(action="ignore"):
        if method in PEERS:
            return rbridge.fit(PEERS[method], draw.data, n_jobs=1).cate, draw.cate
        return OURS[method].fit(draw.data, n_jobs=1).cate, draw.cate


def accuracy(folder=None):
    fit = joblib.Memory(folder, verbose=0).cache(row_effects)

    def measure(method, design, figure):
        return np.array([figure(*fit(method, design, seed)) for seed in range(N_DRAWS)])

    def rmse(estimate, truth):
        return np.sqrt(np.mean((estimate - truth) ** 2))

    errors = {
        method: {name: measure(method, design, rmse) for name, design in VARYING.items()}
        for method in [*PEERS, *OURS]
    }
    rows = [
        {"Method": method if method in PEERS else f"`{method}`"}
        | {name: f"{values.mean():.3f}" for name, values in by_design.items()}
        for method, by_design in errors.items()
    ]
    gaps = {"Method": "Our best less R's best"}
    for name in VARYING:
        ours, theirs = (
            min((errors[method][name] for method in methods), key=np.mean)
            for methods in (OURS, PEERS)
        )
        gap = ours - theirs
        gaps[name] = f"{gap.mean():+.3f} ± {gap.std(ddof=1) / np.sqrt(N_DRAWS):.3f}"
    publish("row-effects", "accuracy", [*rows, gaps])

    rows = [
        {"Method": f"`{method}`"}
        | {
            name: f"{measure(method, design, lambda estimate, _: estimate.std()).mean():.3f}"
            for name, design in CONSTANT.items()
        }
        for method in ("CausalForest", "DRLearner", "RLearner")
    ]
    publish("row-effects", "constant", rows)


def overlap():
    """The intervals of the effect, which is 5, from good overlap (47) out to none."""
    grid, rows = [5, 20, 35, 47, 60, 80, 100], []
    for estimator in (pyimpl.GaussianProcess(), BART):
        with warnings.catch_warnings(action="ignore"):
            fits = [estimator.fit(PoorOverlap().draw(seed).data) for seed in range(20)]
        tables = [fit.effects(np.c_[grid]) for fit in fits]
        widths = np.mean([table.conf_high - table.conf_low for table in tables], axis=0)
        covered = np.mean(
            [(table.conf_low < 5) & (table.conf_high > 5) for table in tables], axis=0
        )
        cells = {
            f"x = {x}": f"{w:.1f} ({c:.0%})" for x, w, c in zip(grid, widths, covered, strict=True)
        }
        rows.append({"Method": f"`{type(estimator).__name__}`"} | cells)
    publish("row-effects", "overlap", rows)


ANALYSES = {
    "Best linear projection": (
        "grf::best_linear_projection(forest, X)",
        lambda result: result.best_linear_projection(),
    ),
    "Calibration test": ("grf::test_calibration(forest)", lambda result: result.calibration()),
    "Rank-weighted effect": (
        "grf::rank_average_treatment_effect(forest, X[, 1])",
        lambda result: result.rank_weighted_effect("x1"),
    ),
}


def speed():
    rows = []
    for n in (2_000, 20_000):
        data = WagerAthey(n=n).draw().data
        result = pyimpl.CausalForest(n_trees=100).fit(data, n_jobs=THREADS)
        timers = (
            f'min(replicate(2, system.time({code})[["elapsed"]]))' for code, _ in ANALYSES.values()
        )
        code = f"forest <- grf::causal_forest(X, y, d, num.trees = 100)\nc({', '.join(timers)})"
        arrays = {"y": data.y, "d": data.d, "X": data.X}
        times = rbridge.evaluate(code, arrays, ["grf"]).value
        for (name, (_, analyse)), theirs in zip(ANALYSES.items(), times, strict=True):
            ours = seconds(lambda analyse=analyse, fit=result: analyse(replace(fit)))
            rows.append(race(f"{name}, {n:,} x 10", "grf", theirs, ours))

    data = WagerAthey().draw().data

    def plain_scikit_learn():
        Z = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0)
        for arm in (data.d == 0, data.d == 1):
            kernel = ConstantKernel() * RBF(np.full(10, 2 * np.sqrt(10))) + WhiteKernel()
            process = GaussianProcessRegressor(kernel, normalize_y=True).fit(Z[arm], data.y[arm])
            process.predict(Z, return_std=True)

    ours = seconds(lambda: pyimpl.GaussianProcess().fit(data, n_jobs=THREADS))
    theirs = seconds(plain_scikit_learn, 1)
    rows.append(race("`GaussianProcess`, 1,000 x 10", "scikit-learn's own tuning", theirs, ours))
    publish("row-effects", "speed", rows)


if __name__ == "__main__":
    {"accuracy": accuracy, "overlap": overlap, "speed": speed}[sys.argv[1]](*sys.argv[2:])
