"""`--replace`: removing the stored rows that a file lacks."""

from kithrec.store.backends import statements
from kithrec.store.files.kinds import Kind
from kithrec.store.files.scratch import literal
from kithrec.store.files.writing.batches import ImportContext
from kithrec.store.writes.results import Removed

# The ids that start a line which was passed over, or which a quote joined to the line above.
UNREAD_IDS = r"""
    SELECT trim(unnest(regexp_extract_all(
        CASE WHEN cause IS NULL THEN raw ELSE chr(10) || raw END, '\n"?([^,;|\t\r\n"{end}]+)', 1
    ))) AS id FROM checked WHERE raw IS NOT NULL
"""


def find_absent_rows(context: ImportContext, kind: Kind, *, mutual: bool) -> None:
    """Create the table `absent`, of the stored keys that the file lacks. Raise if they are too many."""
    scratch, keys = context.scratch, ", ".join(kind.keys)
    controls = {field.column: "= 1" for field in kind.record.fields if field.is_control}
    controls |= {field.column: "= 0" for field in kind.record.fields if field.zero_flag}  # such as "not interested"
    has_control = " OR ".join(f"{column} {test}" for column, test in controls.items()) or "false"
    columns = [kind.table.c[name] for name in ("written_at", *controls)]
    with context.store.database.reading() as session:
        scratch.copy_from(session, "stored", [*statements.get_key_columns(kind.table), *columns])
    listed = f"SELECT {keys} FROM distinct_rows UNION ALL SELECT {keys} FROM checked WHERE cause IS NOT NULL"
    if mutual:
        listed += f" UNION ALL SELECT {', '.join(reversed(kind.keys))} FROM distinct_rows"
    unread_ids = " UNION ".join(UNREAD_IDS.format(end=end) for end in ("", " :"))
    # A file about one user says nothing of the others.
    scope = [f"{key} = {literal(id_)}" for key, id_ in context.options.constants.items() if key in kind.keys]
    scope += [f"{key} NOT IN (FROM unread_ids)" for key in kind.keys]
    scratch.db.execute(f"""
        CREATE TABLE absent AS WITH unread_ids AS ({unread_ids})
        SELECT {keys}, coalesce({has_control}, false) AS is_control,
            coalesce(written_at >= {context.snapshot_time}, false) AS is_newer
        FROM stored ANTI JOIN ({listed}) USING ({keys}) WHERE {" AND ".join(scope)}
    """)
    count = scratch.value("SELECT count(*) FROM absent WHERE NOT (is_control OR is_newer)")
    context.check_removal_share("--replace would remove", count, scratch.value("SELECT count(*) FROM stored"), "rows")
    scratch.db.execute("DROP TABLE stored")


def remove_absent_rows(context: ImportContext, kind: Kind) -> None:
    report = context.report

    def count_removed(result: Removed) -> None:
        report.removed = (report.removed or 0) + result.removed
        report.kept_newer += result.overruled
        report.kept_controls += result.retained

    report.removed = 0
    if kind.record.merge_rule != "by_field":  # there the writer keeps the controls, and clears the other fields
        report.kept_controls = context.scratch.value("DELETE FROM absent WHERE is_control")
    context.write_batches(
        f"SELECT {', '.join(kind.keys)} FROM absent ORDER BY ALL",
        lambda writer, keys: writer.remove_absent(kind.record, keys, context.snapshot_time),
        count_removed,
    )
