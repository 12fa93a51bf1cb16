"""`Stack` as a blend of its members' twins, with shares from the nnls package."""

from pyimpl.learners.stack import Stack
from rbridge.code import Code, template
from rbridge.learners import Twin, twin


def stack(learner: Stack, binary: bool) -> Twin | None:
    """None if a member has no twin."""
    found = [twin(member, binary) for member in learner.members(binary)]
    twins = [one for one in found if one is not None]
    if len(twins) < len(found):
        return None
    members = Code(",\n".join(one.code for one in twins))
    stretches = learner.undersmooth and not binary
    code = template(
        "learners/stack.R",
        binary=binary,
        members=members,
        n_folds=learner.n_folds,
        stretches=stretches,
    )
    return Twin(code, ("nnls", *(name for one in twins for name in one.packages)))
