import gzip
import io
import os
import signal
import tempfile
import zipfile

import openpyxl
import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.errors import KithrecError
from kithrec.store.files.readers import delimited
from kithrec.store.files.readers.text import MAX_LINE_LENGTH
from kithrec.store.writes.writer import Writer
from tests.databases import environment


def create_wide_workbook():
    book = openpyxl.Workbook()
    book.active["XFD1"] = "far"
    book.save(file := io.BytesIO())
    return file.getvalue()


def create_expanding_workbook():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", b" " * 2**25)
    return file.getvalue()


CASES = {
    "expands to over 200 times": lambda: gzip.compress(b"a,b\n" * 2**18) * 64,
    "expands to over": create_expanding_workbook,
    "nested archives": lambda: gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"a,b\n")))),
    "line longer than": lambda: b"x" * (MAX_LINE_LENGTH + 2**20),
    "table has more than the limit of 2,000 columns": lambda: b"1," * 3000,
    "'Sheet' has more than the limit of 2,000 columns": create_wide_workbook,
}


@pytest.mark.parametrize("message", CASES)
def test_a_file_beyond_a_limit_is_refused(desk, message):
    with pytest.raises(KithrecError, match=message):
        desk.load("ratings", CASES[message]())


@pytest.mark.parametrize(
    ("owner", "name", "number", "message", "row_count"),
    [
        (delimited.pc, "split_pattern", signal.SIGINT, "Nothing was stored", 0),
        (Writer, "write_log", signal.SIGTERM, "2 of 2 rows were stored", 2),
    ],
    ids=["reading", "storing"],
)
def test_an_interrupt_says_what_was_stored(desk, monkeypatch, tmp_path, owner, name, number, message, row_count):
    function = getattr(owner, name)

    def send_signal(*arguments):
        if owner is not Writer or arguments[0].changes:
            os.kill(os.getpid(), number)
        return function(*arguments)

    monkeypatch.setattr(owner, name, send_signal)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "kithrec-files-killed").mkdir()
    (tmp_path / "kithrec-files-killed" / "lock").touch()
    os.utime(tmp_path / "kithrec-files-killed", (0, 0))
    result = CliRunner().invoke(main, ["import", "trust", "-"], "a,b\nb,c\n", environment(desk.settings))
    assert (result.exit_code, len(desk.rows("trust"))) == (130, row_count)
    assert message in result.output
    assert list(tmp_path.iterdir()) == []
