"""Lay out Python source. A user's text enters it only as a string literal or in a comment."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_parity.reports.escape import printable
from pyimpl.data import Data
from pyimpl.options import Options

WIDTH = 100


class Source(str):
    """Python of ours, which `statement` leaves as it is."""


@dataclass(frozen=True)
class Invocation:
    """A call of a function or class of ours."""

    function: str
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]


def statement(start: str, value: Any, indent: int = 4) -> str:
    """`start`, and then `value` as an expression on as few lines as fit."""
    return " " * indent + _layout(start, value, indent)


def comment(text: str, indent: int = 0) -> list[str]:
    start = " " * indent + "# "
    return textwrap.wrap(
        printable(text), WIDTH, initial_indent=start, subsequent_indent=start, max_lines=6
    )


def changed(options: Options) -> dict[str, Any]:
    """The options that are not at their defaults."""
    defaults = type(options)
    return {name: x for name, x in options.options().items() if x != getattr(defaults, name, ...)}


def data_call(table: str, data: Data) -> Invocation:
    """The call that builds `data` from the variable `table`, without the roles that it lacks."""
    roles = {
        role: value[0] if isinstance(value, list) and len(value) == 1 else value
        for role, value in data.roles().items()
        if value not in (None, []) and (role, value) != ("missing", "raise")
    }
    return Invocation("Data", (Source(table),), roles)


def _layout(start: str, value: Any, indent: int) -> str:
    if isinstance(value, Options):
        value = Invocation(type(value).__name__, (), changed(value))
    match value:
        case Invocation():
            opening, closing = f"{value.function}(", ")"
            items = [("", x) for x in value.arguments]
            items += [(f"{name}=", x) for name, x in value.keywords.items()]
        case Mapping():
            opening, closing, items = "{", "}", [(f"{_atom(k)}: ", x) for k, x in value.items()]
        case list() | tuple():
            opening, closing, items = "[", "]", [("", x) for x in value]
        case _:
            return start + _atom(value)

    parts = [_layout(label, item, indent + 4) for label, item in items]
    line = f"{start}{opening}{', '.join(parts)}{closing}"
    if indent + len(line) < WIDTH and "\n" not in line:
        return line
    lines: list[str] = []
    for part in parts:  # as many to a line as fit
        joined = f"{lines[-1]} {part}," if lines else "\n"
        if "\n" not in joined and indent + 4 + len(joined) <= WIDTH:
            lines[-1] = joined
        else:
            lines.append(f"{part},")
    margin = "\n" + " " * indent
    return start + opening + "".join(f"{margin}    {text}" for text in lines) + margin + closing


def _atom(value: Any) -> str:
    if isinstance(value, Source):
        return value
    value = value.item() if isinstance(value, np.generic) else value
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and not {"'", '"'} & set(value) else text
