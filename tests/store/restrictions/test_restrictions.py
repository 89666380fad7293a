"""Erasures, flags and blocks outlive a restore."""

import random
import sqlite3
import subprocess
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.errors import KithrecError
from kithrec.settings import Settings
from kithrec.store import records, tables
from kithrec.store.backends import schema
from kithrec.store.errors import StoreUnavailable
from kithrec.store.records import BLOCKS
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from kithrec.store.store import Store
from tests.databases import environment, fresh_settings, needs_postgres
from tests.faults.postgres import find_postgres_program
from tests.faults.test_database import back_up_database, restore_database
from tests.stores import erase_user, put_blocks, put_ratings, put_users

USERS = ["ana", "ben", "cyril", "dora", "emil"]
only_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def delete_block(store, blocker_id, blocked_id):
    with store.writing() as writer:
        writer.delete_rows(BLOCKS, [[blocker_id], [blocked_id]])


def get_restrictions(store):
    user_records = map(store.read_user_record, USERS)
    return {
        each.settings.user_id: (*each.settings[1:], each.erased, set(each.lists["blocks"])) for each in user_records
    }


def like_by_all_users(store, item_id):
    put_ratings(store, [Rating(user_id, item_id) for user_id in USERS])


def test_the_latest_restrictions_outlive_restores_of_a_stopped_store(settings, tmp_path):
    with Store.open(settings) as store:
        like_by_all_users(store, "book")
        put_users(store, [User("dora", private=True)])
        put_blocks(store, [("dora", "emil")])
        back_up_database(settings, tmp_path / "backup")
        erase_user(store, "ana")
        put_users(store, [User("ben", private=True), User("cyril", ignored=True), User("dora", private=False)])
        put_blocks(store, [("ben", "cyril")])
        delete_block(store, "dora", "emil")
        put_ratings(store, [Rating("ben", "lost")])
        expected = get_restrictions(store)
    for _ in range(2):
        restore_database(settings, tmp_path / "backup")
        with Store.open_existing(settings) as store:
            assert get_restrictions(store) == expected
            snapshot = store.read_snapshot()
            assert (snapshot.users.ids, snapshot.items.ids) == (USERS[1:], ["book"])
    record_files = list(settings.home.glob("restrictions-*"))
    assert record_files and not any(b"cyril" in path.read_bytes() for path in record_files)


def test_restrictions_on_ids_that_the_backup_lacks_apply_when_they_come_back(settings, store, tmp_path):
    put_ratings(store, [Rating("ana", "book")])
    back_up_database(settings, tmp_path / "backup")
    put_users(store, [User("ben", private=True), User("cyril", private=True)])
    put_blocks(store, [("ana", "ben"), ("dora", "emil"), ("emil", "ana")])
    restore_database(settings, tmp_path / "backup")
    put_users(store, [User("cyril", private=False)])
    delete_block(store, "emil", "ana")
    with Store.open(settings) as other_process:
        put_users(other_process, [User("ben")])
        like_by_all_users(other_process, "film")
    user_records = [store.read_user_record(user_id) for user_id in USERS]
    assert [each.settings.private for each in user_records] == [False, True, False, False, False]
    assert [each.lists["blocks"] for each in user_records] == [["ben"], [], [], ["emil"], []]


@only_sqlite
@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_writes_and_restores_keeps_the_latest_restrictions(settings, store, tmp_path, seed):
    choose, backups = random.Random(seed).choice, []
    generations = dict.fromkeys(USERS, 0)  # each rating's item id says how often its user had been erased
    with Store.open(Settings(home=tmp_path / "reference")) as reference:
        for step in range(120):
            user_id, other_id, flag = choose(USERS), choose(USERS), choose(["private", "ignored"])
            action = choose(["flag", "flag", "block", "block", "unblock", "like", "erase", "back up", "restore"])
            value = choose([True, False])
            if action == "back up":
                backups.append(tmp_path / f"backup-{step}")
                back_up_database(settings, backups[-1])
            elif action == "restore" and backups:
                restore_database(settings, choose(backups))
            for each in (store, reference):
                match action:
                    case "flag":
                        put_users(each, [User(user_id, **{flag: value})])
                    case "block":
                        put_blocks(each, [(user_id, other_id)])
                    case "unblock":
                        delete_block(each, user_id, other_id)
                    case "like":
                        put_ratings(each, [Rating(user_id, str(generations[user_id]))])
                    case "erase":
                        erase_user(each, user_id)
            generations[user_id] += action == "erase"
            if step % 10 == 9:
                put_ratings(store, [Rating(each, str(generations[each])) for each in USERS])  # resolves what is pending
                assert get_restrictions(store) == get_restrictions(reference), step
                for each in USERS:
                    assert {rating.item_id for rating in store.read_user_record(each).lists["ratings"]} <= {
                        str(generations[each])
                    }


@only_sqlite
def test_an_id_that_came_back_keeps_only_what_it_wrote_since(settings, store, tmp_path):
    put_ratings(store, [Rating("ana", "old")])
    back_up_database(settings, tmp_path / "before")
    erase_user(store, "ana")
    put_users(store, [User("ana")])
    put_ratings(store, [Rating("ana", "new")])
    back_up_database(settings, tmp_path / "after")
    for name, expected in (("before", []), ("after", ["new"])):
        restore_database(settings, tmp_path / name)
        record = store.read_user_record("ana")
        assert (record.erased, [rating.item_id for rating in record.lists["ratings"]]) == (False, expected)


@only_sqlite
def test_the_record_holds_only_the_current_state(settings, store):
    for number in range(3):
        put_users(store, [User(str(number), private=True)])
        put_blocks(store, [("ana", str(number))])
        put_users(store, [User(str(number), private=False)])
        delete_block(store, "ana", str(number))
    [path] = settings.home.glob("restrictions-*.db")
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT count(*) FROM restrictions").fetchall() == [(0,)]
    modified = path.stat().st_mtime_ns
    like_by_all_users(store, "book")
    put_users(store, [User("ben"), User("cyril", private=False)])
    assert path.stat().st_mtime_ns == modified


@needs_postgres
@pytest.mark.parametrize("settings", ["postgresql"], indirect=True)
def test_a_replica_records_what_another_wrote_and_adds_it_to_later_writes(settings, store, tmp_path):
    replica_settings = settings.model_copy(update={"home": tmp_path / "replica"})
    like_by_all_users(store, "book")
    back_up_database(settings, tmp_path / "backup")
    with Store.open(replica_settings) as replica:
        erase_user(store, "ana")
        put_users(store, [User("ben", private=True)])
        replica.synchronize_restrictions()
    expected = get_restrictions(store) | {"dora": (True, False, False, set())}
    for path in settings.home.glob("restrictions-*"):
        path.unlink()
    restore_database(settings, tmp_path / "backup")
    store.synchronize_restrictions()
    put_users(store, [User("dora", private=True)])
    assert not store.read_user_record("ana").erased
    with Store.open(replica_settings):
        assert get_restrictions(store) == expected


def test_a_backup_restored_into_another_database_gets_the_record_and_then_its_own(settings, store, tmp_path):
    like_by_all_users(store, "book")
    back_up_database(settings, tmp_path / "backup")
    erase_user(store, "ana")
    with fresh_settings("postgresql" if settings.database_url else "sqlite", tmp_path / "copy") as copy_settings:
        copy_settings.create_home()
        restore_database(copy_settings, tmp_path / "backup")
        if settings.database_url:
            copy_settings = copy_settings.model_copy(update={"home": settings.home})
        with Store.open(copy_settings) as copy:
            assert copy.read_user_record("ana").erased
            erase_user(copy, "ben")
    with Store.open(settings) as reopened:
        assert not reopened.read_user_record("ben").erased


def test_a_store_that_starts_again_ignores_the_old_record(settings):
    with Store.open(settings) as store:
        like_by_all_users(store, "book")
        erase_user(store, "ana")
        with store.database.writing() as (session, _, _):
            for name in (*tables.metadata.tables, schema.VERSION_TABLE):
                session.execute(f"DROP TABLE {name}")
    with Store.open(settings) as store:
        like_by_all_users(store, "book")
        assert store.read_user_record("ana").lists["ratings"]


@pytest.mark.parametrize("is_trimmed", [False, True])
def test_a_backup_at_schema_1_is_the_same_store(settings, tmp_path, is_trimmed):
    with tarfile.open(Path(__file__).parents[2] / "released" / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path)
    if url := settings.database_url:
        dump = tmp_path / "postgresql" / "dump.sql"
        subprocess.run([find_postgres_program("psql"), "--quiet", f"--file={dump}", url.get_secret_value()], check=True)
    else:
        (tmp_path / "sqlite" / "home").move(settings.home)
    back_up_database(settings, tmp_path / "backup")
    if is_trimmed:
        with closing(schema.open_database(settings)) as database, database.migrating() as connection:
            newest = "SELECT max(position) FROM kithrec_changes"
            connection.exec_driver_sql(f"DELETE FROM kithrec_changes WHERE position < ({newest})")

    def migrate():
        assert CliRunner().invoke(main, ["migrate"], env=environment(settings)).exit_code == 0

    migrate()
    with Store.open(settings) as store:
        assert store.read_user_record("user-1").lists["ratings"]
        erase_user(store, "user-1")
        restore_database(settings, tmp_path / "backup")
        with pytest.raises(StoreUnavailable):
            store.read_snapshot()
        migrate()
        assert store.read_user_record("user-1").erased
        assert "user-1" not in store.read_snapshot().users.ids


@only_sqlite
def test_a_damaged_record_is_named(settings):
    Store.open(settings).close()
    [path] = settings.home.glob("restrictions-*.db")
    path.write_text("not a database" * 100)
    with pytest.raises(StoreUnavailable, match=path.name):
        Store.open(settings)


@needs_postgres
@pytest.mark.parametrize("settings", ["postgresql"], indirect=True)
def test_with_no_writable_home_the_record_lasts_while_the_store_is_open(settings, tmp_path):
    settings.home.touch()  # permissions do not stop root
    with Store.open(settings, fallback_directory=tmp_path) as store:
        like_by_all_users(store, "book")
        back_up_database(settings, tmp_path / "backup")
        erase_user(store, "ana")
        restore_database(settings, tmp_path / "backup")
        assert store.read_user_record("ana").erased


def get_database_settings(home, path):
    return Settings(home=home, database_url=f"sqlite:///{path}")


@only_sqlite
@pytest.mark.parametrize("is_trimmed", [False, True])
def test_a_database_repaired_elsewhere_and_moved_back_keeps_both_sets_of_restrictions(settings, tmp_path, is_trimmed):
    with Store.open(settings) as store:
        like_by_all_users(store, "book")
        back_up_database(settings, tmp_path / "staging.db")
        with Store.open(get_database_settings(settings.home, tmp_path / "staging.db")) as staging:
            erase_user(store, "ana")
            put_users(store, [User("ben", private=True)])
            for user_id in ("cyril", "dora"):
                put_users(staging, [User(user_id, ignored=True)])
            if is_trimmed:
                staging.trim_log(staging.read_head())
            expected = get_restrictions(store) | dict.fromkeys(["cyril", "dora"], (False, True, False, set()))
    restore_database(settings, tmp_path / "staging.db")
    with Store.open_existing(settings) as store:
        assert get_restrictions(store) == expected


@only_sqlite
def test_a_second_restore_into_another_database_gets_the_later_restrictions(settings, store, tmp_path):
    copy_settings = Settings(home=tmp_path / "copy")
    copy_settings.create_home()
    like_by_all_users(store, "book")
    for user_id in ("ana", "ben"):
        back_up_database(settings, tmp_path / user_id)
        erase_user(store, user_id)
        restore_database(copy_settings, tmp_path / user_id)
        with Store.open(copy_settings) as copy:
            assert get_restrictions(copy) == get_restrictions(store)


@only_sqlite
def test_a_command_that_only_reads_does_not_change_a_backup(settings, store, tmp_path):
    like_by_all_users(store, "book")
    back_up_database(settings, tmp_path / "backup.db")
    backup_settings = get_database_settings(settings.home, tmp_path / "backup.db")
    with Store.open_existing(backup_settings) as backup:
        assert backup.read_snapshot().users.ids == USERS
    erase_user(store, "ana")
    for _ in range(2):
        with pytest.raises(KithrecError, match=r"backup\.db is a copy of .*kithrec migrate"):
            Store.open_existing(backup_settings)
    with closing(sqlite3.connect(tmp_path / "backup.db")) as connection:
        assert connection.execute("SELECT count(*) FROM kithrec_ratings").fetchall() == [(len(USERS),)]
    assert CliRunner().invoke(main, ["migrate"], env=environment(backup_settings)).exit_code == 0
    with Store.open_existing(backup_settings) as backup:
        assert backup.read_snapshot().users.ids == USERS[1:]


def test_a_user_record_shows_pending_restrictions(settings, store, tmp_path):
    put_ratings(store, [Rating("ana", "book")])
    back_up_database(settings, tmp_path / "backup")
    put_users(store, [User("ben", private=True)])
    put_blocks(store, [("ben", "ana")])
    expected = get_restrictions(store)
    restore_database(settings, tmp_path / "backup")
    assert get_restrictions(store) == expected


@only_sqlite
@pytest.mark.parametrize("is_file_newer", [False, True])
def test_a_reapplied_flag_overrules_only_a_file_from_before_its_write(settings, store, tmp_path, is_file_newer):
    put_users(store, [User("ana", private=True)])
    back_up_database(settings, tmp_path / "backup")
    time_before = time.time()
    put_users(store, [User("ana", private=False)])
    snapshot_time = time.time() if is_file_newer else time_before
    restore_database(settings, tmp_path / "backup")
    with store.writing() as writer:
        writer.import_columns(records.USERS, [["ana"], [True], [None]], snapshot_time)
    assert store.read_user_record("ana").settings.private == is_file_newer
