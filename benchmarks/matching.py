"""Matching against R's Matching and MatchIt, and against scikit-learn's neighbour searches.

`python -m benchmarks.matching [SECTION ...]` runs some of: r, million, balance, memory.
"""

import sys

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import rbridge
from benchmarks.harness import THREADS, duration, in_new_process, publish, r_seconds, race, seconds
from parity_tests.cases import LALONDE, lalonde, pension
from pyimpl import Data, Matching

FULL = Matching(n_matches=2, bias_adjust=True)
MATCH = """Matching::Match(y, d, X, estimand = "ATE", M = 2, BiasAdjust = TRUE, Var.calc = 2, {})"""
MATCHIT = """MatchIt::matchit(d ~ ., data.frame(d, X), replace = {})"""


def simulated(n, p, binary=False, weighted=False):
    """Normal covariates, or their signs; about 38% are treated."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    X = (X > 0) * 1.0 if binary else X
    d = rng.random(n) < 1 / (1 + np.exp(0.5 - X[:, :3].mean(axis=1)))
    weights = rng.uniform(0.5, 1.5, n) if weighted else None
    return Data.from_arrays(X.sum(axis=1) + d + rng.normal(size=n), d, X, weights=weights)


def inputs(data):
    return {"y": data.y, "d": data.d, "X": data.X, "w": 1 if data.weights is None else data.weights}


def ours(estimator, data, repeats=3):
    return seconds(lambda: estimator.fit(data, n_jobs=THREADS), repeats)


def against_r():
    plain = simulated(10_000, 5)
    stratified = Data.from_arrays(plain.y, plain.d, np.c_[plain.X[:, :3], plain.X[:, 3:] > 0])
    for work, estimator, data, more, target in [
        ("401(k) data", FULL, pension(), "", 50),
        ("10,000 x 5, calipers", FULL.replace(caliper=0.5), plain, "caliper = 0.5", 30),
        (
            "10,000 x 5, two exact",
            FULL.replace(exact=["x4", "x5"]),
            stratified,
            "exact = 1:5 > 3",
            30,
        ),
        ("10,000 x 5, weights", FULL, simulated(10_000, 5, weighted=True), "weights = w", 30),
    ]:
        theirs = r_seconds(MATCH.format(more), inputs(data), ["Matching"])
        yield race(work, "`Match`", theirs, ours(estimator, data), target)
    for binary in (False, True):
        data = simulated(100_000, 8, binary)
        for replacement in (True, False):
            reuse = "with" if replacement else "no"
            work = f"Propensity, 100,000 x 8{' binary' * binary}, {reuse} replacement"
            estimator = Matching(estimand="ATT", metric="propensity", replacement=replacement)
            theirs = r_seconds(MATCHIT.format(str(replacement).upper()), inputs(data), ["MatchIt"])
            yield race(work, "MatchIt", theirs, ours(estimator, data))


def scikit_searches(data):
    """The four searches behind `FULL`, on standardised columns and without their ties."""
    X = np.ascontiguousarray(data.X / data.X.std(axis=0))
    with threadpool_limits(THREADS):
        for arm in (data.d == 1, data.d == 0):
            finder = NearestNeighbors(n_jobs=THREADS).fit(X[arm])
            finder.kneighbors(X[~arm], 2)
            finder.kneighbors(X[arm], 3)


def against_scikit():
    for n, p, binary in [
        (1_000_000, 5, False),
        (1_000_000, 1, False),
        (50_000, 3, True),
        (50_000, 50, False),
    ]:
        data, work = simulated(n, p, binary), f"{n:,} x {p}{' binary' * binary}"
        theirs = seconds(lambda data=data: scikit_searches(data), 1)
        yield race(work, "scikit-learn", theirs, ours(FULL, data, 2))


def balance():
    table = """fit <- structure(list(
      index.treated = treated, index.control = control, weights = weights, orig.nobs = length(d)
    ), class = "Match")
    Matching::MatchBalance(d ~ X, match.out = fit, nboots = 1000, print.level = 0)"""
    nsw = lalonde(covariates=[*LALONDE, "re74"])
    for name, data in [("NSW", nsw), ("401(k)", pension())]:
        result = Matching(estimand="ATT").fit(data)
        treated, control, weights = result.sets.pairs_by_arm(data.d == 1)
        pairs = {"treated": treated + 1, "control": control + 1, "weights": weights}
        theirs = r_seconds(table, inputs(data) | pairs, ["Matching"])
        elapsed = seconds(lambda result=result: result.balance(n_bootstrap=1000))
        yield race(f"Balance, 1,000 draws, {name}", "`MatchBalance`", theirs, elapsed, 10)

    search = """set.seed(seed)
    started <- proc.time()[3]
    best <- suppressWarnings(Matching::GenMatch(d, X, estimand = "{}", print.level = 0))
    c(best$value[1], proc.time()[3] - started)"""
    for estimand in ("ATT", "ATE"):
        runs = []
        for seed in range(5):
            code, arrays = search.format(estimand), inputs(nsw) | {"seed": seed}
            estimator = Matching(estimand=estimand, metric="genetic", seed=seed)
            theirs = rbridge.evaluate(code, arrays, ["Matching", "rgenoud"]).value
            runs.append([*theirs, estimator.fit(nsw).balance_p_values[0], ours(estimator, nsw, 1)])
        their_p, theirs, our_p, elapsed = np.mean(runs, axis=0)
        row = race(f"Genetic metric, NSW, {estimand}", "`GenMatch`", theirs, elapsed, 10)
        yield row | {"Smallest p-value, ours and peer's": f"{our_p:.2f}, {their_p:.2f}"}


def memory():
    setup = "from benchmarks.matching import FULL, THREADS, simulated\ndata = simulated({}, {}, {})"
    for n, p, binary, limit, cold in [
        (1_000_000, 5, False, 1500, False),
        (1_000_000, 1, False, 1500, False),
        (1_000_000, 3, True, 1500, False),
        (100_000, 50, False, 1000, False),
        (10_000, 5, False, None, False),
        (10_000, 5, False, None, True),
    ]:
        work = "FULL.fit(data, n_jobs=THREADS)"
        elapsed, peak = in_new_process(setup.format(n, p, binary), work, cold=cold)
        yield {
            "Data": f"{n:,} x {p}{' binary' * binary}{', compiling every kernel' * cold}",
            "First fit": duration(elapsed),
            "Peak memory": f"{peak:,.0f} MB",
            "Limit": f"{limit:,} MB{', missed' * (peak > limit)}" if limit else "",
        }


SECTIONS = {"r": against_r, "million": against_scikit, "balance": balance, "memory": memory}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        publish("matching", section, list(SECTIONS[section]()))
