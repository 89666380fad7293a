"""Recognising what a column holds from a sample of its values."""

import re
from collections.abc import Callable, Sequence

from kithrec.store.files.feedback import EVENT_TYPES, normalize_word

BOOLEAN = re.compile(r"true|false|yes|no", re.IGNORECASE)
TIME = re.compile(
    r"\d{9,}([.,]\d+)?|(19|20)\d\d[01]\d[0-3]\d|\d+[-/.]\w+[-/.]\d+.*|\w+ \w+,? \d{4}.*|\w{3},? .* \d\d:\d\d:\d\d .*"
)
# Stricter than TIME, which an ISBN or a sentence may match: epochs from 2001 to 2033, or a date with little text.
CERTAIN_TIME = re.compile(
    r"20[0-3]\d[01]\d[0-3]\d|1\d{9}(\d{3}){0,3}(\.\d+)?|(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\w{1,3}[-/.](19|20)\d\d)\b.*"
    r"|(\w{3},? )?([A-Z][a-z]{2,8} +\d\d?,?|\d\d? [A-Z][a-z]{2,8}) .{0,20}\b\d{4}\b.{0,50}"
)


def holds_mostly(values: Sequence[str], predicate: Callable[[str], object]) -> bool:
    return 2 * sum(bool(predicate(value)) for value in values) > len(values)


def is_event_type(text: str) -> bool:
    """Return whether `text` is a known event type, or an identifier such as product_view that holds one."""
    words = text.split("_") if text.replace("_", "").isalpha() else []
    return any(normalize_word(word) in EVENT_TYPES for word in (text, *words))
