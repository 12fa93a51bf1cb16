"""Rewrite the demo's recorded results from live R: `python -m causal_parity.demo.record`."""

import json
from time import perf_counter
from typing import Any

import rbridge
from causal_parity.demo.cases import ESTIMATORS, N_SEEDS, RECORDED, studies
from causal_parity.trial import cautions_muted, reseeded
from pyimpl import Data, Estimator
from rbridge.call import prepare


def variants(estimator: Estimator[Any]) -> list[Estimator[Any]]:
    """The fits behind a verdict: one if the estimator is exact, and otherwise one per seed."""
    is_random = estimator in (ESTIMATORS["DML"], ESTIMATORS["BART"])
    return [reseeded(estimator, k) for k in range(N_SEEDS)] if is_random else [estimator]


def warm_up() -> None:
    """R's second call of estimatr collects all garbage, which would be most of OLS's time."""
    for data in studies().values():
        rbridge.fit(ESTIMATORS["OLS"], data)


def record(estimator: Estimator[Any], data: Data) -> dict[str, Any]:
    rbridge.evaluate("NULL", packages=prepare(estimator, data).packages)  # not the fit's time
    started = perf_counter()
    with cautions_muted():
        results = [rbridge.fit(one, data, n_jobs=2) for one in variants(estimator)]
    return {
        "estimator": repr(estimator),
        "source": results[0].source,
        "estimates": [result.estimate for result in results],
        "std_errors": [result.std_error for result in results],
        "seconds": round((perf_counter() - started) / len(results), 3),
    }


if __name__ == "__main__":
    warm_up()
    recorded = {
        title: {name: record(estimator, data) for name, estimator in ESTIMATORS.items()}
        for title, data in studies().items()
    }
    RECORDED.write_text(json.dumps(recorded, indent=1) + "\n")
