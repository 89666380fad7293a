"""Ctrl-C and SIGTERM during an import."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def catch_interrupts(*, defer: bool = False) -> Iterator[None]:
    """End the block with KeyboardInterrupt after a signal, even if DuckDB turned that into an error of its own.

    With `defer`, the block runs to its end first.
    """
    received = []

    def handle_signal(number: int, _frame: object) -> None:
        received.append(number)
        if not defer:
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {number: signal.signal(number, handle_signal) for number in numbers}
    try:
        yield
    except Exception:
        if not received:
            raise
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt
