"""What the demo estimates, and R's recorded results for it."""

from pathlib import Path
from typing import Any

from pyimpl import BART, DML, OLS, Data, Estimator, Matching, datasets
from pyimpl.learners import Forest

RECORDED = Path(__file__).with_name("recorded.json")
N_SEEDS = 8

# Fewer trees and chains than the defaults, on both paths, because R repeats them for every seed.
FOREST = Forest(n_trees=50)
ESTIMATORS: dict[str, Estimator[Any]] = {
    "OLS": OLS(),
    "Matching": Matching(n_matches=2, bias_adjust=True),
    "DML": DML(outcome_learner=FOREST, treatment_learner=FOREST),
    "BART": BART(n_trees=50, n_chains=4, n_burn=100, n_draws=100),
}


def studies() -> dict[str, Data]:
    return {
        "401(k) eligibility and net financial assets": Data(
            datasets.load("pension_401k"),
            outcome="net_tfa",
            treatment="e401",
            covariates=["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"],
        ),
        "The NSW job programme and 1978 earnings": Data(
            datasets.load("nsw_dw"),
            outcome="re78",
            treatment="treat",
            covariates=["age", "educ", "black", "hisp", "marr", "nodeg", "re74", "re75"],
        ),
    }
