"""Record what a release stores and answers, through its command line and HTTP API alone.

    python tests/released/create_fixture.py KITHREC_EXECUTABLE EMPTY_POSTGRESQL_URL OUTPUT.tar.xz

The archive has a directory for each database. Each holds `home/` (the models and, for SQLite, the database file),
`dump.sql` (PostgreSQL only), `exports/` and `responses.json`. All data is generated.
"""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import httpx

USER_IDS = [f"user-{index}" for index in range(57)] + ["007", "team/ana", "zoë"]
ITEM_IDS = [f"item-{index}" for index in range(88)] + ["c++", "=1+1"]
CATEGORIES = ["fantasy", "history", "poetry"]
RECORD_KINDS = ["ratings", "trust", "items", "users", "blocks"]
START_TIME = 1_700_000_000
API_KEY = "fixture-key"


def generate_records():
    """Return rows by route. Users mostly like the items, and trust the users, of their own category."""
    rng, ratings, trust = random.Random(0), [], []
    for user_index, user_id in enumerate(USER_IDS):
        cluster = slice(user_index % len(CATEGORIES), None, len(CATEGORIES))
        values = {item_id: rng.choice([0, 1, 2]) for item_id in rng.sample(ITEM_IDS, 3)}
        values |= {item_id: rng.choice([3.5, 4, 5, None]) for item_id in rng.sample(ITEM_IDS[cluster], 14)}
        ratings += [
            {"user_id": user_id, "item_id": item_id, "rating": value, "timestamp": START_TIME + rng.randrange(10**7)}
            for item_id, value in values.items()
        ]
        trust += [{"truster_id": user_id, "trustee_id": other} for other in rng.sample(USER_IDS[cluster], 4)]
    items = [
        {"item_id": item_id, "title": f'Title "{index}", é', "categories": [CATEGORIES[index % len(CATEGORIES)]]}
        for index, item_id in enumerate(ITEM_IDS)
    ]
    return {"ratings": ratings, "trust": trust, "items": items}


class Installation:
    def __init__(self, executable, home, database_url):
        self.executable, self.home = executable, home
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("KITHREC_")}
        self.environment |= {"KITHREC_HOME": str(home), "KITHREC_DATABASE_URL": database_url}
        self.environment["KITHREC_API_KEY"] = API_KEY

    def run_command(self, *arguments, stdin=None):
        subprocess.run([self.executable, *arguments], env=self.environment, input=stdin, text=True, check=True)

    def import_rows(self, kind, rows, *options):
        self.run_command("import", kind, "-", *options, stdin=json.dumps(rows))

    @contextmanager
    def start_process(self, *arguments):
        with subprocess.Popen([self.executable, *arguments], env=self.environment) as process:
            try:
                yield
            finally:
                process.terminate()

    @contextmanager
    def start_service(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        with (
            self.start_process("serve", "--port", str(port)),
            httpx.Client(
                base_url=f"http://127.0.0.1:{port}",
                headers={"Authorization": f"Bearer {API_KEY}"},
                event_hooks={"response": [httpx.Response.raise_for_status]},
                trust_env=False,
            ) as client,
        ):
            for _ in range(600):
                try:
                    client.get("/readyz", timeout=300)
                    break
                except httpx.HTTPError:
                    time.sleep(0.5)
            yield client


def write_changes(installation, records, offset):
    """Append every kind of change to the log. `offset` selects the users and items."""
    user_ids, item_ids = USER_IDS[offset:], ITEM_IDS[offset:]
    installation.import_rows("items", records["items"][: 87 - offset], "--replace", "--force")
    with installation.start_service() as client:
        client.post("/ratings", json=[{"user_id": f"new-{offset}", "item_id": item_id} for item_id in item_ids[:9:3]])
        client.post("/ratings", json={"user_id": user_ids[0], "item_id": f"new-{offset}", "rating": 5})
        client.post("/ratings", json={"user_id": user_ids[0], "item_id": item_ids[1], "seen": True})
        client.delete("/ratings", params={"user_id": f"new-{offset}", "item_id": item_ids[0]})
        client.post("/trust", json=[{"truster_id": f"new-{offset}", "trustee_id": other} for other in user_ids[:2]])
        client.delete("/trust", params={"truster_id": f"new-{offset}", "trustee_id": user_ids[1]})
        client.post("/blocks", json=[{"blocker_id": user_ids[0], "blocked_id": other} for other in user_ids[2:4]])
        client.delete("/blocks", params={"blocker_id": user_ids[0], "blocked_id": user_ids[2]})
        client.post("/items", json={"item_id": item_ids[2], "hidden": True})
        flags = [{"user_id": user_ids[4], "private": True}, {"user_id": user_ids[5], "ignored": True}]
        client.post("/users", json=flags)
        client.delete(f"/users/{user_ids[6]}")
        client.delete(f"/users/{user_ids[7]}")
        client.post("/users", json={"user_id": user_ids[7]})


def record_responses(installation):
    segments = [quote(user_id, safe="") for user_id in [*USER_IDS[:18], *USER_IDS[-3:], "new-0", "new-10", "unknown"]]
    routes = ["", "/recommendations?explain=true", "/trust-suggestions?explain=true"]
    paths = [f"/users/{segment}{route}" for segment in segments for route in routes]
    paths += [f"/items/{quote(item_id, safe='')}/similar" for item_id in [*ITEM_IDS[::8], "new-10"]]
    with installation.start_service() as client:
        return {path: client.get(path).json() for path in paths}


def record_installation(executable, directory, database_url):
    """Store two models, a scheduler's plan, and changes both before and after the second model."""
    installation, records = Installation(executable, directory / "home", database_url), generate_records()
    for kind, rows in records.items():
        installation.import_rows(kind, rows)
    installation.run_command("train")
    write_changes(installation, records, offset=0)
    installation.run_command("train")
    with installation.start_process("schedule"):
        while not (installation.home / "models" / "plan.json").exists():
            time.sleep(0.1)
    write_changes(installation, records, offset=10)
    (directory / "responses.json").write_text(json.dumps(record_responses(installation)))
    (directory / "exports").mkdir()
    for kind in RECORD_KINDS:
        installation.run_command("export", kind, directory / "exports" / f"{kind}.jsonl")
    shutil.rmtree(installation.home / "cache")
    if database_url:
        options = ["--inserts", "--no-owner", "--no-privileges", f"--file={directory / 'dump.sql'}"]
        subprocess.run(["pg_dump", *options, database_url], check=True)


def create_fixture(executable, postgres_url, output_path):
    with TemporaryDirectory() as directory, tarfile.open(output_path, "w:xz") as archive:
        for database, url in {"sqlite": "", "postgresql": postgres_url}.items():
            record_installation(executable, Path(directory, database), url)
            archive.add(Path(directory, database), database)


if __name__ == "__main__":
    create_fixture(*sys.argv[1:])
