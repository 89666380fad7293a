"""Ids are stored exactly as they are. These warn where that is probably not what their author meant."""

from collections.abc import Iterator

from kithrec.store.backends.database import Session
from kithrec.store.files.kinds import Kind
from kithrec.store.files.scratch import Scratch
from kithrec.store.tables import ratings

LINE_BREAK = {r"(?s).*\n.*": "hold a line break; check the quotes around them"}
ODD_IDS = {
    r"\d+\.0+|\d([.,]\d+)?E\+\d+": "look like numbers that a spreadsheet or data frame rewrote",
    r"NaN|nan|NULL|null|None|[nN]/[aA]|undefined": "look like marks for a missing value",
    r"#.*": "start with # but fill a row, so they were not taken for comments",
    r"\{\".*\}|\[.*\]|ObjectId\(.*": "look like objects or lists",
    r"\x27.*\x27": "are in single quotes, which were kept",
    r" .*|.* ": "start or end with a space",
    r".*[０-ｚ].*": "hold full-width letters or digits",
    **LINE_BREAK,
}
SAMPLED_ID_COUNT = 500
# Stored ids of each type. No index leads with a rating's item_id, so only the first ratings are searched for it.
STORED_IDS = {
    "user": ["kithrec_ratings WHERE user_id", "kithrec_trust WHERE truster_id", "kithrec_users WHERE user_id"],
    "item": ["kithrec_items WHERE item_id", "(SELECT item_id FROM kithrec_ratings LIMIT 100000) AS r WHERE item_id"],
}


def _find_matches(scratch: Scratch, name: str, values: str, unit: str, patterns: dict[str, str]) -> list[str]:
    """`values` is a table of `text`, `row_count` and `line`."""
    cases = " ".join(f"WHEN regexp_full_match(text, '{pattern}') THEN {n}" for n, pattern in enumerate(patterns))
    found = scratch.rows(f"""
        SELECT CASE {cases} END AS pattern, sum(row_count), min((line, text)) FROM {values}
        WHERE regexp_full_match(text, '{"|".join(f"({pattern})" for pattern in patterns)}')
        GROUP BY pattern ORDER BY pattern
    """)
    return [
        f"Some values of {name} {list(patterns.values())[n]} ({count:,}, such as {text[:40]!r} on {unit} {line})."
        for n, count, (line, text) in found
    ]


def find_odd_text(scratch: Scratch, kind: Kind, unit: str) -> Iterator[str]:
    for key in kind.keys:
        yield from _find_matches(scratch, key, f"distinct_{key}", unit, ODD_IDS)
        folded = "lower(nfc_normalize(text))"
        for first, second in scratch.rows(f"""
            SELECT min(text), max(text) FROM distinct_{key}
            WHERE {folded} IN (SELECT {folded} FROM distinct_{key} WHERE {folded} <> text)
            GROUP BY {folded} HAVING count(*) > 1 ORDER BY 1 LIMIT 1
        """):
            yield (
                f"Some values of {key} differ only in letter case or in how an accent is encoded, such as {first!a} "
                f"and {second!a}. They are different ids."
            )
    if "title" in kind.positions:
        titles = "(SELECT title_value AS text, 1 AS row_count, line FROM checked WHERE cause IS NULL)"
        yield from _find_matches(scratch, "title", titles, unit, LINE_BREAK)


def _measure_overlap(session: Session, ids: list[str], id_type: str) -> float:
    queries = (f"SELECT DISTINCT {source.split()[-1]} FROM {source} IN ({{rows}})" for source in STORED_IDS[id_type])
    return len({row for query in queries for row in session.execute_batch(query, [ratings.c.user_id], [ids])}) / len(
        ids
    )


def find_swapped_ids(scratch: Scratch, session: Session, kind: Kind) -> Iterator[str]:
    """Warn about a column whose ids match the store's ids of the other type much better than their own."""
    # Users and items are often both numbered from 1, so numbers are evidence only against the other column's.
    condition = "true" if kind.table is ratings else "NOT regexp_full_match(text, '\\d+')"
    overlaps = {}
    for key in kind.keys:
        query = f"SELECT text FROM distinct_{key} WHERE {condition} ORDER BY hash(text) LIMIT {SAMPLED_ID_COUNT}"
        if ids := [text for (text,) in scratch.rows(query)]:
            id_types = ("item", "user") if key == "item_id" else ("user", "item")
            overlaps[key, id_types[1]] = [_measure_overlap(session, ids, id_type) for id_type in id_types]
    best_own_share = max((own_share for own_share, _ in overlaps.values()), default=0)
    for (key, other_type), (_, other_share) in overlaps.items():
        if other_share > max(0.25, 2 * best_own_share):
            yield (
                f"{other_share:.0%} of the values of {key} are stored as {other_type} ids, so the columns may be "
                f"swapped. If so, import with --column {key}=COLUMN."
            )
