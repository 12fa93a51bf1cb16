"""Write the pytest file that holds `analysis.py` to R's numbers."""

import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from causal_parity.migration.check import LEAST_MARGIN, Figure, figures
from causal_parity.migration.report import Call
from causal_parity.migration.translation import Translation
from causal_parity.reports.source import Invocation, Source, comment, statement
from causal_parity.stages import GIVEN, Stage

NAME = "test_analysis.py"
HEAD = '''\
"""Holds analysis.py to the numbers that the R script gave. Run it with pytest; it needs no R."""

import runpy
from pathlib import Path

{imports}from pytest import approx

HERE = Path(__file__).parent
analysis = runpy.run_path(str(HERE / "analysis.py"))'''


def files(calls: Iterable[tuple[Call, Translation]]) -> dict[str, bytes]:
    """The contents of each file, by its path in the output folder."""
    contents, tests = {}, []
    for call, translation in calls:
        final = {one.name: one for one in figures(translation.estimate, translation.std_error)}
        own = [stage for stage in call.steps if stage.stage in final and stage.level != GIVEN]
        if translation.is_random:  # where it was exact, another processor may still round otherwise
            loose: dict[str, Any] = {"level": "statistical", "limit": LEAST_MARGIN}
            own = [replace(stage, **loose) if stage.level == "exact" else stage for stage in own]
        lines = [f"def test_{call.name}():", f'    result = analysis["{call.name}"]()']
        lines += [line for stage in own for line in _pin(final[stage.stage], stage)]
        if translation.predictions:
            path = f"r_predictions/{call.name}.npz"
            contents[path] = _archive(translation.predictions)
            lines += [
                "    # Given R's own predictions, the agreement is exact.",
                f'    with np.load(HERE / "{path}") as predictions:',
                '        given = {"folds": result.folds, "predictions": dict(predictions)}',
                "    result = result.estimator.fit(result.data, **given)",
                *(
                    line
                    for stage in translation.given_stages
                    for line in _pin(final[stage.stage], stage)
                ),
            ]
        tests.append("\n".join(lines))
    head = HEAD.format(imports="import numpy as np\n" * bool(contents))
    return {NAME: ("\n\n\n".join([head, *tests]) + "\n").encode(), **contents}


def _pin(figure: Figure, stage: Stage) -> Iterator[str]:
    value = stage.r
    if stage.verdict == "explained":
        value = stage.python
        yield from comment(f"R gave {stage.r!r}, and this is the right value. {stage.detail}", 4)
    elif stage.level == "statistical":
        yield f"    # Within a margin of {stage.limit:.2g} standard errors."
    position = "" if figure.position is None else f".iloc[{figure.position}]"
    keywords: dict[str, Any] = {"abs": Source(f"{figure.allowance(stage):.3g}")}
    expected = Invocation("approx", (value,), keywords)
    if math.isnan(value):
        expected = Invocation("approx", (Source('float("nan")'),), {"nan_ok": True})
    yield statement(f"assert result.{figure.attribute}{position} == ", expected)


def _archive(arrays: Any) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()
