"""The base class of the errors that the user can fix."""


class KithrecError(Exception):
    """An error whose message names its cause. The command line prints it with no traceback."""
