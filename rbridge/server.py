"""The worker process: the only code that imports rpy2. It runs as a script, never as a module."""

import math
import os
import pickle
import shutil
import signal
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


def die_with(parent: int, scratch: str) -> None:
    """Leave once the parent is gone. R's calls release the GIL, so this thread runs."""
    while os.getppid() == parent:
        time.sleep(0.2)
    leave(scratch)


def leave(scratch: str) -> None:
    """Remove R's files, and end this process with any that R started."""
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def start_r() -> Any:
    from rpy2 import rinterface
    from rpy2.rinterface_lib import embedded

    embedded.set_initoptions(("rpy2", "--quiet", "--no-save", "--no-restore"))
    rinterface.initr(interactive=False)
    for crash in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL):
        signal.signal(crash, signal.SIG_DFL)  # R's own handler would wait at a menu
    return rinterface


def receive(r: Any, channel: Any, shape: tuple[int, ...]) -> Any:
    """Read an array's column-major doubles straight into R's memory."""
    size = math.prod(shape)
    vector = r.baseenv["numeric"](float(size))
    if size:
        channel.readinto(np.asarray(vector.memoryview()))
    if len(shape) > 1:
        vector.do_slot_assign("dim", r.IntSexpVector(shape))
    return vector


def from_r(r: Any, value: Any) -> Any:
    """Convert what `plain` in server.R leaves: named lists, text, doubles and NULL."""
    if value.typeof == r.RTYPES.VECSXP:
        names = value.names if len(value) else []
        return {name: from_r(r, item) for name, item in zip(names, value, strict=True)}
    if value.typeof == r.RTYPES.STRSXP:
        return [None if text is r.NA_Character else str(text) for text in value]
    if value.typeof == r.RTYPES.NILSXP:
        return None
    flat = np.array(value.memoryview()) if len(value) else np.empty(0)
    flat[np.isnan(flat)] = np.nan  # R's NA is a signalling NaN
    return flat.reshape(tuple(value.do_slot("dim")), order="F") if value.list_attrs() else flat


def serve(descriptor: int, parent: int, scratch: str) -> None:
    threading.Thread(target=die_with, args=(parent, scratch), daemon=True).start()
    os.set_inheritable(descriptor, False)  # a program that R starts must not hold it open
    channel = socket.socket(fileno=descriptor).makefile("rwb")
    r = start_r()
    run = r.evalr(Path(__file__).with_suffix(".R").read_text(encoding="utf-8"))
    blas = ThreadpoolController().select(user_api="blas")

    def answer(code: str, shapes: dict[str, Any], packages: list[str], n_threads: int) -> Any:
        inputs = r.baseenv["list"](**{name: receive(r, channel, shapes[name]) for name in shapes})
        with blas.limit(limits=n_threads):
            return from_r(r, run(r.StrSexpVector([code]), inputs, r.StrSexpVector(packages)))

    while channel.peek(1):
        pickle.dump(answer(*pickle.load(channel)), channel, protocol=5)
        channel.flush()
    leave(scratch)


if __name__ == "__main__":
    serve(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
