"""An import against newer live writes, and what `--replace` and erasure may remove."""

import os
import time
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.errors import KithrecError
from kithrec.store.files import importer
from kithrec.store.records import TRUST
from kithrec.store.records.items import Item
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from tests.databases import environment
from tests.stores import put_items, put_ratings, put_trust, put_users, read_items


def run_import(desk, *arguments, stdin=None):
    return CliRunner().invoke(main, ["import", *map(str, arguments)], stdin, environment(desk.settings))


def test_a_write_since_the_snapshot_time_wins_and_is_counted(any_desk, tmp_path):
    path, dumped_at = tmp_path / "users.csv", time.time() - 60
    path.write_text("user_id,private\nana,false\n")
    os.utime(path, (dumped_at, dumped_at))
    put_users(any_desk.store, [User("ana", private=True)])
    for flags in ([], ["--snapshot-time", datetime.fromtimestamp(dumped_at, UTC).isoformat()]):
        assert "overruled by a newer write: 1" in run_import(any_desk, "users", path, *flags).output
        assert any_desk.store.read_user_record("ana").settings.private
        path.touch()
    assert run_import(any_desk, "users", path, "--snapshot-time", "yesterday").exit_code == 2
    assert run_import(any_desk, "users", "-", stdin=path.read_text()).exit_code == 0
    assert not any_desk.store.read_user_record("ana").settings.private


def test_a_write_during_the_import_wins_even_if_the_snapshot_time_is_later(any_desk, monkeypatch):
    put_trust(any_desk.store, [("ana", "unfollowed"), ("ana", "absent")])
    stage_file = importer.stage_file

    def write_then_stage(*arguments):
        with any_desk.store.writing() as writer:
            writer.put_rows(TRUST, [("ana", "followed")])
            writer.delete_rows(TRUST, [["ana"], ["unfollowed"]])
        return stage_file(*arguments)

    monkeypatch.setattr(importer, "stage_file", write_then_stage)
    report = any_desk.load(
        "trust", "ana,unfollowed\nana,bo\n", replace=True, force=True, snapshot_time=time.time() + 99
    )
    assert any_desk.rows("trust") == [("ana", "followed"), ("ana", "bo")]
    assert (report.overruled, report.kept_newer, report.removed) == (1, 1, 1)


def test_replace_needs_force_beyond_a_twentieth(desk):
    lines = [f"ana,{item}\n" for item in range(20)]
    desk.load("ratings", "".join(lines))
    with pytest.raises(KithrecError, match=r"2 of the 20 .*--force"):
        desk.load("ratings", "".join([*lines[2:], "bo,new\n"]), replace=True)
    assert len(desk.rows("ratings")) == 20
    assert desk.load("ratings", "".join(lines[1:]), replace=True).removed == 1


def test_replace_lifts_no_control(desk):
    put_items(desk.store, [Item("hidden", hidden=True), Item("listed")])
    put_users(desk.store, [User("private", private=True), User("ignored", ignored=True)])
    put_ratings(desk.store, [Rating("ana", "seen", 0)])
    for kind, data in {"items": "item_id\nlisted\n", "users": "user_id\nana\n", "ratings": "ana,listed\n"}.items():
        assert desk.load(kind, data, replace=True).removed == 0
    assert read_items(desk.store, ["hidden"])["hidden"].hidden
    assert sorted(desk.rows("users")) == [("ignored", False, True), ("private", True, False)]
    assert desk.rows("ratings")[0][:3] == ("ana", "seen", 0)


@pytest.mark.parametrize(
    "data",
    [
        'id,title\n1,"Open\n2,Two\n3,Three\n',
        "id,title\n3,Three\n1;One,2,Two\n",
        'id,title,genres\n1,"Open\n2,Two,a,b\n3,12",Pop\n',
        "1,One\n2,Two\nid,title\n3,Three\n",
    ],
    ids=["unclosed quote", "wrong ids", "quote joins uneven rows", "rows above the header"],
)
def test_replace_removes_nothing_that_an_unread_line_may_name(desk, data):
    put_items(desk.store, [Item(id_) for id_ in "123"])
    assert desk.load("items", data, replace=True, force=True).removed == 0
    assert len(desk.rows("items")) == 3


def test_replace_with_a_constant_id_leaves_other_users_alone(desk):
    put_trust(desk.store, [("me", "old"), ("other", "old")])
    data = "Account address,Show boosts\na@one.example,true\nb@two.example,false\n"
    desk.load("trust", data, constants={"truster_id": "me"}, replace=True, force=True)
    assert desk.rows("trust") == [("other", "old"), ("me", "a@one.example"), ("me", "b@two.example")]


def test_an_erased_column_erases_users_behind_the_guard(any_desk):
    put_ratings(any_desk.store, [Rating(f"u{index}", "x") for index in range(20)])
    data = "user_id,private,erased\nu0,,true\nu1,,yes\nu2,true,false\n"
    with pytest.raises(KithrecError, match=r"erase 2 of the 20 stored users.*--force"):
        any_desk.load("users", data)
    assert (len(any_desk.rows("ratings")), any_desk.rows("users")) == (20, [])
    assert any_desk.load("users", data, force=True).erased == 2
    assert [any_desk.store.read_user_record(f"u{index}").erased for index in range(3)] == [True, True, False]
    assert (len(any_desk.rows("ratings")), any_desk.rows("users")) == (18, [("u2", True, False)])


def test_the_default_list_of_rejected_rows_holds_no_ids(desk):
    report = desk.load("ratings", "user_id,item_id,rating\nbo,x,5\nana,x,ana\nana,x,5,6\n")
    assert report.rejects.read_text().splitlines()[1] == '3,"rating is not a number"'
    assert "ana" not in report.rejects.read_text()
