"""Every estimator by every route, on awkward tables: `python -m benchmarks.everything [PART...]`.

With `--only NAME`, it times one estimator and publishes nothing.
"""

import argparse
import multiprocessing
import resource
import signal
import subprocess
import sys
import tempfile
import warnings
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from unittest import mock

import pyimpl
import rbridge
from benchmarks.harness import (
    MEGABYTE,
    THREADS,
    duration,
    in_new_process,
    markdown,
    publish,
    seconds,
)
from benchmarks.shapes import SHAPES, as_data, table
from causal_parity import compare
from causal_parity.cli.specs import all_exported
from pyimpl.learners import Forest, Stack
from rbridge import worker
from rbridge.call import prepare
from rbridge.wrappers import WRAPPERS

SIZES = (500, 10_000, 100_000, 1_000_000)
CAP, COMPARE_CAP, FIT_CAP = 10, 20, 75  # seconds for one cell
BUDGET = 29 * 60  # seconds after which no cell starts
SHORT = 0.5  # a time below this is taken again, since a first call also loads code
N_SEEDS = 10
LIGHT = {"n_trees": 50, "n_chains": 2, "n_burn": 50, "n_draws": 50, "n_folds": 2}


def light(kind):
    """The estimator with few trees, draws and folds, and a small forest for each large learner."""
    defaults = kind().options()
    large = [name for name, value in defaults.items() if isinstance(value, Forest | Stack)]
    options = {name: value for name, value in LIGHT.items() if name in defaults}
    return kind(**options, **dict.fromkeys(large, Forest(n_trees=10)))


ESTIMATORS = {kind.__name__: light(kind) for kind in all_exported(pyimpl, pyimpl.Estimator)}
OWN_SHAPE = {name: SHAPES[k % len(SHAPES)] for k, name in enumerate(ESTIMATORS)}


@dataclass(frozen=True)
class Cell:
    """One measurement. Without `seconds`, `note` says why there is none."""

    seconds: float | None = None
    note: str = ""
    megabytes: float = 0
    in_r: float = 0

    def __str__(self):
        return f"{duration(self.seconds) if self.seconds else ''} {self.note}".strip()


TOO_SLOW = Cell(note=f"> {CAP} s")


class TooSlow(BaseException):
    """Like Ctrl-C, it stops R and passes every `except Exception`."""


@contextmanager
def capped(limit):
    def stop(*_):
        raise TooSlow

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(limit)
    try:
        yield
    finally:
        signal.alarm(0)


@cache
def data(shape, n_rows):
    return as_data(table(shape, n_rows))


def native(name, shape, n_rows, cap=CAP):
    """In a forked child, which can be stopped inside a kernel and has its own peak memory."""
    load_kernels(name)
    data(shape, n_rows)
    with (
        multiprocessing.get_context("fork").Pool(1) as child,
        suppress(multiprocessing.TimeoutError),
    ):
        return child.apply_async(_fit, (name, shape, n_rows)).get(cap)
    return Cell(note=f"> {cap} s")


def _fit(name, shape, n_rows):
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MEGABYTE

    fit = partial(ESTIMATORS[name].fit, data(shape, n_rows), n_jobs=THREADS, progress=False)
    before, elapsed = peak(), seconds(fit, 1)
    megabytes = peak() - before
    return Cell(min(elapsed, seconds(fit, 1)) if elapsed < SHORT else elapsed, megabytes=megabytes)


@cache
def load_kernels(name):
    ESTIMATORS[name].fit(data("tied", SIZES[0]), n_jobs=1, progress=False)


def load_packages(name):
    rbridge.evaluate("NULL", packages=prepare(ESTIMATORS[name], data("tied", SIZES[0])).packages)


def bridge(name, shape, n_rows):
    replies, run, rows = [], worker.run, data(shape, n_rows)
    load_packages(name)

    def keep_reply(*request):
        replies.append(run(*request))
        return replies[-1]

    def once():
        with mock.patch.object(worker, "run", keep_reply), capped(CAP):
            elapsed = seconds(lambda: rbridge.fit(ESTIMATORS[name], rows, n_jobs=THREADS), 1)
        return Cell(elapsed, in_r=replies[-1].seconds)

    first = once()
    return min(first, once(), key=lambda cell: cell.seconds) if first.seconds < SHORT else first


def comparison(name, shape, n_rows):
    rows = data(shape, n_rows)
    load_kernels(name)
    load_packages(name)
    started = perf_counter()
    with suppress(TooSlow), capped(COMPARE_CAP):
        found = compare(ESTIMATORS[name], rows, n_seeds=N_SEEDS, n_jobs=THREADS, progress=False)
        return Cell(perf_counter() - started, found.verdict)
    return Cell(note=f"> {COMPARE_CAP} s")


def command(folder, name, shape, n_rows):
    file, columns = Path(folder, f"{shape}{n_rows}.parquet"), table(shape, 1).columns
    if not file.exists():
        table(shape, n_rows).to_parquet(file, compression=None, use_dictionary=False)
    load_kernels(name)
    line = [sys.executable, "-m", "causal_parity", "estimate", file, "--n-jobs", str(THREADS)]
    line += ["--outcome", "y", "--treatment", "d", "--covariates", ",".join(columns[:-2])]
    started = perf_counter()
    ended = subprocess.run(
        [*line, "--method", repr(ESTIMATORS[name])], capture_output=True, text=True, timeout=CAP
    )
    if ended.returncode:
        raise (pyimpl.InputError if ended.returncode == 2 else RuntimeError)(ended.stderr)
    return Cell(perf_counter() - started)


def attempt(route, *case):
    try:
        return route(*case)
    except (TooSlow, subprocess.TimeoutExpired):
        return TOO_SLOW
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
        return Cell(note="refused" if isinstance(error, pyimpl.InputError) else "failed")


def climb(route, name, shape, deadline, sizes=SIZES, cap=CAP):
    """A cell for each size, until the line through the last two times passes the cap."""
    cells = {}
    for k, n_rows in enumerate(sizes):
        times = [cell.seconds for cell in cells.values()][-2:]
        if perf_counter() > deadline:
            cells[n_rows] = Cell(note="not run")
        elif None in times or (k > 1 and extrapolate(sizes[k - 2 : k + 1], *times) > cap):
            cells[n_rows] = Cell(note="–")
        else:
            cells[n_rows] = attempt(route, name, shape, n_rows)
            print(f"{name}, {shape}, {n_rows:,} rows: {cells[n_rows]}", flush=True)
    return cells


def extrapolate(sizes, first, second):
    return second + (second - first) * (sizes[2] - sizes[1]) / (sizes[1] - sizes[0])


def by_size(name, cells):
    return {"Estimator": name, "Table": OWN_SHAPE[name]} | {f"{n:,}": cells[n] for n in cells}


def fit_part(names, deadline):
    shapes, growth = [], []
    for name in names:
        cells = all_shapes(partial(native, cap=FIT_CAP), name, deadline, FIT_CAP)
        shapes.append({"Estimator": name} | {s: cells[s][SIZES[1]] for s in SHAPES})
        timed = [(n, cell) for n, cell in cells[OWN_SHAPE[name]].items() if cell.seconds]
        growth.append(by_size(name, cells[OWN_SHAPE[name]]))
        if len(timed) > 2:
            (_, small), (_, large) = timed[-2:]
            growth[-1]["Time grew"] = f"{large.seconds / small.seconds:.0f}x"
            growth[-1]["Memory, MB"] = f"{small.megabytes:,.0f} → {large.megabytes:,.0f}"
    return {"shapes": shapes, "growth": growth}


def all_shapes(route, name, deadline, cap=CAP):
    """The two small sizes of every table, and all sizes of the estimator's own."""
    sizes = {shape: SIZES[: None if shape == OWN_SHAPE[name] else 2] for shape in SHAPES}
    return {shape: climb(route, name, shape, deadline, sizes[shape], cap) for shape in SHAPES}


def bridge_part(names, deadline):
    ratios, overheads = [], []
    for name in filter(WRAPPERS.__contains__, names):
        cells = all_shapes(bridge, name, deadline)
        ratios.append({"Estimator": name})
        for shape, by_rows in cells.items():
            found = [ratio(cell, name, shape, n) for n, cell in by_rows.items()]
            ratios[-1][shape] = " / ".join(found)
        long = [(s, n, cell) for s in SHAPES for n, cell in cells[s].items() if cell.in_r > 1]
        if long:
            shape, n_rows, cell = max(long, key=lambda one: one[2].seconds / one[2].in_r)
            added = cell.seconds / cell.in_r - 1
            overheads.append(
                {"Estimator": name, "Table": shape, "Rows": f"{n_rows:,}"}
                | {"In R": duration(cell.in_r), "Whole call": cell}
                | {"Added": f"{added:.1%}{', missed' * (added >= 0.1)}"}
            )
    return {"against-r": ratios, "overhead": overheads}


def ratio(theirs, *case):
    if not theirs.seconds and theirs != TOO_SLOW:
        return str(theirs)
    ours = attempt(native, *case)
    if not ours.seconds:
        return f"ours {ours}"
    factor = (theirs.in_r or CAP) / ours.seconds
    return f"{'>' * (theirs == TOO_SLOW)}{factor:,.{int(factor < 10)}f}x"


def compare_part(names, deadline):
    twins = filter(WRAPPERS.__contains__, names)
    return {"compare": [by_size(n, climb(comparison, n, OWN_SHAPE[n], deadline)) for n in twins]}


def command_part(names, deadline):
    with tempfile.TemporaryDirectory() as folder:
        route = partial(command, folder)
        return {"command": [by_size(n, climb(route, n, OWN_SHAPE[n], deadline)) for n in names]}


def start_part(names, deadline):
    def row(work, elapsed, limit):
        target = f"{limit} s{', missed' * (elapsed >= limit)}"
        return {"Work": work, "Time": duration(elapsed), "Target": target}

    rows = [row("`import pyimpl`", in_new_process("", "import pyimpl")[0], 1)]
    loading = in_new_process("", "from pyimpl import OLS, Data")[0]
    rows.append({"Work": "`from pyimpl import OLS, Data`", "Time": duration(loading)})
    setup = "import pyimpl, benchmarks.shapes as s; data = s.as_data(s.table('tied', 200))"
    for name in names:
        work, fit = f"First `{name}().fit`", f"pyimpl.{name}().fit(data, n_jobs={THREADS})"
        if perf_counter() > deadline:
            rows.append({"Work": work, "Time": "not run"})
        else:
            rows.append(row(work, in_new_process(setup, fit, cold=True)[0], 15))
    return {"start": rows}


PARTS = {
    "fit": fit_part,
    "start": start_part,
    "bridge": bridge_part,
    "compare": compare_part,
    "command": command_part,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--only", choices=ESTIMATORS, action="append", metavar="NAME")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    deadline = perf_counter() + BUDGET
    for part in [PARTS[name] for name in arguments.parts or PARTS]:
        tables = part(arguments.only or list(ESTIMATORS), deadline)
        for name, rows in tables.items():
            print(markdown(rows)) if arguments.only else publish("everything", name, rows)


if __name__ == "__main__":
    main()
