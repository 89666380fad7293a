"""The logging configuration: JSON lines on standard error."""

import logging
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS

log = logging.getLogger("kithrec")


def create_log_config(quiet: bool) -> dict[str, Any]:
    """Return the input of `logging.config.dictConfig`, which uvicorn calls in every worker."""
    formatter = {
        "()": "pythonjsonlogger.orjson.OrjsonFormatter",
        "fmt": ["levelname", "message", "process"],
        "rename_fields": {"levelname": "level", "process": "pid", "exc_info": "exception"},
        "reserved_attrs": [*RESERVED_ATTRS, "color_message"],
        "timestamp": "time",
    }
    level = "WARNING" if quiet else "INFO"
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": formatter},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"kithrec": {"level": level}, "uvicorn.error": {"level": level}},
    }
