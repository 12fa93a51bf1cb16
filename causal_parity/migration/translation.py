"""One R call in our terms, and the parts that every kind of call needs to get there."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from causal_parity.stages import Stage
from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator
from pyimpl.options import Seed
from pyimpl.rstream import RStream

DEFAULT_KINDS = 10403  # Mersenne-Twister, Inversion, Rejection: the head of `.Random.seed`


@dataclass(frozen=True)
class Rule:
    """How R gets a figure that is known to be wrong, from a native result."""

    recompute: Callable[[Any], float]
    defect: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Translation:
    """An estimator and its data, with the numbers that the script got from R."""

    estimator: Estimator[Any]
    spelled: Iterable[str]  # the options that R's arguments fix, even at our defaults
    data: Data
    given: Mapping[str, Any] = field(default_factory=dict)  # further keywords of `fit`
    estimate: Floats  # one per treatment
    std_error: Floats
    std_error_rule: Rule | None = None
    # Earlier stages, by name: how to read each from a result, and R's value.
    earlier: Mapping[str, tuple[Callable[[Any], Any], Any]] = field(default_factory=dict)
    is_random: bool = False  # whether R's random state leaves the native result open
    given_stages: tuple[Stage, ...] = ()  # the native figures, given R's predictions or draws
    predictions: Mapping[str, Floats] = field(default_factory=dict)  # R's, for the tests
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    """A call of the script and the name of its function: translated, or else refused."""

    name: str
    call: str
    translation: Translation | None
    refusal: str | None = None


class Table:
    """The columns of one call. Two that R knew by one name get a number."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.columns: dict[str, pd.Series[Any]] = {}
        self.reserved = set(reserved)

    def add(self, columns: Iterable["pd.Series[Any]"], *, reuse: bool = False) -> list[str]:
        """The names that the columns get. With `reuse`, one that is here is not added again."""
        names = []
        for column in columns:
            name = str(column.name)
            if not (reuse and name in self.columns and self.columns[name].equals(column)):
                name = unused(name, {*self.columns, *self.reserved})
                self.columns[name] = column
            names.append(name)
        return names

    def data(self, **roles: list[str]) -> Data:
        """`Data`, with the columns of each role as `add` named them."""
        covariates = roles.pop("covariates")
        named: dict[str, Any] = {
            role: names if len(names) > 1 else names[0] for role, names in roles.items() if names
        }
        frame = pd.DataFrame(self.columns)
        has_gaps = frame[covariates].isna().any(axis=None)
        return Data(frame, covariates=covariates, missing="keep" if has_gaps else "raise", **named)


def refusal(error: Exception) -> str:
    """Why a call is not translated. Even a fault of ours must not cost the script's other calls."""
    return str(error) if isinstance(error, InputError) else f"Translating it failed: {error!r}"


def unused(name: str, taken: set[str]) -> str:
    """`name`, or else the first of name_2, name_3, ... that is free."""
    numbered = (f"{name}_{k}" for k in range(2, len(taken) + 3))
    return name if name not in taken else next(other for other in numbered if other not in taken)


def seed_of(state: Floats | None) -> Seed | None:
    """R's `.Random.seed` as a seed of ours, or None for another generator or for no state.

    Straight after `set.seed(s)` that is `s`, whose 52nd congruential step is the first word.
    """
    if state is None or state[0] != DEFAULT_KINDS:
        return None
    words = tuple(np.nan_to_num(state, nan=-(2**31)).astype(np.int64).tolist())  # NA is -2³¹
    number = words[2]
    for _ in range(52):
        number = (number - 1) * pow(69069, -1, 2**32) % 2**32
    number = (number + 2**31) % 2**32 - 2**31
    ours, theirs = (RStream.seeded(seed).uniforms(len(words)) for seed in (number, words))
    return number if np.array_equal(ours, theirs) else words
