"""The compiled forward pass, against the network in torch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kithrec.model.bundle import save_arrays
from kithrec.model.index import build_indexes
from kithrec.model.inference import InferenceModel
from kithrec.model.presets import PRESETS
from kithrec.training.network.export import export_arrays
from kithrec.training.network.graph import build_latest_neighbourhoods
from tests.model.tiny import DATA, ITEMS, LIKES, TRUST, USERS, K, create_random_model
from tests.networks import get_user_lists, to_indices

ALL_ITEMS, ALL_USERS = to_indices(range(ITEMS)), to_indices(range(USERS))


def get_point(encoding):
    """Return p_u, for the 6 dimensions of these networks."""
    return encoding.state[0, :6]


def served(model, directory):
    save_arrays(directory, dict(export_arrays(model)))
    build_indexes(directory)
    return InferenceModel(directory)


@pytest.fixture(params=PRESETS)
def inference_model(request, tmp_path):
    return served(create_random_model(request.param), tmp_path)


@pytest.mark.parametrize("ablation", [None, "RML-Avg", "no relation"])
@pytest.mark.parametrize("preset", PRESETS)
def test_served_distances_equal_the_trainers(preset, ablation, tmp_path):
    model = create_random_model(preset, ablation)
    inference_model = served(model, tmp_path)
    encodings = [inference_model.encode_user(user, *get_user_lists(DATA, user)) for user in range(USERS)]
    trusters, trustees = model.encode_users(ALL_USERS, social=True), model.encode_trustees(np.arange(USERS))
    social = model.network.compute_distance(trusters[:, None], trustees).detach()
    assert_allclose(
        [inference_model.compute_item_distances(at, ALL_ITEMS) for at in encodings],
        model.compute_distances(ALL_USERS),
        rtol=1e-4,
    )
    assert_allclose([inference_model.compute_user_distances(at, ALL_USERS) for at in encodings], social, rtol=1e-4)
    assert_allclose([get_point(encoding) for encoding in encodings], inference_model.user_points, atol=1e-5)
    assert_allclose(inference_model.item_points, model.item_encodings.point)


def test_a_new_user_is_placed_as_training_sees_a_newcomer(tmp_path):
    model = create_random_model("default")
    graph, user = model.graph, np.array([0])
    liked, trusted = (
        build_latest_neighbourhoods(graph.liked, user, K, dated=True),
        build_latest_neighbourhoods(graph.trusted, user, K),
    )
    liked.nodes[0] = trusted.nodes[0] = graph.unseen_user_node
    expected = model.network.compute_distance(model.network.encode_users(liked, trusted), model.item_encodings).detach()
    inference_model = served(model, tmp_path)
    assert_allclose(
        inference_model.compute_item_distances(inference_model.encode_user(-1, *get_user_lists(DATA, 0)), ALL_ITEMS),
        expected,
        rtol=1e-4,
    )


def test_under_the_paper_preset_a_new_user_stands_amid_their_neighbours(tmp_path):
    model = create_random_model("paper")
    encoding = served(model, tmp_path).encode_user(-1, to_indices([2]), to_indices([1, 4]))
    assert_allclose(get_point(encoding), model.network.embeddings.weight[[USERS + 2, 1, 4]].mean(0), atol=1e-6)


def test_a_new_user_needs_a_like_or_an_edge_that_the_model_has(inference_model):
    assert inference_model.encode_user(-1, to_indices([]), to_indices([])) is None
    assert inference_model.encode_user(USERS, to_indices([ITEMS, -1]), to_indices([USERS])) is None
    by_like, by_edge = (
        inference_model.encode_user(-1, to_indices([1]), to_indices([])),
        inference_model.encode_user(-1, to_indices([]), to_indices([1])),
    )
    assert not np.allclose(get_point(by_like), get_point(by_edge))


def test_rows_past_the_model_are_skipped_and_have_no_distance(inference_model):
    plain = inference_model.encode_user(0, to_indices(LIKES[0]), to_indices(TRUST[0]))
    padded = inference_model.encode_user(0, to_indices([*LIKES[0], ITEMS, 99]), to_indices([USERS, *TRUST[0], 99]))
    assert (plain.state == padded.state).all()
    assert padded.attention.tolist() == [0, *plain.attention, 0]
    assert np.isnan(inference_model.compute_item_distances(plain, to_indices([0, ITEMS, -1, 2**31 - 1]))).tolist() == [
        False,
        True,
        True,
        True,
    ]
    assert np.isnan(inference_model.compute_user_distances(plain, to_indices([USERS, 1]))).tolist() == [True, False]


def test_attention_goes_to_the_newest_trusted_users(inference_model):
    attention = inference_model.encode_user(3, to_indices([]), to_indices(TRUST[3])).attention
    assert (attention > 0).tolist() == [False, True, True, True]
    assert attention.sum() < 1  # the rest is the user's own
