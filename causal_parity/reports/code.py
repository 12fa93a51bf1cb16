"""The Python that gives a result again. A user's text enters it only through `repr`."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from causal_parity.reports.entries import Entry
from pyimpl.learners.scikit import ScikitEstimator
from pyimpl.options import Options

LINE = 88


def python_code(entry: Entry, reading: Mapping[str, Any] | None) -> str:
    """A script for `entry`. `reading` holds the arguments of `read`, if a file was read."""
    result, comparison = entry.result, entry.comparison
    imports = defaultdict(set, {"pyimpl": {"Data"}})
    for kind in _classes(result.estimator):
        imports[_home(kind)].add(kind.__name__)
    statements = ["# `frame` is your table."]
    if reading:
        imports["causal_parity"].add("read")
        keywords = dict(reading)
        statements = [_call("frame = read", [repr(keywords.pop("path"))], keywords)]

    roles = {role: _simplest(role, value) for role, value in result.data.roles().items()}
    chosen = {role: x for role, x in roles.items() if x not in (None, []) or role == "covariates"}
    if chosen["missing"] == "raise":
        del chosen["missing"]
    statements += [_call("data = Data", ["frame"], chosen), f"estimator = {result.estimator!r}"]

    if comparison:
        imports["causal_parity"].add("compare")
        given = [f"{name}={name}" for name in comparison.given]
        statements += [f"# `{name}` is what you supplied." for name in comparison.given]
        seeds = {} if comparison.n_seeds is None else {"n_seeds": comparison.n_seeds}
        statements.append(_call("result = compare", ["estimator", "data", *given], seeds))
    elif "R" in entry.paths:
        imports["rbridge"].add("fit")
        statements.append("result = fit(estimator, data)")
    else:
        statements.append("result = estimator.fit(data)")
    top = [f"from {home} import {', '.join(sorted(imports[home]))}" for home in sorted(imports)]
    return "\n".join([*top, "", *statements, "print(result)"])


def _simplest(role: str, value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    return value[0] if len(value) == 1 and role != "covariates" else list(value)


def _call(start: str, arguments: list[str], keywords: Mapping[str, Any]) -> str:
    parts = [*arguments, *(f"{name}={value!r}" for name, value in keywords.items())]
    line = f"{start}({', '.join(parts)})"
    return (
        line
        if len(line) <= LINE
        else "\n    ".join([f"{start}(", *(f"{x}," for x in parts)]) + "\n)"
    )


def _classes(value: Any) -> Iterator[type]:
    """The classes that the `repr` of an estimator names."""
    if isinstance(value, Options | ScikitEstimator) and not inspect.isclass(value):
        options = value.options() if isinstance(value, Options) else value.get_params(deep=False)
        yield type(value)
        inner = (kind for option in options.values() for kind in _classes(option))
        yield from (kind for kind in inner if f"{kind.__name__}(" in repr(value))
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _classes(item)


def _home(kind: type) -> str:
    """The outermost package that exports `kind`."""
    parts = kind.__module__.split(".")
    packages = (".".join(parts[:k]) for k in range(1, len(parts)))
    exporters = (x for x in packages if getattr(sys.modules[x], kind.__name__, None) is kind)
    return next(exporters, kind.__module__)
