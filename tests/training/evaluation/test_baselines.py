"""Each baseline's equations, compared with a reference implementation of its paper."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from torch.nn.functional import logsigmoid

from kithrec.training.evaluation.baselines import random_walks
from kithrec.training.evaluation.baselines.adjacency import AdjacencyLists
from kithrec.training.evaluation.baselines.loop import Batch
from kithrec.training.evaluation.catalogue import SEARCH_SPACES, get_default_settings
from kithrec.training.evaluation.split import Split, split_leave_one_out
from kithrec.training.evaluation.torch_models import BASELINES
from tests.training.evaluation.communities import create_clustered_snapshot

# Users 0 to 2 rated items {0, 1}, {0, 2} and {0, 1, 2}; user 0 trusts the other two. Only item 3 is left to draw.
TINY = Split(
    train_users=np.array([0, 0, 1, 1, 2, 2, 2]),
    train_items=np.array([0, 1, 0, 2, 0, 1, 2]),
    times=np.zeros(7),
    validation=np.full(3, 3),
    test=np.full(3, 3),
    trusters=np.array([0, 0]),
    trustees=np.array([1, 2]),
)
EVERYONE, ITEMS = slice(0, 3), torch.arange(4)


def create_baseline(name, **overrides):
    torch.manual_seed(0)
    model = BASELINES[name](TINY, get_default_settings(name) | {"penalty": 0, "covariance": 0} | overrides, "cpu")
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_(std=0.3)
    return model


def compute_user_loss(model, user):
    block = slice(user, user + 1)
    return float(model.compute_loss(Batch(block, *model.rated.get_pairs(block))))


def approx_scalar(value):
    return pytest.approx(float(value), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("name", SEARCH_SPACES)
def test_shared_items_and_each_users_own_items_get_the_same_scores(name):
    model = create_baseline(name)
    torch.testing.assert_close(model.score(EVERYONE, ITEMS), model.score(EVERYONE, ITEMS.expand(3, -1)))


def test_bpr_ranks_each_rated_item_over_an_unrated_one():
    model = create_baseline("BPR")
    x = model.items @ model.users[2] + model.bias[:, 0]
    assert compute_user_loss(model, 2) == approx_scalar(-logsigmoid(x[:3] - x[3]).mean())


@pytest.mark.parametrize(("name", "upper", "lower"), [("SBPR", 1 + 2, 1), ("CUNE-BPR", 1, 2)])
def test_a_friends_item_ranks_between_the_users_own_and_the_rest(name, upper, lower):
    model = create_baseline(name)
    x = model.score(EVERYONE, ITEMS)
    assert compute_user_loss(model, 0) == approx_scalar(
        -(logsigmoid((x[0, :2] - x[0, 2]) / upper) + logsigmoid((x[0, 2] - x[0, 3]) / lower)).mean()
    )
    assert compute_user_loss(model, 2) == approx_scalar(-logsigmoid(x[2, :3] - x[2, 3]).mean())


def test_fism_leaves_an_item_out_of_its_own_estimate():
    model = create_baseline("FISM")

    def estimate(item):
        others = [j for j in range(3) if j != item]
        similarity = sum(model.sources[j] @ model.targets[item] for j in others)
        return model.user_bias[2] + model.item_bias[item] + len(others) ** -0.5 * similarity

    assert compute_user_loss(model, 2) == approx_scalar(
        sum((1 - estimate(i)) ** 2 + 4 * estimate(3) ** 2 for i in range(3)) / 3
    )
    assert model.score(EVERYONE, ITEMS)[2, 3] == approx_scalar(estimate(3) - model.user_bias[2])


def test_neumf_joins_its_halves_in_one_output_layer():
    model = create_baseline("NeuMF")
    gmf, mlp, last = model.gmf, model.mlp, model.mlp.rest[-1]
    features = torch.cat(
        [gmf.users[1] * gmf.items[3], mlp.rest[:-1](mlp.first(torch.cat([mlp.users[1], mlp.items[3]])))]
    )
    h = 0.5 * torch.cat([gmf.output.weight[0], last.weight[0]])
    assert model.score(EVERYONE, ITEMS)[1, 3] == approx_scalar(h @ features + 0.5 * (gmf.output.bias + last.bias))


def test_cml_weighs_its_hinge_by_the_estimated_rank_and_stays_in_the_unit_ball():
    model = create_baseline("CML", margin=5)
    model.project_parameters()
    assert torch.cat([model.users, model.items]).norm(dim=1).max() == approx_scalar(1)
    d = (model.users[2] - model.items).square().sum(1)
    assert compute_user_loss(model, 2) == approx_scalar(np.log(4 + 1) * (5 + d[:3] - d[3]).mean())


def test_lrml_measures_the_negative_with_the_rated_items_relation():
    model = create_baseline("LRML", margin=50)
    p, q = model.users[2], model.items
    r = [sum(a * m for a, m in zip(((p * q[i]) @ model.keys).softmax(0), model.memory, strict=True)) for i in range(3)]
    own, other = ([(p + r[i] - q[j or i]).square().sum() for i in range(3)] for j in (None, 3))
    assert compute_user_loss(model, 2) == approx_scalar(50 + (sum(own) - sum(other)) / 3)
    assert model.score(EVERYONE, ITEMS)[2, 1] == approx_scalar(-own[1])


def test_samn_attends_to_aspects_and_then_to_friends():
    model = create_baseline("SAMN")
    u, friends = model.users[0], model.users[1:]
    aspects = [((u * v / (u.norm() * v.norm())) @ model.keys).softmax(0) for v in friends]
    f = torch.stack([(a[:, None] * v * model.memory).sum(0) for a, v in zip(aspects, friends, strict=True)])
    expected = torch.stack([u + model.attention(f)[:, 0].softmax(0) @ f, *friends])
    torch.testing.assert_close(model.encode_users(EVERYONE), expected)


def test_cunes_walks_step_to_users_in_proportion_to_shared_items(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(random_walks, "WALKS", 1000)
    paths = random_walks.sample_walks(TINY, "cpu")
    steps = Counter(paths[:, 1:][paths[:, :-1] == 0].tolist())
    assert set(steps) == {1, 2}
    assert steps[2] / steps[1] == pytest.approx(2, rel=0.1)


def test_cunes_semantic_friends_are_in_the_users_cluster(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(random_walks, "FRIENDS", 10)
    split = split_leave_one_out(create_clustered_snapshot())
    friends = random_walks.find_semantic_friends(split, "cpu")
    assert friends.nnz == 10 * split.user_count
    assert not friends.diagonal().any()
    assert ((split.training @ split.training.T).toarray()[friends.nonzero()] > 0).all()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.booleans(), min_size=6, max_size=6), min_size=1, max_size=5))
def test_sampling_is_uniform_over_members_and_over_non_members(table):
    torch.manual_seed(0)
    lists = AdjacencyLists(sparse.csr_array(np.array(table, np.float32)), "cpu")
    for row, is_member in enumerate(np.array(table)):
        rows = torch.full((3000,), row)
        if is_member.any():
            shares = np.bincount(lists.members[lists.sample_position(rows)], minlength=6) / 3000
            assert shares == pytest.approx(is_member / is_member.sum(), rel=0.2)
        if not is_member.all():
            shares = np.bincount(lists.sample_non_members(rows, 1)[:, 0], minlength=6) / 3000
            assert shares == pytest.approx(~is_member / (~is_member).sum(), rel=0.2)
