import numpy as np
import pytest

from kithrec.model.bundle import save_arrays
from kithrec.model.index import MAX_FLAT_SIZE, build_indexes
from kithrec.model.inference import InferenceModel, UserEncoding
from tests.networks import call_without_torch, to_indices

D, H, ITEMS, USERS = 32, 8, 8 * MAX_FLAT_SIZE, 50
COUNTS = [0, 1, 50, 3000, ITEMS, ITEMS + 1]


def run_searches(directory):
    """Use clustered points, a long tail, and a relation vector of about a third of a point's norm."""
    rng = np.random.default_rng(0)
    centroids = rng.normal(size=(40, D))

    def generate_records(count):
        points = centroids[rng.integers(len(centroids), size=count)] + rng.normal(size=(count, D))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        return np.hstack([points, rng.normal(size=(count, H)), 0.1 * np.log1p(np.arange(count))[:, None]])

    users = generate_records(USERS)
    users[:, D:-1] = 2 + users[:, D:-1] / 4
    arrays = {
        "items": generate_records(ITEMS),
        "trustees": users,
        "user_points": users[:, :D],
        "typical_halves": users[:, D:-1],
        "last_layer": rng.normal(size=(H + 1, D)) / 50,
    } | dict.fromkeys(["nodes", "gats", "biases", "first_layer"], np.zeros(0))
    save_arrays(directory, {name: array.astype(np.float32) for name, array in arrays.items()} | {"form": [True, False]})
    build_indexes(directory)

    inference_model, results = InferenceModel(directory), {"recall": [], "deep": [], "users": []}
    for user in users.astype(np.float32):
        encoding = UserEncoding(np.stack([user[:-1]] * 2), user[:0])
        best = inference_model.compute_item_distances(encoding, to_indices(range(ITEMS))).argsort()[:10]
        results["recall"].append(np.isin(best, inference_model.search_items(encoding, 100)).mean())
        results["deep"].append(np.isin(best, inference_model.search_items(encoding, 1000)[:100]).mean())
        trustee = inference_model.compute_user_distances(encoding, to_indices(range(USERS))).argmin()
        results["users"].append(trustee in inference_model.search_users(encoding, 3))
    results["lists"] = [inference_model.search_items(encoding, count) for count in COUNTS]
    results["similar"] = [item in inference_model.search_similar_items(item, 5) for item in range(0, ITEMS, 100)]
    return results


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return call_without_torch(run_searches, tmp_path_factory.mktemp("index"))


def test_a_hundred_candidates_contain_the_exact_top_ten(results):
    assert np.mean(results["recall"]) >= 0.98


def test_a_search_of_every_cell_still_puts_the_best_first(results):
    assert np.mean(results["deep"]) >= 0.99


def test_a_search_returns_the_requested_number_of_distinct_items(results):
    assert [len(set(items)) for items in results["lists"]] == [min(count, ITEMS) for count in COUNTS]
    assert all(items.dtype == np.int32 and (items >= 0).all() for items in results["lists"])


def test_the_nearest_trustee_is_found(results):
    assert all(results["users"])


def test_an_item_is_among_the_nearest_to_its_own_point_however_rare(results):
    assert all(results["similar"])
