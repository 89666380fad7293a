"""A file of any format as numbered rows of unparsed text."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from kithrec.errors import KithrecError

NOT_DATA = "not data"  # the `problem` of a title, a comment or a repeated header
SAMPLE_ROWS = 200
MAX_COLUMNS = 2_000


class AmbiguousInputError(KithrecError):
    """The data contradicts an inference, or fits two. The message names the flag that settles it."""


@dataclass(frozen=True)
class RawTable:
    description: str
    names: Sequence[str]  # all empty where there is no header
    sample: Sequence[Sequence[str | None]]
    # Given each field's column index, returns a query for `line`, `problem`, `raw` and the fields. `raw` is the row as
    # written, or NULL if the row is unremarkable.
    query: Callable[[Mapping[str, int]], str]
    unit: str = "line"  # what `line` counts
    is_grid: bool = False  # delimited text or a worksheet, where the header is a row like any other
    nested_columns: Collection[int] = ()  # those whose values are lists or objects, given as JSON text
    is_symmetric: bool = False  # the file declares that each edge holds in both directions

    def get_values(self, column: int) -> list[str]:
        """Return the non-empty cells of `column` in the sample."""
        return [cell.strip() for row in self.sample if column < len(row) and (cell := row[column]) and cell.strip()]

    def format_label(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({self.names[column]})" if self.names[column] else "")

    def format_preview(self) -> str:
        """Return the first rows, transposed so that a wide table fits a terminal."""
        lines = [f"Read as {self.description}, the first rows hold, by column:"]
        for column, name in enumerate(self.names[:50]):
            cells = (repr((row[column] or "")[:30]) if column < len(row) else "-" for row in self.sample[:3])
            lines.append(f"  {column + 1}  {repr(name[:40])[1:-1]}  {', '.join(cells)}".rstrip())
        return "\n".join(lines)
