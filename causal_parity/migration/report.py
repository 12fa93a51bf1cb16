"""What `migrate` returns, and its report."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from causal_parity.reports.escape import markdown, printable
from causal_parity.stages import GIVEN, Stage, worst
from pyimpl.result import Result, Text, figure

NAME = "report.md"
NOT_TRANSLATED = "not translated"
LEGEND = """\
- **Exact:** the relative error is at most 1e-8.
- **Exact given the nuisances:** the same, when Python is handed R's predictions or draws.
- **Statistical:** the learner or sampler is random. The gap, in R's standard errors, is within
  four times the spread of the difference between two runs, or within 0.1.
- **Explained:** R has a known defect, and its number follows from Python's by R's rule.

Data preparation was captured, not translated: the tables hold what R passed to each call."""


@dataclass(frozen=True, repr=False, eq=False)
class Call:
    """One call of the script: its result and stages, or the `reason` that it has none."""

    name: str  # of its function in analysis.py
    code: str  # as the script wrote it
    result: Result | None = None
    steps: tuple[Stage, ...] = ()
    notes: tuple[str, ...] = ()
    reason: str | None = None

    @property
    def verdict(self) -> str:
        return worst(self.steps) if self.steps else NOT_TRANSLATED

    @property
    def level(self) -> str:
        levels = dict.fromkeys(step.level for step in self._figures("estimate"))
        return " and ".join(levels)

    @property
    def stages(self) -> pd.DataFrame:
        """One row per stage, as `compare` gives."""
        return pd.DataFrame(map(asdict, self.steps))

    def row(self) -> dict[str, Any]:
        """The verdict, and the first treatment's figures on both paths."""
        row: dict[str, Any] = {"call": self.name, "verdict": self.verdict, "level": self.level}
        for name, stage in [("estimate", "estimate"), ("std_error", "standard error")]:
            found = self._figures(stage)
            own = [step.python for step in found if step.level != GIVEN]
            row[name] = own[0] if own else math.nan
            row[f"r_{name}"] = found[0].r if found else math.nan
        return row

    def why(self) -> str:
        """The reason for the verdict, from the first stage that has it."""
        deciding = (step for step in self.steps if step.verdict == self.verdict)
        return self.reason or next(
            step.detail or f'See the stage "{step.stage}".' for step in deciding
        )

    def remarks(self) -> list[str]:
        if self.reason:
            return [f"Not translated. {self.reason}"]
        cautions = self.result.concerns if self.result else ()
        details = (
            f"{step.stage.capitalize()}: {step.detail}" for step in self.steps if step.detail
        )
        return [*details, *self.notes, *(f"Caution: {caution}" for caution in cautions)]

    def _figures(self, stage: str) -> list[Stage]:
        return [step for step in self.steps if step.stage in (stage, f"{stage} 1")]

    def __repr__(self) -> str:
        return f"Call({self.name!r}, verdict={self.verdict!r})"


@dataclass(frozen=True, repr=False, eq=False)
class Migration:
    """The script's calls in order. `failure` says why it did not finish, if it did not."""

    script: Path
    out: Path
    calls: tuple[Call, ...]
    failure: str | None
    versions: dict[str, str]
    backups: tuple[str, ...] = ()  # earlier files that had been edited, under their new names

    @property
    def ok(self) -> bool:
        """Whether the script finished, and every call agrees or is explained."""
        verdicts = {call.verdict for call in self.calls}
        return self.failure is None and verdicts <= {"agrees", "explained"}

    def tidy(self) -> pd.DataFrame:
        """One row per call."""
        return pd.DataFrame(call.row() for call in self.calls)

    def summary(self) -> Text:
        """Each call's verdict, and the reason for any that does not simply agree."""
        table = self.tidy().to_string(index=False, float_format=figure, na_rep="")
        remarks = [f"{one.name}: {one.why()}" for one in self.calls if one.verdict != "agrees"]
        remarks += self._ending()
        remarks += [f"An edited file was kept as {name}." for name in self.backups]
        remarks.append(f"Wrote analysis.py, test_analysis.py and {NAME} in {self.out}.")
        lines = (textwrap.fill(printable(line), 100, subsequent_indent="  ") for line in remarks)
        return Text("\n".join([table, "", *lines]))

    def to_markdown(self) -> str:
        """The whole report."""
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        sections = [
            f"# {markdown(self.script.name)} in Python",
            *map(markdown, self._ending()),
            _table(
                {key.replace("r_", "R's ").replace("_", ". "): x for key, x in call.row().items()}
                for call in self.calls
            ),
            LEGEND,
            *(section for call in self.calls for section in _sections(call)),
            f"Checked with {markdown(versions)}.",
        ]
        return "\n\n".join(filter(None, sections)) + "\n"

    def _ending(self) -> list[str]:
        unfinished = f"The script did not finish, so any later calls are missing. {self.failure}"
        return [unfinished] if self.failure else []

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _sections(call: Call) -> Iterator[str]:
    yield f"## {markdown(call.name)}: {call.verdict}"
    yield textwrap.indent(textwrap.fill(printable(call.code), 96), "    ")
    if call.steps:
        yield _table(
            {"stage": step.stage, "level": step.level, "Python": figure(step.python, 12)}
            | {"R": figure(step.r, 12), "error": figure(step.error, 2)}
            | {"limit": figure(step.limit, 2), "verdict": step.verdict}
            for step in call.steps
        )
    yield "\n".join(f"- {markdown(remark)}" for remark in call.remarks())


def _cell(value: Any) -> str:
    return (
        ("" if math.isnan(value) else figure(value))
        if isinstance(value, float)
        else markdown(value)
    )


def _table(rows: Iterable[dict[str, Any]]) -> str:
    def line(cells: Iterable[Any]) -> str:
        return f"| {' | '.join(map(_cell, cells))} |"

    first, *others = rows
    return "\n".join(
        [line(first), "|---" * len(first) + "|", *(line(row.values()) for row in [first, *others])]
    )
