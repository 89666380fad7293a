"""A corrupt record is an error with a remedy, and nothing is deleted because of it."""

from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.settings import Settings
from kithrec.store.registry import Registry
from kithrec.store.registry.errors import CorruptRecordError
from kithrec.store.registry.records import Run, SchedulerState
from kithrec.store.store import Store
from tests.bundles import publish_fake_bundle

CORRUPT_CONTENTS = [b"", b"{", b"[]", b"\xff", b'{"format": 2}', b'{"format": "2"}']


@pytest.fixture
def registry(tmp_path):
    """v3 was rolled back to v2, v4 was held because of that, and v5 failed."""
    settings, now = Settings(home=tmp_path / "home"), datetime.now(UTC)
    Store.open(settings).close()
    registry = Registry.open(settings)
    for version in ("v1", "v2", "v3"):
        publish_fake_bundle(registry, tmp_path, version)
    registry.roll_back_version()
    publish_fake_bundle(registry, tmp_path, "v4", outcome="held")
    registry.save_run(Run(version="v5", started_at=now, outcome="failed"))
    registry.save_scheduler_state(SchedulerState(last_due=now, next_run=now))
    return registry


@pytest.fixture
def run_command(tmp_path):
    return lambda *arguments: CliRunner().invoke(main, arguments, env={"KITHREC_HOME": str(tmp_path / "home")})


@pytest.mark.parametrize("content", CORRUPT_CONTENTS)
def test_a_corrupt_record_raises_an_error_with_its_path_and_the_remedy(registry, content):
    for name, record_type in registry.list_record_types().items():
        registry.storage.write_file(name, content)
        with pytest.raises(CorruptRecordError, match=f"home/models/{name} is corrupt .*`kithrec models repair`"):
            registry.read_record(name, record_type)


@pytest.mark.parametrize("name", ["runs/v2.json", "runs/v4.json", "promoted.json", "held.json"])
def test_a_corrupt_record_prevents_pruning_until_it_is_repaired(registry, run_command, name):
    def get_state():
        runs = [(run.version, run.outcome, run.manifest) for run in registry.list_runs()]
        return runs, registry.list_bundle_versions(), registry.list_fallback_versions(), registry.is_version_pinned()

    expected_state = get_state()
    registry.storage.write_file(name, b"{")
    with pytest.raises(CorruptRecordError, match=name):
        registry.prune_versions(1)
    result = run_command("models", "promote", "v2" if name != "runs/v4.json" else "v4")
    assert (result.exit_code, f"{name} is corrupt" in result.output) == (1, True)
    assert f"{name} is corrupt" in run_command("migrate").output

    result = run_command("models", "repair")
    assert f"Rebuilt {name}" in result.output and "Model v2 is live" in result.output
    assert (get_state(), registry.storage.read_file(f"corrupt/{name}")) == (expected_state, b"{")
    assert "No record is corrupt" in run_command("models", "repair").output


def test_repair_keeps_every_model_when_all_records_are_corrupt(registry, run_command):
    for name in registry.list_record_types():
        registry.storage.write_file(name, b"")
    assert run_command("models", "repair").exit_code == 0
    assert [run.version for run in registry.list_runs()] == registry.list_bundle_versions() == ["v4", "v3", "v2", "v1"]
    assert (registry.is_version_pinned(), registry.get_scheduler_state()) == (True, None)


@pytest.mark.parametrize(
    ("content", "remedy"), [(b'{"versions": ["v1"]}', "kithrec migrate"), (b'{"format": 3}', "upgrade kithrec")]
)
def test_repair_does_not_overwrite_another_releases_record(registry, run_command, content, remedy):
    registry.storage.write_file("promoted.json", content)
    result = run_command("models", "repair")
    assert (result.exit_code, remedy in result.output) == (1, True)
    assert registry.storage.read_file("promoted.json") == content
