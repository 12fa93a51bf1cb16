"""Read a study from TOML."""

import runpy
import tomllib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from causal_parity import files
from causal_parity.cli import specs
from causal_parity.studies import Study
from pyimpl import designs
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.options import conform, option_types, suggest

Table = Mapping[str, Any]
Tables = tuple[Table, ...]
ROLES = ("outcome", "treatment")


def read_study(path: Path) -> Study:
    """The `Study` in a file. Paths inside it start from its folder."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} is not valid TOML in UTF-8: {error}") from None
    for needed, form in [("designs", "[[designs]]"), ("estimators", "[estimators]")]:
        if needed not in content:
            raise InputError(f"{path.name} needs a section {form}.")

    named: dict[str, Any] = {}
    tables = content.pop("designs")
    for table in conform(tables if isinstance(tables, list) else [tables], Tables, "[[designs]]"):
        _refuse_misplaced(table)
        for name, design in _designs(dict(table), path.parent):
            if named.setdefault(name, design) is not design:
                raise InputError(f"Two designs are named {name!r}. Give one another name.")
    _refuse_misplaced(content["estimators"])
    methods = conform(content.pop("estimators"), Mapping[str, str] | tuple[str, ...], "estimators")
    by_name = methods if isinstance(methods, Mapping) else {text: text for text in methods}
    estimators = {name: specs.estimator(text) for name, text in by_name.items()}
    return Study(designs=named, estimators=estimators, **content)


def _refuse_misplaced(section: Any) -> None:
    """In TOML, a line that is added at the end of a file belongs to its last section."""
    if isinstance(section, Mapping) and "function" not in section:
        for option in section.keys() & option_types(Study):
            raise InputError(f"{option} is an option of the study. Put it above every section.")


def _designs(table: dict[str, Any], folder: Path) -> Iterator[tuple[str, Any]]:
    """The designs of one `[[designs]]` table: one for each combination of its listed options."""
    name = table.pop("name", None)
    build: Callable[..., Any]
    if "function" in table:
        label, build = _function(table, folder)
    elif "file" in table:
        label, build = _planted(table, folder)
    else:
        label = conform(table.pop("design", None), str, "[[designs]]: design, function or file")
        if (build := specs.exported(designs, label, designs.Design)) is None:
            known = [kind for kind in dir(designs) if specs.exported(designs, kind, designs.Design)]
            raise InputError(f"There is no design {label!r}. {suggest(label, known)}")
    choices = [value if isinstance(value, list) else [value] for value in table.values()]
    for option, values in zip(table, choices, strict=True):
        if not values:
            raise InputError(f"The list {option} of design {label!r} is empty. Give it a value.")
    for chosen in product(*choices):
        options = dict(zip(table, chosen, strict=True))
        shown = ", ".join(f"{option}={value!r}" for option, value in options.items())
        yield f"{name or label}{f'({shown})' * bool(shown)}", build(**options)


def _function(table: dict[str, Any], folder: Path) -> tuple[str, Callable[..., Any]]:
    """`function = "designs.py:draw"`. Other options become its keyword arguments."""
    script, _, name = conform(table.pop("function"), str, "function").rpartition(":")
    if not (folder / script).is_file():
        raise InputError(f'function must be "FILE.py:NAME"; there is no file {script or name!r}.')
    try:
        defined = runpy.run_path(str(folder / script))
    except Exception as error:
        raise InputError(f"{script} failed: {type(error).__name__}: {error}") from error
    if not callable(function := defined.get(name)):
        raise InputError(f"{script} defines no function {name!r}.")
    return name, lambda **options: partial(function, **options)


def _planted(table: dict[str, Any], folder: Path) -> tuple[str, Callable[..., Any]]:
    """`file = "data.csv"` with its roles. Other options are those of `PlantedEffect`."""
    path = folder / conform(table.pop("file"), str, "file")
    outcome, treatment = (conform(table.pop(role, None), str, role) for role in ROLES)
    covariates = conform(table.pop("covariates", None), tuple[str, ...], "covariates")
    reading = conform(table.pop("read", {}), Table, "read")
    known = files.read.__kwdefaults__ or {}
    for option in reading.keys() - known:
        raise InputError(f"read has no option {option!r}. {suggest(option, known)}")
    frame = files.read(path, [outcome, treatment, *covariates], **reading)
    missing = table.pop("missing", "raise")
    data = Data(frame, outcome=outcome, treatment=treatment, covariates=covariates, missing=missing)
    return path.stem, partial(designs.PlantedEffect, data=data)
