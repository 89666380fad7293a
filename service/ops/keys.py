"""Loading and generating the API key and the read key."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from kithrec.errors import KithrecError
from kithrec.settings import Settings

KEY_FILE = "api-key"


def load_api_key(settings: Settings) -> str:
    """Return KITHREC_API_KEY, or else the key in the home directory, which the first call generates."""
    if settings.api_key:
        return _validate_key(settings.api_key.get_secret_value(), "KITHREC_API_KEY")
    path = settings.home / KEY_FILE
    try:
        if not path.exists():
            settings.create_home()
            _generate_key_file(path)
        return _validate_key(path.read_text(encoding="utf-8", errors="replace"), str(path))
    except OSError as error:
        raise KithrecError(f"cannot keep the API key in {path}: {error.strerror}; or set KITHREC_API_KEY") from None


def load_read_key(settings: Settings) -> str | None:
    if not settings.read_key:
        return None
    key = _validate_key(settings.read_key.get_secret_value(), "KITHREC_READ_KEY")
    if key == load_api_key(settings):
        raise KithrecError("KITHREC_READ_KEY is the same as the API key, so it would allow everything")
    return key


def _generate_key_file(path: Path) -> None:
    """Hard-link a complete file of mode 0600 to `path`, so that concurrent processes agree on one key."""
    with NamedTemporaryFile("w", dir=path.parent) as temporary_file, suppress(FileExistsError):
        print(secrets.token_hex(24), file=temporary_file, flush=True)
        os.fsync(temporary_file.fileno())
        path.hardlink_to(temporary_file.name)


def _validate_key(key: str, source: str) -> str:
    key = key.strip()
    if not (key and key.isascii() and key.isprintable()):
        raise KithrecError(f"{source} must hold one line of printable ASCII, since the key is sent in an HTTP header")
    return key
