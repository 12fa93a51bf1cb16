"""See which R packages are there, and install the rest from CRAN."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rbridge import locate
from rbridge.code import literal
from rbridge.errors import RUnavailableError
from rbridge.worker import run, stop
from rbridge.wrappers import PACKAGES


def versions(packages: Sequence[str] = tuple(PACKAGES)) -> dict[str, str | None]:
    """The version of R and of each package, or None for one that is not installed."""
    code = f"""sapply(as.character({literal(packages)}), simplify = FALSE, function(package)
      suppressWarnings(as.character(packageDescription(package, fields = "Version"))))"""
    reply = run(code, {}, [])
    return {**reply.versions, **{name: version for name, [version] in reply.value.items()}}


def install(packages: Sequence[str] = tuple(PACKAGES)) -> None:
    """Install those of `packages` that R cannot load. R's own output shows the progress."""
    script = Path(__file__).with_suffix(".R")
    command = [str(locate.rscript()), str(script), _system_mirror(), *packages]
    subprocess.run(command, env=locate.environment(), check=False)
    stop()  # a running R would not see a library that was just created
    if absent := [name for name, version in versions(packages).items() if version is None]:
        raise RUnavailableError(
            f"R could not install {', '.join(absent)}. Its output above says why: "
            "usually CRAN is out of reach, or a compiler is missing."
        )


def _system_mirror() -> str:
    """conda's R has no mirror set, so borrow that of any other R on `PATH`."""
    outside = {name: value for name, value in os.environ.items() if name != "R_HOME"}
    for program in dict.fromkeys(shutil.which("Rscript", path=path) for path in os.get_exec_path()):
        if program:
            question = [program, "-e", 'cat("", getOption("repos")["CRAN"], sep = "\\n")']
            answer = subprocess.run(
                question, env=outside, capture_output=True, text=True, check=False
            )
            if "://" in (mirror := answer.stdout.strip().rpartition("\n")[2]):
                return mirror
    return ""
