"""Checks for the optional dependencies that a command needs."""

from importlib.util import find_spec

from kithrec.errors import KithrecError


def require_torch() -> None:
    """Fail before any work starts, since torch is first imported later and in a child process."""
    if not find_spec("torch"):
        raise KithrecError(
            "This command needs torch, which is not installed. Install kithrec with its `train` extra "
            "(in a checkout: pip install --constraint constraints.txt '.[train]'). "
            "Under Compose, run the command in the `scheduler` service."
        )
