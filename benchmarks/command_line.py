"""Whole commands, start-up included, beside the R script that a user would run instead."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import THREADS, duration, publish, race, seconds
from causal_parity import read
from pyimpl import datasets
from rbridge import locate

LARGE = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
COVARIATES = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
ROLES = ["--outcome", "net_tfa", "--treatment", "e401", "--covariates", ",".join(COVARIATES)]
R_START = f"""d <- data.table::fread(commandArgs(TRUE), nThread = {THREADS}, data.table = FALSE)
X <- c({", ".join(map(repr, COVARIATES))})
"""
R_OLS = "print(estimatr::lm_lin(net_tfa ~ e401, reformulate(X), d))"
R_MATCH = "summary(Matching::Match(d$net_tfa, d$e401, d[X], estimand = 'ATE', Var.calc = 2))"


def command(*words, repeats=3, **variables):
    line = [sys.executable, "-m", "causal_parity", *map(str, words)]
    environment = os.environ | variables
    return seconds(
        lambda: subprocess.run(line, env=environment, check=True, capture_output=True), repeats
    )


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
        ours = command("estimate", files[n], *ROLES, "--method", method, "--n-jobs", THREADS)
        rows.append(race(f"`--method {method}`, {n:,} rows", f"fread, {peer}", theirs, ours))
    return rows


def alone(small, folder):
    ols, matching = ([small, *ROLES, "--method", name] for name in ("ols", "matching"))
    times = {
        "`--help`": command("--help"),
        "`estimate --help`": command("estimate", "--help"),
        "`estimate --method ols --html`": command("estimate", *ols, "--html", folder / "a.html"),
        "`compare --method ols`": command("compare", *ols, repeats=1),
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
    cases = [
        ("CSV", csv, lambda: pd.read_csv(csv, engine="pyarrow")),
        (
            "CSV with decimal commas",
            european,
            lambda: pd.read_csv(european, sep=";", decimal=",", engine="pyarrow"),
        ),
        ("Parquet", parquet, lambda: pd.read_parquet(parquet)),
        ("Stata", stata, lambda: pd.read_stata(stata)),
    ]
    return [
        race(
            name, "pandas", seconds(peer), seconds(lambda path=path: read(path, list(large))), None
        )
        for name, path, peer in cases
    ]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files, large = write_files(folder)
        publish("command-line", "against-r", against_r(files))
        publish("command-line", "alone", alone(files[500], folder))
        publish("command-line", "readers", readers(files[LARGE], large, folder))


if __name__ == "__main__":
    main()
