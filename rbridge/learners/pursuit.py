"""`ProjectionPursuit`, written again in R on the splines package.

R's own `ppr` is another method: it shrinks no directions and has no logit link.
"""

from pyimpl.learners.pursuit import ProjectionPursuit
from rbridge.code import template
from rbridge.learners import Twin


def projection_pursuit(learner: ProjectionPursuit, binary: bool) -> Twin:
    """Both paths take the same steps. It is not `exact`, since rounding grows with each term."""
    code = template("learners/pursuit.R", binary=binary, **learner.options())
    return Twin(code, ("nnls",))
