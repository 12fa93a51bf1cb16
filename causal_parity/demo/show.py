"""Run the demo and print it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from causal_parity.comparison import compare
from causal_parity.demo.cases import ESTIMATORS, N_SEEDS, RECORDED, studies
from causal_parity.demo.record import variants, warm_up
from causal_parity.stages import LEAST_MARGIN, equivalent, exact, worst
from causal_parity.trial import cautions_muted
from pyimpl import Data, Estimator
from rbridge import RUnavailableError

LAYOUT = "{:<10}{:>22}{:>22}{:>10}{:>9}  {}"


@dataclass(frozen=True)
class Row:
    """Each pair is Python's, then R's."""

    estimates: tuple[float, float]
    std_errors: tuple[float, float]
    seconds: tuple[float, float]
    verdict: str
    basis: str

    def show(self, name: str) -> None:
        pairs = zip(self.estimates, self.std_errors, strict=True)
        effects = (f"{estimate:,.2f} ({error:,.2f})" for estimate, error in pairs)
        times = (f"{seconds:.3f} s" for seconds in self.seconds)
        print(LAYOUT.format(name, *effects, *times, f"{self.verdict}: {self.basis}"), flush=True)


def run() -> bool:
    """Print the tables, and return whether nothing differed."""
    print("Average effects in dollars, with standard errors.")
    print("The first run also compiles the kernels, which the times leave out.")
    verdicts, missing = set(), {}
    with cautions_muted():
        with suppress(RUnavailableError):
            warm_up()
        for title, data in studies().items():
            print(f"\n{title} ({data.n_obs:,} rows)")
            print(LAYOUT.format("", "Python", "R", "Python", "R", "Verdict"), flush=True)
            for name, estimator in ESTIMATORS.items():
                estimator.fit(data, progress=False)
                try:
                    row = live(estimator, data)
                except RUnavailableError as error:
                    missing[name] = str(error)
                    row = replayed(estimator, data, json.loads(RECORDED.read_text())[title][name])
                row.show(name)
                verdicts.add(row.verdict)
    print(f"\nDML and BART are compared over {N_SEEDS} seeds, and run smaller than by default:")
    print(*(f"  {ESTIMATORS[name]!r}" for name in ("DML", "BART")), sep="\n")
    if missing:
        print(f"\nR did not run for {', '.join(missing)}: its figures and times are recorded.")
        print(*dict.fromkeys(missing.values()), sep="\n")
    return "differs" not in verdicts


def live(estimator: Estimator[Any], data: Data) -> Row:
    comparison = compare(estimator, data, n_seeds=N_SEEDS)
    python, r = comparison.python, comparison.r
    return Row(
        (python.estimate, r.estimate),
        (python.std_error, r.std_error),
        (comparison.seconds["python"], comparison.seconds["r"]),
        comparison.verdict,
        comparison.level,
    )


def replayed(estimator: Estimator[Any], data: Data, r: dict[str, Any]) -> Row:
    started = perf_counter()
    results = [one.fit(data, progress=False) for one in variants(estimator)]
    seconds = (perf_counter() - started) / len(results)
    python = {
        "estimates": [result.estimate for result in results],
        "std_errors": [result.std_error for result in results],
    }
    unit = float(np.mean(r["std_errors"]))
    stages = [
        equivalent(name, ours, r[name], unit=unit, least_margin=LEAST_MARGIN)
        if len(results) > 1
        else exact(name, ours, r[name])
        for name, ours in python.items()
    ]
    return Row(
        (results[0].estimate, r["estimates"][0]),
        (results[0].std_error, r["std_errors"][0]),
        (seconds, r["seconds"]),
        worst(stages),
        f"{stages[0].level}, recorded",
    )
