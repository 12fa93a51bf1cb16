"""Tell whether two specifications are the same, from one run to the next."""

import hashlib
import inspect
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from types import CodeType, FunctionType
from typing import Any

import joblib
import numpy as np

from pyimpl.data import Data
from pyimpl.learners.scikit import ScikitEstimator
from pyimpl.options import Options

RELEASE = version("causal-parity")


def fingerprint(value: Any) -> str:
    """A digest that any change to `value` changes, defaults and the package's version included.

    A function counts by its code and the values that it reads, since a pickle holds only its name.
    """
    return hashlib.sha256(repr([RELEASE, _plain(value, ())]).encode()).hexdigest()[:32]


def _plain(value: Any, enclosing: tuple[Any, ...]) -> Any:
    if value is None or isinstance(value, str | bytes | int | float | complex):
        return value
    if any(value is outer for outer in enclosing) or inspect.ismodule(value):
        return value.__name__ if hasattr(value, "__name__") else "itself"
    plain = partial(_plain, enclosing=(*enclosing, value))
    match value:
        case type():
            return value.__qualname__
        case Mapping():
            return sorted((repr(key), plain(item)) for key, item in value.items())
        case list() | tuple():
            return [plain(item) for item in value]
        case set() | frozenset():
            return sorted(repr(plain(item)) for item in value)
        case Data():  # in single precision, so that a study can resume on another processor
            arrays = (value.y, value.treatments, value.X, value.instruments, value.clusters)
            numbers = [np.asarray(array, np.float32, order="F") for array in arrays]
            return [value.names, joblib.hash([*numbers, value.weights])]
        case Options():
            return [*_own_code(value, plain), plain(value.options())]
        case ScikitEstimator():
            return [*_own_code(value, plain), plain(value.get_params(deep=False))]
        case partial():
            return plain([value.func, value.args, value.keywords])
        case CodeType():
            return [value.co_code, value.co_names, plain(value.co_consts)]
        case FunctionType() if not _is_library(value):
            read = {name: value.__globals__.get(name) for name in _global_names(value.__code__)}
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return plain([value.__code__, value.__defaults__, value.__kwdefaults__, cells, read])
    try:
        return joblib.hash(value)
    except Exception:  # what cannot be pickled, such as an open file, is known only by its repr
        return repr(value)


def _own_code(value: Any, plain: Any) -> list[Any]:
    """A value's class, with the methods that the user wrote."""
    kinds = [kind for kind in type(value).__mro__ if not _is_library(kind)]
    members = (member for kind in kinds for member in vars(kind).values())
    methods = (m for m in members if inspect.isfunction(m) and not m.__name__.startswith("__"))
    return [type(value).__qualname__, *map(plain, methods)]


def _global_names(code: CodeType) -> set[str]:
    inner = (_global_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)


def _is_library(value: Any) -> bool:
    package = (value.__module__ or "").partition(".")[0]
    known = {"builtins", "typing", "pyimpl", "rbridge", "causal_parity"}
    path = getattr(inspect.getmodule(value), "__file__", None) or ""
    return package in known or "-packages" in path or path.startswith(_STANDARD_LIBRARY)


_STANDARD_LIBRARY = inspect.__file__.removesuffix("inspect.py")
