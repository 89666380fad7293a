"""The schemas of the registry's JSON records. They contain no user ids."""

import json
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from kithrec.model.bundle import FORMAT
from kithrec.model.manifest import Manifest
from kithrec.store.registry.errors import CorruptRecordError, InvalidRecordError

Outcome = Literal["running", "promoted", "rejected", "held", "failed"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT


class Run(Record):
    """One training run."""

    version: str
    started_at: datetime
    finished_at: datetime | None = None
    outcome: Outcome = "running"
    cause: str = ""  # the reason for `outcome`
    manifest: Manifest | None = None
    store_id: int | None = None  # None if unknown


class VersionList(Record):
    """The versions that have been active, the latest first."""

    versions: list[str]


class SchedulerState(Record):
    """The scheduler's last and next due times."""

    last_due: datetime  # every run that was due up to this time has been handled
    next_run: datetime


def parse_format(content: bytes) -> int | None:
    """Return the `format` of a record or a checksums file: 0 if it has no such field, None if it is malformed."""
    try:
        format_version = json.loads(content).get("format", 0)
    except ValueError, AttributeError:
        return None
    return format_version if isinstance(format_version, int) else None


def parse_record[T: Record](content: bytes, record_type: type[T], url: str) -> T:
    """Raise InvalidRecordError, with `url` and the remedy, unless `content` is a valid record in the current format."""
    format_version = parse_format(content)
    if format_version is not None and format_version < FORMAT:
        raise InvalidRecordError(f"{url} is in the format of an earlier release: run `kithrec migrate`")
    if format_version is not None and format_version > FORMAT:
        raise InvalidRecordError(f"{url} has format {format_version}, and this release reads {FORMAT}: upgrade kithrec")
    try:
        return record_type.model_validate_json(content)
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first_error["loc"])), first_error["msg"]]))
        raise CorruptRecordError(
            f"{url} is corrupt ({cause}): restore it from a backup, or run `kithrec models repair`"
        ) from None
