"""Training the network in the test process."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from kithrec.errors import KithrecError
from kithrec.model.presets import ABLATIONS, PRESETS
from kithrec.training.network.checkpoint import PreviousFit, TunedSettings
from kithrec.training.network.export import export_arrays
from kithrec.training.network.fitting import train_network
from kithrec.training.network.popularity import PopularityPenalty, PopularityPrior
from kithrec.training.network.validation import evaluate_priors, list_priors
from tests.model.tiny import create_random_model
from tests.networks import (
    CLUSTER_COUNT,
    compute_cluster_precision,
    create_interactions,
    generate_clustered_interactions,
    get_user_lists,
    to_indices,
)

DATA, HELD_OUT = generate_clustered_interactions()
ALL_USERS = np.arange(DATA.user_count)
SMALL = {
    "default": replace(PRESETS["default"], dimensions=16),
    "paper": replace(PRESETS["paper"], dimensions=16, relation_size=32, rate=0.02, epochs=5),
}


def fit_small_network(data=DATA, preset="default", overrides=(), **options):
    return train_network(
        data, replace(SMALL[preset], **dict(overrides)), device="cpu", report_progress=lambda _: None, **options
    )


def create_previous_fit(result, user_rows, item_rows):
    arrays = result.create_checkpoint() | {"embeddings": result.optimiser.embeddings.numpy()}
    return PreviousFit(lambda: arrays, to_indices(user_rows), to_indices(item_rows))


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.parametrize(
    ("preset", "ablation"), [("default", None), ("paper", None), *(("paper", a) for a in ABLATIONS)]
)
def test_planted_clusters_are_recovered(preset, ablation):
    result = fit_small_network(preset=preset, overrides=ABLATIONS.get(ablation, {}))
    assert compute_cluster_precision(result.model.compute_distances(ALL_USERS), ALL_USERS, DATA) > 0.9
    assert result.epoch_metrics[-1].loss < result.epoch_metrics[0].loss
    assert result.divergence is None


@pytest.mark.parametrize("preset", PRESETS)
def test_the_social_distance_ranks_users_of_the_same_cluster_first(preset):
    model = fit_small_network(preset=preset).model
    trusters, trustees = model.encode_users(ALL_USERS, social=True), model.encode_trustees(ALL_USERS)
    nearest = model.network.compute_distance(trusters[:, None], trustees).argsort(1)[:, :10].numpy()
    assert np.mean(nearest % CLUSTER_COUNT == ALL_USERS[:, None] % CLUSTER_COUNT) > 0.9


def test_attention_favours_the_newest_likes_when_preferences_drift():
    rng = np.random.default_rng(0)
    clusters = rng.integers(CLUSTER_COUNT, size=(400, 3))
    likes = [[*dict.fromkeys(row.repeat(8) + CLUSTER_COUNT * rng.integers(30, size=24))] for row in clusters]
    biases = fit_small_network(
        create_interactions(30 * CLUSTER_COUNT, likes), overrides={"shuffled": 0, "targets": 2}
    ).model.network.item_level
    newest, older = biases.get_role_biases()[2], biases.get_role_biases()[9]
    assert newest > older + 1


def test_the_paper_preset_keeps_embeddings_in_the_unit_ball():
    lengths = fit_small_network(preset="paper", overrides={"rate": 0.3, "epochs": 1}).optimiser.embeddings.norm(dim=1)
    assert lengths.max() == pytest.approx(1, abs=1e-5)


def test_without_trust_the_edges_change_nothing():
    no_edges = create_interactions(DATA.item_count, [get_user_lists(DATA, user)[0] for user in ALL_USERS])
    ignored = fit_small_network(overrides={"trust": False, "epochs": 1})
    absent = fit_small_network(no_edges, overrides={"epochs": 1})
    assert ignored.model.compute_distances(ALL_USERS).equal(absent.model.compute_distances(ALL_USERS))


@pytest.mark.parametrize("preset", PRESETS)
def test_the_model_depends_on_the_seed_and_not_on_the_thread_count(preset):
    # Large enough for torch to split a step's operations between threads.
    data, _ = generate_clustered_interactions(items=300, likes=24)

    def fit_embeddings(seed, thread_count):
        torch.set_num_threads(thread_count)
        return fit_small_network(
            data, preset, overrides={"epochs": 1, "dimensions": 128}, seed=seed
        ).optimiser.embeddings

    first, again, other = fit_embeddings(1, 6), fit_embeddings(1, 1), fit_embeddings(2, 1)
    assert first.equal(again)
    assert not first.equal(other)


def test_the_gpu_code_path_trains_the_same_model(monkeypatch):
    compiled = fit_small_network(overrides={"epochs": 1}).model.compute_distances(ALL_USERS)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    plain = fit_small_network(overrides={"epochs": 1}).model.compute_distances(ALL_USERS)
    assert 0 < (plain - compiled).abs().mean() < 0.01


def test_training_stops_early_and_keeps_its_best_epoch():
    result = fit_small_network(overrides={"epochs": 40}, validation=HELD_OUT)
    restored = evaluate_priors(result.model, HELD_OUT, PopularityPenalty(result.model.graph), [result.tuned.prior])
    assert len(result.epoch_metrics) < 40
    assert restored.ndcg in [pytest.approx(epoch.ndcg) for epoch in result.epoch_metrics]
    shorter = fit_small_network(overrides={"epochs": len(result.epoch_metrics) - 1}, validation=HELD_OUT)
    assert (
        restored.full_ndcg
        >= evaluate_priors(
            shorter.model, HELD_OUT, PopularityPenalty(shorter.model.graph), [shorter.tuned.prior]
        ).full_ndcg
    )


def test_the_temperature_rises_where_likes_follow_popularity_alone():
    rng, weights = np.random.default_rng(0), 1 / np.arange(1, 301)
    likes = [rng.choice(300, 5, replace=False, p=weights / weights.sum()) for _ in range(1000)]
    held_out = to_indices(range(1000)), to_indices([row[-1] for row in likes])
    result = fit_small_network(create_interactions(300, [row[:-1] for row in likes]), validation=held_out)
    assert result.tuned.temperature > 1.5 * SMALL["default"].temperature


def test_validation_reports_the_ndcg_of_the_exact_ranking():
    model = fit_small_network(overrides={"epochs": 1}).model
    distances, gains = model.compute_distances(ALL_USERS).numpy(), []
    for user, item in zip(*HELD_OUT, strict=True):
        distances[user, get_user_lists(DATA, user)[0]] = np.inf
        rank = (distances[user] < distances[user, item]).sum()
        gains.append((rank < 10) / np.log2(2 + rank))
    with_unknown_item = np.append(HELD_OUT[0], 0), np.append(HELD_OUT[1], -1)
    score = evaluate_priors(model, with_unknown_item, PopularityPenalty(model.graph), list_priors(0.3)[:1])
    assert score.ndcg == pytest.approx(np.mean([*gains, 0]), rel=1e-4)


def test_validation_selects_the_popularity_weight():
    model = fit_small_network(overrides={"epochs": 1}).model
    popularity = PopularityPenalty(model.graph)
    (weak_prior, strong_prior) = (PopularityPrior(0.01), PopularityPrior(50))
    most_liked = np.full(DATA.user_count, np.bincount(DATA.liked_items).argmax())
    assert evaluate_priors(model, HELD_OUT, popularity, [strong_prior, weak_prior]).prior == weak_prior
    assert evaluate_priors(model, (ALL_USERS, most_liked), popularity, [weak_prior, strong_prior]).prior == strong_prior


TUNED = TunedSettings(0.4, PopularityPrior(0.123, 1), epochs=2)


def fit_without_first(users, items):
    """Fit `DATA` without its first `users` and `items`. Return the result, and its `PreviousFit` for all of `DATA`."""
    likes = [[item - items for item in get_user_lists(DATA, user)[0] if item >= items] for user in ALL_USERS[users:]]
    result = replace(fit_small_network(create_interactions(DATA.item_count - items, likes)), tuned=TUNED)
    return result, create_previous_fit(
        result, np.maximum(ALL_USERS - users, -1), np.maximum(np.arange(DATA.item_count) - items, -1)
    )


def test_a_warm_start_adds_new_users_and_items_after_reindexing():
    before, previous = fit_without_first(users=4, items=2)
    after = fit_small_network(previous=previous)
    distances = after.model.compute_distances(ALL_USERS).numpy()
    assert after.tuned == TUNED
    assert (
        torch.cosine_similarity(after.optimiser.embeddings[ALL_USERS[4:]], before.optimiser.embeddings[:236]).mean()
        > 0.9
    )
    assert compute_cluster_precision(distances, ALL_USERS, DATA) > 0.9
    assert compute_cluster_precision(distances[:4], ALL_USERS[:4], DATA) > 0.9
    assert np.mean(distances[:, :2].argsort(0)[:30] % CLUSTER_COUNT == [0, 1]) > 0.9


def test_a_stale_checkpoint_supplies_settings_but_no_embeddings():
    small, large = (fit_small_network(previous=fit_without_first(users, 0)[1]) for users in (4, 40))
    assert (small.incremental_like_count, large.incremental_like_count) == (4 * 8, 0)
    assert (large.tuned, len(large.epoch_metrics)) == (TUNED, TUNED.epochs)


def test_incremental_likes_accumulate_over_warm_starts():
    _, previous = fit_without_first(users=4, items=0)
    stale = replace(previous, load=lambda: {**previous.load(), "counts": previous.load()["counts"] + [0, 80]})
    assert fit_small_network(previous=stale).incremental_like_count == 0


def test_a_warm_start_with_few_likes_and_many_trust_edges_reports_a_comparable_loss():
    likes, trust = zip(*(get_user_lists(DATA, user) for user in ALL_USERS), strict=True)
    before = fit_small_network(create_interactions(DATA.item_count, likes, [*trust[:200], *[[]] * 40]))
    after = fit_small_network(previous=create_previous_fit(before, ALL_USERS, range(DATA.item_count)))
    assert [epoch.loss for epoch in after.epoch_metrics] == pytest.approx([before.epoch_metrics[-1].loss] * 3, rel=0.1)
    assert after.epoch_metrics[-1].loss <= after.epoch_metrics[0].loss
    assert after.divergence is None


def test_a_checkpoint_with_other_shapes_is_ignored():
    other = create_previous_fit(
        fit_small_network(preset="paper", overrides={"epochs": 1}), ALL_USERS, range(DATA.item_count)
    )
    assert fit_small_network(overrides={"epochs": 1}, previous=other).optimiser.embeddings.equal(
        fit_small_network(overrides={"epochs": 1}).optimiser.embeddings
    )


EDGE_CASES = {
    "nothing": create_interactions(0, []),
    "one rating": create_interactions(1, [[0]]),
    "one item": create_interactions(1, [[0], [0]], [[1], []]),
    "no edges": create_interactions(3, [[0, 1], [1, 2], [2, 0]]),
    "edges only": create_interactions(0, [[], [], []], [[1, 2], [2], [0, 1]]),
    "all liked and all trusted": create_interactions(3, [[0, 1, 2], [2, 1, 0]], [[1], [0]]),
    "users only in edges, and an item of nobody's": create_interactions(
        3, [[0, 1], [], [0], []], [[1], [0, 3], [], []]
    ),
}


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases_give_a_finite_model(name, preset):
    data = EDGE_CASES[name]
    validation = to_indices(range(data.user_count)), to_indices([0] * data.user_count)
    first = fit_small_network(data, preset, {"epochs": 2}, validation=validation)
    second = fit_small_network(
        data, preset, previous=create_previous_fit(first, range(data.user_count), range(data.item_count))
    )
    assert all(np.isfinite(array).all() for _, array in export_arrays(second.model))
    assert first.divergence is second.divergence is None


def test_a_non_finite_loss_raises():
    with pytest.raises(KithrecError, match="diverged in epoch 1"):
        fit_small_network(overrides={"embedding_rate": float("inf")})


def test_constant_distances_score_zero():
    model = create_random_model("paper", "no relation")
    model.network.embeddings.weight.zero_()
    assert (
        evaluate_priors(
            model, (to_indices([2]), to_indices([0])), PopularityPenalty(model.graph), [PopularityPrior(0)]
        ).ndcg
        == 0
    )
