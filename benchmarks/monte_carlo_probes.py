"""What undersmoothing changes in `DML` with `Boosting`."""

from benchmarks.harness import publish
from benchmarks.monte_carlo import DRAWS, PLAIN, dml
from causal_parity.studies import Study
from pyimpl.designs import NieWager, Thesis1, Thesis2
from pyimpl.learners import Boosting

STUDY = Study(
    designs=[Thesis1(), Thesis2(), NieWager(setup="A"), NieWager(setup="C")],
    estimators={
        "`Boosting(undersmooth=False)`": dml(Boosting(undersmooth=False)),
        "`Boosting()`": dml(Boosting()),
        "100 plain rounds": dml(PLAIN),
    },
    n_draws=200,
)

if __name__ == "__main__":
    DRAWS.mkdir(exist_ok=True)
    rows = [
        {"Design": f"`{cell.design}`", "Learner": cell.estimator}
        | {"Bias": f"{cell.bias:.3f} ({cell.bias_error:.3f})", "MSE": f"{cell.mse:.4f}"}
        | {"Length": f"{cell.length:.3f}", "Coverage": f"{cell.coverage:.2f}"}
        for cell in STUDY.run(DRAWS / "probes.sqlite").table.itertuples()
    ]
    publish("monte-carlo", "boosting", rows)
