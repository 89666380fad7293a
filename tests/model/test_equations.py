"""Each equation, compared with its reference implementation."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from kithrec.model import losses
from kithrec.model.attention import _FusedPooling, pool_neighbours
from kithrec.model.network import LOG_ODDS
from kithrec.model.presets import PRESETS
from kithrec.training.network.graph import build_latest_neighbourhoods
from tests.model.tiny import ITEMS, LIKES, TRUST, USERS, K, ReferenceModel, create_random_model

presets = pytest.mark.parametrize("preset", PRESETS)
ALL_USERS = np.arange(USERS)


def build_matrix(function, rows, columns):
    return torch.tensor([[function(row, column).item() for column in range(columns)] for row in range(rows)])


@presets
def test_the_three_gats_match_the_reference(preset):
    model = create_random_model(preset)
    reference = ReferenceModel(model.network)
    assert_close(model.item_encodings.neighbourhood, torch.stack([reference.q_n(i) for i in range(ITEMS)]))
    assert_close(model.encode_users(ALL_USERS).neighbourhood, torch.stack([reference.t(u) for u in ALL_USERS]))
    assert_close(model.encode_trustees(ALL_USERS).neighbourhood, torch.stack([reference.s(u) for u in ALL_USERS]))


@presets
def test_both_distances_match_the_reference(preset):
    model = create_random_model(preset)
    reference = ReferenceModel(model.network)
    assert_close(model.compute_distances(ALL_USERS), build_matrix(reference.s1, USERS, ITEMS))
    social = model.network.compute_distance(
        model.encode_users(ALL_USERS, social=True)[:, None], model.encode_trustees(ALL_USERS)
    )
    assert_close(social, build_matrix(reference.s2, USERS, USERS))


def test_fused_pooling_matches_torch_in_values_and_gradients():
    torch.manual_seed(0)
    starts, members = torch.tensor([0, 1, 4, 9]), torch.tensor([0, 1, 3, 4, 2, 3, 4, 5, 6])
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(3, 4), (4, 6), (4,), (9,), (7, 6)]]
    output_gradients = torch.randn(3, 6)
    plain, fused = (function(*inputs, starts, members) for function in (pool_neighbours, _FusedPooling.apply))
    assert_close(fused, plain)
    assert_close(
        torch.autograd.grad(fused, inputs, output_gradients), torch.autograd.grad(plain, inputs, output_gradients)
    )


def build_batch(graph, social, users, owners, positives, negatives, hits, log_weights=None):
    users, targets = np.array(users), np.array(positives + negatives) + (0 if social else USERS)
    return losses.Batch(
        social,
        build_latest_neighbourhoods(graph.liked, users, K, dated=True),
        build_latest_neighbourhoods(graph.trusted, users, K),
        build_latest_neighbourhoods(graph.trusted if social else graph.raters, targets, K),
        np.array(owners),
        np.array(log_weights or [0] * len(negatives), np.float32),
        tuple(np.array(hits).T),
        np.zeros(len(owners), np.float32),
    )


@pytest.mark.parametrize("social", [False, True])
def test_the_hinge_loss_matches_the_reference(social):
    model = create_random_model("paper", negatives=2, distance_weight=0.3, neighbourhood_weight=0.7)
    reference, lists = ReferenceModel(model.network), TRUST if social else LIKES
    score, margin, aggregate = (reference.s2, 0.5, reference.s) if social else (reference.s1, 0.25, reference.t)
    pairs, negatives = [(0, 1), (0, 2), (4, 3 if social else 2)], {0: [3, 1], 4: [0, 1]}
    expected = 0
    for u, i in pairs:
        expected += sum((score(u, i) + margin - score(u, j)).relu() for j in negatives[u] if j not in lists[u])
        expected += 0.3 * score(u, i) + 0.7 * (reference.p[u] - aggregate(u)).square().sum()
        expected += 0 if social else 0.7 * (reference.q[i] - reference.q_n(i)).square().sum()
    batch = build_batch(model.graph, social, [0, 4], [0, 0, 1], [i for _, i in pairs], [3, 1, 0, 1], [(0, 1)])
    assert_close(losses.compute_domain_loss(model.network, batch), expected)


def test_the_dgats_ablation_has_a_log_loss_on_inner_products():
    model = create_random_model("paper", "DGATs", negatives=2)
    reference = ReferenceModel(model.network)
    liked, other = (torch.sigmoid(reference.t(0) @ reference.q_n(i) - LOG_ODDS) for i in (1, 3))
    batch = build_batch(model.graph, False, [0], [0], [1], [3, 2], [(0, 1)])
    assert_close(losses.compute_domain_loss(model.network, batch), -liked.log() - (1 - other).log())


def test_the_sampled_softmax_matches_the_reference():
    model = create_random_model("default", "no relation")
    reference, weights, temperature = (
        ReferenceModel(model.network),
        {0: 0.5, 3: 1.0, 6: 2.0},
        PRESETS["default"].temperature,
    )
    expected = 0
    for u, i in (0, 1), (0, 2), (4, 2):
        others = [-reference.s1(u, j) / temperature + weight for j, weight in weights.items() if j not in LIKES[u]]
        expected -= torch.stack([-reference.s1(u, i) / temperature, *others]).log_softmax(0)[0]
    batch = build_batch(model.graph, False, [0, 4], [0, 0, 1], [1, 2, 2], [*weights], [(0, 0)], [*weights.values()])
    assert_close(losses.compute_domain_loss(model.network, batch), expected)


def test_the_relation_loss_is_a_softmax_over_the_offsets_of_the_scaled_relation():
    model = create_random_model("default", relation_share=0.5)
    reference, items = ReferenceModel(model.network), model.item_encodings
    offsets = torch.stack(
        [reference.s1(0, i, relation_scale=2) - reference.s1(0, i, relation_scale=0) for i in (1, 3, 6)]
    )
    user, hard_negatives = model.encode_users(ALL_USERS[:1]), items[torch.tensor([[3, 6]])]
    loss = losses.compute_relation_loss(model.network, user, items[1:2], hard_negatives)
    assert_close(loss, -(-offsets / PRESETS["default"].temperature).log_softmax(0)[0])


def test_hard_negatives_are_sampled_from_the_softmax():
    torch.manual_seed(0)
    probabilities = torch.tensor([0.1, 0.0, 0.6, 0.3])
    samples = losses.sample_hard_negatives(probabilities.log().expand(2000, -1), torch.rand(2000))
    assert_close(samples.flatten().bincount() / samples.numel(), probabilities, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("ablation", "plain"),
    [("RML-Avg", {"user", "item", "friend"}), ("RML-IGATs", {"friend"}), ("RML-SGATs", {"user", "item"})],
)
def test_an_ablated_gat_takes_the_mean(ablation, plain):
    model = create_random_model("default", ablation)
    reference = ReferenceModel(model.network)
    cases = {
        "user": (model.item_encodings.neighbourhood[0], [reference.q[0], *reference.p[:2]]),
        "item": (model.encode_users(ALL_USERS).neighbourhood[0], [reference.p[0], *reference.q[:3]]),
        "friend": (model.encode_trustees(ALL_USERS).neighbourhood[0], [*reference.p[:3]]),
    }
    assert {
        level for level, (actual, members) in cases.items() if actual.allclose(sum(members) / len(members), atol=1e-6)
    } == plain
