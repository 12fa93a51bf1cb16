"""`compare`: both paths, stage by stage, with a verdict."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import Any, Generic

import pandas as pd

from causal_parity.checks import CHECKS
from causal_parity.stages import Stage, Verdict, worst
from causal_parity.trial import ResultType, Trial, cautions_muted
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator
from pyimpl.options import Count, conform
from pyimpl.result import Text, figure
from pyimpl.runtime import Runtime
from rbridge.call import evaluate, lookup

ADVICE = {
    "explained": "R has a known defect there. Its number follows from Python's by R's rule.",
    "inconclusive": "More seeds (n_seeds, or --n-seeds) may decide.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Generic[ResultType]):
    """The two results, and how far each stage of their work agrees."""

    python: ResultType
    r: ResultType
    steps: tuple[Stage, ...]
    seconds: dict[str, float]  # of the two reported fits, under "python" and "r"
    n_seeds: int | None = None
    given: Mapping[str, Any] = field(default_factory=dict)  # such as the caller's folds

    @property
    def stages(self) -> pd.DataFrame:
        """One row per stage, in the estimator's order."""
        return pd.DataFrame(map(asdict, self.steps))

    @property
    def verdict(self) -> Verdict:
        """The worst verdict of any stage."""
        return worst(self.steps)

    @property
    def agrees(self) -> bool:
        return self.verdict == "agrees"

    @property
    def stage(self) -> str | None:
        """The first stage that has the comparison's verdict, or None if all agree."""
        return None if self.agrees else self._deciding[0].stage

    @property
    def level(self) -> str:
        """The level at which the verdict was reached. A random estimator agrees at two."""
        levels = dict.fromkeys(step.level for step in self._deciding)
        if len(levels) > 1:
            levels.pop("exact", None)  # equal rows and folds do not make the estimates exact
        return " and ".join(levels)

    @property
    def concerns(self) -> tuple[str, ...]:
        """The reasons to doubt either result."""
        return tuple(dict.fromkeys(self.python.concerns + self.r.cautions))

    def summary(self) -> Text:
        """The verdict, both estimates and every stage."""
        where = f' at the stage "{self.stage}"' if self.stage else ""
        verdict = f"Verdict: {self.verdict}{where} ({self.level}). {ADVICE.get(self.verdict, '')}"
        paths = pd.concat(
            result.tidy().assign(path=name, seconds=self.seconds[name.lower()])
            for name, result in [("Python", self.python), ("R", self.r)]
        )[["path", "term", "estimate", "std_error", "seconds"]]
        precise, rough = (lambda x: figure(x, 10)), (lambda x: figure(x, 2))
        remarks = [f"{step.stage}: {step.detail}" for step in self.steps if step.detail]
        remarks += [f"Note: {note}" for note in self.python.notes]
        remarks += [f"Caution: {caution}" for caution in self.concerns]
        sections = [
            f"{textwrap.shorten(repr(self.python.estimator), 400)}\n{verdict.strip()}",
            paths.to_string(
                index=False, float_format=precise, formatters={"seconds": "{:.3f}".format}
            ),
            self.stages.drop(columns="detail").to_string(
                index=False, float_format=precise, formatters={"error": rough, "limit": rough}
            ),
            "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in remarks),
            f"Checked against {self.r.source}.",
        ]
        return Text("\n\n".join(filter(None, sections)))

    def to_dict(self) -> dict[str, Any]:
        """The whole comparison as plain values, ready for JSON."""
        stages = self.stages.astype(object).replace(dict.fromkeys([math.inf, -math.inf, math.nan]))
        return {
            "verdict": self.verdict,
            "level": self.level,
            "stage": self.stage,
            "python": self.python.to_dict(),
            "r": self.r.to_dict(),
            "stages": stages.to_dict("records"),
            "seconds": self.seconds,
        }

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """A self-contained page about this comparison: see `causal_parity.report`."""
        from causal_parity.reports.page import report

        return report(self, path)

    @property
    def _deciding(self) -> list[Stage]:
        deciding = [step for step in self.steps if step.verdict == self.verdict]
        return deciding if self.agrees else deciding[:1]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def compare(
    estimator: Estimator[ResultType],
    data: Data,
    *,
    n_seeds: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
    **given: Any,
) -> Comparison[ResultType]:
    """Fit `estimator` in Python and in R, and compare every stage.

    A random estimator is also refitted over `n_seeds` seeds. By default that is 5, then 10, then
    20, until the verdict is clear. `timeout` limits each R call, in seconds.
    """
    check = check_of(estimator)
    n_seeds = conform(n_seeds, Count | None, "n_seeds")
    checked = estimator.check(data, **given)
    trial: Trial[Any, ResultType] = Trial(
        estimator, data, Runtime.of(n_jobs, progress), n_seeds, timeout, checked
    )
    evaluate("NULL")  # without R, fail before Python's fit
    with cautions_muted():
        steps = tuple(check(trial))
        return Comparison(trial.python, trial.r, steps, trial.seconds, n_seeds, given)


def check_of(estimator: object) -> Any:
    """The function that yields this estimator's stages."""
    check = lookup(CHECKS, estimator)
    if check is None:
        raise InputError(f"compare needs an estimator with an R twin; got {estimator!r}.")
    return check
