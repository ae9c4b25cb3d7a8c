"""The one exception that blames the input rather than the program."""


class InputError(ValueError):
    """Bad data, settings or files. The message names the cause; commands print it and exit with status 2."""
