"""What the library raises and warns."""


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the fix."""


class EstimationWarning(UserWarning):
    """The estimate was computed, but should not be trusted without a second look."""
