"""Time our code beside a peer's, and write the figures into the docs.

Run a benchmark from the repository's root, on an idle machine: `python -m benchmarks.NAME`.
"""

import platform
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from os import environ
from pathlib import Path
from time import perf_counter
from typing import Any

import rbridge

THREADS = 2
LONG_RUN = 30  # seconds
MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # in the units of ru_maxrss
PAGES = Path(__file__).parents[1] / "docs" / "benchmarks"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best wall-clock time. With several repeats, the first pays for loading kernels."""
    times = []
    with warnings.catch_warnings(action="ignore"):
        for _ in range(repeats):
            started = perf_counter()
            work()
            times.append(perf_counter() - started)
    return min(times)


def r_reply(code: str, arrays: Mapping[str, Any], packages: Sequence[str]) -> Any:
    """The quickest of three runs, since R's first also loads code. A long run is not repeated.

    Its `seconds` leave out loading packages and moving data.
    """
    with warnings.catch_warnings(action="ignore"):
        replies = [rbridge.evaluate(code, arrays, packages)]
        if replies[0].seconds < LONG_RUN:
            replies += [rbridge.evaluate(code, arrays, packages) for _ in range(2)]
    return min(replies, key=lambda reply: reply.seconds)


def r_seconds(code: str, arrays: Mapping[str, Any], packages: Sequence[str]) -> float:
    return r_reply(f"{code}\nNULL", arrays, packages).seconds


def in_new_process(setup: str, work: str, *, cold: bool = False, **env: str) -> tuple[float, float]:
    """Seconds for `work` and the process's peak megabytes. `cold` compiles every kernel anew."""
    program = f"""{setup}
import resource, time
started = time.perf_counter()
{work}
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"""
    with tempfile.TemporaryDirectory() as cache:
        variables = environ | env | ({"NUMBA_CACHE_DIR": cache} if cold else {})
        # A shell in between, because on Linux a direct child inherits its parent's peak.
        command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-W", "ignore", "-c", program]
        output = subprocess.check_output(command, env=variables, text=True)
    elapsed, peak = map(float, output.split()[-2:])
    return elapsed, peak / MEGABYTE


def race(
    work: str, peer: str, theirs: float, ours: float, target: float | None = 2
) -> dict[str, str]:
    """One row of a table of timings."""
    row = {"Work": work, "Peer": peer, "Peer's time": duration(theirs), "Our time": duration(ours)}
    goal = "" if target is None else f"{target:g}x{'' if theirs >= target * ours else ', missed'}"
    row |= {"Ratio": f"{theirs / ours:,.1f}x", "Target": goal}
    print(" | ".join(row.values()), flush=True)
    return row


def duration(elapsed: float) -> str:
    if elapsed >= 999.5:  # three digits would need an exponent
        return f"{elapsed:,.0f} s"
    return f"{elapsed:.3g} s" if elapsed >= 0.9995 else f"{1000 * elapsed:.3g} ms"


def markdown(rows: Sequence[Mapping[str, object]]) -> str:
    header = list(dict.fromkeys(column for row in rows for column in row))
    cells = [header, ["---"] * len(header), *([row.get(c, "") for c in header] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in cells)


def publish(page: str, name: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Replace what lies between `<!-- name -->` and `<!-- end -->` in docs/benchmarks/`page`.md."""
    table = markdown(rows)
    block = f"<!-- {name} -->\n{table}\n\nMeasured on {_machine()}.\n<!-- end -->"
    path = PAGES / f"{page}.md"
    text, found = re.subn(
        rf"<!-- {name} -->.*?<!-- end -->", lambda _: block, path.read_text(), flags=re.DOTALL
    )
    print(table)
    if not found:
        raise SystemExit(f"{path} has no <!-- {name} --> ... <!-- end --> block.")
    path.write_text(text)


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return f"{model[1] if model else platform.machine()}, {platform.system()}"
