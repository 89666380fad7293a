"""A user's settings."""

from typing import Annotated, NamedTuple

from kithrec.community.changes import UsersSet
from kithrec.store.records.declaration import Field, RecordKind


class User(NamedTuple):
    user_id: Annotated[str, Field("user_id")]
    private: Annotated[
        bool | None, Field("flag", "Never named, suggested, or counted as a trusted vote", is_control=True)
    ] = None
    ignored: Annotated[
        bool | None, Field("flag", "Private, and counted in no live signal and no later training", is_control=True)
    ] = None


USERS = RecordKind(
    "users",
    User,
    merge_rule="by_field",
    put_change=UsersSet,
    delete_change=None,
    put_description="Change users' settings. This also brings an erased id back into use.",
    examples=[{"user_id": "ana", "private": True}],
)
