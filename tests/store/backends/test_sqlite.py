import random
import sqlite3
import subprocess
from contextlib import closing

import pytest

from kithrec.errors import KithrecError
from kithrec.settings import Settings
from kithrec.store.errors import LogGap
from kithrec.store.store import Store
from tests.stores import erase_user, put_trust


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


def move_file(source, target):
    source.replace(target)


def remove_all_and_move_file(source, target):
    for path in target.parent.glob("kithrec.db*"):
        path.unlink()
    source.replace(target)


@pytest.mark.parametrize("restore", [copy_database, move_file, remove_all_and_move_file])
def test_a_backup_restored_under_open_stores_is_detected(tmp_path, restore):
    settings, live, backup = Settings(home=tmp_path), tmp_path / "kithrec.db", tmp_path / "backup.db"
    with Store.open(settings) as first, Store.open(settings) as second:
        put_trust(first, [("ana", "kept")])
        copy_database(live, backup)
        put_trust(first, [("ana", "lost")])
        log_position = second.read_snapshot().log_position
        restore(backup, live)
        put_trust(first, [("ana", "new")])  # back at the same position
        for store in (first, second):
            assert store.read_head().position == log_position.position
            with pytest.raises(LogGap):
                store.read_changes(log_position)
            assert store.read_user_record("ana").lists["trusts"] == ["kept", "new"]
    with closing(sqlite3.connect(live)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT count(*) FROM kithrec_trust").fetchall() == [(2,)]


def test_an_erased_id_is_not_left_in_the_files_free_space(tmp_path):
    with Store.open(Settings(home=tmp_path)) as store:
        put_trust(store, [("zelda", str(number)) for number in range(2000)])
        erase_user(store, "zelda")
    assert not any(b"zelda" in path.read_bytes() for path in tmp_path.iterdir())


def test_an_old_sqlite_is_rejected_before_a_file_is_created(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(KithrecError, match=r"has SQLite 3\.34\.1, and kithrec needs 3\.35 or later"):
        Store.open(Settings(home=tmp_path))
    assert not list(tmp_path.iterdir())


def test_a_symbolic_link_to_the_file_opens_the_same_store(tmp_path):
    (tmp_path / "link.db").symlink_to(tmp_path / "data" / "kithrec.db")
    with Store.open(Settings(home=tmp_path / "data")) as store:
        with Store.open(Settings(database_url=f"sqlite:///{tmp_path / 'link.db'}")) as linked:
            put_trust(linked, [("ana", "bo")])
        assert store.read_user_record("ana").lists["trusts"] == ["bo"]


def test_an_erased_id_leaves_the_write_ahead_log_once_long_reads_end(tmp_path):
    def is_readable():  # in a child process, since closing a file here would release SQLite's locks on it
        return subprocess.run(["grep", "--quiet", "--recursive", "zelda", tmp_path]).returncode == 0

    with Store.open(Settings(home=tmp_path)) as store:
        put_trust(store, [("zelda", str(number)) for number in range(2000)])
        with store.reading():
            erase_user(store, "zelda")
            assert is_readable()
        store.database.purge_erased_data()
        assert not is_readable()


def test_a_vacuum_removes_the_copies_of_erased_ids_that_page_splits_left(tmp_path):
    choose, user_ids = random.Random(0).choice, [f"user-{number:04}" for number in range(1000)]
    with Store.open(Settings(home=tmp_path)) as store:
        for _ in range(10):
            put_trust(store, [(choose(user_ids), choose(user_ids)) for _ in range(1000)])
        with store.writing() as writer:
            writer.erase_users(user_ids[::10])
        store.database.vacuum_erased_data()
    content = (tmp_path / "kithrec.db").read_bytes()
    assert [user_id for user_id in user_ids[::10] if user_id.encode() in content] == []
