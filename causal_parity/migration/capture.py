"""Run an R script under `capture.R`, and read the records that it leaves."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rbridge
from rbridge import locate
from rbridge.code import literal

MAX_CALLS = 500


@dataclass(frozen=True)
class Record:
    """One call of the script. `facts` are what `describe.R` made of it, as the bridge reads R."""

    kind: str  # the R function's name; "fit" for DoubleML
    call: str
    variable: str  # that the script assigned the result to, if any
    facts: Mapping[str, Any]

    def columns(self, role: str) -> list["pd.Series[Any]"]:
        return [_column(column) for column in self.facts["columns"][role].values()]


def run(
    script: Path, arguments: Sequence[str], folder: Path, treatment: str, timeout: float | None
) -> str | None:
    """Run the script on this terminal, with its records in `folder`. Say why it failed, if so."""
    environment = locate.environment() | {
        "LANGUAGE": os.environ.get("LANGUAGE", ""),  # the bridge's own R speaks English
        "R_TESTS": str(Path(__file__).with_suffix(".R")),
        "CAUSAL_PARITY_RECORDS": str(folder),
        "CAUSAL_PARITY_TREATMENT": treatment,
        "CAUSAL_PARITY_MAX_CALLS": str(MAX_CALLS),
    }
    path = f"./{script}" if str(script).startswith("-") else script
    with subprocess.Popen([locate.rscript(), path, *arguments], env=environment) as process:
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return f"It was stopped after {timeout:g} s."
        finally:
            process.kill()
    last_error = folder / f"{process.pid}.error"
    if not last_error.exists():
        raise rbridge.RError(
            "R started without the capture. Remove any R_TESTS from your .Renviron, and check "
            "that `Rscript` runs."
        )
    if status == 0:
        return None
    ending = f"R ended with {'signal' if status < 0 else 'exit status'} {abs(status)}."
    return f"{ending} {' '.join(last_error.read_text('utf-8', 'replace').split())}".strip()


def records(folder: Path) -> Iterator[Record]:
    """The calls in the order in which they ended. Each is read only when it is asked for."""
    for path in sorted(folder.glob("*.rds")):
        facts = rbridge.evaluate(f"readRDS({literal(str(path))})").value
        name = path.with_suffix(".name")
        variable = name.read_text("utf-8", "replace").strip() if name.exists() else ""
        variable = facts["call"][0].partition("$")[0] if facts["kind"] == ["fit"] else variable
        yield Record(facts["kind"][0], facts["call"][0], variable, facts)


def settings(tagged: Mapping[str, Any]) -> dict[str, Any]:
    """R's arguments as Python values: a vector of one is its element."""

    def plain(setting: Mapping[str, Any]) -> Any:
        if setting["value"] is None:
            return None
        values = np.asarray(setting["value"], dtype=bool if setting["is_logical"].item() else None)
        return values.item() if values.size == 1 else values

    return {name: plain(setting) for name, setting in tagged.items()}


def _column(column: Mapping[str, Any]) -> "pd.Series[Any]":
    values = column["values"]
    if column["levels"] is not None:
        codes = np.nan_to_num(values).astype(int) - 1
        labels = ["<NA>" if label is None else label for label in column["levels"]]
        values = pd.Categorical.from_codes(codes, pd.Index(labels), bool(column["ordered"].item()))
    elif ((values == np.rint(values)) & (np.abs(values) < 2**53)).all():
        values = values.astype(np.int64)
    return pd.Series(values, name=column["name"][0])
