"""The error that users can act on."""


class InputError(ValueError):
    """Bad input or usage. The message names the file or option and the cause, and is shown without a traceback."""
