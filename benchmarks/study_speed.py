"""A slice of the thesis's study, natively and through the R packages, on the same cores."""

from benchmarks.harness import THREADS, publish, race, seconds
from benchmarks.monte_carlo import THESIS, estimator
from causal_parity.studies import Study
from pyimpl.designs import Thesis1, Thesis2

SLICE = Study(
    designs=[Thesis1(n=1000, p=5), Thesis2(n=1000, p=50)],
    estimators={name: estimator(name) for name in THESIS},
    n_draws=3,
)


def timed(path):
    study, results = SLICE.replace(paths=[path]), []
    # Start the workers, and have them load their kernels and packages.
    study.replace(designs=[Thesis1(n=100)], n_draws=THREADS).run(n_jobs=THREADS)
    elapsed = seconds(lambda: results.append(study.run(n_jobs=THREADS)), repeats=1)
    assert results[0].failures.empty, results[0]
    return elapsed, results[0].draws.groupby("estimator").seconds.mean()


if __name__ == "__main__":
    (ours, our_fits), (theirs, their_fits) = timed("python"), timed("r")
    rows = [race("The whole slice", "R", theirs, ours, 5)]
    rows += [
        race(f"One {name} fit", "R", their_fits[name], our_fits[name], None) for name in THESIS
    ]
    publish("monte-carlo", "speed", rows)
