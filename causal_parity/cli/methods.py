"""`causal-parity methods`: the estimators and their options, as the code declares them."""

import textwrap
from typing import Annotated, Any

import typer


def methods(
    name: Annotated[str | None, typer.Argument(help="An estimator or a learner.")] = None,
) -> None:
    """List the estimators and learners, or the options of one."""
    import pyimpl
    from causal_parity.checks import CHECKS
    from causal_parity.cli.specs import all_exported, estimator_class, exported, flag
    from pyimpl import Estimator, learners
    from pyimpl.options import describe, option_types

    if name is None:
        for title, package, base in [
            ("Estimators (* can be compared with R)", pyimpl, Estimator),
            ("Learners", learners, learners.Learner),
        ]:
            print(f"{title}:")
            for kind in all_exported(package, base):
                _row(kind.__name__ + "*" * (kind.__name__ in CHECKS), _purpose(kind))
            print()
        print("`causal-parity methods NAME` lists the options of one.")
        return
    kind = exported(learners, name, learners.Learner) or estimator_class(name)
    print(f"{kind.__name__}: {_purpose(kind)}\n")
    for option, hint in option_types(kind).items():
        default = f"Default: {getattr(kind, option)!r}." if hasattr(kind, option) else "Required."
        _row(
            flag(option) if issubclass(kind, Estimator) else option, f"{describe(hint)}. {default}"
        )


def _purpose(kind: Any) -> str:
    return " ".join(kind.__doc__.partition("\n\n")[0].split())


def _row(name: str, text: str) -> None:
    print(textwrap.fill(text, 100, initial_indent=f"  {name:<27} ", subsequent_indent=" " * 30))
