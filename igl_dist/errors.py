"""The exceptions that commands report in one message, each with its exit status."""


class InputError(ValueError):
    """Bad data, settings or files. The message names the cause; commands print it and exit with status 2."""


class JobError(RuntimeError):
    """The machine or another rank failed. Commands print the message, with no traceback, and exit with 1."""


class TrainingStopped(Exception):
    """A signal stopped training, and a checkpoint was written. Commands exit with status 75."""
