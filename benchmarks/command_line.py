"""Whole commands, start-up included, beside the R script that a user would run instead."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import THREADS, duration, publish, r_seconds, race, seconds
from causal_parity import read
from pyimpl import datasets
from rbridge import locate
from rbridge.code import literal

LARGE = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
COVARIATES = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
ROLES = ["--outcome", "net_tfa", "--treatment", "e401", "--covariates", ",".join(COVARIATES)]
R_START = f"""d <- data.table::fread(commandArgs(TRUE), nThread = {THREADS}, data.table = FALSE)
X <- c({", ".join(map(repr, COVARIATES))})
"""
R_OLS = "print(estimatr::lm_lin(net_tfa ~ e401, reformulate(X), d))"
R_MATCH = "summary(Matching::Match(d$net_tfa, d$e401, d[X], estimand = 'ATE', Var.calc = 2))"


# The least that a fit's libraries take, with the command's own settings of the garbage collector.
START = "import atexit, gc; gc.disable(); atexit.register(gc.freeze); import pandas"
KERNEL = "from pyimpl.rstream import RStream; RStream.seeded(0).sample(2, 1)"
FLOORS = {
    "NumPy and pandas": START,
    "and SciPy's distributions": f"{START}, scipy.special",
    "and Numba, with one cached kernel": f"{START}; {KERNEL}",
}


def python(*words, repeats=3, **variables):
    line, environment = [sys.executable, *map(str, words)], os.environ | variables
    return seconds(
        lambda: subprocess.run(line, env=environment, check=True, capture_output=True), repeats
    )


def command(*words, **settings):
    return python("-m", "causal_parity", *words, **settings)


def r_script(code, file, repeats):
    line = [locate.rscript(), "-e", R_START + code, file]
    environment = locate.environment()
    return seconds(
        lambda: subprocess.run(line, env=environment, check=True, capture_output=True), repeats
    )


def write_files(folder):
    """The 401(k) data, some of its rows, and many resampled rows with noise in the amounts."""
    pension = datasets.load("pension_401k")[["net_tfa", "e401", *COVARIATES]]
    generator = np.random.default_rng(0)
    large = pension.iloc[generator.integers(len(pension), size=LARGE)].reset_index(drop=True)
    for name in ("net_tfa", "inc"):
        large[name] = (large[name] + generator.normal(0, 100, LARGE)).round(2)
    files = {}
    for frame in (pension.sample(500, random_state=0), pension, large):
        files[len(frame)] = folder / f"{len(frame)}.csv"
        pa.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), files[len(frame)])
    return files, large


def against_r(files):
    rows = []
    cases = [("ols", R_OLS, "lm_lin", 500), ("ols", R_OLS, "lm_lin", LARGE)]
    cases += [("matching", R_MATCH, "Match", n) for n in (500, 9915)]
    for method, code, peer, n in cases:
        theirs = r_script(code, files[n], 3 if n == 500 else 1)
        ours = command("estimate", files[n], *ROLES, "--method", method)
        rows.append(race(f"`--method {method}`, {n:,} rows", f"fread, {peer}", theirs, ours))
    return rows


def floors():
    return [
        {"Imports": name, "Time": duration(python("-c", code))} for name, code in FLOORS.items()
    ]


def alone(small, folder):
    ols, matching = ([small, *ROLES, "--method", name] for name in ("ols", "matching"))
    times = {
        "`--help`": command("--help"),
        "`estimate --help`": command("estimate", "--help"),
        "`estimate --method ols --html`": command("estimate", *ols, "--html", folder / "a.html"),
        "`compare --method ols`": command("compare", *ols),
    }
    for name, words in [("ols", ols), ("matching", matching)]:
        cold = command("estimate", *words, repeats=1, NUMBA_CACHE_DIR=str(folder / name))
        times[f"`estimate --method {name}`, first call on a new install"] = cold
    return [{"Command": name, "Time": duration(elapsed)} for name, elapsed in times.items()]


def readers(csv, large, folder):
    large.to_parquet(parquet := folder / "large.parquet")
    large.to_stata(stata := folder / "large.dta", write_index=False)
    (european := folder / "european.csv").write_text(
        csv.read_text().replace(",", ";").replace(".", ",")
    )
    (gapped := folder / "gapped.csv").write_text(csv.read_text().replace("\n", "\n\n", 1))
    cases = [
        ("CSV", csv, lambda: pd.read_csv(csv, engine="pyarrow")),
        (
            "CSV with decimal commas",
            european,
            lambda: pd.read_csv(european, sep=";", decimal=",", engine="pyarrow"),
        ),
        ("CSV with an empty row", gapped, lambda: pd.read_csv(gapped, engine="pyarrow")),
        ("Parquet", parquet, lambda: pd.read_parquet(parquet)),
        ("Stata", stata, lambda: pd.read_stata(stata)),
    ]
    rows = [
        race(name, "pandas", seconds(peer), seconds(partial(read, path, list(large))), None)
        for name, path, peer in cases
    ]
    rds = folder / "large.rds"
    r_script(f"d$state <- rep_len(state.name, nrow(d)); saveRDS(d, {literal(str(rds))})", csv, 1)
    theirs = r_seconds(f"readRDS({literal(str(rds))})", {}, [])
    ours = seconds(partial(read, rds, [*large, "state"]))
    return [*rows, race("RDS, with a column of text", "R's readRDS", theirs, ours, None)]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        os.environ["LOKY_MAX_CPU_COUNT"] = str(THREADS)  # what the command takes for every core
        pa.set_cpu_count(THREADS)
        files, large = write_files(folder)
        publish("command-line", "against-r", against_r(files))
        publish("command-line", "floors", floors())
        publish("command-line", "alone", alone(files[500], folder))
        publish("command-line", "readers", readers(files[LARGE], large, folder))


if __name__ == "__main__":
    main()
