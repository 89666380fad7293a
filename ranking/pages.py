"""A recommender's queries and responses. Responses are plain dictionaries, ready to be sent as JSON."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict

from kithrec.errors import KithrecError

MAX_DEPTH = 1000  # items that one chain of cursors can serve


class CursorError(KithrecError):
    """A cursor is not one that a page returned."""


class Query(NamedTuple):
    limit: int = 10
    cursor: str | None = None
    categories: Sequence[str] = ()
    exclude: Sequence[str] = ()
    explain: bool = False


class Reason(TypedDict):
    kind: Literal["trusted", "similar", "trending", "popular", "trusts_you", "shared_taste"]
    user_ids: NotRequired[list[str]]
    item_ids: NotRequired[list[str]]


class RankedItem(TypedDict):
    item_id: str
    score: float
    distance: float | None
    reasons: NotRequired[list[Reason]]


PersonalisationLevel = Literal["personal", "trust", "popular"]


class Page(TypedDict):
    items: list[RankedItem]
    source: PersonalisationLevel
    model_version: str | None
    stale: bool
    next_cursor: str | None


class SuggestedUser(TypedDict):
    user_id: str
    score: float
    reasons: NotRequired[list[Reason]]
