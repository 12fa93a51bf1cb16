"""The fits of one comparison, on both paths."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Generic, TypeVar

import numpy as np

import rbridge
from causal_parity.stages import LEAST_MARGIN, Stage, equivalent
from pyimpl.data import Data
from pyimpl.errors import EstimationWarning
from pyimpl.estimator import Estimator
from pyimpl.result import Result
from pyimpl.runtime import Runtime
from rbridge.call import prepare

EstimatorType = TypeVar("EstimatorType", bound=Estimator[Any])
ResultType = TypeVar("ResultType", bound=Result)

LOOKS = (5, 10, 20)
ALPHA = 0.05
SEED_STRIDE = 1_000_003  # grf gives nearby seeds the same trees


@dataclass(frozen=True)
class Figure:
    """A number to compare over seeds. Gaps are in `unit`s, as averaged over R's fits."""

    value: float
    unit: float
    least_margin: float = LEAST_MARGIN


def effect_figures(result: Result) -> dict[str, Figure]:
    """The estimate and the standard error of each treatment, in standard errors."""
    figures = {}
    table = result.tidy()
    for term, estimate, error in zip(table.term, table.estimate, table.std_error, strict=True):
        suffix = f" of {term}" if len(table) > 1 else ""
        figures[f"estimate{suffix}"] = Figure(estimate, error)
        figures[f"standard error{suffix}"] = Figure(error, error)
    return figures


class Trial(Generic[EstimatorType, ResultType]):
    """`python` and `r` are the fits that a comparison reports. A check may ask for more."""

    def __init__(
        self,
        estimator: EstimatorType,
        data: Data,
        runtime: Runtime,
        n_seeds: int | None,
        timeout: float | None,
        given: Mapping[str, Any],
    ) -> None:
        self.estimator, self.data, self.given = estimator, data, given
        self.runtime, self.timeout = runtime, timeout
        self.looks = LOOKS if n_seeds is None else (n_seeds,)
        self.seconds: dict[str, float] = {}
        self._reported: dict[str, ResultType] = {}

    @property
    def python(self) -> ResultType:
        if "python" not in self._reported:
            self._report("python", self.fit_python)
        return self._reported["python"]

    @property
    def r(self) -> ResultType:
        return self._reported.get("r") or self.report_r()

    def report_r(self, **given: Any) -> ResultType:
        """Make the reported R fit one that is handed, say, Python's predictions."""
        call = prepare(self.estimator, self.data, **{**self.given, **given})
        rbridge.evaluate("NULL", packages=call.packages)  # starting R is not the fit's time
        return self._report("r", lambda: self.fit_r(**given))

    def fit_python(self, estimator: EstimatorType | None = None, **given: Any) -> ResultType:
        result: ResultType = (estimator or self.estimator).fit(
            self.data, n_jobs=self.runtime.n_jobs, progress=False, **{**self.given, **given}
        )
        return result

    def fit_r(self, estimator: EstimatorType | None = None, **given: Any) -> ResultType:
        result: ResultType = rbridge.fit(
            estimator or self.estimator,
            self.data,
            n_jobs=self.runtime.n_jobs,
            timeout=self.timeout,
            **{**self.given, **given},
        )
        return result

    def statistical(
        self,
        figures: Callable[[ResultType], Mapping[str, Figure]] = effect_figures,
        fit_both: Callable[[EstimatorType], tuple[ResultType, ResultType]] | None = None,
    ) -> list[Stage]:
        """Refit both paths over seeds, adding seeds while some figure is inconclusive."""
        fit_both = fit_both or (lambda one: (self.fit_python(one), self.fit_r(one)))
        pairs = [(figures(self.python), figures(self.r))]

        def refit(k: int) -> tuple[Mapping[str, Figure], Mapping[str, Figure]]:
            python, r = fit_both(reseeded(self.estimator, k))
            return figures(python), figures(r)

        for n_seeds in self.looks:
            more = range(len(pairs), n_seeds)
            pairs += self.runtime.collect(map(refit, more), len(more), "Comparing seeds")
            stages = [
                equivalent(
                    name,
                    [python[name].value for python, _ in pairs],
                    [r[name].value for _, r in pairs],
                    unit=float(np.mean([r[name].unit for _, r in pairs])) or 1.0,
                    least_margin=figure.least_margin,
                    alpha=ALPHA / len(self.looks),
                )
                for name, figure in pairs[0][1].items()
            ]
            verdicts = {stage.verdict for stage in stages}
            if "differs" in verdicts or "inconclusive" not in verdicts:
                break
        return stages

    def _report(self, path: str, fit: Callable[[], ResultType]) -> ResultType:
        started = perf_counter()
        self._reported[path] = fit()
        self.seconds[path] = perf_counter() - started
        return self._reported[path]


def reseeded(estimator: EstimatorType, k: int) -> EstimatorType:
    """The estimator with the `k`-th seed after its own."""
    seed = estimator.options()["seed"]
    first = seed if isinstance(seed, int) else 0
    return estimator.replace(seed=(first + k * SEED_STRIDE) % (2**31 - 1))


@contextmanager
def cautions_muted() -> Iterator[None]:
    """A report lists the cautions once; every refit would warn them again."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EstimationWarning)
        yield
