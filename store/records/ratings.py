"""A user's rating of an item."""

from typing import Annotated, NamedTuple

from kithrec.community.changes import Rated, Unrated
from kithrec.store.records.declaration import Field, RecordKind

MAX_RATING = 10**15  # in magnitude; enough for any count, and far below the float32 maximum
SEEN = Field("flag", "With no rating: hide the item from this user and say nothing of taste", name="seen")


class Rating(NamedTuple):
    user_id: Annotated[str, Field("user_id", listed_as="ratings")]
    item_id: Annotated[str, Field("item_id")]
    rating: Annotated[
        float | None,
        Field("number", "No value is a like; under half of the scale's top, a dislike", MAX_RATING, zero_flag=SEEN),
    ] = None
    timestamp: Annotated[
        float | None, Field("timestamp", "Epoch seconds or ISO 8601; by default the time of arrival", column="rated_at")
    ] = None


EXAMPLE = {"user_id": "ana", "item_id": "0120735", "rating": 5, "timestamp": "2025-01-02T03:04:05Z"}

RATINGS = RecordKind(
    "ratings",
    Rating,
    merge_rule="latest_timestamp",
    put_change=Rated,
    delete_change=Unrated,
    put_description="Of two ratings of one item by one user, the greater timestamp wins, then the later arrival.\n\n"
    "A rating dated in the future loses to a later one that is undated or dated now.",
    examples=[EXAMPLE, [EXAMPLE, {"user_id": 7, "item_id": "2592910", "seen": True}]],
    delete_description="Remove a rating, if there is one.",
)
