"""Writing the result of a query to the store, one transaction for each batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kithrec.errors import KithrecError
from kithrec.store.files.interrupts import catch_interrupts
from kithrec.store.files.options import Options
from kithrec.store.files.report import Report
from kithrec.store.files.scratch import Scratch, progress
from kithrec.store.store import Store
from kithrec.store.writes.writer import Writer

UNFORCED_SHARE = 0.05  # beyond this, the file is more likely wrong than the community shrunk


@dataclass(frozen=True)
class ImportContext:
    scratch: Scratch
    store: Store
    options: Options
    report: Report
    snapshot_time: float  # epoch seconds; a live write at or after it overrules the file

    def write_batches[R](
        self,
        query: str,
        write: Callable[[Writer, list[list[Any]]], R],
        count: Callable[[R], None],
        batch_rows: int | None = None,
    ) -> None:
        """Call `write` on each batch's columns, and `count` on its result once it is committed."""
        with progress("Storing") as bar:
            for columns in self.scratch.batches(query, batch_rows):
                with catch_interrupts(defer=True):
                    with self.store.writing(commit=not self.options.dry_run) as writer:
                        result = write(writer, columns)
                    count(result)
                bar.update(len(columns[0]))

    def check_removal_share(self, action: str, count: int, total_count: int, noun: str) -> None:
        """Raise if `action` would take over `UNFORCED_SHARE` of what is stored, unless the operator forces it."""
        if count <= UNFORCED_SHARE * total_count or self.options.force:
            return
        problem = (
            f"{action} {count:,} of the {total_count:,} stored {noun} ({count / total_count:.1%}), "
            f"which is over {UNFORCED_SHARE:.0%}."
        )
        if not self.options.dry_run:
            raise KithrecError(f"{problem} Nothing was changed. If the file is right, add --force.")
        self.report.notes.append(f"{problem} Without --dry-run, that needs --force.")
