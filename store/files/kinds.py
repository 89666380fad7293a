"""The kinds of file. Each has the fields that `store/records/` declares; this adds their usual column names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sqlalchemy import Table

from kithrec.store import records, tables
from kithrec.store.records.declaration import FieldType, RecordKind
from kithrec.store.records.ratings import MAX_RATING

Holds = Literal["id", "number", "strength", "time", "flag", "event", "text", "text_list", "fingerprint"]
HOLDS_BY_TYPE: dict[FieldType, Holds] = {
    "user_id": "id",
    "item_id": "id",
    "flag": "flag",
    "text": "text",
    "text_list": "text_list",
    "number": "number",
    "timestamp": "time",
}
NO_MATCH = "(?!)"

USER = "user|u|customer|member|reviewer|reader|listener|visitor|account|person|profile|client|buyer|rater"
ITEM = "item|i|movie|film|artist|product|book|track|song|album|game|article|post|business|anime|video|recipe|content"
TRUSTER = "truster|trustor|follower|subscriber|fan|source|src|from|origin"
TRUSTEE = "trustee|trusted|trusts|followee|followed|following|follows|friend|contact|target|dst|dest|destination|to"
# Tried last, as they often stand beside a better name.
OTHER_ITEMS = (
    f".+(asin|isbn|sku)|isbn1[03]|(..+({ITEM.replace('|i|', '|')})|.*(app|place|venue|poi|location|restaurant|hotel"
    "|listing|goods|news|show|series|episode|podcast|course|job|repo|photo|document|imdb|tmdb))id"
)
EVENT = "(event|feedback|interaction|action|activity|behaviou?r)(type|name|kind)?|verb"
COUNT = "weight|count|freq|frequency|quantity|(play|listen|click|view|visit|purchase)(s|count)|playtime"


@dataclass(frozen=True)
class Field:
    name: str
    holds: Holds
    patterns: tuple[str, ...] = ()  # for plain column names, the surest first; the field's own name precedes them all
    last_resort: str = NO_MATCH  # tried only after the patterns of all fields
    limit: int = MAX_RATING  # as in `records.declaration.Field`


class ColumnNames(NamedTuple):
    patterns: tuple[str, ...] = ()
    last_resort: str = NO_MATCH


@dataclass(frozen=True)
class Kind:
    name: str
    record: RecordKind
    fields: tuple[Field, ...]
    positions: tuple[str, ...]  # the order of the columns where there is no header

    @property
    def table(self) -> Table:
        return tables.RECORD_TABLES[self.record]

    @property
    def keys(self) -> list[str]:
        return [field.name for field in self.fields if field.holds == "id"]


def normalize_name(name: str) -> str:
    """Reduce a column's name to its letters and digits, less a type such as `:token` or a unit such as `(1-5)`."""
    return re.sub(r":(token|float)(_seq)?$|(?<=.)[(\[].*[)\]]$|[\W_]", "", name.strip().casefold())


def _match_ids(words: str, *others: str) -> tuple[str, ...]:
    return f"({words})(id|uuid|key|idx)|id({words})", *others, f"({words})", f"({words})(name|no|number|code)"


def _match_edge_ends(first_words: str, second_words: str) -> tuple[ColumnNames, ColumnNames]:
    # A plain `user_id` is whichever end the other column is not: (user, friend), but also (user, follower).
    either = f"({USER})(id|name)?"
    first_names = _match_ids(f"({first_words})(by)?(user|node)?|(user|node)(id)?(1|a|from)|id1")
    second_names = _match_ids(f"({second_words})(user|node)?|(user|node)(id)?(2|b|to)|id2")
    return (
        ColumnNames((*first_names, f"({first_words})(s|ids|list)"), either),
        ColumnNames((*second_names, f"({second_words})(s|ids|list)|accountaddress"), either),
    )


def _derive_kind(
    record: RecordKind, positions: tuple[str, ...] = (), file_fields: Sequence[Field] = (), **names: ColumnNames
) -> Kind:
    """Return a kind with the fields of `record`, then `file_fields`. By default, `positions` is the key."""
    fields = [
        Field(field.name, HOLDS_BY_TYPE[field.type], *names.get(field.name, ColumnNames()), field.limit)
        for field in record.fields
    ]
    fields += [Field(field.zero_flag.name, "flag") for field in record.fields if field.zero_flag]
    key_names = tuple(field.name for field in record.key_fields)
    return Kind(record.name, record, (*fields, *file_fields), positions or key_names)


RATINGS = _derive_kind(
    records.RATINGS,
    ("user_id", "item_id", "rating", "timestamp"),
    [Field("count", "strength", (COUNT,)), Field("rating_scale", "number")],
    user_id=ColumnNames(_match_ids(USER), ".+(user|customer|member)id"),
    item_id=ColumnNames(_match_ids(ITEM, "asin|isbn|sku"), OTHER_ITEMS),
    rating=ColumnNames(("ratings|stars?|score|overall|rate|grade|vote", ".*(rating|stars|score)", "value|liked?")),
    timestamp=ColumnNames(
        (
            "ts|datetime|epoch|unix(review)?time|(rated|reviewed)(at|on)|daterated",
            "date|(rating|review|event)?(date|time|timestamp)(ms|utc)?",
            "(updated|modified)(at|on)?",
            "created(at|on|utc)?|.*timestamp.*",
        )
    ),
)
EVENTS = Kind(
    "events",
    records.RATINGS,
    (
        *(field for field in RATINGS.fields if field.name in ("user_id", "item_id", "timestamp", "count")),
        Field("event_type", "event", (EVENT, "type|kind")),
    ),
    ("user_id", "item_id", "event_type", "timestamp"),
)
TRUSTER_NAMES, TRUSTEE_NAMES = _match_edge_ends(TRUSTER, TRUSTEE)
TRUST = _derive_kind(
    records.TRUST,
    ("truster_id", "trustee_id", "value"),
    [Field("value", "strength", ("trust(value|level|score|rating)?|weight|sign|rating|score|strength|label",))],
    truster_id=TRUSTER_NAMES,
    trustee_id=TRUSTEE_NAMES,
)
# The trust edges that were removed, which are never suggested again.
UNFOLLOWS = Kind("unfollows", records.TRUST, TRUST.fields[:2], TRUST.positions[:2])
BLOCKER_NAMES, BLOCKED_NAMES = _match_edge_ends(
    "blocker|blockedby|muter|source|src|from", "blocked|blockee|muted|target|dst|to"
)
BLOCKS = _derive_kind(records.BLOCKS, blocker_id=BLOCKER_NAMES, blocked_id=BLOCKED_NAMES)
ITEMS = _derive_kind(
    records.ITEMS,
    ("item_id", "title", "categories"),
    item_id=ColumnNames((f"({ITEM})?id", "asin|isbn|sku", *_match_ids(ITEM)[:2]), OTHER_ITEMS),
    title=ColumnNames((f"({ITEM})?title", f"({ITEM}|display)?name", "label|primarytitle"), ITEM),
    categories=ColumnNames((f"({ITEM})?(categor(y|ies)|genres?)(name)?", "categoryid|class|tags?")),
    hidden=ColumnNames(("(is)?(hidden|hide)",)),
)
USERS = _derive_kind(
    records.USERS,
    ("user_id", "private", "ignored"),
    [Field("erased", "flag", ("iserased",)), Field("erased_fingerprint", "fingerprint")],
    user_id=ColumnNames(_match_ids(USER, "id")),
    private=ColumnNames(("(is)?(private|protected)",)),
    ignored=ColumnNames(("(is)?(ignored|ignore|spam|spammer)",)),
)
# A record that has no kind above is read by the names of its fields.
KINDS = {record.name: _derive_kind(record) for record in records.RECORD_KINDS}
KINDS |= {kind.name: kind for kind in (RATINGS, TRUST, ITEMS, USERS, BLOCKS, UNFOLLOWS)}
IMPORT_KINDS = KINDS | {EVENTS.name: EVENTS}  # events are stored as ratings, so they have no export
