"""A study's finished draws, in one SQLite file."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from pyimpl.errors import InputError

APPLICATION_ID = int.from_bytes(b"CaPa")
FORMAT = 1
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS fits (
    key TEXT, draw INTEGER, error TEXT, cautioned INTEGER, truth REAL, seconds REAL,
    estimate REAL, std_error REAL, conf_low REAL, conf_high REAL, PRIMARY KEY (key, draw)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS cells (
    key TEXT, design TEXT, estimator TEXT, path TEXT, specification TEXT,
    n_draws INTEGER, study INTEGER
);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Cell(NamedTuple):
    """One estimator on one design and path. Only the same specification has the same `key`."""

    key: str
    design: str
    estimator: str
    path: str
    specification: str


class Fit(NamedTuple):
    """One cell's result on one draw, or the `error` that it ended in."""

    key: str
    draw: int
    error: str | None
    cautioned: bool = False
    truth: float | None = None
    seconds: float | None = None
    estimate: float | None = None
    std_error: float | None = None
    conf_low: float | None = None
    conf_high: float | None = None


class Store:
    """Both tables only grow: `fits` by one transaction a draw, and `cells` by one a study."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @classmethod
    @contextmanager
    def open(cls, path: str | PathLike[str] | None) -> Iterator[Self]:
        """The store at `path`, made if there is none; for None, one in memory."""
        place = ":memory:" if path is None else Path(path).expanduser()
        try:
            with closing(sqlite3.connect(place, 60)) as file:
                owner, version, n_tables = file.execute(
                    "SELECT *, (SELECT count(*) FROM sqlite_master) "
                    "FROM pragma_application_id, pragma_user_version"
                ).fetchone()
                if not n_tables:
                    file.executescript(SCHEMA)
                elif owner != APPLICATION_ID:
                    raise InputError(f"{path} is another program's database. Choose another file.")
                elif version > FORMAT:
                    raise InputError(f"{path} is in format {version}. Upgrade causal-parity.")
                yield cls(file)
        except sqlite3.Error as error:
            raise InputError(f"{path} cannot serve as a study's store: {error}.") from None

    def describe(self, cells: list[Cell], n_draws: int) -> None:
        """Add a study, unless it is the latest one resumed."""
        if (known := self.studies())[-1:] != [(cells, n_draws)]:
            with self._connection as change:
                rows = [(*cell, n_draws, len(known)) for cell in cells]
                change.executemany("INSERT INTO cells VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def studies(self) -> list[tuple[list[Cell], int]]:
        """The cells and the number of draws of each study, from the first to the latest."""
        rows = self._connection.execute("SELECT * FROM cells ORDER BY rowid")
        return [
            ([Cell(*row[:-2]) for row in members], n_draws)
            for (n_draws, _), members in groupby(rows, lambda row: row[-2:])
        ]

    def draws(self, key: str) -> set[int]:
        found = self._connection.execute("SELECT draw FROM fits WHERE key = ?", [key])
        return {draw for (draw,) in found}

    def add(self, fits: Iterable[Fit]) -> None:
        with self._connection as change:
            slots = ", ".join("?" * len(Fit._fields))
            change.executemany(f"INSERT OR IGNORE INTO fits VALUES ({slots})", fits)

    def read(self, cells: Sequence[Cell], n_draws: int) -> pd.DataFrame:
        """One row per stored fit of these cells, in their order."""
        query = "SELECT * FROM fits WHERE key = ? AND draw < ? ORDER BY draw"
        rows = [
            (cell.design, cell.estimator, cell.path, *fit[1:])
            for cell in cells
            for fit in self._connection.execute(query, [cell.key, n_draws])
        ]
        table = pd.DataFrame(rows, columns=[*Cell._fields[1:4], *Fit._fields[1:]])
        return table.astype({"cautioned": bool, **dict.fromkeys(Fit._fields[4:], float)})
