"""What the operator may say about a file. Everything has a default that is read from the file."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Options:
    columns: Mapping[str, str] = field(default_factory=dict)  # a column's name or number for a field; "" for none
    constants: Mapping[str, str] = field(default_factory=dict)  # the value of a field that has no column
    meanings: Mapping[str, str] = field(default_factory=dict)  # like, dislike, seen or skip, by rating or event type
    header: bool | None = None
    separator: str | None = None
    multiline: bool | None = None
    last_line: int | None = None
    encoding: str | None = None
    member: str | None = None
    sheet: str | None = None
    date_format: str | None = None
    time_zone: str = "UTC"
    category_separator: str | None = None
    rating_scale: float | None = None
    mutual: bool | None = None
    snapshot_time: float | None = None  # epoch seconds
    start_time: float = field(default_factory=time.time)  # of the import
    dry_run: bool = False
    replace: bool = False
    force: bool = False
    rejects: Path | None = None
