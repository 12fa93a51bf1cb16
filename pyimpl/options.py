"""Immutable option values, checked against their own annotations."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from difflib import get_close_matches
from functools import cache, wraps
from numbers import Real
from types import UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NoReturn,
    Self,
    TypeAlias,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from pyimpl.errors import InputError


@dataclasses.dataclass(frozen=True)
class Range:
    """Bounds on a numeric option, for use in `Annotated`. They are allowed unless `strict`."""

    low: float
    high: float = math.inf
    strict: bool = False

    def __contains__(self, value: float) -> bool:
        return self.low < value < self.high if self.strict else self.low <= value <= self.high

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"above {self.low}" if self.strict else f"of at least {self.low}"
        if self.strict:
            return f"strictly between {self.low} and {self.high}"
        return f"from {self.low} to {self.high}"


class RandomState:
    """The lists that can be `.Random.seed` under R's default kinds of generator."""

    def __contains__(self, words: tuple[int, ...]) -> bool:
        return len(words) == 626 and words[0] == 10403 and 0 <= words[1] <= 624

    def __str__(self) -> str:
        return "that is the .Random.seed of R's default generator"


Estimand: TypeAlias = Literal["ATE", "ATT", "ATC"]
Count: TypeAlias = Annotated[int, Range(1)]
Positive: TypeAlias = Annotated[float, Range(0, strict=True)]
NonNegative: TypeAlias = Annotated[float, Range(0)]
Share: TypeAlias = Annotated[float, Range(0, 1)]
Fraction: TypeAlias = Annotated[float, Range(0, 1, strict=True)]
Clip: TypeAlias = Annotated[float, Range(0, 0.49)]
Covariates: TypeAlias = str | tuple[Hashable, ...]  # a formula, or a list of columns
# What R's `set.seed` takes, or the whole of its `.Random.seed`.
Seed: TypeAlias = (
    Annotated[int, Range(-(2**31) + 1, 2**31 - 1)] | Annotated[tuple[int, ...], RandomState()]
)

IN_WORDS = {
    "int": "a whole number",
    "float": "a finite number",
    "bool": "True or False",
    "str": "text",
    "NoneType": "None",
    "Hashable": "a name",
    "ScikitEstimator": "a scikit-learn estimator",
}

# The arms whose outcome an estimand needs for rows that do not show it.
IMPUTED_ARMS = {"ATE": (0, 1), "ATT": (0,), "ATC": (1,)}


class FrozenDict(dict[Any, Any]):
    """A dict that an immutable, hashable value can hold."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Options cannot be changed. Use replace().")

    __setitem__ = __delitem__ = __ior__ = update = pop = popitem = clear = setdefault = _refuse


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Options:
    """A frozen, keyword-only dataclass whose `repr` is the Python that builds it."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclasses.dataclass(frozen=True, kw_only=True, repr=False)(cls)
        cls.__init__ = _checking_names(cls.__init__)  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        for name, hint in option_types(type(self)).items():
            value = conform(getattr(self, name), hint, f"{type(self).__name__}: {name}")
            object.__setattr__(self, name, value)
        self._validate()

    def _validate(self) -> None:
        """Refuse combinations of options that are each valid alone."""

    def options(self) -> dict[str, Any]:
        """Every option, defaults included."""
        return {name: getattr(self, name) for name in option_types(type(self))}

    def replace(self, **changes: Any) -> Self:
        """A copy with some options changed."""
        return type(self)(**self.options() | changes)

    def __repr__(self) -> str:
        changed = (
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)  # type: ignore[arg-type]
            if getattr(self, field.name) != field.default
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def _checking_names(initialise: Callable[..., None]) -> Callable[..., None]:
    @wraps(initialise)
    def checked(self: Any, /, *args: Any, **options: Any) -> None:
        kind, known = type(self), option_types(type(self))
        for name in options.keys() - known:
            raise InputError(f"{kind.__name__} has no option {name!r}. {suggest(name, known)}")
        for field in dataclasses.fields(kind):
            if field.default is dataclasses.MISSING and field.name not in options:
                raise InputError(f"{kind.__name__} needs the option {field.name}=.")
        initialise(self, *args, **options)

    return checked


def option_types(cls: Any) -> dict[str, Any]:
    """The annotation of each option of an `Options` class."""
    return _resolved_types(cls)


@cache
def _resolved_types(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that helps with a misspelt name."""
    by_spelling = {str(candidate).casefold(): candidate for candidate in known}
    if close := get_close_matches(str(name).casefold(), by_spelling, n=1):
        return f"Did you mean {by_spelling[close[0]]!r}?"
    listed = ", ".join(map(repr, list(by_spelling.values())[:30])) or "nothing"
    return f"Choose from {listed}{', ...' if len(by_spelling) > 30 else '.'}"


def conform(value: Any, hint: Any, name: str) -> Any:
    """`value` as the plain, immutable type that `hint` asks for, or an `InputError`."""
    try:
        return _convert(value, hint)
    except _MismatchError:
        fix = f" Add brackets: {value.__name__}()." if isinstance(value, type) else ""
        raise InputError(f"{name} must be {describe(hint)}; got {value!r:.200}.{fix}") from None


class _MismatchError(Exception):
    pass


def _convert(value: Any, hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(value, np.generic):
        value = value.item()
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if origin in (Union, UnionType):
        for alternative in arguments:
            try:
                return _convert(value, alternative)
            except _MismatchError:
                continue
    elif origin is Annotated:
        if (number := _convert(value, arguments[0])) in arguments[1]:
            return number
    elif origin is Literal:
        if isinstance(value, str | int) and value in arguments:
            return value
    elif origin is tuple:
        if isinstance(value, str):
            return (_convert(value, arguments[0]),)
        if isinstance(value, Iterable) and not isinstance(value, Mapping | set):
            items = list(value)
            hints = arguments[:1] * len(items) if arguments[-1] is Ellipsis else arguments
            if len(hints) == len(items):
                return tuple(map(_convert, items, hints))
    elif origin in (dict, Mapping):
        if isinstance(value, Mapping):
            keys, values = arguments
            return FrozenDict({_convert(k, keys): _convert(v, values) for k, v in value.items()})
    elif hint in (int, float):
        if is_number and (hint is float or value == int(value)):
            return hint(value)
    elif hint is Any or (isinstance(value, origin or hint) and not isinstance(value, type)):
        return value
    raise _MismatchError


def describe(hint: Any) -> str:
    """What an annotation allows, in words."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(map(describe, arguments))
    if origin is Annotated:
        return f"{describe(arguments[0])} {arguments[1]}"
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin is tuple:
        return f"a list (each item {describe(arguments[0])})"
    if origin in (dict, Mapping):
        return f"a dict (each value {describe(arguments[1])})"
    name = getattr(hint, "__name__", str(hint))
    return IN_WORDS.get(name, f"a {name}")
