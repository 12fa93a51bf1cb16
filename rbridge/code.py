"""Write R code. Options become literals, and data never becomes code."""

import json
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

from pyimpl.errors import InputError
from pyimpl.options import Seed


class Code(str):
    """R code of ours, which `literal` leaves as it is."""


def literal(value: Any) -> str:
    """A Python value as R. A mapping is a list, and a sequence a vector or array."""
    match value:
        case Code():
            return value
        case None:
            return "NULL"
        case bool() | np.bool_():
            return "TRUE" if value else "FALSE"
        case str():
            return json.dumps(value, ensure_ascii=False)
        case int() | float() | np.number():
            return _number(float(value))
        case Mapping():
            return f"list({arguments(value)})"
    shape = np.shape(value)
    items = np.ravel(value, order="F").tolist() if len(shape) > 1 else list(value)
    vector = f"c({', '.join(map(literal, items))})" if items else "numeric(0)"
    return f"array({vector}, dim = {literal(shape)})" if len(shape) > 1 else vector


def arguments(values: Mapping[str, Any]) -> Code:
    """`name = value, ...`, for the inside of a call. The names are ours."""
    return Code(", ".join(f"{name} = {literal(value)}" for name, value in values.items()))


def set_seed(seed: Seed) -> Code:
    """The statement that puts R's generator where `seed` says, whatever the user's profile set."""
    if isinstance(seed, int):
        return Code(f'set.seed({seed}, "Mersenne-Twister", "Inversion", "Rejection")')
    state = textwrap.fill(literal(seed), 100)
    return Code(f'assign(".Random.seed", suppressWarnings(as.integer({state})), globalenv())')


def template(name: str, **values: Any) -> Code:
    """The file `name` of this package, with each `..key..` replaced by that value's literal."""
    text = (files("rbridge") / name).read_text(encoding="utf-8")
    filled = re.sub(r"\.\.(\w+)\.\.", lambda slot: literal(values[slot[1]]), text)
    return Code(re.sub(r"\n{3,}", "\n\n", filled).strip())


def assignment(name: str, values: Any) -> str:
    """A statement that rebuilds an array in R."""
    statement = f"{name} <- {literal(np.asarray(values, dtype=np.float64).tolist())}"
    return re.sub(r"(.{1,98}(?:,|$)) ?", "\\1\n  ", statement).rstrip()


def _number(value: float) -> str:
    if math.isfinite(value):
        return repr(value).removesuffix(".0")
    return "NA_real_" if math.isnan(value) else "Inf" if value > 0 else "-Inf"


@dataclass(frozen=True)
class Argument:
    """One row of the mapping between an R argument and an option of ours, read both ways.

    `values` maps ours to R's where they are spelt differently. `to_r` and `from_r` convert
    where a table will not do.
    """

    r: str
    option: str
    values: Mapping[Any, Any] | None = None
    to_r: Callable[[Any], Any] = lambda value: value
    from_r: Callable[[Any], Any] = lambda value: value


def to_r(table: Iterable[Argument], options: Any) -> dict[str, Any]:
    """R's arguments for an estimator or learner."""
    return {
        row.r: row.values[value] if row.values else row.to_r(value)
        for row in table
        for value in [getattr(options, row.option)]
    }


def from_r(table: Iterable[Argument], r_arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Our options for those of R's arguments that the table has."""
    options = {}
    for row in table:
        if row.r not in r_arguments:
            continue
        value = r_arguments[row.r]
        if row.values is None:
            options[row.option] = row.from_r(value)
        elif ours := [ours for ours, theirs in row.values.items() if theirs == value]:
            options[row.option] = ours[0]
        else:
            raise InputError(f"R's {row.r} = {literal(value)} has no counterpart.")
    return options


def definitions(name: str, used_by: str) -> list[str]:
    """Those functions of the file `name` that the code `used_by` calls, or that they call.

    They come in the file's order, with their comments.
    """
    found = re.finditer(r"(?:^#.*\n)*^(\w+) <- function(?s:.*?)^}", template(name), re.MULTILINE)
    blocks = {block[1]: block[0] for block in found}
    unused = set(blocks)
    while called := {function for function in unused if f"{function}(" in used_by}:
        unused -= called
        used_by += "".join(blocks[function] for function in called)
    return [block for function, block in blocks.items() if function not in unused]
