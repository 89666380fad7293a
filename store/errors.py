"""The store's exceptions."""

from kithrec.errors import KithrecError


class StoreUnavailable(KithrecError):  # noqa: N818
    """The database cannot be reached, or cannot take the write. Trying again later is safe."""


class WriteRefused(StoreUnavailable):
    """The database answers queries but cannot store a write: its disk is full, failing or read-only."""


class StoreMissing(KithrecError):  # noqa: N818
    """A command that only reads was given a database that holds no store."""

    def __init__(self, database_name: str) -> None:
        super().__init__(f"There is no kithrec store in {database_name}. Check KITHREC_HOME and KITHREC_DATABASE_URL.")


class OutdatedCopy(KithrecError):  # noqa: N818
    """A command that only reads was given a backup, which it could read only by changing it."""

    def __init__(self, database_name: str) -> None:
        super().__init__(
            f"{database_name} is a copy of a store whose erasures, flags or blocks have changed since. A command that "
            "only reads does not change a copy. To apply them to it, which cannot be undone, run `kithrec migrate`."
        )


class LogGap(KithrecError):  # noqa: N818
    """No entry matches a LogPosition: the log was trimmed, or a backup was restored. Read a new snapshot."""


class SchemaMismatch(KithrecError):  # noqa: N818
    """The database was built by another version of kithrec."""


class TrainerBusy(KithrecError):  # noqa: N818
    """Another process holds the trainer's lock."""

    def __init__(self) -> None:
        super().__init__("Another training is running on this store.")


class InvalidRow(KithrecError):  # noqa: N818
    """The row at the zero-based index `row` is invalid, so the whole list was rejected."""

    def __init__(self, row: int, field: str, cause: str) -> None:
        super().__init__(f"Row {row}, {field}: {cause}")
        self.row, self.field, self.cause = row, field, cause
