"""docs/parity-table.md, from the comparisons that a run of the suite made."""

from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[1] / "docs" / "parity-table.md"
HEAD = """# Parity table

`make parity-table` writes this page from a live run of the parity suite.
[Cross-checking](cross-checking.md#compare) explains the levels.

At the exact levels, the worst error is the largest relative error of any stage that agrees; the
limit is 1e-8. At the statistical level it is the largest gap as a share of its margin.
"Explained" counts comparisons in which R has [a known defect](when-python-and-r-differ.md).

| Estimator | Twin | Level | Comparisons | Explained | Worst error |
|---|---|---|---|---|---|
"""


def rows_of(comparison):
    """One row for each level at which the comparison reached its verdict."""
    stages = comparison.stages
    passed = stages[stages.verdict == "agrees"]
    share = passed.error.where(passed.level != "statistical", passed.error / passed.limit)
    levels = set(stages.level) - {"exact"} or {"exact"}
    return [
        {
            "estimator": type(comparison.python.estimator).__name__,
            "twin": comparison.r.source,
            "level": level,
            "explained": comparison.verdict == "explained",
            "error": float(share[passed.level == level].max()),
        }
        for level in levels
    ]


def write(rows):
    lines = []
    for (estimator, level), group in pd.DataFrame(rows).groupby(["estimator", "level"]):
        packages = dict.fromkeys(", ".join(group.twin).split(", "))
        twin = ", ".join(name for name in packages if not name.startswith(("R ", "mlr3")))
        cells = [f"`{estimator}`", twin, level, len(group), group.explained.sum()]
        lines.append(f"| {' | '.join(map(str, cells))} | {group.error.max():.2g} |\n")
    PAGE.write_text(HEAD + "".join(lines))
