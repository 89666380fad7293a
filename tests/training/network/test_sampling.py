from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from kithrec.model.neighbourhoods import NEWEST
from kithrec.model.presets import PRESETS
from kithrec.training.network.checkpoint import stack_degrees
from kithrec.training.network.graph import Graph
from kithrec.training.network.sampling import Sampler, sample_shared_negatives
from tests.networks import generate_clustered_interactions, get_user_lists

DATA, _ = generate_clustered_interactions(users=60, likes=17)
GRAPH = Graph.from_interactions(DATA)
NO_DROPOUT = replace(PRESETS["default"], own_dropout=0, neighbours=5, raters=4)


def sample_batches(hyperparameters, trained_counts=None, rank=0, world_size=1):
    trained_counts = 0 * stack_degrees(GRAPH) if trained_counts is None else trained_counts
    steps = Sampler(GRAPH, trained_counts, hyperparameters, np.random.default_rng(0)).generate_steps(rank, world_size)
    return [batch for step in steps for batch in step]


def get_members(neighbourhoods, centre):
    return neighbourhoods.nodes[
        neighbourhoods.members[neighbourhoods.starts[centre] + 1 : neighbourhoods.starts[centre + 1]]
    ].tolist()


def count_sampled_pairs(batches, social=False):
    return Counter(
        (batch.liked.nodes[owner], batch.targets.nodes[index] - (0 if social else DATA.user_count))
        for batch in batches
        for index, owner in enumerate(batch.owners)
        if batch.social == social
    )


def count_all_pairs(domain):
    return Counter((user, target) for user in range(DATA.user_count) for target in get_user_lists(DATA, user)[domain])


def test_an_epoch_of_the_paper_preset_has_each_like_and_each_edge_once():
    epoch = sample_batches(PRESETS["paper"])
    assert (count_sampled_pairs(epoch), count_sampled_pairs(epoch, social=True)) == (
        count_all_pairs(0),
        count_all_pairs(1),
    )


def test_ranks_partition_an_epoch():
    first, second = (count_sampled_pairs(sample_batches(NO_DROPOUT, rank=rank, world_size=2)) for rank in (0, 1))
    assert first + second == count_all_pairs(0)
    assert first.total() == pytest.approx(second.total(), rel=0.1)


def test_a_long_epoch_is_halved(monkeypatch):
    monkeypatch.setattr("kithrec.training.network.sampling.LONG_EPOCH_CONTEXTS", 10)
    assert count_sampled_pairs(sample_batches(NO_DROPOUT)).total() == pytest.approx(
        count_all_pairs(0).total() / 2, rel=0.1
    )


def test_no_positive_is_among_the_neighbours_that_predict_it():
    for batch in sample_batches(NO_DROPOUT):
        for index, owner in enumerate(batch.owners):
            assert batch.targets.nodes[index] not in get_members(batch.trusted if batch.social else batch.liked, owner)
            assert batch.liked.nodes[owner] not in get_members(batch.targets, index)


@pytest.mark.parametrize("preset", PRESETS)
def test_neighbourhoods_are_truncated_to_k_and_include_their_centre(preset):
    epoch = sample_batches(replace(PRESETS[preset], neighbours=3, raters=3))
    all_neighbourhoods = [
        neighbourhoods for batch in epoch for neighbourhoods in (batch.liked, batch.trusted, batch.targets)
    ]
    assert max(np.diff(neighbourhoods.starts).max() for neighbourhoods in all_neighbourhoods) == 1 + 3
    assert all(
        (neighbourhoods.members[neighbourhoods.starts[:-1]] == np.arange(len(neighbourhoods))).all()
        for neighbourhoods in all_neighbourhoods
    )


def test_an_ordered_context_is_the_likes_just_before_its_targets():
    batch = sample_batches(replace(NO_DROPOUT, shuffled=0))[0]
    for context, user in enumerate(batch.liked.nodes[: len(batch.liked)]):
        liked = (get_user_lists(DATA, user)[0] + DATA.user_count).tolist()
        first = min(map(liked.index, batch.targets.nodes[np.flatnonzero(batch.owners == context)]))
        assert get_members(batch.liked, context) == liked[:first][::-1][:5]
        assert not first or batch.liked.roles[batch.liked.starts[context] + 1] == NEWEST


@pytest.mark.parametrize("preset", PRESETS)
def test_a_liked_item_is_never_counted_as_a_negative(preset):
    batch = sample_batches(replace(PRESETS[preset], own_dropout=0))[0]
    negatives = batch.targets.nodes[len(batch.owners) : len(batch.targets)] - DATA.user_count
    negatives = negatives.reshape(-1, 4) if preset == "paper" else np.tile(negatives, (len(batch.liked), 1))
    liked = [
        np.isin(row, get_user_lists(DATA, user)[0]) for row, user in zip(negatives, batch.liked.nodes, strict=False)
    ]
    assert sorted(zip(*batch.hits, strict=True)) == list(zip(*np.nonzero(liked), strict=True))


def test_the_logq_correction_is_unbiased():
    weights, totals, rng = np.array([0, 9, 1, 0, 2, 0.5, 0]), np.zeros(7), np.random.default_rng(0)
    for _ in range(3000):
        nodes, log_weights = sample_shared_negatives(weights.cumsum(), 4, rng)
        totals[nodes] += np.exp(log_weights)
    assert totals / 3000 == pytest.approx(1.0 * (weights > 0), abs=0.1)


def test_a_warm_start_epoch_has_every_new_like_and_few_old_ones():
    trained_counts = stack_degrees(GRAPH)
    trained_counts[0, :10] -= 2
    epoch = count_sampled_pairs(sample_batches(NO_DROPOUT, trained_counts))
    assert {(user, item) for user in range(10) for item in get_user_lists(DATA, user)[0][-2:]} <= set(epoch)
    assert epoch.total() < count_all_pairs(0).total() / 4
