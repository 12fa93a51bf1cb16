"""Write the stored draws of `benchmarks.monte_carlo` into the docs, beside the thesis's cells.

thesis_monte_carlo.csv quotes tables 6.2 to 6.5 of Van Zeebroeck (2024), Flexible estimation of
causal effects with observational data, UCLouvain.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import PAGES, publish
from benchmarks.monte_carlo import CHALLENGERS, DRAWS, OTHER_DESIGNS, THESIS
from causal_parity.studies import StudyResult
from pyimpl.designs import Thesis1, Thesis2

MEASURES = ["bias", "mse", "length", "coverage"]
SCENARIO = ["number", "heterogeneous", "p", "gamma", "n"]
THESIS_DRAWS, ROUNDING = 200, 0.005


def printed():
    cells = pd.read_csv(Path(__file__).with_name("thesis_monte_carlo.csv"))
    cells = cells.rename(columns={"design": "number"})
    cells["design"] = [
        repr([Thesis1, Thesis2][number - 1](**dict(zip(SCENARIO[1:], rest, strict=True))))
        for number, *rest in cells[SCENARIO].itertuples(index=False)
    ]
    return cells


def beside_printed(table):
    """Our cells with the printed ones, and each gap in Monte Carlo errors of the difference.

    The thesis gives no errors, so ours stand for them at its 200 draws. Rounding is forgiven.
    """
    cells = table.merge(printed(), on=["design", "estimator"], suffixes=("", "_printed"))
    n = cells.n_draws
    pooled = (n * cells.coverage + THESIS_DRAWS * cells.coverage_printed) / (n + THESIS_DRAWS)
    for name in MEASURES:
        # A share of 0 or 1 has no error of its own, so coverage takes that of both studies.
        spread = (
            np.sqrt(pooled * (1 - pooled))
            if name == "coverage"
            else cells[f"{name}_error"] * n**0.5
        )
        gap = cells[name] - cells[f"{name}_printed"]
        beyond = np.sign(gap) * (gap.abs() - ROUNDING).clip(lower=0)
        cells[f"{name}_z"] = (beyond / (spread * np.sqrt(1 / n + 1 / THESIS_DRAWS))).fillna(0)
    return cells


def cell_rows(cells):
    def shown(cell, name):
        text = f"{cell[name]:.3f} / {cell[f'{name}_printed']:.2f}"
        return f"**{text}**" if abs(cell[f"{name}_z"]) > 3 else text

    return [
        {"Estimator": cell["estimator"], "Design": cell["number"]}
        | {"Effect": "varies" if cell["heterogeneous"] else "constant"}
        | {name: f"{cell[name]:g}" for name in ("p", "gamma", "n")}
        | {name: shown(cell, name) for name in MEASURES}
        for cell in cells.to_dict("records")
    ]


def agreement_rows(cells):
    return [
        {"Estimator": name, "Scenarios": len(rows), "Draws": rows.n_draws.min()}
        | {"Mean MSE, ours / printed": f"{rows.mse.mean():.4f} / {rows.mse_printed.mean():.4f}"}
        | {f"Off: {measure}": (rows[f"{measure}_z"].abs() > 3).sum() for measure in MEASURES}
        for name, rows in cells.groupby("estimator", sort=False)
    ]


def contest_rows(draws, table):
    scenarios = printed().query("n == 1000").drop_duplicates("design").set_index("design")
    rows = []
    for name, cells in table.join(scenarios[SCENARIO], on="design", how="inner").groupby(
        "estimator", sort=False
    ):
        fits = draws[(draws.estimator == name) & draws.design.isin(scenarios.index)]
        # The scenarios share their random numbers, so the error comes from whole draws.
        by_draw = ((fits.estimate - fits.truth) ** 2).groupby(fits.draw).mean()
        by_kind = cells.groupby(["number", "p"]).mse.mean()
        rows.append(
            {"Estimator": name, "Mean MSE": f"{by_draw.mean():.4f} ({by_draw.sem():.4f})"}
            | {f"Design {number}, p = {p}": f"{mse:.4f}" for (number, p), mse in by_kind.items()}
            | {"Coverage ≥ 0.90": f"{(cells.coverage >= 0.9).sum()} of {len(cells)}"}
            | {"Failed fits": fits.error.notna().sum()}
        )
    return rows


def other_rows(table):
    cells = table[table.design.isin(list(map(repr, OTHER_DESIGNS)))]
    return [
        {"Estimator": name}
        | {
            f"`{cell.design}`": f"{cell.mse:.4f} ({cell.mse_error:.4f}), {cell.coverage:.2f}"
            for cell in rows.itertuples()
        }
        for name, rows in cells.groupby("estimator", sort=False)
    ]


def update(page, name, rows):
    """Publish these rows. Estimators whose draws are not stored here keep theirs."""
    block = (PAGES / f"{page}.md").read_text().split(f"<!-- {name} -->\n")[1].split("\n\n")[0]
    header, _, *lines = (line.strip("| ").split(" | ") for line in block.splitlines())
    stored = {row["Estimator"] for row in rows}
    kept = [dict(zip(header, line, strict=True)) for line in lines if line[0] not in stored]
    order = THESIS + CHALLENGERS
    publish(page, name, sorted(kept + rows, key=lambda row: order.index(row["Estimator"])))


def publish_all():
    stores = (DRAWS / f"{name}.sqlite" for name in THESIS + CHALLENGERS)
    draws = pd.concat(
        [StudyResult.load(path).draws for path in stores if path.exists()], ignore_index=True
    )
    table = StudyResult(draws).table
    cells = beside_printed(table)
    update("monte-carlo-cells", "cells", cell_rows(cells))
    update("monte-carlo", "agreement", agreement_rows(cells))
    update("monte-carlo", "contest", contest_rows(draws, table))
    update("monte-carlo", "others", other_rows(table))


if __name__ == "__main__":
    publish_all()
