"""The one row that identifies a store, and gives the version of its restrictions."""

from typing import NamedTuple

import orjson

from kithrec.community.ids import hash_id
from kithrec.community.snapshot import LogPosition
from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Session

NO_VERSION = -1.0
VERSION_STEP = 1e-6  # the least increase of a version, and the version of one log position before the first write
ORIGIN_POSITIONS = ", ".join(map(str, sorted({round(1.05**exponent) for exponent in range(450)})))
ORIGIN_QUERIES = [
    f"SELECT position, {columns} FROM {table} WHERE position IN ({ORIGIN_POSITIONS})"
    for table, columns in (
        ("kithrec_ratings", "user_id, item_id, rating, rated_at"),
        ("kithrec_trust", "truster_id, trustee_id"),
        ("kithrec_users", "user_id"),
    )
]


class Origin(NamedTuple):
    """A store as it was when it got its identity: empty, unless it was migrated from schema 1."""

    position: int
    row_hashes: dict[str, int]  # of a sample of rows, by their log position

    @classmethod
    def parse(cls, text: str) -> Origin:
        return cls(*orjson.loads(text))

    def matches(self, other: Origin) -> bool:
        """Whether both can be states of one store, in which a log position always means the same row."""
        positions = self.row_hashes.keys() & other.row_hashes.keys()
        return bool(positions) and all(self.row_hashes[each] == other.row_hashes[each] for each in positions)


class Identity(NamedTuple):
    """The row of `kithrec_identity`."""

    store_id: int
    origin: str  # an Origin, as JSON
    has_models: bool
    location: str  # the name of the database in which the store was last opened
    version: float  # the database's time of the last write to the restrictions
    previous_version: float
    reapplied_version: float  # the restrictions of versions up to this one were reapplied after a restore
    start_position: int  # the last write to the restrictions advanced the log from here to `position`
    position: int
    token: int

    @property
    def log_position(self) -> LogPosition:
        return LogPosition(self.position, self.token)


def read_identity(session: Session) -> Identity | None:
    rows = session.execute(f"SELECT {', '.join(Identity._fields)} FROM kithrec_identity")
    return Identity(*rows[0]) if rows else None


def create_identity(session: Session, head: LogPosition) -> Identity:
    """The id is the oldest log entry's random token, so a backup at schema 1 gets its store's id when migrated."""
    [(store_id,)] = session.execute("SELECT token FROM kithrec_changes ORDER BY position LIMIT 1")
    row_hashes = {str(row[0]): hash_id(repr(row)) for query in ORIGIN_QUERIES for row in session.execute(query)}
    origin = orjson.dumps([head.position, row_hashes]).decode()
    version = head.position * VERSION_STEP
    identity = Identity(store_id, origin, False, "", version, NO_VERSION, NO_VERSION, head.position, *head)
    statements.write_rows(session, tables.identity, [identity])
    return identity


def advance_version(session: Session, start: LogPosition, end: LogPosition, earliest_version: float) -> None:
    """Record that the transaction from `start` to `end` wrote restrictions."""
    statement = """
        UPDATE kithrec_identity SET previous_version = version, version = ?, start_position = ?, position = ?, token = ?
    """
    [(version,)] = session.execute("SELECT version FROM kithrec_identity")
    session.execute(statement, max(earliest_version, version + VERSION_STEP), start.position, *end)
