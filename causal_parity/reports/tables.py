"""Several results lined up in one table."""

import html
import math
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from causal_parity.reports import escape
from causal_parity.reports.entries import Entry, Fits, entries
from pyimpl.options import Fraction, conform
from pyimpl.result import Text


@dataclass(frozen=True)
class Grid:
    """A table's cells as people read them, the headings first."""

    rows: list[list[str]]
    is_number: list[bool]  # of each column


@dataclass(frozen=True, repr=False)
class Table:
    """Results side by side. Text, Markdown and LaTeX are rounded; the frame and CSV are not."""

    entries: list[Entry]
    level: float
    wide: bool
    has_notes: bool

    def to_frame(self) -> pd.DataFrame:
        """One row per result, path and treatment."""
        parts = []
        for entry in self.entries:
            for path, result in entry.paths.items():
                part = result.tidy(self.level).assign(n_obs=result.n_obs)
                labels = {"method": entry.label, "path": path, "outcome": str(result.data.outcome)}
                part = pd.concat([pd.DataFrame(labels, index=part.index), part], axis=1)
                part["n_dropped"] = result.data.n_dropped
                if entry.comparison:
                    part["verdict"] = entry.comparison.verdict
                parts.append(part.assign(estimator=repr(result.estimator)))
        return pd.concat(parts, ignore_index=True)

    def to_csv(self) -> Text:
        """The frame, with an apostrophe before any text that a spreadsheet would run."""
        cells = self.to_frame().map(escape.spreadsheet)
        return Text(cells.to_csv(index=False, lineterminator="\n"))

    def to_text(self) -> Text:
        heading, *body = self._aligned(escape.printable)
        lines = [heading, ["-" * len(cell) for cell in heading], *body]
        notes = [
            textwrap.fill(escape.printable(note), 100, subsequent_indent="  ")
            for note in self.notes()
        ]
        return _paragraphs("\n".join("  ".join(line).rstrip() for line in lines), "\n".join(notes))

    def to_markdown(self) -> Text:
        heading, *body = self._aligned(escape.markdown)
        rule = [
            "-" * (len(cell) - 1) + (":" if right else "-")
            for cell, right in zip(heading, self.grid().is_number, strict=True)
        ]
        lines = "\n".join(f"| {' | '.join(line)} |" for line in [heading, rule, *body])
        return _paragraphs(lines, *map(escape.markdown, self.notes()))

    def to_latex(self) -> Text:
        """A `tabular` that needs the booktabs package, with the notes below it."""
        rows = self._aligned(escape.latex, _latex_number)
        heading, *body = (f"{' & '.join(row)} \\\\" for row in rows)
        columns = "".join("r" if right else "l" for right in self.grid().is_number)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", heading, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}"]
        notes = (rf"{{\footnotesize {escape.latex(note)}\par}}" for note in self.notes())
        return _paragraphs("\n".join(lines), *notes)

    def grid(self) -> Grid:
        frame = self.to_frame()
        labels = {
            "Method": frame["method"],
            "Path": frame["path"],
            "Outcome": frame["outcome"],
            "Treatment": frame["term"].map(str),
            "Estimand": frame["estimand"],
        }
        if set(frame["path"]) == {"Python"}:
            del labels["Path"]
        columns = {name: list(cells) for name, cells in labels.items()}
        columns |= _figures(frame, self.level)
        if "verdict" in frame:
            columns["Verdict"] = list(frame["verdict"].fillna(""))
        if self.wide:
            rows = [[name, *cells] for name, cells in columns.items()]
            return Grid(rows, [False] + [True] * len(frame))
        rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
        return Grid(rows, [name not in {*labels, "Verdict"} for name in columns])

    def notes(self) -> list[str]:
        """What a reader of the figures alone would miss. Each remark stands once."""
        labels: dict[tuple[str, str], list[str]] = {}
        for entry in self.entries if self.has_notes else ():
            n_dropped = entry.result.data.n_dropped
            dropped = (f"{n_dropped:,} incomplete row(s) were dropped.",) * bool(n_dropped)
            for kind, texts in [
                ("Note", dropped + entry.result.notes),
                ("Caution", entry.concerns),
            ]:
                for text in texts:
                    labels.setdefault((kind, text), []).append(entry.label)
        return [f"{kind} on {'; '.join(on)}: {text}" for (kind, text), on in labels.items()]

    def _aligned(
        self, as_text: Callable[[str], str], as_figure: Callable[[str], str] = str
    ) -> list[list[str]]:
        grid = self.grid()
        rows = [
            [as_figure(x) if isinstance(x, Figure) else as_text(x) for x in row]
            for row in grid.rows
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [
            [
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(row, widths, grid.is_number, strict=True)
            ]
            for row in rows
        ]

    def __repr__(self) -> str:
        return str(self.to_text())

    def _repr_html_(self) -> str:
        heading, *body = self.grid().rows
        rows = [
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in [("th", heading), *(("td", row) for row in body)]
        ]
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes())
        # The classes keep a notebook from typesetting what lies between two dollar signs.
        untypeset = "tex2jax_ignore mathjax_ignore"
        return f'<div class="{untypeset}"><table>{"".join(rows)}</table>{notes}</div>'


class Figure(str):
    """A cell that holds only numbers of ours."""


def table(results: Fits, *, level: float = 0.95, wide: bool = False, notes: bool = True) -> Table:
    """Line up results or comparisons: a list, or a dict by label. `wide` gives each a column."""
    switches = conform(wide, bool, "wide"), conform(notes, bool, "notes")
    return Table(entries(results), conform(level, Fraction, "level"), *switches)


def _figures(frame: pd.DataFrame, level: float) -> dict[str, list[str]]:
    """Each outcome's figures, to the third digit of its smallest standard error."""
    size = frame["estimate"].abs()
    # After a perfect fit, a standard error is only rounding error.
    scale = frame["std_error"].where(frame["std_error"] > 1e-9 * size, size / 100)
    finest = scale.where(scale > 0).groupby(frame["outcome"]).transform("min").fillna(1)

    def rounded(name: str) -> list[str]:
        return list(map(_rounded, frame[name], finest))

    bounds = zip(rounded("conf_low"), rounded("conf_high"), strict=True)
    figures = {
        "Estimate": rounded("estimate"),
        "Std. error": rounded("std_error"),
        f"{100 * level:g}% interval": [low and f"[{low}, {high}]" for low, high in bounds],
        "p-value": ["<0.001" if p < 0.001 else _rounded(p, 0.1) for p in frame["p_value"]],
        "Rows": list(map(str, frame["n_obs"])),
    }
    return {name: list(map(Figure, cells)) for name, cells in figures.items()}


def _rounded(value: float, scale: float) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    decimals = 2 - math.floor(math.log10(scale))
    if decimals > 7 or abs(value) >= 1e12:
        digits = decimals + 1 + math.floor(math.log10(abs(value) or scale))
        return f"{value:.{min(max(digits, 1), 10)}g}"
    return f"{value:z.{max(decimals, 0)}f}"


def _latex_number(cell: str) -> str:
    """In mathematics, for its true minus sign."""
    return cell and "$" + re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", cell) + "$"


def _paragraphs(*parts: str) -> Text:
    return Text("\n\n".join(filter(None, parts)))
