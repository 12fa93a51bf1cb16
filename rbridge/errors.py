"""R's failures and warnings, as Python's."""


class RError(RuntimeError):
    """R failed, crashed or ran out of time. Only that call is lost."""


class RUnavailableError(RError):
    """R, rpy2 or an R package is not installed. The message says how to install it."""


class RWarning(UserWarning):
    """A warning that R gave during a call."""
