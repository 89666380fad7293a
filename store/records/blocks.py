"""A block of one user by another."""

from typing import Annotated, NamedTuple

from kithrec.community.changes import Blocked, Unblocked
from kithrec.store.records.declaration import Field, RecordKind


class Block(NamedTuple):
    blocker_id: Annotated[str, Field("user_id", listed_as="blocks")]
    blocked_id: Annotated[str, Field("user_id")]  # not listed: a block is not disclosed to the blocked user


BLOCKS = RecordKind(
    "blocks",
    Block,
    merge_rule="set",
    put_change=Blocked,
    delete_change=Unblocked,
    put_description="A block separates two users both ways, whatever their edges.",
    examples=[{"blocker_id": "ana", "blocked_id": "mal"}],
    delete_description="Lift a block, if there is one.",
)
