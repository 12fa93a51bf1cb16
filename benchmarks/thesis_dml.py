"""The DML cells of tables 7.3 and 7.5 of Van Zeebroeck (2024), on both paths.

Each repeat is stored as it ends, so a run that is stopped goes on where it was.
"""

import argparse
import hashlib
import json
import tempfile
import warnings
from itertools import product
from pathlib import Path
from time import monotonic

import numpy as np

import rbridge
from benchmarks.harness import publish
from parity_tests.cases import LALONDE, lalonde, pension
from pyimpl import DML, Data
from pyimpl.dml.solve import combine
from pyimpl.learners import Boosting, Forest

N_REPEATS, N_FOLDS = 20, 4
LEARNERS = {"Forest": Forest(), "Boosting": Boosting()}
PATHS = {"Python": DML.fit, "R": rbridge.fit}
# The data, the estimand, and the printed estimate and standard error by learner.
PANELS = {
    "7.3 A, participation": (pension("p401"), "ATE", (11275, 1226), (11660, 1180)),
    "7.3 B, eligibility": (pension("e401"), "ATE", (8039, 1199), (8254, 1149)),
    "7.5 A, full sample": (lalonde("nsw_lalonde", "psid1"), "ATE", (-10597, 798), (-10931, 1030)),
    "7.5 B, unemployed": (lalonde("nsw_lalonde", "psid2"), "ATE", (-946, 969), (-797, 1615)),
    "7.5 B, ATT": (
        lalonde("nsw_dw", "psid1", [*LALONDE, "re74"]),
        "ATT",
        (1188, 893),
        (1483, 1179),
    ),
}


def repeat(path: str, estimator: DML, data: Data, store: Path, deadline: float) -> list[float]:
    """One repeat's estimate and standard error, from the store if it is there."""
    key = repr((path, estimator, estimator.outcome_learner.options(), data.treatment, data.n_obs))
    file = store / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    if not file.exists():
        if monotonic() > deadline:
            raise SystemExit("Out of time. Run it again to go on.")
        with warnings.catch_warnings(action="ignore"):
            result = PATHS[path](estimator, data, n_jobs=1)
        file.with_suffix(".part").write_text(json.dumps([result.estimate, result.std_error]))
        file.with_suffix(".part").replace(file)
    return json.loads(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="a folder for finished repeats")
    parser.add_argument("--seconds", type=float, default=np.inf, help="stop after so long")
    arguments = parser.parse_args()
    store, deadline = arguments.store or Path(tempfile.mkdtemp()), monotonic() + arguments.seconds
    store.mkdir(parents=True, exist_ok=True)

    rows = []
    for (position, name), panel in product(enumerate(LEARNERS), PANELS):
        data, estimand, *cells = PANELS[panel]
        printed, printed_error = cells[position]
        learners = dict.fromkeys(["outcome_learner", "treatment_learner"], LEARNERS[name])
        estimator = DML(estimand=estimand, n_folds=N_FOLDS, **learners)
        row = {"Table": panel, "Learner": name, "Printed": f"{printed:,} ({printed_error:,})"}
        for path in PATHS:
            seeded = [estimator.replace(seed=seed) for seed in range(N_REPEATS)]
            repeats = np.array([repeat(path, one, data, store, deadline) for one in seeded])
            estimate, error = combine(*repeats.T, data.clusters, "r")
            row[path] = f"{estimate:,.0f} ({error:,.0f})"
            row[f"{path}'s distance"] = f"{(estimate - printed) / printed_error:+.2f}"
        print(*row.values(), sep=" | ", flush=True)
        rows.append(row)
    publish("dml", "thesis", rows)


if __name__ == "__main__":
    main()
