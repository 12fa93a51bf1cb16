"""The plots of a page, as SVG images that need no file beside it."""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causal_parity.reports.escape import printable
from pyimpl import diagnostics
from pyimpl.plotting import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PATHS = {"Python": ("#1f5f9e", "o"), "R": ("#c8571b", "D")}  # colour and marker
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": "cycler(color=['#2a8a7d', '#7b6ba8'])",  # apart from the paths' colours
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],  # similar widths, as the browser draws
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "causal-parity",
}


def image(draw: Callable[[Axes], object], width: float, height: float) -> str:
    """What `draw` puts on axes of this size in inches, as the address of an image."""
    from matplotlib import style
    from matplotlib.figure import Figure

    text = io.StringIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure((width, height), layout="constrained")
        draw(ax := figure.add_subplot())
        ax.locator_params("x", nbins=6)
        figure.savefig(text, format="svg", bbox_inches="tight", metadata={"Date": None})
    svg = re.sub(r"[\x00-\x08\x0b-\x1f]", "", text.getvalue())  # XML forbids them
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def forest(rows: pd.DataFrame, level: float) -> str:
    """Estimates and intervals of one outcome, from `Table.to_frame`, with the paths in pairs."""
    names = rows["method"] + ", " + rows["estimand"]
    if rows["term"].nunique() > 1:
        names += " of " + rows["term"].map(str)
    lines, labels = pd.factorize(names)
    is_pair = names.duplicated(keep=False).to_numpy()
    heights = lines + 0.14 * is_pair * np.where(rows["path"] == "R", 1, -1)

    def draw(ax: Axes) -> None:
        ax.axvline(0, color="grey", linewidth=0.8, linestyle="--")
        for path, (colour, marker) in PATHS.items():
            if (own := (rows["path"] == path).to_numpy()).any():
                shown, y = rows[own], heights[own]
                ax.hlines(y, shown["conf_low"], shown["conf_high"], color=colour, linewidth=1.6)
                ax.plot(shown["estimate"], y, marker, color=colour, markersize=5, label=path)
        ax.set_yticks(range(len(labels)), [_label(name) for name in labels])
        ax.set_ylim(len(labels) - 0.5, -0.5)
        ax.set_xlabel(
            f"Effect on {_label(rows['outcome'].iloc[0])}, with {100 * level:g}% interval"
        )
        if (rows["path"] == "R").any():
            ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)

    return image(draw, 8.8, 1.0 + 0.42 * len(labels))


def love(balance: pd.DataFrame) -> str:
    """The love plot of a balance table, with names cut to leave the points some room."""

    def draw(ax: Axes) -> None:
        diagnostics.love_plot(balance, ax=ax)
        names = [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]
        ax.set_yticks(ax.get_yticks(), [_label(name, 28) for name in names])

    return image(draw, 4.6, max(3.2, 0.8 + 0.2 * len(balance.index.unique(1))))


def _label(text: str, width: int = 70) -> str:
    line = printable(text)
    return literal(line if len(line) <= width else f"{line[: width // 2]}…{line[-width // 2 :]}")
