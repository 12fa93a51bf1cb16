"""What the caller wants of a file, and where the file has it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from causal_parity.files.numbers import Mark
from pyimpl.errors import InputError
from pyimpl.options import suggest

HEADER_ROWS = 100  # how far down a header may be


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `read`."""

    columns: tuple[str, ...]
    optional: tuple[str, ...]
    all_but: tuple[str, ...] | None
    table: str | None
    separator: str | None
    decimal: Mark | None
    encoding: str
    na: tuple[str, ...]
    categorical: tuple[str, ...]
    numeric: tuple[str, ...]

    @property
    def marks(self) -> tuple[Mark, ...]:
        """The decimal marks that a number may have."""
        return (self.decimal,) if self.decimal else (".", ",")

    def n_found(self, names: Iterable[object]) -> int:
        """How many of the wanted columns are among `names`."""
        return len(self._spellings.intersection(map(spelling, names)))

    def likeness(self, row: Sequence[object]) -> tuple[int, int]:
        """How much a row looks like the header. Its words break ties, for a helpful error."""
        words = sum(isinstance(cell, str) and cell.strip()[:1].isalpha() for cell in row)
        return self.n_found(row), words

    def choose(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """The table that was named, or else the one that has the columns."""
        if not tables:
            raise InputError("The file holds no table or data frame.")
        if self.table is not None:
            alike = [name for name in tables if spelling(name) == spelling(self.table)]
            if self.table not in tables and len(alike) != 1:
                advice = "The file has only one." if "" in tables else suggest(self.table, tables)
                raise InputError(f"There is no sheet or data frame {self.table!r}. {advice}")
            return tables[self.table if self.table in tables else alike[0]]
        fitting = [name for name, x in tables.items() if self.n_found(x) == len(self._spellings)]
        if len(fitting) > 1:
            raise InputError(
                f"Several tables have these columns: {', '.join(map(repr, fitting))}. "
                "Choose one with `table`."
            )
        return max(tables.values(), key=lambda frame: self.likeness(list(frame.columns)))

    def take(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The columns to read, under the caller's spelling of their names."""
        picked = self.pick(frame.columns)
        return frame.iloc[:, list(picked.values())].set_axis(list(picked), axis=1)

    def pick(self, header: Iterable[object]) -> dict[str, int]:
        """The position of each column to read, under the caller's spelling of its name."""
        names = [str(name).strip() for name in header]
        positions = defaultdict(list)
        for position, name in enumerate(names):
            positions[spelling(name)].append(position)

        def find(name: str) -> int:
            alike = positions.get(spelling(name), [])
            found = [k for k in alike if names[k] == name] or alike
            if not found:
                raise InputError(
                    f"There is no column {name!r}. {suggest(name, filter(None, names))}"
                )
            if len(found) > 1:
                raise InputError(
                    f"Columns {found[0] + 1} and {found[1] + 1} are both named {name!r}. "
                    "Rename one."
                )
            return found[0]

        owners: dict[int, str] = {}

        def claim(name: str) -> int:
            if (other := owners.setdefault(position := find(name), name)) != name:
                raise InputError(f"{other!r} and {name!r} are the same column. Spell it one way.")
            return position

        picked = {name: claim(name) for name in self.columns}
        for name in self.optional:
            if spelling(name) in positions and find(name) not in owners:
                picked[name] = claim(name)
        if self.all_but is not None:
            taken = {*map(claim, self.all_but), *owners}
            rest = [name for k, name in enumerate(names) if k not in taken and _is_named(name)]
            picked |= {name: find(name) for name in rest}
        return dict(sorted(picked.items(), key=lambda item: item[1]))

    @cached_property
    def _spellings(self) -> set[str]:
        return set(map(spelling, self.columns))


def spelling(text: object) -> str:
    """Text without the differences that people overlook, such as case and invisible characters."""
    words = " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())
    return words if words.isprintable() else "".join(filter(str.isprintable, words))


def _is_named(name: str) -> bool:
    """R and pandas leave their row names unnamed, or name them like this."""
    return bool(name) and not name.startswith(("__index_level_", "Unnamed: "))
