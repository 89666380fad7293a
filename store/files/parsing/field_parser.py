"""How one field's text becomes values."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FieldParser:
    """SQL over the table `given`, where a field's text goes by its name and its value by `<name>_value`."""

    description: str  # for the report
    value: str
    checks: Sequence[tuple[str, str]] = ()  # when a row is rejected, and why
    meaning: str | None = None  # one of `feedback.MEANINGS` where the text is a word and not a number


def missing(field: str) -> str:
    return f"({field} IS NULL OR {field} IN ('NULL', 'null'))"
