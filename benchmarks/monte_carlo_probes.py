"""Small studies that look into the gaps of `benchmarks.monte_carlo`."""

from benchmarks.harness import publish
from benchmarks.monte_carlo import dml, estimator
from causal_parity.studies import Study
from pyimpl.designs import Thesis1, Thesis2
from pyimpl.learners import Boosting, ProjectionPursuit

PURSUIT = ProjectionPursuit()
PROBES = {
    "boosting": Study(
        designs=[Thesis1(), Thesis2(), Thesis2(p=50)],
        estimators={
            "Stopped early, depth 2": dml(Boosting(max_depth=2, n_folds=3, max_bins=32), n_folds=4),
            "`Boosting()`": dml(Boosting(), n_folds=4),
            "100 plain rounds of depth 3": estimator("dml_boosting"),
        },
        n_draws=30,
    ),
    "dense": Study(
        designs=[Thesis2(p=50, gamma=0.5), Thesis2(p=50, heterogeneous=True)],
        estimators={
            "IRM, 5 folds": dml(PURSUIT),
            "IRM, 10 folds": dml(PURSUIT, n_folds=10),
            "PLR, 5 folds": dml(PURSUIT, model="plr"),
        },
        n_draws=30,
    ),
}

if __name__ == "__main__":
    for name, study in PROBES.items():
        rows = [
            {"Design": f"`{cell.design}`", "Estimator": cell.estimator}
            | {"Bias": f"{cell.bias:.3f} ({cell.bias_error:.3f})", "Length": f"{cell.length:.3f}"}
            | {"Coverage": f"{cell.coverage:.2f}"}
            for cell in study.run().table.itertuples()
        ]
        publish("monte-carlo", name, rows)
