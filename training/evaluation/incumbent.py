"""The lists that the incumbent system showed, read from a file in any format that `kithrec import` accepts."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kithrec.community.arrays import Indices
from kithrec.community.snapshot import Snapshot
from kithrec.errors import KithrecError
from kithrec.store.files.kinds import RATINGS, Field
from kithrec.store.files.options import Options
from kithrec.store.files.readers.raw_table import NOT_DATA
from kithrec.store.files.scratch import open_scratch
from kithrec.store.files.staged_file import stage_file

LISTS = replace(
    RATINGS,
    name="lists",
    fields=(
        *(field for field in RATINGS.fields if field.holds in ("id", "time")),
        Field("rank", "number", ("position|place|order",)),
        Field("score", "number"),
    ),
    positions=("user_id", "item_id", "rank", "timestamp"),
)
UNKNOWN = -1  # an item that is not in the store keeps its rank and counts as a miss

FIRST_ERROR_QUERY = f"SELECT line, cause FROM checked WHERE cause <> '{NOT_DATA}' ORDER BY line LIMIT 1"
LISTS_QUERY = """
    SELECT user_id, coalesce(timestamp_value, '-inf'::DOUBLE) AS made,
        list(item_id ORDER BY rank_value, score_value DESC, line)
    FROM checked WHERE cause IS NULL GROUP BY ALL ORDER BY made
"""


@dataclass(frozen=True)
class IncumbentLists:
    by_user: Mapping[int, Sequence[tuple[float, Indices]]]  # (timestamp, item indices), oldest first

    @classmethod
    def read(cls, path: Path, columns: Mapping[str, str], snapshot: Snapshot) -> IncumbentLists:
        """A user's rows with the same timestamp form one list. A list without a timestamp applies from the start."""
        users, items = ({id_: row for row, id_ in enumerate(part.ids)} for part in (snapshot.users, snapshot.items))
        by_user: dict[int, list[tuple[float, Indices]]] = {}
        for user_id, created_at, item_ids in _read_lists(path, Options(columns)):
            if user_id in users:
                item_indices = np.array([items.get(item_id, UNKNOWN) for item_id in dict.fromkeys(item_ids)], np.int32)
                by_user.setdefault(users[user_id], []).append((created_at, item_indices))
        if not any((item_indices != UNKNOWN).any() for lists in by_user.values() for _, item_indices in lists):
            raise KithrecError(f"No row of {path} names both a stored user and a stored item.")
        return cls(by_user)

    def get_list_at(self, user: int, timestamp: float) -> Indices:
        """Return the user's latest list at `timestamp`. A later list could leak their future ratings."""
        lists = self.by_user.get(user, ())
        list_count = bisect_right(lists, timestamp, key=lambda dated: dated[0])
        return lists[list_count - 1][1] if list_count else np.zeros(0, np.int32)


def _read_lists(path: Path, options: Options) -> list[tuple[str, float, list[str]]]:
    """Reject the file if any row is invalid, since skipping it would shift the ranks below it."""
    with open_scratch() as scratch, path.open("rb") as file:
        try:
            if not stage_file(scratch, LISTS, file, options).parsers:
                return []
        except KithrecError as error:
            raise KithrecError(f"{path} cannot be read as rows of user_id and item_id. {error}") from None
        if invalid_row := scratch.rows(FIRST_ERROR_QUERY):
            raise KithrecError("{}, row {}: {}".format(path, *invalid_row[0]))
        return scratch.rows(LISTS_QUERY)
