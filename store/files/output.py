"""Writing a file so that it appears whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from kithrec.errors import KithrecError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Give a draft to write, then move it into place, or copy it into a pipe, a link or standard output (`-`)."""
    streamed = str(path) == "-" or path.is_symlink() or (path.exists() and not path.is_file())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=None if streamed else path.parent, prefix=".kithrec-") as folder:
            draft = Path(folder) / "rows"
            yield draft
            if streamed:
                with draft.open("rb") as rows, click.open_file(path, "wb") as target:
                    shutil.copyfileobj(rows, target)
            else:
                draft.replace(path)
    except BrokenPipeError:
        raise  # the reader has seen enough, and click ends quietly
    except OSError as error:
        raise KithrecError(f"{path} cannot be written: {error}") from None
