"""Run R code in one reusable worker process, so that R can never harm the user's."""

import atexit
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rbridge import locate
from rbridge.errors import RError, RUnavailableError


@dataclass(frozen=True)
class Reply:
    """What one call gave. In `value`, a list is a dict, text a list, and any number an array."""

    value: Any
    warnings: list[str]
    versions: dict[str, str]
    seconds: float  # in R itself, without loading packages or moving data


def run(
    code: str,
    arrays: Mapping[str, Any],
    packages: Sequence[str],
    timeout: float | None = None,
    n_threads: int = 1,
) -> Reply:
    """Evaluate `code` with `arrays` bound as doubles, and `n_threads` for R's linear algebra.

    Calls from several threads take turns.
    """
    inputs = {name: np.asarray(values, np.float64, order="F") for name, values in arrays.items()}
    shapes = {name: values.shape for name, values in inputs.items()}
    # Plain text: to unpickle a `Code`, the worker would import this package, and pandas with it.
    header = pickle.dumps((str(code), shapes, list(packages), n_threads))
    columns = [values.ravel(order="F").data for values in inputs.values()]
    reply = _worker.ask([header, *columns], timeout)
    versions = {name: version for name, [version] in reply["versions"].items()}
    if reply["absent"]:
        absent = " ".join(reply["absent"])
        raise RUnavailableError(f"R cannot load: {absent}. Run `causal-parity install-r {absent}`.")
    if "error" in reply:
        warned = "".join(f"\nBefore that, R warned: {text}" for text in reply["warnings"])
        raise RError(f"R failed: {reply['error'][0].strip()} ({describe(versions)}){warned}")
    return Reply(reply["value"], reply["warnings"], versions, reply["seconds"].item())


def describe(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def stop() -> None:
    """End the worker and free its memory. The next call starts another."""
    with _worker.lock:
        _worker.kill()


class _Worker:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def ask(self, request: Sequence[bytes | memoryview], timeout: float | None) -> Any:
        with self.lock:
            if self.process is None or self.process.poll() is not None:
                self.kill()
                self._start()
            try:
                self.channel.settimeout(timeout)
                for part in filter(len, request):
                    self.channel.sendall(part)
                with self.channel.makefile("rb") as replies:
                    reply = pickle.load(replies)
                os.ftruncate(self.console.fileno(), 0)
            except TimeoutError:
                self.kill()
                raise RError(f"R did not finish within {timeout} s, and was stopped.") from None
            except (EOFError, OSError, pickle.UnpicklingError):
                raise RError(self._post_mortem()) from None
            except BaseException:  # Ctrl-C: R's compiled code cannot be interrupted, only killed
                self.kill()
                raise
            return reply

    def kill(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self.channel.close()
            self.console.close()
            shutil.rmtree(self.scratch, ignore_errors=True)

    def forget(self) -> None:
        """After a fork the worker is the parent's, and the child starts its own."""
        self.lock, self.process = threading.Lock(), None

    def _start(self) -> None:
        environment = locate.environment() | {"LANGUAGE": "en"}
        environment.pop("LC_ALL", None)  # set to C, it would keep R from reading UTF-8
        if find_spec("rpy2") is None:
            raise RUnavailableError("rpy2 is not installed. Run `pip install 'causal-parity[r]'`.")
        self.scratch = tempfile.mkdtemp(prefix="rbridge-")  # a killed R leaves its own behind
        self.console = Path(self.scratch, "console").open("a+b")  # noqa: SIM115
        self.channel, theirs = socket.socketpair()
        server = Path(__file__).with_name("server.py")
        with theirs:
            arguments = [str(theirs.fileno()), str(os.getpid()), self.scratch]
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", server, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self.console,
                stderr=self.console,
                pass_fds=[theirs.fileno()],
                env=environment | {"TMPDIR": self.scratch},
                start_new_session=True,  # Ctrl-C reaches only this process, which decides
            )

    def _post_mortem(self) -> str:
        assert self.process is not None
        process = self.process
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
        self.console.seek(0)
        last_words = self.console.read()[-1500:].decode(errors="replace").strip()
        self.kill()
        status = process.returncode
        cause = f"signal {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
        return f"R ended with {cause}. The next call starts it anew.\n{last_words}".strip()


_worker = _Worker()
atexit.register(_worker.kill)
os.register_at_fork(after_in_child=_worker.forget)
