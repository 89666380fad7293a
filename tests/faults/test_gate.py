import numpy as np
import pytest

from kithrec.community.generate import generate_community
from kithrec.store.records import RATINGS
from kithrec.store.records.ratings import Rating
from kithrec.store.registry import Registry
from tests.faults.deployments import get_metric, get_served_version, on_both_if_thorough, run_successfully
from tests.servers import run_server, wait_until
from tests.stores import put_ratings


def shuffle_rated_items(store):
    """Give each rating another's item, as a faulty export would."""
    snapshot = store.read_snapshot()
    ratings = snapshot.ratings
    users = [snapshot.users.ids[row] for row in ratings.users]
    items = [snapshot.items.ids[row] for row in ratings.items]
    with store.writing() as writer:
        writer.delete_rows(RATINGS, [users, items])
    shuffled = np.random.default_rng(0).permutation(items).tolist()
    put_ratings(store, list(map(Rating, users, shuffled, ratings.values.tolist(), ratings.times.tolist(), strict=True)))


@on_both_if_thorough
@pytest.mark.slow
def test_a_model_trained_on_shuffled_ratings_is_rejected_and_the_old_one_serves(settings, store):
    store.load_snapshot(*generate_community(user_count=300, item_count=400, rating_count=8000, edge_count=1500))
    registry = Registry.open(settings)
    run_successfully(settings, "train")
    good_version = registry.get_active_version()
    with run_server(settings) as server:
        shuffle_rated_items(store)
        output = run_successfully(settings, "train")
        assert "was rejected" in output, output
        wait_until(lambda: get_metric(server, "kithrec_last_training_outcome", outcome="rejected"))
        assert get_served_version(server) == good_version
    assert "NDCG@10" in registry.list_runs()[0].cause
