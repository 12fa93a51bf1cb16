"""Fit an estimator in R, or write the R code that does."""

import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator
from pyimpl.options import Positive, conform
from pyimpl.result import Result
from pyimpl.runtime import Runtime
from rbridge import worker
from rbridge.code import assignment
from rbridge.errors import RWarning
from rbridge.wrappers import WRAPPERS

Value = TypeVar("Value")
ResultType = TypeVar("ResultType", bound=Result)

MAX_SCRIPT_NUMBERS = 20_000_000


@dataclass(frozen=True)
class RCall(Generic[Value]):
    """R code, the arrays that it reads by name, and how to read its last value back.

    The code may also read `n_threads`.
    """

    packages: Sequence[str]
    code: str
    arrays: Mapping[str, Any]
    read: Callable[[Any], Value]


def fit(
    estimator: Estimator[ResultType],
    data: Data,
    *,
    n_jobs: int | None = None,
    timeout: float | None = None,
    **given: Any,
) -> ResultType:
    """`estimator.fit(data)`, by its R twin. After `timeout` seconds the call is stopped."""
    call = prepare(estimator, data, n_jobs=n_jobs, **given)
    reply = _run(call.code, call.arrays, call.packages, n_jobs, timeout)
    source = worker.describe(reply.versions)
    result = replace(call.read(reply.value), source=source, r_output=reply.value)
    return result.finished(given)


def script(
    estimator: Estimator[Any],
    data: Data,
    *,
    n_jobs: int | None = None,
    with_data: bool = True,
    **given: Any,
) -> str:
    """The code that `fit` runs, as a script that R can run alone. The data follow the code."""
    call = prepare(estimator, data, n_jobs=n_jobs, **given)
    about = [repr(estimator), f"y: {data.outcome!r}", f"d: {list(data.treatment_names)!r}"]
    about.append(f"X: {list(data.names)!r}")
    # A repr has no line break of the user's, so names stay inside these comments.
    comment = [f"# {line}" for text in about for line in textwrap.wrap(text, 98)]
    names = ", ".join(call.arrays)
    function = [f"analysis <- function({names}) {{", textwrap.indent(call.code, "  "), "}"]
    if not with_data:
        return "\n".join([*comment, *function, ""])
    if data.X.size > MAX_SCRIPT_NUMBERS:
        raise InputError(
            f"A script holds at most {MAX_SCRIPT_NUMBERS:,} numbers, and the covariates have "
            f"{data.X.size:,}. Pass with_data=False."
        )
    inputs = [assignment(name, values) for name, values in call.arrays.items()]
    closing = [f"result <- analysis({names})", "str(result, digits.d = 15, vec.len = 2)"]
    return "\n".join([*comment, *function, "", *inputs, "", *closing, ""])


def prepare(
    estimator: Estimator[ResultType], data: Data, *, n_jobs: int | None = None, **given: Any
) -> RCall[ResultType]:
    """Check the input as the native path does, and translate the specification."""
    n_threads = Runtime.of(n_jobs).n_jobs
    if not isinstance(estimator, Estimator):
        raise InputError(f"Pass an estimator, such as OLS(); got {estimator!r}.")
    wrapper = lookup(WRAPPERS, estimator)
    if wrapper is None:
        raise InputError(f"{type(estimator).__name__} has no R twin.")
    given = estimator.check(data, **given)
    call: RCall[ResultType] = wrapper(estimator, data, **given)
    threads = {"n_threads": n_threads} if "n_threads" in call.code else {}
    return replace(call, arrays={**call.arrays, **threads})


def evaluate(
    code: str,
    arrays: Mapping[str, Any] | None = None,
    packages: Sequence[str] = (),
    *,
    n_jobs: int | None = None,
    timeout: float | None = None,
) -> worker.Reply:
    """Run R code of your own in the worker, with `arrays` bound by name and `packages` loaded."""
    packages = conform(packages, tuple[str, ...], "packages")
    return _run(conform(code, str, "code"), arrays or {}, packages, n_jobs, timeout)


def _run(
    code: str,
    arrays: Mapping[str, Any],
    packages: Sequence[str],
    n_jobs: int | None,
    timeout: float | None,
) -> worker.Reply:
    timeout = conform(timeout, Positive | None, "timeout")
    reply = worker.run(code, arrays, packages, timeout, Runtime.of(n_jobs).n_jobs)
    for text in reply.warnings:
        warnings.warn(text, RWarning, stacklevel=3)
    return reply


def lookup(table: Mapping[str, str], value: object) -> Any:
    """The function that `table` names for the class of `value`, imported now; or None."""
    names = [table[kind.__name__] for kind in type(value).__mro__ if kind.__name__ in table]
    return resolve_name(names[0]) if names else None
