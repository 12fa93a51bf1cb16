"""The Python that gives a result again. A user's text enters it only through `repr`."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from causal_parity.reports.entries import Entry
from causal_parity.reports.source import Invocation, Source, data_call, statement
from pyimpl.options import Options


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
        reader = Invocation("read", (keywords.pop("path"),), keywords)
        statements = [statement("frame = ", reader, 0)]
    statements.append(statement("data = ", data_call("frame", result.data), 0))
    statements.append(statement("estimator = ", result.estimator, 0))

    given = {name: Source(name) for name in (comparison or result).given}
    statements += [f"# `{name}` is what you supplied." for name in given]
    both = Source("estimator"), Source("data")
    if comparison:
        imports["causal_parity"].add("compare")
        seeds = {} if comparison.n_seeds is None else {"n_seeds": comparison.n_seeds}
        call = Invocation("compare", both, given | seeds)
    elif "R" in entry.paths:
        imports["rbridge"].add("fit")
        call = Invocation("fit", both, given)
    else:
        call = Invocation("estimator.fit", both[1:], given)
    statements.append(statement("result = ", call, 0))
    top = [f"from {home} import {', '.join(sorted(imports[home]))}" for home in sorted(imports)]
    return "\n".join([*top, "", *statements, "print(result)"])


def _classes(value: Any) -> Iterator[type]:
    """The classes that the `repr` of an estimator names."""
    if (isinstance(value, Options) or hasattr(value, "get_params")) and not inspect.isclass(value):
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
