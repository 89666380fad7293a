"""One declaration for each kind of record. Tables, routes, log entries, files and erasure are derived from these."""

from kithrec.store.records.blocks import BLOCKS
from kithrec.store.records.items import ITEMS
from kithrec.store.records.ratings import RATINGS
from kithrec.store.records.trust import TRUST
from kithrec.store.records.users import USERS

__all__ = ["BLOCKS", "ITEMS", "RATINGS", "RECORD_KINDS", "TRUST", "USERS"]

RECORD_KINDS = (RATINGS, TRUST, BLOCKS, ITEMS, USERS)
