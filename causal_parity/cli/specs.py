"""Estimators and their options from the words of a command. No word is ever evaluated.

Both are found through what `pyimpl` exports and annotates, so a new one needs no change here.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any, Literal, get_args, get_origin

import pyimpl
from pyimpl import learners
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator
from pyimpl.options import Options, conform, option_types, suggest

WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "null": None}
CALL = re.compile(r"\s*([A-Za-z][\w-]*)\s*(\(.*\))?\s*", re.DOTALL)


def estimator(method: str) -> Estimator[Any]:
    """The estimator that `ols` or `DML(model=plr, outcome_learner=Forest(n_trees=50))` names."""
    return estimators([method], {})[0]


def estimators(methods: Sequence[str], flags: Mapping[str, str]) -> list[Estimator[Any]]:
    """Each method with the `flags` that it has options for. Its own brackets take precedence."""
    calls = [(estimator_class(name), own) for name, own in map(_split_call, methods)]
    known = {name: kind for kind, _ in calls for name in option_types(kind)}
    for name in flags:
        if name not in known:
            names = " or ".join(dict.fromkeys(kind.__name__ for kind, _ in calls))
            advice = suggest(flag(name), map(flag, known))
            raise InputError(f"{flag(name)} is no option of this command or of {names}. {advice}")
    return [
        _build(kind, {name: flags[name] for name in flags if name in option_types(kind)} | own)
        for kind, own in calls
    ]


def estimator_class(name: str) -> Any:
    if kind := exported(pyimpl, name, Estimator):
        return kind
    known = [kind.__name__ for kind in all_exported(pyimpl, Estimator)]
    raise InputError(f"There is no method {name!r}. {suggest(name, known)}")


def exported(package: ModuleType, name: str, base: type) -> Any:
    """The subclass of `base` that `package` exports under this name, in any case; or None."""
    for candidate in dir(package):
        if candidate[0].isupper() and _plain(candidate) == _plain(name):
            value = getattr(package, candidate)
            if isinstance(value, type) and issubclass(value, base) and value is not base:
                return value
    return None


def all_exported(package: ModuleType, base: type) -> list[Any]:
    return list(filter(None, (exported(package, name, base) for name in dir(package))))


def split_words(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The words that stand alone, and the text of each `--option value` or `--[no-]switch`."""
    alone, flags, rest = [], {}, list(words)
    while rest:
        word = rest.pop(0)
        if not word.startswith("--"):
            alone.append(word)
            continue
        name, has_value, text = word[2:].partition("=")
        name = name.replace("-", "_")
        if name.startswith("no_") and not has_value:
            name, text = name.removeprefix("no_"), "false"
        elif not has_value:
            text = rest.pop(0) if rest and not rest[0].startswith("--") else "true"
        if name in flags:
            raise InputError(f"{flag(name)} is given twice. Separate a list's items with commas.")
        flags[name] = text
    return alone, flags


def split_list(text: str) -> list[str]:
    """The items between those commas that lie outside brackets and backticks."""
    items, depth = [""], 0
    for token in re.findall(r"`[^`]*`|.", text, re.DOTALL):
        depth = max(depth + (token in "([{") - (token in ")]}"), 0)
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def unquoted(item: str) -> str:
    """A column's name without the backticks that protect it."""
    return item[1:-1] if re.fullmatch(r"`[^`]*`", item) else item


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _build(kind: Any, texts: Mapping[str, str]) -> Any:
    hints = option_types(kind)
    return kind(**{name: _value(text, hints.get(name, Any)) for name, text in texts.items()})


def _value(text: str, hint: Any) -> Any:
    """The first reading of `text` that the annotation allows, or else one for it to refuse."""
    refused = []
    for reading in _readings(text, hint):
        with suppress(InputError):
            return conform(reading, hint, "")
        refused.append(reading)
    return refused[0]


def _readings(text: str, hint: Any) -> Iterator[Any]:
    leaves = list(_leaves(hint))
    yield from (leaf for leaf in leaves if isinstance(leaf, str) and _plain(leaf) == _plain(text))
    takes_learners = any(isinstance(x, type) and issubclass(x, Options) for x in leaves)
    items = split_list(text)
    if len(items) <= 1 or text.startswith(("'", '"')):
        with suppress(SyntaxError):
            yield _literal(_parse(text), takes_learners)
        yield unquoted(text)
    if items and all("=" in item for item in items) and not takes_learners:
        pairs = (item.rpartition("=") for item in items)
        yield _once((unquoted(name.strip()), _value(value, Any)) for name, _, value in pairs)
    yield list(map(unquoted, items))
    with suppress(SyntaxError):
        yield [_literal(_parse(item), takes_learners) for item in items]
    yield text


def _literal(node: ast.expr, takes_learners: bool) -> Any:
    """A constant, a list or a dict, in which a bare word is a learner or else text."""
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item, takes_learners) for item in items]
        case ast.Dict(keys, values) if all(isinstance(k, ast.Name | ast.Constant) for k in keys):
            names = [_literal(key, False) for key in keys if key]
            return _once(zip(names, (_literal(x, takes_learners) for x in values), strict=True))
        case ast.Name(word) if word.casefold() in WORDS:
            return WORDS[word.casefold()]
        case ast.Name(word):
            kind = takes_learners and exported(learners, word, learners.Learner)
            return kind() if kind else word
        case ast.Call(ast.Name()) if takes_learners:
            return _learner(*_split_call(ast.unparse(node)))
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise SyntaxError from None


def _learner(name: str, texts: Mapping[str, str]) -> Any:
    """One of ours, or else one of scikit-learn's. Ours takes a name that both have."""
    if kind := exported(learners, name, learners.Learner):
        return _build(kind, texts)
    from sklearn.utils import all_estimators

    scikit = dict(all_estimators())
    if name not in scikit:
        ours = [kind.__name__ for kind in all_exported(learners, learners.Learner)]
        raise InputError(f"There is no learner {name!r}. {suggest(name, [*ours, *scikit])}")
    try:
        model = scikit[name](**{key: _literal(_parse(x), True) for key, x in texts.items()})
        if hasattr(model, "_parameter_constraints"):
            model._validate_params()  # or a bad value would surface only inside a fit
    except SyntaxError:
        raise InputError(f"The options of {name} must be plain values.") from None
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None
    return model


def _split_call(text: str) -> tuple[str, dict[str, str]]:
    """The name in `Name(option=value, ...)`, and the text of each value."""
    with suppress(SyntaxError):
        if call := CALL.fullmatch(text):
            match _parse(f"f{call[2] or '()'}"):
                case ast.Call(ast.Name(), [], keywords) if all(word.arg for word in keywords):
                    return call[1], _once((word.arg, ast.unparse(word.value)) for word in keywords)
    raise InputError(f"Cannot read {text!r}. Write Name, or Name(option=value, ...).")


def _once(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """A dict of these pairs, in which none has replaced another."""
    values = {}
    for name, value in pairs:
        if name in values:
            raise InputError(f"{name!r} is given twice. Give it one value.")
        values[name] = value
    return values


def _parse(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (ValueError, RecursionError, MemoryError):  # the parser's limits on nesting
        raise SyntaxError from None


def _leaves(hint: Any) -> Iterable[Any]:
    """The classes and the literal choices anywhere in an annotation."""
    if get_origin(hint) is Literal:
        return get_args(hint)
    return [leaf for part in get_args(hint) for leaf in _leaves(part)] or [hint]


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).casefold()
