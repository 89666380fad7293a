"""Saying exactly what an import did."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from kithrec.community.scale import RatingScale
from kithrec.store.writes.results import Written

MAX_PARTS = 20


@dataclass
class Report:
    """Every row read is stored, merged, skipped or rejected."""

    dry_run: bool
    form: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # how each field was read
    unused: list[str] = field(default_factory=list)
    read: int = 0
    stored: int = 0  # new, or changed
    unchanged: int = 0  # merged with a row of the store
    overruled: int = 0  # merged with a live write that is newer than the file
    erased: int = 0  # of the stored rows
    skipped: Counter[str] = field(default_factory=Counter)
    rejected: int = 0
    first_rejected: list[str] = field(default_factory=list)
    rejects: Path | None = None
    reversed: int | None = None
    removed: int | None = None
    kept_newer: int = 0  # absent from the file, but written since
    kept_controls: int = 0
    scale: RatingScale | None = None
    dislikes: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # about values that were stored, but may not be what was meant

    @property
    def merged(self) -> int:
        return self.read - self.stored - self.skipped.total() - self.rejected

    @property
    def repeated(self) -> int:
        """The number of rows that were merged with another row of the file."""
        return self.merged - self.unchanged - self.overruled

    def add_written(self, written: Written) -> None:
        self.stored += written.changed
        self.overruled += written.overruled
        self.unchanged += written.accepted - written.changed - written.overruled
        self.skipped["naming an erased user"] += written.skipped

    def format_interruption(self) -> str:
        if self.dry_run or not (self.stored or self.reversed or self.removed):
            return "Interrupted. Nothing was stored."
        removed = f", and {self.removed:,} were removed" if self.removed else ""
        return f"Interrupted. {self.stored:,} of {self.read:,} rows were stored{removed}. Run it again to finish."

    def __str__(self) -> str:
        merges = {
            "repeated in the file": self.repeated,
            "already stored, or older than what is": self.unchanged,
            "overruled by a newer write": self.overruled,
        }
        kept = {"overruled by a newer write": self.kept_newer, "hidden, private, ignored or seen": self.kept_controls}
        counts = [
            ("read", self.read, ""),
            ("stored", self.stored, _parts({"users erased": self.erased})),
            ("merged", self.merged, _parts(merges)),
            ("skipped", self.skipped.total(), _parts(self.skipped)),
            ("rejected", self.rejected, f"listed in {self.rejects}" if self.rejects else ""),
        ]
        lines = [f"Read as {self.form}."]
        width = max(map(len, self.columns), default=0)
        lines += [f"  {name:<{width}}  {how}" for name, how in self.columns.items()]
        lines += [f"  Not used: {column}" for column in self.unused]
        lines += [
            "Rows:",
            *(f"  {name:<8} {count:>{len(f'{self.read:,}')},}  {why}".rstrip() for name, count, why in counts),
        ]
        lines += [f"    {cause}" for cause in self.first_rejected]
        if self.reversed is not None:
            lines.append(f"Edges added in the other direction: {self.reversed:,}")
        if self.removed is not None:
            lines.append(f"Older rows removed because the file lacks them: {self.removed:,}")
        if any(kept.values()):
            lines.append(f"Rows kept although the file lacks them: {_parts(kept)}")
        if self.scale is not None:
            lines += [f"Rating scale: {self.scale}", f"Dislikes in the file: {self.dislikes:,}"]
        lines += [f"Note: {note}" for note in self.notes]
        lines += ["This was a dry run: nothing was stored."] * self.dry_run
        # A file's own text must not drive the terminal.
        return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)


def _parts(counts: dict[str, int]) -> str:
    parts = [f"{why}: {count:,}" for why, count in counts.items() if count]
    return "; ".join(parts[:MAX_PARTS] + ["and others"] * (len(parts) > MAX_PARTS))
