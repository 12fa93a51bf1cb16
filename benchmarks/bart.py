"""BART and BCF beside bartCause, bcf and stochtree.

`python -m benchmarks.bart [PART ...]`, where a part is one of the functions in `PARTS`.
"""

import sys
import warnings

import numpy as np

import rbridge
from benchmarks.harness import THREADS, duration, in_new_process, publish, r_seconds, race, seconds
from causal_parity.stages import equivalent
from parity_tests.cases import LALONDE, lalonde, pension
from pyimpl import BART, BCF, Data
from rbridge.call import prepare

ESTIMANDS = ("ATE", "ATT", "ATC")
N_SEEDS = 12
IMPORTS = "from pyimpl import BART, BCF; from pyimpl.designs import Thesis1"
SAMPLES = {
    "1,000 rows": "Thesis1(n=1000, heterogeneous=True).draw(0).data",
    "5,000 rows": "Thesis1(n=5000, heterogeneous=True).draw(0).data",
    "401(k)": "__import__('parity_tests.cases').cases.pension()",
}
# The least that gives R's estimate and standard error; our fit also has row effects and trees.
BARTC = f"""set.seed(1)
summary(bartCause::bartc(y, d, X, seed = 1, n.threads = {THREADS}, verbose = FALSE))"""
R_PEAK = (
    r"""as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))"""
)


def sample(code):
    namespace = {}
    exec(f"{IMPORTS}; data = {code}", namespace)
    return namespace["data"]


def our_run(code, estimator="BART()", warm_up=True, **options):
    """Seconds and peak megabytes of a fit in a new process, whose kernels `warm_up` loads."""
    setup = f"{IMPORTS}; data = {code}"
    if warm_up:
        setup += f"\n{estimator}.replace(n_burn=0, n_draws=4).fit(Thesis1(n=50).draw(0).data)"
    return in_new_process(setup, f"{estimator}.fit(data, n_jobs={THREADS})", **options)


def r_peak():
    """The worker's peak megabytes so far, on Linux."""
    return rbridge.evaluate(R_PEAK, packages=["bartCause"]).value.item() / 2**10


def speed():
    our_run(SAMPLES["1,000 rows"], "BART(n_chains=1)")
    times, memory = [], []
    for name, code in SAMPLES.items():
        data = sample(code)
        rbridge.stop()
        r_before = r_peak()
        arrays = {"y": data.y, "d": data.d, "X": data.X}
        theirs = rbridge.evaluate(f"{BARTC}\nNULL", arrays, ["bartCause"]).seconds  # once: the peak
        r_after = r_peak()
        rbridge.stop()
        ours = seconds(lambda data=data: BART().fit(data, n_jobs=THREADS), repeats=2)
        times.append(race(name, "bartc", theirs, ours, 10))
        plain = our_run(code, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="")[0]
        times.append(race(f"{name}, without AVX-512", "bartc", theirs, plain, None))
        before = our_run(code, "BART(n_chains=1, n_burn=0, n_draws=4)")[1]
        after = our_run(code)[1]
        memory.append(
            {
                "Data": name,
                "bartc adds": f"{r_after - r_before:,.0f} MB",
                "BART adds": f"{after - before:,.0f} MB",
                "Ratio": f"{(r_after - r_before) / (after - before):.0f}x",
                "R's process": f"{r_after:,.0f} MB",
                "Our process": f"{after:,.0f} MB",
            }
        )
    publish("bart", "speed", times)
    publish("bart", "memory", memory)


def extremes():
    small, large = SAMPLES["1,000 rows"], "Thesis1(n=100_000, p=10).draw(0).data"
    runs = {
        "`BART()`, 1,000 rows, compiling": our_run(small, warm_up=False, cold=True),
        "`BCF()`, 1,000 rows, compiling": our_run(small, "BCF()", warm_up=False, cold=True),
        "`BART()`, 1,000 rows, first call from the cache": our_run(small, warm_up=False),
        "`BART()`, 100,000 rows, 10 covariates": our_run(large),
    }
    rows = [
        {"Work": work, "Time": duration(elapsed), "Process's peak": f"{peak:,.0f} MB"}
        for work, (elapsed, peak) in runs.items()
    ]
    publish("bart", "extremes", rows)


def causal_forest():
    peers = {
        "bcf": """bcf::bcf(y, d, X, X, score, n_chains = 1, n_threads = 1, nburn = 250, nsim = 250,
            no_output = TRUE, verbose = FALSE)""",
        "stochtree": """stochtree::bcf(X, d, y, c(score), num_gfr = 0, num_burnin = 250,
            num_mcmc = 250, general_params = list(num_threads = 1),
            prognostic_forest_params = list(num_trees = 200),
            treatment_effect_forest_params = list(num_trees = 50))""",
    }
    installed = [name for name in peers if rbridge.versions([name])[name]]
    estimator, rows = BCF(n_chains=1, n_burn=250, n_draws=250, propensity="score"), []
    for name in ["1,000 rows", "5,000 rows"]:
        data = sample(SAMPLES[name])
        score = 1 / (1 + np.exp(-data.X[:, 0]))
        data = Data(data.frame.assign(score=score), **data.roles())
        ours = seconds(lambda data=data: estimator.fit(data, n_jobs=1))
        arrays = {"y": data.y, "d": data.d, "X": data.X, "score": score}
        rows += [race(name, p, r_seconds(peers[p], arrays, [p]), ours, 5) for p in installed]
    publish("bart", "bcf", rows)


def thesis():
    with_1974 = lalonde("nsw_dw", "psid1", [*LALONDE, "re74"])
    cells = [
        ("7.3, participation", pension("p401"), "ATE", 12707, 1322),
        ("7.3, eligibility", pension(), "ATE", 8718, 1282),
        ("7.5, full sample", lalonde("nsw_lalonde", "psid1"), "ATE", -6923, 2394),
        ("7.5, unemployed", lalonde("nsw_lalonde", "psid2"), "ATE", -859, 1107),
        ("7.5, ATT", with_1974, "ATT", 320, 1946),
    ]
    rows = []
    for cell, data, estimand, estimate, std_error in cells:
        fits = [BART(estimand=estimand, seed=seed).fit(data) for seed in range(3)]
        estimates, errors = np.transpose([(fit.estimate, fit.std_error) for fit in fits])
        rows.append(
            {
                "Table and cell": cell,
                "Thesis": f"{estimate:,} ({std_error:,})",
                "`BART()`": f"{estimates.mean():,.0f} ({errors.mean():,.0f})",
                "Range over seeds": f"{min(estimates):,.0f} to {max(estimates):,.0f}",
                "Largest R-hat": f"{max(fit.r_hat for fit in fits):.2f}",
            }
        )
    publish("bart", "thesis", rows)


def agreement():
    """`compare`'s equivalence test, with each of R's fits summarised for all three estimands."""
    summaries = """sapply(c("ate", "att", "atc"), function(estimand) {
      fit$estimand <- estimand
      unlist(summary(fit)$estimates[1:2])
    })"""
    estimator, rows = BART(n_chains=2, n_burn=100, n_draws=100), []
    samples = {
        "401(k)": pension(),
        "NSW and PSID-1": lalonde("nsw_dw", "psid1"),
        "NSW and PSID-2": lalonde("nsw_lalonde", "psid2"),
    }
    for name, amounts in samples.items():
        positive = amounts.frame.assign(**{amounts.outcome: amounts.y > 0})
        for outcome, data in [("dollars", amounts), ("above 0", Data(positive, **amounts.roles()))]:
            ours, theirs = np.empty((2, 2, 3, N_SEEDS))
            for seed in range(N_SEEDS):
                seeded = estimator.replace(seed=seed)
                call = prepare(seeded, data)
                reply = rbridge.evaluate(f"{call.code}\n{summaries}", call.arrays, call.packages)
                theirs[..., seed] = reply.value
                fits = [seeded.replace(estimand=estimand).fit(data) for estimand in ESTIMANDS]
                ours[..., seed] = [[f.estimate for f in fits], [f.std_error for f in fits]]
            for k, estimand in enumerate(ESTIMANDS):
                row = {"Data": name, "Outcome": outcome, "Estimand": estimand}
                for figure, python, r in zip(["Estimate", "Error"], ours, theirs, strict=True):
                    unit = theirs[1, k].mean()
                    stage = equivalent(figure, python[k], r[k], unit=unit, least_margin=0.05)
                    row[figure] = f"{stage.error:.2f} of {stage.limit:.2f}, {stage.verdict}"
                rows.append(row)
                print(row, flush=True)
    publish("bart", "agreement", rows)


PARTS = {part.__name__: part for part in [speed, extremes, causal_forest, thesis, agreement]}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
