"""The counts that writes return."""

from typing import NamedTuple


class Written(NamedTuple):
    accepted: int  # includes retries, so that a retry gets the same response
    skipped: int  # rows that name an erased user, or the same user twice
    changed: int  # the accepted rows that altered the store, and were not overruled
    overruled: int = 0  # the accepted rows of an import that lost to a newer live write, in any field


class Removed(NamedTuple):
    """The outcomes of the stored rows that an imported file lacks."""

    removed: int
    overruled: int  # kept because of a newer live write
    retained: int  # kept because a control is set: hidden items, and private or ignored users
