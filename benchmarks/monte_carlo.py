"""Rerun the thesis's Monte Carlo study, and set our best estimators beside it.

    python -m benchmarks.monte_carlo                 the published grid, then its tables
    python -m benchmarks.monte_carlo --whole         every estimator, 48 scenarios, 200 draws
    python -m benchmarks.monte_carlo ols bart        only these, and no tables

Draws are kept in benchmarks/draws/, so a run that is stopped goes on where it was.
"""

import argparse
from pathlib import Path

from causal_parity.studies import Study
from pyimpl import BART, BCF, DML, OLS, Matching
from pyimpl.designs import NieWager, WagerAthey, thesis_scenarios
from pyimpl.learners import Boosting, Forest, Stack

DRAWS = Path(__file__).with_name("draws")
OTHER_DESIGNS = [NieWager(setup="A", n=1000), NieWager(setup="C", n=1000), WagerAthey(n=1000)]
PLAIN = Boosting(n_rounds=100, max_depth=3, l2=1, subsample=1, colsample_bynode=1, max_bins=32)
QUICK = ["ols", "matching", "matching_bias_corrected"]
THESIS = [*QUICK, "dml_forest", "dml_boosting", "bart"]
CHALLENGERS = ["dml_stack_plain", "dml_stack_pooled", "bcf"]


def dml(learner, **options):
    return DML(outcome_learner=learner, treatment_learner=learner, **options)


def estimator(name):
    """The thesis's estimators take its settings where it gives or implies them."""
    matching = Matching(n_matches=2, variance_matches=0)
    return {
        "ols": OLS(interact=False, variance="classical"),
        "matching": matching,
        "matching_bias_corrected": matching.replace(bias_adjust=True),
        "dml_forest": dml(Forest(), n_folds=4),
        "dml_boosting": dml(PLAIN, n_folds=4),
        "dml_stack_plain": dml(Stack(undersmooth=False)),
        "dml_stack_pooled": dml(Stack(), pool_arms=True),
        "bart": BART(),
        "bcf": BCF(),
    }[name]


def study(name, whole=False):
    everywhere = whole or name in QUICK
    designs = [design for design in thesis_scenarios() if everywhere or design.n == 1000]
    designs += [] if name in QUICK else OTHER_DESIGNS
    return Study(
        designs=designs, estimators={name: estimator(name)}, n_draws=200 if everywhere else 100
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="estimator")
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--client", help="the address of a Dask scheduler")
    options = parser.parse_args()
    DRAWS.mkdir(exist_ok=True)
    for name in options.names or THESIS + CHALLENGERS:
        study(name, options.whole).run(DRAWS / f"{name}.sqlite", client=options.client)
    if not options.names:
        from benchmarks.monte_carlo_tables import publish_all

        publish_all()


if __name__ == "__main__":
    main()
