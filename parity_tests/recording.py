"""R's replies to one test case, kept in a compressed NumPy archive under recorded/."""

import hashlib
import json
import platform
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_name

from causal_parity.stages import exact
from rbridge.worker import Reply

FOLDER = Path(__file__).with_name("recorded")
# BLAS and the maths library choose their code by processor, and round accordingly.
PLATFORM = f"{platform.system()} {platform.machine()} {get_host_cpu_name()}"
REWRITE = "Rewrite it with `make record`."


class Recording:
    def __init__(self, node, run_live, r_lacks, rewrite, portable):
        name = re.sub(r"[^\w.-]+", "_", node.name.removeprefix("test_")).strip("_")
        # Names may differ only in case or punctuation, which a file's name would lose.
        stamp = hashlib.sha256(node.name.encode()).hexdigest()[:6]
        self.path = FOLDER / node.path.stem.removeprefix("test_") / f"{name[:70]}-{stamp}.npz"
        self.node, self.run_live, self.r_lacks = node, run_live, r_lacks
        self.rewrite, self.portable = rewrite, portable
        self.calls, self.arrays, self.seen, self.why_recorded = {}, {}, Counter(), ""
        if self.path.exists() and not rewrite:
            with np.load(self.path) as archive:
                self.arrays = dict(archive)
            self.calls = json.loads(self.arrays.pop("calls").item())

    def run(self, code, arrays, packages, *limits):
        """Stands in for `rbridge.worker.run`."""
        why = self.r_lacks(*packages)
        if code == "NULL":  # only loads packages
            return Reply(None, [], {}, 0.0) if why else self.run_live(code, arrays, packages)
        key = self._key(code, arrays)
        if key not in self.calls and not self.rewrite:
            pytest.fail(f"{self.path.name} has no record of this R code. {REWRITE}", pytrace=False)
        if why:
            self.why_recorded, call = why, self.calls[key]
            return Reply(self._unpack(call["value"]), call["warnings"], call["versions"], 0.0)
        reply = self.run_live(code, arrays, packages, *limits)
        if self.rewrite:
            self.calls[key] = {
                "value": self._pack(reply.value),
                "warnings": reply.warnings,
                "versions": reply.versions,
                "platform": PLATFORM,
            }
        elif self.portable or self.calls[key]["platform"] == PLATFORM:
            for where in differences(self._unpack(self.calls[key]["value"]), reply.value):
                pytest.fail(
                    f"{self.path.name} is stale at {where}: recorded with "
                    f"{self.calls[key]['versions']}, now {reply.versions}. {REWRITE}",
                    pytrace=False,
                )
        return reply

    def finish(self):
        if self.rewrite and self.calls:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            np.savez_compressed(self.path, calls=json.dumps(self.calls).encode(), **self.arrays)
        if self.why_recorded:
            self.node.user_properties += [("r", "recorded"), ("why", self.why_recorded)]
        elif self.seen:
            self.node.user_properties.append(("r", "live"))

    def _key(self, code, arrays):
        """The code without its comments, the shapes of its inputs, and how often it has run."""
        statements = re.sub(r"(^|\s)# .*|\s", "", code, flags=re.MULTILINE)
        shapes = sorted((name, np.shape(values)) for name, values in arrays.items())
        digest = hashlib.sha256(f"{statements}{shapes}".encode()).hexdigest()[:16]
        self.seen[digest] += 1
        return f"{digest}-{self.seen[digest]}"

    def _pack(self, value):
        if isinstance(value, dict):
            return {name: self._pack(item) for name, item in value.items()}
        if not isinstance(value, np.ndarray):
            return value
        if value.ndim == 1 and value.size <= 32:  # an archive's entry would cost more
            return {"()": value.tolist()}
        name = hashlib.sha256(f"{value.shape}".encode() + value.tobytes()).hexdigest()[:12]
        self.arrays[name] = value
        return name

    def _unpack(self, value):
        if isinstance(value, dict) and "()" in value:
            return np.array(value["()"], dtype=float)
        if isinstance(value, dict):
            return {name: self._unpack(item) for name, item in value.items()}
        if isinstance(value, str):
            return self.arrays[value].copy(order="K")
        return value


def differences(recorded, live, where="the result"):
    """Where two of R's replies differ."""
    if isinstance(recorded, dict) and isinstance(live, dict) and recorded.keys() == live.keys():
        for name in recorded:
            yield from differences(recorded[name], live[name], name)
    elif isinstance(recorded, np.ndarray) and isinstance(live, np.ndarray):
        # Below 1e-12 lies only rounding noise, such as the residuals of a perfect fit.
        if exact(where, recorded, live, scale=1e-4).verdict != "agrees":
            yield where
    elif type(recorded) is not type(live) or isinstance(live, dict) or recorded != live:
        yield where
