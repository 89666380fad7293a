"""Runs a scheduled training in a child process, so that its memory is released and a crash can be recorded."""

import logging
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from subprocess import PIPE, STDOUT, Popen, TimeoutExpired
from threading import Event, Thread

TRAIN_COMMAND = [sys.executable, "-P", "-m", "kithrec", "train", "--if-changed"]
STOP_TIMEOUT_SECONDS = 8.0  # under the 10 s grace period of container engines

log = logging.getLogger("kithrec.train")


def run_trainer(preset: str, stop: Event) -> int:
    """Run `kithrec train` and return its exit status. Setting `stop` terminates it."""
    command = [*TRAIN_COMMAND, "--preset", preset]
    with Popen(command, stdout=PIPE, stderr=STDOUT, errors="replace", process_group=0) as trainer:
        log_thread = Thread(target=_log_lines, args=(trainer.stdout,))
        log_thread.start()
        while trainer.poll() is None and not stop.wait(0.2):
            pass
        trainer.terminate()
        with suppress(TimeoutExpired):
            trainer.wait(STOP_TIMEOUT_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(trainer.pid, signal.SIGKILL)  # includes any orphaned descendants
        log_thread.join()
    return trainer.returncode


def _log_lines(output: Iterable[str]) -> None:
    for line in filter(None, map(str.strip, output)):
        log.info("%s", line)
