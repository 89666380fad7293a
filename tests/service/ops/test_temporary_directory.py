import tempfile

from kithrec.service.ops.temporary_directory import PREFIX, create_temporary_directory


def test_a_start_removes_the_directories_of_killed_services_and_spares_those_of_running_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / f"{PREFIX}killed").mkdir()
    (tmp_path / f"{PREFIX}killed" / "lock").touch()
    with create_temporary_directory() as running, create_temporary_directory() as starting:
        assert set(tmp_path.iterdir()) == {running, starting}
