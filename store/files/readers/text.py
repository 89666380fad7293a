"""Transcoding text to UTF-8, a chunk at a time."""

import re
from functools import partial
from pathlib import Path

from kithrec.errors import KithrecError

CHUNK_SIZE = 2**20
MAX_LINE_LENGTH = 4 * CHUNK_SIZE
ENCODINGS = {"utf-8": "UTF-8", "utf-16le": "UTF-16", "utf-16be": "UTF-16", "windows-1252": "Windows-1252"}
NON_ASCII = bytes(range(128, 256))
# Western text has isolated non-ASCII bytes. These are another script, or UTF-8 with a damaged byte elsewhere.
NOT_WESTERN = re.compile(rb"[\x80-\xff]{3,}|[\xc2-\xc5][\x80-\xbf]")
BINARY = re.compile(r"[\x00-\x08\x0e-\x19]")


def detect_encoding(path: Path) -> str:
    """Return the encoding of the first chunk that is not ASCII. Raise if the file's content contradicts it."""
    with path.open("rb") as file:
        head = file.read(4096)
        file.seek(0)
        chunks = iter(lambda: file.read(CHUNK_SIZE) + file.readline(MAX_LINE_LENGTH), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii()), b"")
    if len(sample) > MAX_LINE_LENGTH:
        sample = sample.rstrip(NON_ASCII)  # it may end inside a character
    name: str | None = "UTF-8"
    if sample:
        from bs4.dammit import EncodingDetector, UnicodeDammit  # slow to load

        encoding = EncodingDetector.strip_byte_order_mark(head)[1]
        encoding = encoding or UnicodeDammit(sample, user_encodings=["utf-8", "windows-1252"]).original_encoding
        name = ENCODINGS.get(encoding or "")
    if name == "Windows-1252":
        non_ascii_count = len(sample) - len(sample.translate(None, NON_ASCII))
        name = None if 2 * sum(map(len, NOT_WESTERN.findall(sample))) > non_ascii_count else name
    if not name or BINARY.search(head.decode(name, "ignore").partition("\n")[0]):
        raise KithrecError(
            "The file is not Parquet, xlsx, or text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as one of those, or name its encoding with --encoding."
        )
    return name


def transcode_file(path: Path, encoding: str) -> bool:
    """Rewrite `path` as UTF-8 with no BOM. Return whether it has a line over `MAX_LINE_LENGTH`."""
    output_path, line_length, has_long_line = path.with_suffix(".txt"), 0, False
    try:
        with path.open(encoding=encoding, newline="") as file, output_path.open("wb") as output:
            output.write(file.read(1).removeprefix("\ufeff").encode())
            for chunk in iter(partial(file.read, CHUNK_SIZE), ""):
                output.write(chunk.encode())
                line_length = 0 if "\n" in chunk or "\r" in chunk else line_length + len(chunk)
                has_long_line |= line_length >= MAX_LINE_LENGTH
    except (LookupError, UnicodeError) as error:
        raise KithrecError(
            f"The file cannot be read as {encoding}; name its encoding with --encoding. {error}"
        ) from None
    output_path.replace(path)
    return has_long_line
