"""The entries of the change log: writes that took effect, in batches of parallel columns.

The store resolves retries and conflicts, so a reader applies every row in order. No key occurs twice in a change.
The stored names of a change and its columns come from `store/records/`, not from these classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Rated:
    """Each row replaces the user's earlier rating of the item."""

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    values: Sequence[float | None]  # None is a like with no value; 0 is "seen"
    times: Sequence[float | None]


@dataclass(frozen=True)
class Unrated:
    user_ids: Sequence[str]
    item_ids: Sequence[str]


@dataclass(frozen=True)
class Trusted:
    truster_ids: Sequence[str]
    trustee_ids: Sequence[str]


@dataclass(frozen=True)
class Untrusted:
    """The edges are deleted, if they existed, and their removal is recorded until they are stored again."""

    truster_ids: Sequence[str]
    trustee_ids: Sequence[str]


@dataclass(frozen=True)
class Blocked:
    blocker_ids: Sequence[str]
    blocked_ids: Sequence[str]


@dataclass(frozen=True)
class Unblocked:
    blocker_ids: Sequence[str]
    blocked_ids: Sequence[str]


@dataclass(frozen=True)
class ItemsSet:
    """The whole state of each item after the write."""

    item_ids: Sequence[str]
    categories: Sequence[Sequence[str]]
    hidden: Sequence[bool]


@dataclass(frozen=True)
class ItemsUnlisted:
    """The items lose their categories and are no longer hidden. Their ratings stay."""

    item_ids: Sequence[str]


@dataclass(frozen=True)
class UsersSet:
    """The whole state of each user after the write."""

    user_ids: Sequence[str]
    private: Sequence[bool]
    ignored: Sequence[bool]


@dataclass(frozen=True)
class Erased:
    """The users' ratings, settings, edges and blocks are deleted, in both directions. The log omits their ids."""

    id_hashes: Sequence[int]


@dataclass(frozen=True)
class ScaleSet:
    """The store's rating scale changed. There is one row."""

    tops: Sequence[float]


Change = (
    Rated
    | Unrated
    | Trusted
    | Untrusted
    | Blocked
    | Unblocked
    | ItemsSet
    | ItemsUnlisted
    | UsersSet
    | Erased
    | ScaleSet
)
