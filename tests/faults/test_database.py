import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

from kithrec.settings import Settings
from tests.faults.deployments import THOROUGH, USERS, get_metric, get_served_version, open_deployment, read_concurrently
from tests.faults.postgres import find_postgres_program, run_private_cluster
from tests.servers import run_server, wait_until
from tests.service.api_utils import connect_to_each_worker
from tests.stores import put_trust

PASSWORD = "hunter2"


def list_named_users(page):
    return [user for item in page["items"] for reason in item["reasons"] for user in reason.get("user_ids", ())]


@pytest.mark.parametrize("mode", ["immediate", "fast"] if THOROUGH else ["immediate"])
def test_while_postgresql_is_down_reads_are_stale_and_writes_get_503(mode, trained_bundle, tmp_path):
    with run_private_cluster("kithrec", PASSWORD) as cluster:
        url = f"postgresql://kithrec:{PASSWORD}@127.0.0.1:{cluster.port}/postgres"
        with (
            open_deployment(Settings(home=tmp_path, database_url=url), trained_bundle) as deployment,
            run_server(deployment.settings) as server,
            read_concurrently(server, server) as pages,
        ):
            wait_until(lambda: any(map(list_named_users, pages)))
            server.request_json("POST", "/trust", {"truster_id": "before", "trustee_id": USERS[0]})
            server.get_page("before")
            edge = {"truster_id": "during", "trustee_id": USERS[0]}

            cluster.stop_server(mode)
            assert server.get_page("before")["stale"] and server.get_page("before")["source"] == "trust"
            rejected_response = server.post("/trust", json=edge)
            assert rejected_response.status_code == 503
            wait_until(lambda: sum(page["stale"] for page in pages) >= 50)
            wait_until(lambda: get_metric(server, "kithrec_database_up") == 0)
            assert [server.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]

            cluster.start_server()
            wait_until(lambda: not server.get_page("before")["stale"])
            assert server.get_page("during")["source"] == "popular"
            server.request_json("POST", "/trust", edge)
            assert [server.get_page(user)["source"] for user in ("before", "during")] == ["trust", "trust"]
            assert PASSWORD not in server.read_log() + rejected_response.text
    assert not any(list_named_users(page) for page in pages if page["stale"])


def copy_sqlite(source, target):
    """The equivalent of the `sqlite3` program's .backup and .restore."""
    with closing(sqlite3.connect(source)) as source_connection, closing(sqlite3.connect(target)) as target_connection:
        source_connection.backup(target_connection)


def back_up_database(settings, backup_path):
    if url := settings.database_url:
        subprocess.run(
            [find_postgres_program("pg_dump"), "--format=custom", f"--file={backup_path}", url.get_secret_value()],
            check=True,
        )
    else:
        copy_sqlite(settings.home / "kithrec.db", backup_path)


def restore_database(settings, backup_path):
    if url := settings.database_url:
        options = ["--clean", "--if-exists", "--single-transaction", f"--dbname={url.get_secret_value()}"]
        subprocess.run([find_postgres_program("pg_restore"), *options, backup_path], check=True)
    else:
        copy_sqlite(backup_path, settings.home / "kithrec.db")


def test_a_running_service_detects_a_restored_backup(deployment, tmp_path):
    with run_server(deployment.settings) as server, read_concurrently(server):
        put_trust(deployment.store, [("kept", USERS[0])])
        item_ids_by_user = {user: server.get_recommended_ids(user) for user in USERS[:5]}
        back_up_database(deployment.settings, tmp_path / "backup")
        put_trust(deployment.store, [("lost", USERS[0])])
        server.request_json(
            "POST", "/ratings", [{"user_id": user, "item_id": items[0]} for user, items in item_ids_by_user.items()]
        )
        assert server.get_page("lost")["source"] == "trust"

        restore_database(deployment.settings, tmp_path / "backup")
        # These writes return the log to the service's position, so only the token reveals the restore.
        put_trust(deployment.store, [(f"later-{index}", "nobody") for index in range(6)])
        wait_until(lambda: not server.get_page("kept")["stale"])  # a slow restore blocks the service's reads
        assert [server.get_page(user)["source"] for user in ("kept", "lost")] == ["trust", "popular"]
        assert all(items[0] in server.get_recommended_ids(user) for user, items in item_ids_by_user.items())
        server.request_json("POST", "/trust", {"truster_id": "after", "trustee_id": USERS[0]})
        assert (server.get_page("after")["source"], get_served_version(server)) == (
            "trust",
            deployment.registry.get_active_version(),
        )


def test_restrictions_survive_a_restore_under_running_workers(settings, tmp_path):
    def get_named_users(worker):
        return set(list_named_users(worker.get_page("ana", explain=True)))

    trusted = ["public", "private", "blocked", "zelda"]
    with run_server(settings, workers=2) as server, connect_to_each_worker(server, 2) as workers:
        writer, reader = workers.values()
        writer.request_json(
            "POST", "/ratings", [{"user_id": user, "item_id": f"{user[::-1]} book"} for user in trusted]
        )
        writer.request_json("POST", "/trust", [{"truster_id": "ana", "trustee_id": user} for user in trusted])
        assert get_named_users(reader) == set(trusted)
        back_up_database(settings, tmp_path / "backup")
        writer.request_json("POST", "/users", {"user_id": "private", "private": True})
        writer.request_json("POST", "/blocks", {"blocker_id": "blocked", "blocked_id": "ana"})
        writer.request_json("DELETE", "/users/zelda")
        for _ in range(2):
            restore_database(settings, tmp_path / "backup")
            for worker in (reader, writer):
                assert get_named_users(worker) <= {"public"}
                wait_until(lambda worker=worker: get_named_users(worker) == {"public"})
            assert reader.request_json("GET", "/users/zelda")["erased"]
            wait_until(lambda: not any(b"zelda" in path.read_bytes() for path in settings.home.glob("*.db*")), 5)
        assert "Traceback" not in server.read_log()


@pytest.mark.skipif(not psutil.LINUX, reason="changes another process's resource limits")
def test_a_full_disk_and_a_foreign_model_show_in_the_metrics(trained_bundle, tmp_path):
    with open_deployment(Settings(home=tmp_path / "other"), trained_bundle) as other_deployment:
        settings = Settings(home=tmp_path / "home", models_url=str(other_deployment.settings.home / "models"))
    with run_server(settings) as server:
        assert (get_served_version(server), get_metric(server, "kithrec_model_load_failed")) == (None, 1)
        assert "trained on another store" in server.read_log()

        process = psutil.Process(server.process.pid)
        limits = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (100_000, limits[1]))
        edges = [{"truster_id": "ana", "trustee_id": f"{index:0100}"} for index in range(2000)]
        assert server.post("/trust", json=edges).status_code == 503
        assert (server.get_page("ana")["stale"], get_metric(server, "kithrec_database_up")) == (False, 0)
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
        assert get_metric(server, "kithrec_database_up") == 0
        server.request_json("POST", "/trust", edges)
        wait_until(lambda: get_metric(server, "kithrec_database_up") == 1)
