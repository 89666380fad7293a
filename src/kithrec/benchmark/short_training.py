"""`kithrec train` with one epoch for each fit. The model has its full size, so read latency is representative."""

from dataclasses import replace

from kithrec.errors import KithrecError
from kithrec.model.presets import PRESETS
from kithrec.settings import load_settings
from kithrec.training.jobs.run import train

if __name__ == "__main__":
    PRESETS["default"] = replace(PRESETS["default"], epochs=1)
    try:
        train(load_settings())
    except KithrecError as error:
        raise SystemExit(f"Error: {error}") from None
