"""A directed trust edge between two users."""

from typing import Annotated, NamedTuple

from kithrec.community.changes import Trusted, Untrusted
from kithrec.store.records.declaration import Field, RecordKind


class Trust(NamedTuple):
    truster_id: Annotated[str, Field("user_id", listed_as="trusts")]
    trustee_id: Annotated[str, Field("user_id", listed_as="trusted_by")]


TRUST = RecordKind(
    "trust",
    Trust,
    merge_rule="set",
    put_change=Trusted,
    delete_change=Untrusted,
    put_description="The truster follows or trusts the trustee. A friendship is two edges.",
    examples=[{"truster_id": "ana", "trustee_id": "ben"}],
    delete_description="Remove an edge, if there is one.",
    has_permanent_removals=True,  # a user whose edge was removed is never suggested again
)
