"""Imports run one way, and the bridge borrows no arithmetic."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from pyimpl import Data, Result
from pyimpl.options import Options

ROOT = Path(__file__).parents[1]
# Plain records, and the checks on input, which both paths must share (as is any `require_...`).
ALLOWED = {"as_learner", "conform", "is_binary", "suggest", "Draws", "Folds", "Role", "Runtime"}
NATIVE_FITS = {"fit", "_fit", "fit_predict"}


def trees(package):
    return {path: ast.parse(path.read_text()) for path in sorted((ROOT / package).rglob("*.py"))}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)


def is_type(module, name):
    if name is None:
        return False
    value = getattr(import_module(module), name, None)
    if isinstance(value, type):
        return issubclass(value, Options | Result | Data | Exception) or name in ALLOWED
    is_alias = type(value).__module__ in ("typing", "types")
    is_constant = name.isupper() and not callable(value)
    return is_alias or is_constant or name in ALLOWED or name.startswith("require_")


def borrowed_arithmetic(tree):
    found = [
        f"{module}.{name}"
        for module, name in imports(tree)
        if module.split(".")[0] == "pyimpl" and not is_type(module, name)
    ]
    attributes = (node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return found + sorted(NATIVE_FITS.intersection(attributes))


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [("pyimpl", {"rbridge", "causal_parity", "rpy2"}), ("rbridge", {"causal_parity"})],
)
def test_imports_run_one_way(package, forbidden):
    for path, tree in trees(package).items():
        assert not forbidden & {module.split(".")[0] for module, _ in imports(tree)}, path


def test_the_bridge_takes_only_types():
    found = {path.name: borrowed_arithmetic(tree) for path, tree in trees("rbridge").items()}
    assert {name: borrowed for name, borrowed in found.items() if borrowed} == {}


@pytest.mark.parametrize(
    "code",
    ["from pyimpl.logistic import logit", "from pyimpl import regression", "estimator.fit(data)"],
)
def test_borrowed_arithmetic_is_found(code):
    assert borrowed_arithmetic(ast.parse(code))


def test_importing_starts_no_r():
    code = """
import os, sys, pyimpl
assert "numba" not in sys.modules and "pandas" not in sys.modules
import causal_parity, rbridge
from causal_parity import compare
from pyimpl import *
assert "rpy2" not in sys.modules and rbridge.worker._worker.process is None
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def test_only_sums_may_be_reordered():
    """A reordered loop that stores values rounds by where its arrays happen to lie in memory."""
    sources = {path: path.read_text() for path in (ROOT / "pyimpl").rglob("*.py")}
    assert [path.name for path, text in sources.items() if "fastmath=" in text] == ["descent.py"]
    sums = [
        node
        for text in sources.values()
        for node in ast.walk(ast.parse(text))
        if "summation" in map(ast.unparse, getattr(node, "decorator_list", []))
    ]
    assert sums
    for function in sums:
        indexed = [node for node in ast.walk(function) if isinstance(node, ast.Subscript)]
        assert not any(isinstance(node.ctx, ast.Store) for node in indexed), function.name
