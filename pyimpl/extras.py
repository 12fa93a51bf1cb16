"""Import an optional library, or name the extra that brings it."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """The module, or an `ImportError` that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}. "
            f"Install it with: pip install 'causal-parity[{extra}]'"
        ) from error
