import filecmp
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from kithrec.community.generate import generate_community
from kithrec.community.snapshot import LogPosition
from kithrec.model.bundle import finalize_bundle, read_manifest, verify_bundle
from kithrec.model.index import build_indexes
from kithrec.model.manifest import QualityReport
from kithrec.model.presets import PRESETS
from kithrec.ranking.pages import Query
from kithrec.ranking.rankers.feed import ITEM_FEATURES
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.warm_up import warm_up
from kithrec.training import gate, holdout, pipeline, stage
from kithrec.training.pipeline import NothingToLearnError, build_model
from kithrec.training.torch_process.client import start_torch_process
from tests.communities import build_snapshot, get_item_ids, train_bundle, truncate_snapshot
from tests.networks import call_without_torch

EDGE_CASES = {
    "one rating": ([("ana", "x")], []),
    "no trust edges": ([(f"u{u}", f"i{(u + k) % 9}") for u in range(20) for k in range(3)], []),
    "one rated everything": (
        [("all", f"i{k}") for k in range(6)] + [("bo", "i1"), ("bo", "i2")],
        [("bo", "all")],
    ),
    "users only in trust edges": ([("ana", "x"), ("bo", "x"), ("bo", "y")], [("cy", "di"), ("di", "ana")]),
}


@pytest.fixture(scope="module", autouse=True)
def shared_torch_process():
    with start_torch_process():
        yield


def test_the_blend_beats_every_baseline_on_the_holdout(bundle):
    quality = verify_bundle(bundle).quality
    assert set(quality) == {"kithrec", "distance", "popularity", "trending", "trusted vote"}
    assert quality.pop("kithrec") > 1.2 * max(quality.values())


def test_the_blend_learns_from_the_sources_that_serve_it(tmp_path, monkeypatch):
    def record_sources(recommender, split, replay_ratings=pipeline.replay_ratings):
        source_counts.append(len(recommender.feed.config.sources))
        return replay_ratings(recommender, split)

    source_counts = []
    monkeypatch.setattr(pipeline, "replay_ratings", record_sources)
    train_bundle(
        generate_community(user_count=200, item_count=300, rating_count=4000, edge_count=900).snapshot, tmp_path
    )
    served = Recommender.from_bundle(tmp_path)
    assert served.ranking_models.items.uses_group(ITEM_FEATURES, "trends")
    assert source_counts == [len(served.feed.config.sources)]


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases_train_and_serve(name, tmp_path):
    snapshot = build_snapshot(*EDGE_CASES[name])
    assert train_bundle(snapshot, tmp_path).gate_result.passed
    recommender = Recommender.from_bundle(tmp_path)
    warm_up(recommender)
    assert len(get_item_ids(recommender.recommend("stranger", Query(100)))) == len(snapshot.items.ids)
    for user in snapshot.users.ids:
        assert all(np.isfinite(item["score"]) for item in recommender.recommend(user, Query(explain=True))["items"])


@pytest.mark.parametrize("ratings", [[], [("ana", "x", 0), ("bo", "x", -1)]])
def test_data_without_likes_gets_a_clear_message(ratings, tmp_path):
    with pytest.raises(NothingToLearnError, match="no likes"):
        train_bundle(build_snapshot(ratings, [("ana", "bo")]), tmp_path)


def call_with_another_thread_count(monkeypatch, function, *arguments):
    monkeypatch.setenv("OMP_NUM_THREADS", "4" if os.environ.get("OMP_NUM_THREADS") == "1" else "1")
    call_without_torch(function, *arguments)


def test_the_indexes_are_the_same_with_any_thread_count(bundle, tmp_path, monkeypatch):
    network_directory = shutil.copytree(bundle / "network", tmp_path / "network")
    call_with_another_thread_count(monkeypatch, build_indexes, network_directory)
    for name in "items.faiss", "trustees.faiss", "similar.faiss":
        assert filecmp.cmp(network_directory / name, bundle / "network" / name, shallow=False), name


def test_a_seed_gives_the_same_model_with_any_thread_count_and_undated_data_gives_no_trend(tmp_path, monkeypatch):
    snapshot = generate_community(
        user_count=200, item_count=300, rating_count=4000, edge_count=900, dated=False
    ).snapshot
    train_bundle(snapshot, tmp_path / "a")
    call_with_another_thread_count(monkeypatch, train_bundle, snapshot, tmp_path / "b")
    for path in [*(tmp_path / "a").rglob("*.npy"), *(tmp_path / "a").rglob("*.faiss")]:
        assert path.read_bytes() == (tmp_path / "b" / path.relative_to(tmp_path / "a")).read_bytes(), path
    blend = Recommender.from_bundle(tmp_path / "a").ranking_models.items
    is_time_dependent = [bool(signal.needs_dates) for signal in ITEM_FEATURES]
    assert not blend.linear[is_time_dependent].any() and not blend.hidden[:, is_time_dependent].any()


def test_a_warm_start_continues_from_the_active_model_and_is_compared_with_it(community, bundle, tmp_path):
    manifest = train_bundle(community, tmp_path, active=bundle)
    assert (
        manifest.is_warm_start
        and manifest.gate_result.passed
        and manifest.gate_result.request_count >= gate.MIN_REQUEST_COUNT
    )
    assert manifest.quality == {}
    assert manifest.get_latest_report() == QualityReport(
        version=verify_bundle(bundle).version, quality=verify_bundle(bundle).quality
    )
    assert manifest.tuning_position == read_manifest(bundle).tuning_position
    assert (
        Recommender.from_bundle(tmp_path).model.network.item_count
        > Recommender.from_bundle(bundle).model.network.item_count
    )


@pytest.mark.parametrize("dated", [True, False])
def test_a_warm_start_with_a_small_holdout_skips_the_refit_and_saves_the_full_graph(
    community, bundle, tmp_path, monkeypatch, dated
):
    monkeypatch.setattr(holdout, "MAX_WARM_START_HOLDOUT", 150)
    monkeypatch.setattr(pipeline, "MAX_SKIPPED_FRACTION", 0.3)
    if not dated:
        community = replace(community, ratings=replace(community.ratings, times=np.full(16_000, np.nan)))
    messages = []
    manifest = build_model(community, tmp_path, version="second", active=bundle, report_progress=messages.append)
    assert manifest.gate_result.passed and not [line for line in messages if "Refitting" in line]
    saved, stored = Recommender.from_bundle(tmp_path), Recommender.from_snapshot(community, tmp_path)
    for user in [community.users.ids[row] for row in community.ratings.users[-50:]]:
        assert saved.recommend(user, Query(explain=True)) == stored.recommend(user, Query(explain=True))


def test_a_warm_start_with_too_few_new_likes_for_the_gate_fits_once(community, bundle, tmp_path):
    new = community.ratings.positions > read_manifest(bundle).log_position.position
    seen = replace(community.ratings, values=np.where(new, np.float32(0), community.ratings.values))
    messages = []
    manifest = build_model(
        replace(community, ratings=seen), tmp_path, version="2", active=bundle, report_progress=messages.append
    )
    assert manifest.is_warm_start and manifest.gate_result.passed
    assert [line for line in messages if not line.startswith(" ")] == ["Refitting on all the data"]


def test_a_diverged_refit_is_rejected_without_any_new_likes_to_compare(community, bundle, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], embedding_rate=20))
    manifest = train_bundle(truncate_snapshot(community, 15_000), tmp_path, active=bundle)
    assert manifest.is_warm_start and not manifest.gate_result.passed
    assert manifest.gate_result.reason.startswith("not sound: training diverged: the loss rose from")


def test_a_model_trained_on_shuffled_ratings_is_rejected(community, bundle, tmp_path, monkeypatch):
    def build_shuffled_data(snapshot, config, build_training_data=stage._build_training_data):
        graph, interactions = build_training_data(snapshot, config)
        np.random.default_rng(0).shuffle(interactions.liked_items)
        return graph, interactions

    monkeypatch.setattr(stage, "_build_training_data", build_shuffled_data)
    gate_result = train_bundle(community, tmp_path, active=bundle).gate_result
    assert not gate_result.passed and gate_result.candidate_ndcg < gate_result.active_ndcg


def test_a_store_whose_ratings_were_scrambled_does_not_replace_a_good_model(community, bundle, tmp_path):
    ratings = community.ratings
    items = np.random.default_rng(0).permutation(ratings.items)
    distinct = np.sort(np.unique(ratings.users.astype(np.int64) << 32 | items, return_index=True)[1])
    scrambled = replace(community, ratings=replace(ratings, items=items)[distinct], log_position=LogPosition(16_000, 1))
    first = read_manifest(bundle)
    warm_bundle = shutil.copytree(bundle, tmp_path / "warm")
    inherited = {"is_warm_start": True, "quality": {}, "inherited_report": first.get_latest_report()}
    finalize_bundle(warm_bundle, first.model_copy(update=inherited))
    gate_result = train_bundle(scrambled, tmp_path / "candidate", active=warm_bundle, fresh=True).gate_result
    assert not gate_result.passed and "lost the active model's lead" in gate_result.reason


def test_non_finite_weights_are_a_defect(bundle, tmp_path):
    assert gate.find_defect(bundle) is None
    shutil.copytree(bundle, tmp_path / "copy")
    np.load(tmp_path / "copy/item_ranking/linear.npy", mmap_mode="r+")[0] = np.nan
    assert "not finite" in gate.find_defect(tmp_path / "copy")


def test_the_gate_accepts_noise_and_rejects_a_significant_regression():
    rng = np.random.default_rng(0)
    active, similar, worse = (1.0 * (rng.random(2000) < rate) for rate in (0.2, 0.19, 0.1))
    assert gate.compare_models(similar, active).passed
    assert not gate.compare_models(worse, active).passed
    assert gate.compare_models(worse[:20], active[:20]).request_count == 0


def test_the_gate_accepts_a_model_when_only_popularity_has_improved():
    hits, before = 1.0 * (np.random.default_rng(0).random(2000) < 0.5), {"kithrec": 0.2, "popularity": 0.05}
    assert not gate.has_lost_popularity_margin(hits, hits, before)
    assert gate.has_lost_popularity_margin(hits / 10, hits / 10, before)
