"""A real model against stores that it was, and was not, trained on."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.community.generate import generate_community
from kithrec.settings import Settings
from kithrec.store.registry import Registry
from kithrec.store.registry.errors import ForeignModelError
from kithrec.store.registry.ownership import ModelRatings, shares_ratings
from kithrec.store.store import Store
from kithrec.training.jobs.run import train
from tests.databases import environment
from tests.faults.deployments import COMMUNITY, open_deployment
from tests.trainings import FakeModelBuilder, put_random_like

SNAPSHOT = COMMUNITY.snapshot
# Another data set under the same user and item ids.
OTHER_SNAPSHOT = replace(
    SNAPSHOT,
    ratings=generate_community(
        user_count=100, item_count=150, rating_count=2000, edge_count=400, seed=1
    ).snapshot.ratings,
)


def select_ratings(indices):
    return replace(SNAPSHOT, ratings=SNAPSHOT.ratings[np.array(indices)])


@pytest.mark.parametrize(
    ("snapshots", "expected"),
    [
        ([SNAPSHOT], True),
        ([select_ratings(range(100))], True),
        ([OTHER_SNAPSHOT, SNAPSHOT], True),
        ([OTHER_SNAPSHOT], False),
        ([select_ratings(range(3))], False),
        ([], False),
    ],
    ids=["same", "smaller", "larger", "same-ids", "too-few-ratings", "empty"],
)
def test_ownership_by_content(empty_store, trained_bundle, snapshots, expected):
    for snapshot in snapshots:
        empty_store.load_snapshot(snapshot)
    with empty_store.database.reading() as session:
        assert shares_ratings(session, trained_bundle) is expected


def test_sampled_rows_are_rows_of_the_model(trained_bundle):
    model = ModelRatings(trained_bundle)
    assert model.row_count == len(SNAPSHOT.ratings)
    assert model.find_rows(model.sample_rows()) == model.sample_rows()


@pytest.fixture
def first_deployment(trained_bundle, tmp_path):
    with open_deployment(Settings(home=tmp_path / "first"), trained_bundle) as deployment:
        deployment.registry.promote_unless_pinned(deployment.add_model())
        yield deployment


@pytest.fixture
def second_settings(first_deployment, tmp_path):
    return Settings(home=tmp_path / "second", models_url=str(first_deployment.settings.home / "models"))


def run_command(settings, *arguments):
    variables = environment(settings) | {"KITHREC_MODELS_URL": settings.models_url.get_secret_value()}
    return CliRunner().invoke(main, arguments, env=variables)


def test_a_foreign_model_is_refused_until_its_data_has_been_moved(first_deployment, second_settings):
    version = first_deployment.registry.get_active_version()
    with Store.open(second_settings) as store:
        registry = Registry.open(second_settings, store)
        with pytest.raises(ForeignModelError, match=f"{version} was trained on another store"):
            registry.fetch_bundle(version)
        for arguments in (["promote", version], ["rollback"]):
            result = run_command(second_settings, "models", *arguments)
            assert (result.exit_code, "trained on another store" in result.output) == (1, True)
        assert f"{version}  foreign" in run_command(second_settings, "models", "list").output
        store.load_snapshot(*COMMUNITY)
        assert registry.fetch_bundle(version).exists()
        assert run_command(second_settings, "models", "rollback").exit_code == 0


def test_training_neither_uses_nor_deletes_foreign_models(first_deployment, second_settings, monkeypatch):
    builder, messages = FakeModelBuilder().install(monkeypatch), []
    foreign_versions = first_deployment.registry.list_bundle_versions()
    with Store.open(second_settings) as store:
        store.load_snapshot(OTHER_SNAPSHOT)
        first_run = train(second_settings, report_progress=messages.append)
        assert (builder.active, first_run.outcome) == (None, "promoted")
        assert any("trained on another store" in message for message in messages)
        assert store.contains_position(first_run.manifest.log_position)
        for _ in range(2):
            put_random_like(store)
            train(second_settings.model_copy(update={"keep_models": 2}))
    assert first_deployment.registry.list_bundle_versions()[2:] == foreign_versions


def test_training_does_not_remove_another_stores_pin(first_deployment, second_settings, monkeypatch):
    FakeModelBuilder().install(monkeypatch)
    registry = first_deployment.registry
    pinned_version = registry.roll_back_version()
    with Store.open(second_settings) as store:
        store.load_snapshot(OTHER_SNAPSHOT)
    run = train(second_settings)
    assert (run.outcome, "another store's model" in run.cause) == ("held", True)
    assert (registry.get_active_version(), registry.is_version_pinned()) == (pinned_version, True)
