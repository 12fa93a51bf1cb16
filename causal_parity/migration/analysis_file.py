"""Write `analysis.py`, and the tables and inputs that it reads."""

import builtins
import json
import keyword
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from causal_parity.migration.translation import Step, unused
from causal_parity.reports.source import Invocation, Source, changed, comment, data_call, statement
from pyimpl.data import Data
from pyimpl.folds import Folds
from pyimpl.learners.base import Learner

NAME = "analysis.py"
MAX_INLINE_NUMBERS = 9
OWN_NAMES = {"HERE", "ANALYSES", "Path", "json", "np", "pd", "stored", "estimator", "results"}
STORED = '''\
def stored(name):
    """An input too long to write here, such as R's random state or its folds."""
    return json.loads((HERE / "inputs" / f"{name}.json").read_text())'''
MAIN = """\
if __name__ == "__main__":
    results = {analysis.__name__: analysis().tidy() for analysis in ANALYSES}
    print(pd.concat(results).droplevel(1).to_string())"""


def function_name(variable: str, fallback: str, taken: Iterable[str]) -> str:
    """The script's own name for a result, as far as Python allows it."""
    name = re.sub(r"\W+", "_", variable, flags=re.ASCII).strip("_")[:40].lower()
    if not name.isidentifier() or keyword.iskeyword(name) or re.match(r"(table|data)_\d", name):
        name = fallback
    return unused(name, {*taken, *OWN_NAMES, *dir(builtins)})


def files(script: str, steps: Iterable[Step], failure: str | None) -> dict[str, bytes]:
    """The contents of each file, by its path in the output folder."""
    writer = _Writer()
    blocks = [writer.block(step) for step in steps]
    tables = [f"table_{k + 1}" for k in range(len(writer.tables))]
    reading = [f'{name} = pd.read_parquet(HERE / "data" / "{name}.parquet")' for name in tables]
    remarks = comment(f"From {script}. Each table holds the data as R had prepared them.")
    if failure:
        remarks += comment(f"The script did not finish, so any later calls are missing. {failure}")
    sections = [
        '"""An R analysis in Python. It needs no R; report.md compares its results with R\'s."""',
        *writer.import_blocks(),
        "HERE = Path(__file__).parent",
        "\n".join([*remarks, *reading]),
        "\n".join(statement(f"data_{k + 1} = ", data, 0) for k, data in enumerate(writer.data)),
    ]
    listing = statement("ANALYSES = ", [Source(name) for name in writer.functions], 0)
    parts = ["\n\n".join(filter(None, sections)), *[STORED] * bool(writer.inputs), *blocks]
    code = "\n\n\n".join([*parts, f"{listing}\n\n{MAIN}\n" if writer.functions else f"{listing}\n"])
    contents = {NAME: code.encode()}
    for name, table in zip(tables, writer.tables, strict=True):
        contents[f"data/{name}.parquet"] = pd.DataFrame(table).to_parquet(index=False)
    for name, value in writer.inputs.items():
        contents[f"inputs/{name}.json"] = json.dumps(value, separators=(",", ":")).encode()
    return contents


class _Writer:
    """Writes one function per call, and gathers what they share."""

    def __init__(self) -> None:
        self.tables: list[dict[Any, pd.Series[Any]]] = []
        self.data: list[Invocation] = []
        self.inputs: dict[str, Any] = {}
        self.imports: dict[str, set[str]] = {}
        self.functions: list[str] = []

    def block(self, step: Step) -> str:
        translation = step.translation
        if translation is None:
            return "\n".join(
                [*comment(f"Not translated: {step.call}"), *comment(str(step.refusal))]
            )
        self.functions.append(step.name)
        estimator = translation.estimator
        self._import("pyimpl", "Data", type(estimator).__name__)
        values = estimator.options()
        spelled = [name for name in translation.spelled if values[name] not in (None, ())]
        options = {
            name: self._value(f"{step.name}_{name}", values[name])
            for name in dict.fromkeys([*spelled, *changed(estimator)])
        }
        given = {
            name: self._folds(f"{step.name}_{name}", x) for name, x in translation.given.items()
        }
        fit = Invocation("estimator.fit", (self._data(translation.data),), given)
        return "\n".join(
            [
                f"def {step.name}():",
                *(line for text in (step.call, *translation.notes) for line in comment(text, 4)),
                statement("estimator = ", Invocation(type(estimator).__name__, (), options)),
                statement("return ", fit),
            ]
        )

    def import_blocks(self) -> list[str]:
        """The standard library's, the other libraries' and ours, in the order that isort wants."""
        standard = [*["import json"] * bool(self.inputs), "from pathlib import Path"]
        numpy = ["import numpy as np"] * ("pyimpl.folds" in self.imports)
        ours = []
        for module, names in sorted(self.imports.items()):
            capitals_first = sorted(names, key=lambda name: (not name.isupper(), name))
            ours.append(f"from {module} import {', '.join(capitals_first)}")
        return ["\n".join(lines) for lines in (standard, [*numpy, "import pandas as pd"], ours)]

    def _import(self, module: str, *names: str) -> None:
        self.imports.setdefault(module, set()).update(names)

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, Learner):
            self._import("pyimpl.learners", type(value).__name__)
        is_numbers = isinstance(value, tuple) and value and not isinstance(value[0], str)
        is_long = is_numbers and np.hstack(value).size > MAX_INLINE_NUMBERS
        return self._store(name, value) if is_long else value

    def _store(self, name: str, value: Any) -> Source:
        name = next((other for other, kept in self.inputs.items() if kept == value), name)
        self.inputs[name] = value
        return Source(f'stored("{name}")')

    def _folds(self, name: str, splits: list[Folds]) -> Source:
        """A label per row and repeat. Two-way clusters have two, which only `Folds` can hold."""
        if splits[0].labels.shape[1] == 1:
            return self._store(name, np.hstack([split.labels for split in splits]).tolist())
        self._import("pyimpl.folds", "Folds")
        labels = self._store(name, [split.labels.tolist() for split in splits])
        return Source(
            f"[Folds(np.array(x), {splits[0].n_folds}, by_cluster=True) for x in {labels}]"
        )

    def _data(self, data: Data) -> Source:
        call = data_call(f"table_{self._table(data) + 1}", data)
        if call not in self.data:
            self.data.append(call)
        return Source(f"data_{self.data.index(call) + 1}")

    def _table(self, data: Data) -> int:
        """Calls share a table if they have a column in common, and agree on every shared name."""
        columns = dict(data.frame.items())
        for k, table in enumerate(self.tables):
            if table.keys() & columns.keys() and _agree(table, columns):
                table |= {name: x for name, x in columns.items() if name not in table}
                return k
        self.tables.append(columns)
        return len(self.tables) - 1


def _agree(one: Mapping[Any, "pd.Series[Any]"], other: Mapping[Any, "pd.Series[Any]"]) -> bool:
    def levels(column: "pd.Series[Any]") -> list[Any]:  # pandas disregards their order
        return list(column.cat.categories) if column.dtype == "category" else []

    shared = ((one[name], column) for name, column in other.items() if name in one)
    return all(ours.equals(theirs) and levels(ours) == levels(theirs) for ours, theirs in shared)
