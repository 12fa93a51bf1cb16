"""Which columns the caller wants, and where a file has them."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pyimpl.errors import InputError
from pyimpl.options import suggest

HEADER_ROWS = 100  # how far down a header may be


@dataclass(frozen=True)
class Request:
    """The arguments of `read` that find a table and its columns."""

    columns: tuple[str, ...]
    optional: tuple[str, ...]
    all_but: tuple[str, ...] | None
    separator: str | None
    encoding: str

    def n_found(self, names: Iterable[object]) -> int:
        """How many of the wanted columns are among `names`."""
        return len(self._spellings.intersection(map(spelling, names)))

    def is_met_by(self, names: Iterable[object]) -> bool:
        return self.n_found(names) == len(self._spellings)

    def likeness(self, row: Sequence[object]) -> tuple[int, int]:
        """How much a row looks like the header. Its words break ties, for a helpful error."""
        words = sum(isinstance(cell, str) and cell.strip()[:1].isalpha() for cell in row)
        return self.n_found(row), words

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

        picked: dict[str, int] = {}
        owners: dict[int, str] = {}
        for name in self.columns:
            picked[name] = find(name)
            if (other := owners.setdefault(picked[name], name)) != name:
                raise InputError(f"{other!r} and {name!r} are the same column. Spell it one way.")
        for name in self.optional:
            if spelling(name) in positions and owners.setdefault(find(name), name) == name:
                picked[name] = find(name)
        if self.all_but is not None:
            taken = {*owners, *map(find, self.all_but)}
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
