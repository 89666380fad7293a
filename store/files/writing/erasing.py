"""Erasing the users that a file marks, by id or by another store's hash of it."""

from kithrec.store.files.writing.batches import ImportContext
from kithrec.store.queries.lookups import ALL_USERS
from kithrec.store.writes.results import Written

BATCH_USERS = 200  # each may have many rows, and other writers wait for the batch
ERASED_IDS = "SELECT user_id FROM distinct_rows WHERE erased ORDER BY user_id"


def check_erasures(context: ImportContext) -> None:
    if not (erased_ids := set(context.scratch.rows(ERASED_IDS))):
        return
    count = total_count = 0
    with context.store.database.reading() as session:
        for rows in session.stream_rows(ALL_USERS):
            count, total_count = count + len(erased_ids.intersection(rows)), total_count + len(rows)
    context.check_removal_share("The file would erase", count, total_count, "users")


def erase_users(context: ImportContext) -> None:
    report = context.report

    def count_erased(written: Written) -> None:
        report.add_written(written)
        report.erased += written.changed

    context.write_batches(
        ERASED_IDS, lambda writer, batch: writer.erase_users(batch[0], context.snapshot_time), count_erased, BATCH_USERS
    )
    # Another store's erasure that this store knows is left alone, as the user may have returned.
    query = "SELECT DISTINCT erased_fingerprint_value FROM checked WHERE cause IS NULL AND user_id IS NULL"
    if listed := {fingerprint for (fingerprint,) in context.scratch.rows(query)}:
        with context.store.database.reading() as session:
            new = listed - {known for (known,) in session.execute("SELECT fingerprint FROM kithrec_erasures")}
        if new and not context.options.dry_run:
            # One transaction, so that no row can name a user between the search for their id and their erasure.
            with context.store.writing() as writer:
                writer.erase_id_hashes(new)
        count_erased(Written(len(listed), 0, len(new)))
