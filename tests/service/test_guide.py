"""The commands of docs/guide.md, run as they are written."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from kithrec.benchmark.installation import find_free_port
from kithrec.settings import Settings
from kithrec.store.store import Store
from tests.databases import fresh_settings, needs_postgres
from tests.servers import build_environment

GUIDE = (Path(__file__).parents[2] / "docs" / "guide.md").read_text()
INSERT_ROWS_SQL = """
    INSERT INTO books SELECT n, 'Book ' || n, CASE WHEN n % 8 = 0 THEN 'fantasy' ELSE 'crime' END, n = 40
    FROM generate_series(1, 40) n;
    INSERT INTO reviews
    SELECT m, b, 5 - (m + b) % 4, timestamptz '2025-01-01 10:00:00.25+01' + m * b * interval '1 hour'
    FROM generate_series(1, 30) m, generate_series(1, 40) b WHERE (m + b) % 3 = 0;
    INSERT INTO follows SELECT m, (m + 3 * k - 1) % 30 + 1 FROM generate_series(1, 30) m, generate_series(1, 3) k;
"""


def extract_code_blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL))


@needs_postgres
@pytest.mark.skipif(not (shutil.which("psql") and shutil.which("curl")), reason="psql or curl is not on PATH")
def test_the_guide_leads_from_a_teams_tables_to_a_synchronized_feed(tmp_path):
    settings, output = Settings(home=tmp_path / "home"), tmp_path / "output"
    with fresh_settings("postgresql", tmp_path) as application_settings, output.open("w") as output_file:
        url = application_settings.database_url.get_secret_value()
        with psycopg.connect(url) as database:
            database.execute(extract_code_blocks("sql") + INSERT_ROWS_SQL)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", extract_code_blocks("sh").replace("8000", str(find_free_port()))],
            env=build_environment(settings, APP_DB=url, PATH=path, TMPDIR=str(tmp_path), no_proxy="127.0.0.1"),
            cwd=tmp_path,
            stdout=output_file,
            stderr=output_file,
            start_new_session=True,
        )
        try:
            assert shell.wait(600) == 0, output.read_text()[-3000:]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    first, *_, new_user_page = map(json.loads, re.findall(r'{"items":.*"next_cursor":[^}]*}', output.read_text()))
    assert (len(first["items"]), first["source"], bool(first["model_version"])) == (3, "personal", True)
    [piranesi] = [item for item in new_user_page["items"] if item["item_id"] == "9001"]
    assert {"kind": "trusted", "user_ids": ["7"]} in piranesi["reasons"]
    with Store.open(settings) as store:
        assert store.read_user_record("5001").lists["trusts"] == [], (
            "the tables lack this edge, so --replace removes it"
        )
    with (tmp_path / "digest.csv").open() as file:
        digest = list(csv.DictReader(file))
    assert {row["user_id"] for row in digest} == {str(member) for member in range(1, 31)} - {"8"}
    assert "40" not in {row["item_id"] for row in digest}
