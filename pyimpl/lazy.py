"""Load a package's public names on first use, so that importing it is quick."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(
    package: str, modules: dict[str, list[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. A module listed with no names is itself public."""
    homes = {name: module for module, names in modules.items() for name in names or [module]}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        return getattr(module, name) if modules[homes[name]] else module

    return load, lambda: sorted(homes)
