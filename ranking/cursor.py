"""A cursor carries a short hash of each item served, so that any worker, with any model, can exclude them."""

import base64
import binascii
from contextlib import suppress

import numpy as np

from kithrec.community.arrays import Indices
from kithrec.ranking.graph.id_map import IdMap
from kithrec.ranking.pages import MAX_DEPTH, CursorError

SHORT_HASH = np.dtype("<i4")
CHECKSUM_BYTES = 2
URL_SAFE = bytes.maketrans(b"+/", b"-_")


def pack_indices(indices: Indices, id_map: IdMap) -> bytes:
    """Return the upper half of each id's hash, on the little-endian processors that FAISS is built for."""
    return id_map.id_hashes.take(indices).view(SHORT_HASH)[1::2].tobytes()


def unpack_indices(short_hashes: bytes, id_map: IdMap) -> Indices:
    return id_map.find_prefixes(np.frombuffer(short_hashes, SHORT_HASH).astype(np.int64))


def encode_cursor(short_hashes: bytes) -> str | None:
    """Return None at MAX_DEPTH."""
    if len(short_hashes) >= MAX_DEPTH * SHORT_HASH.itemsize:
        return None
    checksum = binascii.crc_hqx(short_hashes, 1).to_bytes(CHECKSUM_BYTES)
    return binascii.b2a_base64(short_hashes + checksum).translate(URL_SAFE, b"=\n").decode()


def decode_cursor(cursor: str) -> bytes:
    """A truncated or mistyped cursor raises CursorError, since it would repeat items."""
    with suppress(ValueError):
        short_hashes = base64.urlsafe_b64decode(cursor + "==")[:-CHECKSUM_BYTES]
        if short_hashes and len(short_hashes) % SHORT_HASH.itemsize == 0 and encode_cursor(short_hashes) == cursor:
            return short_hashes
    raise CursorError("this is not a next_cursor that a page gave")
