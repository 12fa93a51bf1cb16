"""The data that the parity cases share, and their one assertion."""

from functools import cache

import numpy as np
import pandas as pd

from causal_parity import compare
from pyimpl import Data, datasets

PENSION = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
LALONDE = ["age", "educ", "black", "hisp", "marr", "nodeg", "re75"]
PASSED = []  # by the running test, for the parity table


def check(estimator, data, verdict="agrees", **options):
    """Compare both paths, and show the report if the verdict is another. It may be "a or b"."""
    comparison = compare(estimator, data, **{"n_jobs": 1, "n_seeds": 10} | options)
    assert comparison.verdict in verdict.split(" or "), comparison.summary()
    if comparison.verdict in ("agrees", "explained"):
        PASSED.append(comparison)
    return comparison


def pension(treatment="e401", covariates=PENSION, **roles):
    frame = datasets.load("pension_401k")
    return Data(frame, outcome="net_tfa", treatment=treatment, covariates=covariates, **roles)


def lalonde(sample="nsw_dw", controls=None, covariates=LALONDE, **roles):
    """An NSW experiment, or its treated men against a comparison group."""
    frame = datasets.load(sample)
    if controls:
        parts = [frame[frame.treat == 1], datasets.load(controls)]
        frame = pd.concat(parts, join="inner", ignore_index=True)
    return Data(frame, outcome="re78", treatment="treat", covariates=covariates, **roles)


@cache
def _simulated_frame(n, seed):
    rng = np.random.RandomState(seed)  # its stream is frozen, which the recordings rely on
    x1, x2, noise, hidden = rng.normal(size=(4, n))
    x3, x4 = rng.randint(4, size=n), rng.randint(2, size=n)
    z = (rng.uniform(size=n) < 0.5 + 0.2 * np.tanh(x2)).astype(int)
    d = (0.6 * x1 + 0.2 * x3 + 1.2 * z + hidden > 1).astype(int)
    z2 = rng.normal(size=n)
    dose = 0.5 * x1 + z + 0.7 * z2 + hidden
    y = d * (1 + 0.5 * x1) + x1 + np.sin(2 * x2) + 0.3 * x3 + (1 + x4) * noise
    return pd.DataFrame(
        {
            **{"y": y, "d": d, "x1": x1, "x2": x2, "x3": x3, "x4": x4, "z": z, "z2": z2},
            "dose": dose,
            "success": (y > 1).astype(int),
            "rounded": x1.round(),
            "region": np.array(["north", "South", "east"])[rng.randint(3, size=n)],
            "w": rng.uniform(0.3, 3, size=n),
            "firm": rng.randint(n // 10, size=n),
            "year": rng.randint(12, size=n),
        }
    )


def simulated(n=300, seed=0, **roles):
    """Confounded, heteroskedastic data. The frame has more columns for other roles."""
    defaults = {"outcome": "y", "treatment": "d", "covariates": ["x1", "x2", "x3", "x4"]}
    return Data(_simulated_frame(n, seed), **defaults | roles)


def tied(n=300, seed=0, **roles):
    """Discrete covariates only, so that most rows have many equally near neighbours."""
    return simulated(n, seed, covariates=["rounded", "x3", "x4"], **roles)
