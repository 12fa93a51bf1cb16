"""Find R without starting it in this process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from rbridge.errors import RUnavailableError

INSTALL_R = (
    "Install R (with conda: `conda install -c conda-forge r-base rpy2`; otherwise your system's "
    "package, then `pip install 'causal-parity[r]'`), and run `causal-parity install-r`."
)


def r_home() -> Path:
    """The R beside the running Python, or else in `R_HOME`, or else on `PATH`."""
    beside = Path(sys.prefix, "lib", "R")
    if _holds_r(beside):
        return beside
    if named := os.environ.get("R_HOME"):
        if _holds_r(Path(named)):
            return Path(named)
        raise RUnavailableError(f"R_HOME is {named}, which holds no R. Unset it, or correct it.")
    if program := shutil.which("R"):
        answer = subprocess.run([program, "RHOME"], capture_output=True, text=True, check=False)
        if _holds_r(home := Path(answer.stdout.strip())):
            return home
    raise RUnavailableError(f"R was not found beside Python, in R_HOME or on PATH. {INSTALL_R}")


def rscript() -> Path:
    """The `Rscript` of that R. Run it in `environment()`."""
    return r_home() / "bin" / "Rscript"


def environment() -> dict[str, str]:
    """The variables under which R runs, also in a conda environment that is not activated."""
    home = r_home()

    def prefixed(name: str, folder: Path) -> str:
        return os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))

    return os.environ | {
        "R_HOME": str(home),
        "PATH": prefixed("PATH", Path(sys.prefix, "bin")),
        "LD_LIBRARY_PATH": prefixed("LD_LIBRARY_PATH", home / "lib"),
    }


def _holds_r(home: Path) -> bool:
    return (home / "bin" / "Rscript").is_file()
