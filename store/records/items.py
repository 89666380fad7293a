"""An item's metadata."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from kithrec.community.changes import ItemsSet, ItemsUnlisted
from kithrec.store.records.declaration import Field, RecordKind

MAX_CATEGORIES = 100


class Item(NamedTuple):
    item_id: Annotated[str, Field("item_id")]
    title: Annotated[str | None, Field("text", limit=2_000, is_logged=False)] = None
    categories: Annotated[Sequence[str] | None, Field("text_list", limit=MAX_CATEGORIES)] = None
    hidden: Annotated[bool | None, Field("flag", "Keep the item out of every list", is_control=True)] = None


ITEMS = RecordKind(
    "items",
    Item,
    merge_rule="by_field",
    put_change=ItemsSet,
    delete_change=ItemsUnlisted,
    put_description="Set items' titles and categories, or hide them.",
    examples=[
        {"item_id": "0120735", "title": "Lock, Stock and Two Smoking Barrels", "categories": ["crime", "comedy"]}
    ],
)
