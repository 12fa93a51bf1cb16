"""`migrate`: run the script, translate its calls, check the translation, and write it."""

import os
import runpy
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name

import rbridge
from causal_parity.migration import analysis_file, capture, check, folder, pytest_file, report
from causal_parity.migration.report import Call, Migration
from causal_parity.migration.translation import Step, refusal
from causal_parity.trial import cautions_muted
from pyimpl.errors import InputError
from pyimpl.options import Positive, conform
from pyimpl.runtime import Runtime

# For each R function: the module that translates it, and a name for its result.
KINDS = {
    "Match": ("from_matching", "match"),
    "Matchby": ("from_matching", "matchby"),
    "fit": ("from_doubleml", "dml"),
    "bartc": ("from_bartc", "bart"),
    "lm": ("from_lm", "lm"),
}


def migrate(
    script: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    treatment: str | None = None,
    arguments: Sequence[str] = (),
    overwrite: bool = False,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Migration:
    """Run an R script, and write its `Match`, `Matchby`, DoubleML and `bartc` calls as Python.

    The script really runs, as `Rscript script arguments...` would here, for at most `timeout`
    seconds. With `treatment`, the `lm` calls with that regressor are taken too. The folder
    `out` gets `analysis.py`, its data, `report.md` and `test_analysis.py`.
    """
    script, out = Path(script).expanduser(), Path(out).expanduser()
    treatment = conform(treatment, str | None, "treatment")
    arguments = conform(arguments, tuple[str, ...], "arguments")
    timeout = conform(timeout, Positive | None, "timeout")
    runtime = Runtime.of(None, progress)
    if not script.is_file():
        raise InputError(f"There is no file {script}.")
    if script.suffix.lower() in (".rmd", ".qmd", ".rnw", ".ipynb"):
        raise InputError(f"{script} is a notebook. Extract its R code first, as knitr::purl does.")
    names = [analysis_file.NAME, pytest_file.NAME, report.NAME]
    folder.check(out, names, conform(overwrite, bool, "overwrite"))
    rbridge.evaluate("NULL")  # the records are read through it, so fail now if it is not there

    with tempfile.TemporaryDirectory(prefix="migrate-") as scratch, cautions_muted():
        failure = capture.run(script, arguments, Path(scratch), treatment or "", timeout)
        versions = {"causal-parity": version("causal-parity")}
        records = capture.records(Path(scratch))
        steps = list(_translated(islice(records, capture.MAX_CALLS), versions))
        if next(records, None):
            failure = (
                f"Only its first {capture.MAX_CALLS} calls were taken. {failure or ''}".strip()
            )
        if not steps:
            raise _nothing_captured(script, treatment, failure)

        # What is checked is the file that the user gets.
        contents = analysis_file.files(script.name, steps, failure)
        folder.put(Path(scratch), contents)
        functions = runpy.run_path(str(Path(scratch, analysis_file.NAME)))
        checked = (check.call(step, functions.get(step.name)) for step in steps)
        calls: list[Call] = runtime.collect(checked, len(steps), "Checking calls")

    pairs = list(zip(calls, steps, strict=True))
    if any(call.reason != step.refusal for call, step in pairs):  # a fit refused its data
        steps = [Step(c.name, c.code, None, c.reason) if c.reason else step for c, step in pairs]
        contents = analysis_file.files(script.name, steps, failure)
    contents |= pytest_file.files((c, s.translation) for c, s in pairs if c.steps and s.translation)
    migration = Migration(script, out, tuple(calls), failure, versions)
    contents[report.NAME] = migration.to_markdown().encode()
    return replace(migration, backups=tuple(folder.write(out, contents)))


def _translated(records: Iterator[capture.Record], versions: dict[str, str]) -> Iterator[Step]:
    """Translate each call, and add the versions that it ran under to `versions`."""
    names: list[str] = []
    for record in records:
        module, fallback = KINDS[record.kind]
        names.append(name := analysis_file.function_name(record.variable, fallback, names))
        versions |= {package: text for package, [text] in record.facts["versions"].items()}
        if reason := record.facts.get("refusal"):
            yield Step(name, record.call, None, reason[0])
            continue
        try:
            translation = resolve_name(f"causal_parity.migration.{module}:translate")(record)
            translation.estimator.check(translation.data, **translation.given)
        except Exception as error:
            yield Step(name, record.call, None, refusal(error))
        else:
            yield Step(name, record.call, translation)


def _nothing_captured(script: Path, treatment: str | None, failure: str | None) -> Exception:
    if failure:
        return rbridge.RError(f"{script} failed before any call to migrate. {failure}")
    about_lm = (
        f"no lm with the variable {treatment!r}."
        if treatment
        else "lm is taken only with --treatment NAME."
    )
    return InputError(f"{script} ran no Match, Matchby, DoubleML fit or bartc, and {about_lm}")
