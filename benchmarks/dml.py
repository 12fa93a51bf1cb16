"""DML with linear learners, the lasso and boosting, beside R's DoubleML.

Name tables to run only those: `python -m benchmarks.dml linear lasso boosting seeds million`.
"""

import sys
import warnings
from time import perf_counter

import numpy as np

import rbridge
from benchmarks.harness import THREADS, duration, in_new_process, publish, r_reply, race, seconds
from parity_tests.cases import pension
from pyimpl import DML, Data
from pyimpl.learners import Boosting, Lasso, Linear, Logit
from rbridge.call import prepare

NUISANCES = ("outcome_0", "outcome_1", "treatment")
TUNED = """
lgr::get_logger("mlr3")$set_threshold("warn")
lgr::get_logger("mlr3/bbotk")$set_threshold("warn")
set.seed({seed})
booster <- function(key) mlr3::lrn(key, nrounds = 200, nthread = {threads})
model <- DoubleML::DoubleMLIRM$new(
  DoubleML::double_ml_data_from_matrix(X, y, d), booster("regr.xgboost"),
  booster("classif.xgboost"), n_folds = {n_folds}, trimming_threshold = 0.01
)
grid <- paradox::ps(max_depth = paradox::p_int(2, 6), eta = paradox::p_dbl(0.05, 0.3))
model$tune(list(ml_g = grid, ml_m = grid), list(
  algorithm = mlr3tuning::tnr("grid_search", resolution = {resolution}), n_folds_tune = 3,
  terminator = mlr3tuning::trm("none"), measure = list(ml_g = "regr.mse", ml_m = "classif.logloss")
))
model$fit(store_predictions = TRUE)
with(model$predictions, sqrt(c(mean((y - ml_g0)[d == 0]^2), mean((y - ml_g1)[d == 1]^2),
                               mean((d - ml_m)^2))))
"""


def simulated(n_rows: int, n_columns: int) -> Data:
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns)) + random.normal(size=(n_rows, 1)) / 2
    index = X @ (1 / np.arange(1, n_columns + 1) ** 2)
    d = index / 2 + np.abs(X[:, 2]) / 2 + random.logistic(size=n_rows) > 0.4
    y = d + index + X[:, 3] * X[:, 4] / 2 + np.sin(2 * X[:, 5]) + random.normal(size=n_rows)
    return Data.from_arrays(y, d, X)


def cases() -> list[tuple[str, Data, int]]:
    """Each with its number of folds."""
    large = simulated(100_000, 50)
    sizes = [("401(k)", pension(), 5), ("100,000 x 50", large, 2), ("100,000 x 50", large, 5)]
    return [(f"{name}, {n_folds} folds", data, n_folds) for name, data, n_folds in sizes]


def exact(name: str, outcome: Linear | Lasso, treatment: Logit | Lasso, target: float) -> None:
    """On one thread each, which is all that lm, glm and glmnet use."""
    rows = []
    for work, data, n_folds in cases():
        dml = DML(outcome_learner=outcome, treatment_learner=treatment, n_folds=n_folds)
        ours = seconds(lambda dml=dml, data=data: dml.fit(data, n_jobs=1), repeats=3)
        call = prepare(dml, data, n_jobs=1)
        reply = r_reply(call.code, call.arrays, call.packages)
        row = race(work, "DoubleML", reply.seconds, ours, target)
        gap = dml.fit(data).estimate / call.read(reply.value).estimate - 1
        rows.append(row | {"Relative gap in the estimate": f"{abs(gap):.0e}"})
    publish("dml", name, rows)


def boosted(data: Data, n_folds: int, seed: int = 0) -> tuple[float, np.ndarray]:
    """Our seconds, and our errors in the order of `TUNED`'s."""
    dml = DML(outcome_learner=Boosting(), treatment_learner=Boosting(), n_folds=n_folds, seed=seed)
    started = perf_counter()
    errors = dml.fit(data, n_jobs=THREADS).nuisance_error
    return perf_counter() - started, np.array([errors[name] for name in NUISANCES])


def tuned(data: Data, n_folds: int, resolution: int, seed: int = 0) -> tuple:
    """The arguments of R's run."""
    code = TUNED.format(threads=THREADS, n_folds=n_folds, resolution=resolution, seed=seed)
    packages = ["DoubleML", "mlr3learners", "mlr3tuning", "xgboost"]
    return code, {"X": data.X, "y": data.y, "d": data.d}, packages


def boosting() -> None:
    rows = []
    for work, data, n_folds in cases():
        ours, errors = boosted(data, n_folds)
        for resolution in (3, 2):
            reply = r_reply(*tuned(data, n_folds, resolution))
            row = race(work, f"{resolution} x {resolution} grid", reply.seconds, ours, 3)
            ratios = ", ".join(f"{x:.3f}" for x in errors / reply.value)
            rows.append(row | {"Our error over the peer's": ratios})
    publish("dml", "boosting", rows)


def seeds(n_seeds: int = 10) -> None:
    data = pension()
    ratios = [
        boosted(data, 5, seed)[1] / rbridge.evaluate(*tuned(data, 5, 3, seed)).value
        for seed in range(n_seeds)
    ]
    figures = zip(np.mean(ratios, 0), np.std(ratios, 0, ddof=1) / n_seeds**0.5, strict=True)
    cells = (f"{mean:.4f} ({error:.4f})" for mean, error in figures)
    publish("dml", "seeds", [dict(zip(NUISANCES, cells, strict=True))])


def million() -> None:
    """One fit of each learner, with the memory of the whole process."""
    setup = """
from benchmarks.dml import simulated
from pyimpl.learners import Boosting, Lasso, ProjectionPursuit, Stack
from tests.learning import fit
data = simulated(1_000_000, 20)"""
    rows = []
    for learner in ("Lasso()", "ProjectionPursuit()", "Boosting()", "Stack()"):
        elapsed, peak = in_new_process(setup, f"fit({learner}, data.X, data.y, n_jobs={THREADS})")
        rows.append({"Learner": learner, "Time": duration(elapsed), "Peak": f"{peak:,.0f} MB"})
    publish("dml", "million", rows)


TABLES = {
    "linear": lambda: exact("linear", Linear(), Logit(), 20),
    "lasso": lambda: exact("lasso", Lasso(), Lasso(), 3),
    "boosting": boosting,
    "seeds": seeds,
    "million": million,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
