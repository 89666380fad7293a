"""Building a model: fit on a training split, train the blends and run the quality gate on the holdout, then refit."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from kithrec.community.arrays import Doubles
from kithrec.community.scale import count_values
from kithrec.community.snapshot import Snapshot
from kithrec.errors import KithrecError
from kithrec.model.bundle import finalize_bundle, read_manifest
from kithrec.model.manifest import Epoch, GateResult, Manifest
from kithrec.ranking.artifacts.loading import GRAPH, ModelArtifacts
from kithrec.ranking.graph.live_graph import LiveGraph
from kithrec.ranking.rankers.feed import ITEM_FEATURES
from kithrec.ranking.rankers.ranking_models import RankingModels
from kithrec.ranking.rankers.trust_suggestions import USER_FEATURES
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.scoring.ranking_model import RankingModel
from kithrec.ranking.warm_up import load_kernels
from kithrec.training import gate
from kithrec.training.blend.examples import Examples
from kithrec.training.blend.learning import train_blend
from kithrec.training.blend.replay import replay_ratings, replay_trust
from kithrec.training.holdout import HoldoutSplit, create_holdout_split
from kithrec.training.network.contract import MAX_INCREMENTAL_FRACTION, FitResult
from kithrec.training.stage import TrainingConfig, reuse_stage, train_stage
from kithrec.training.torch_process.client import start_torch_process

# A warm start reuses the active model's settings and blends until this fraction of the data has changed since tuning.
MAX_DRIFT = 0.1
# A warm start skips the refit if the holdout has at most this fraction of the new likes. The next run trains on them.
MAX_SKIPPED_FRACTION = 0.1


class NothingToLearnError(KithrecError):
    """There are no likes."""


@dataclass(frozen=True)
class HoldoutResult:
    """The outcome of training with a holdout."""

    stage_directory: Path  # the refit's warm start
    epoch_metrics: list[Epoch]
    quality: dict[str, float]
    gate_result: GateResult
    divergence: str | None = None  # of the fit in `stage_directory`
    final_fit: FitResult | None = None  # that fit, if no refit is needed


def build_model(
    snapshot: Snapshot,
    output_directory: Path,
    *,
    version: str,
    preset: str = "default",
    seed: int = 0,
    scale: float | None = None,
    active: Path | None = None,
    fresh: bool = False,
    report_progress: Callable[[str], None] = print,
) -> Manifest:
    """Write a finalized bundle to `output_directory`. Its `gate_result` says whether it should replace `active`."""
    started, ratings = time.monotonic(), snapshot.ratings
    values = count_values(ratings.values[~snapshot.users.ignored[ratings.users]])
    config = TrainingConfig(preset, seed, snapshot.get_scale(scale), report_progress)
    if not config.mark_likes(snapshot).any():
        raise NothingToLearnError("there are no likes to learn from: import or post some ratings first")
    previous = read_manifest(active) if active else None
    is_warm_start = previous is not None and not fresh and _can_warm_start(previous, snapshot, config)

    output_directory.mkdir(parents=True, exist_ok=True)
    with start_torch_process(), tempfile.TemporaryDirectory(dir=output_directory) as stage_directory:
        if is_warm_start and active:
            holdout_result = _train_warm_start(snapshot, output_directory, Path(stage_directory), config, active)
        else:
            holdout_result = _train_from_scratch(snapshot, output_directory, Path(stage_directory), config, active)
        if holdout_result.final_fit:
            fit = holdout_result.final_fit
            reuse_stage(holdout_result.stage_directory, snapshot, output_directory, config)
        else:
            report_progress("Refitting on all the data")
            # A cold start uses half the limit, so that the following runs can still warm-start from its embeddings.
            fit = train_stage(
                snapshot,
                output_directory,
                config,
                holdout_result.stage_directory,
                max_incremental_fraction=MAX_INCREMENTAL_FRACTION if is_warm_start else MAX_INCREMENTAL_FRACTION / 2,
            )

    defect = holdout_result.divergence or fit.divergence or gate.find_defect(output_directory)
    manifest = Manifest(
        version=version,
        created_at=datetime.now(UTC),
        log_position=snapshot.log_position,
        preset=preset,
        seed=seed,
        is_warm_start=is_warm_start,
        duration_seconds=time.monotonic() - started,
        counts={
            "users": len(snapshot.users.ids) - snapshot.unknown_user_count,
            "items": len(snapshot.items.ids),
            "ratings": len(ratings),
            "dislikes": config.scale.count_dislikes(values),
            "trust_edges": len(snapshot.trust),
        },
        rating_scale=str(config.scale),
        hyperparameters=fit.settings,
        tuning_position=previous.tuning_position if is_warm_start and previous else snapshot.log_position.position,
        epochs=holdout_result.epoch_metrics + fit.epoch_metrics,
        quality=holdout_result.quality,
        inherited_report=previous.get_latest_report() if is_warm_start and previous else None,
        gate_result=GateResult(passed=False, reason=f"not sound: {defect}") if defect else holdout_result.gate_result,
    )
    finalize_bundle(output_directory, manifest)
    return manifest


def _can_warm_start(previous: Manifest, snapshot: Snapshot, config: TrainingConfig) -> bool:
    previous_rating_count = previous.counts["ratings"]
    change_count = snapshot.log_position.position - previous.tuning_position
    return (
        (previous.preset, previous.rating_scale) == (config.preset, str(config.scale))
        and previous.log_position.position <= snapshot.log_position.position
        and max(change_count, abs(len(snapshot.ratings) - previous_rating_count)) <= MAX_DRIFT * previous_rating_count
    )


def _train_from_scratch(
    snapshot: Snapshot, output_directory: Path, stage_directory: Path, config: TrainingConfig, active: Path | None
) -> HoldoutResult:
    split = create_holdout_split(snapshot, config.mark_likes(snapshot), config.seed)
    criterion = "date" if split.dated else "order"
    config.report_progress(f"Fitting the network, with {len(split.holdout_ratings):,} ratings held back by {criterion}")
    with ThreadPoolExecutor(1) as executor:  # compiles the kernels, on a first run, while torch trains
        executor.submit(load_kernels)
        fit = train_stage(split.train_snapshot, stage_directory, config, None, split)

    config.report_progress("Learning the blend")
    usable = np.array([spec.needs_dates in (None, split.dated) for spec in ITEM_FEATURES])
    # The sources follow the features that a model weighs, so this one gets the candidates that the blend will.
    recommender = _load_recommender(stage_directory, RankingModels(RankingModel.from_weights(usable)), config)
    suggestions = Examples.from_requests(replay_trust(recommender, split))
    with ThreadPoolExecutor(1) as executor:  # the torch process fits one blend during the other's replay
        arguments = suggestions, USER_FEATURES, np.ones(len(USER_FEATURES), bool), config.seed
        users = executor.submit(copy_context().run, lambda: train_blend(*arguments))
        examples = Examples.from_requests(replay_ratings(recommender, split))
    items = train_blend(examples, ITEM_FEATURES, usable, config.seed)
    RankingModels(items.blend, users.result().blend).save(output_directory)

    gate_result = GateResult(passed=True, reason="sound, and there is no active model")
    if active:
        previous = read_manifest(active)
        new_requests = np.flatnonzero(examples.log_positions > previous.log_position.position)
        gate_result = gate.compare_models(
            items.ndcg[new_requests],
            _evaluate_active_model(active, split, config)[0] if len(new_requests) else np.zeros(0),
        )
        if gate.has_lost_popularity_margin(
            items.ndcg, items.feature_ndcg["like_count"], previous.get_latest_report().quality
        ):
            reason = "not sound: it has lost the active model's lead over popularity, so check the data"
            gate_result = gate_result.model_copy(update={"passed": False, "reason": reason})
    return HoldoutResult(
        stage_directory,
        fit.epoch_metrics,
        _build_quality_report(items.ndcg, items.feature_ndcg, split),
        gate_result,
        fit.divergence,
    )


def _train_warm_start(
    snapshot: Snapshot, output_directory: Path, stage_directory: Path, config: TrainingConfig, active: Path
) -> HoldoutResult:
    previous = read_manifest(active)
    RankingModels.load(active).save(output_directory)
    likes = config.mark_likes(snapshot)
    split = create_holdout_split(snapshot, likes, config.seed, since=previous.log_position.position)
    holdout_count = np.count_nonzero(likes) - np.count_nonzero(config.mark_likes(split.train_snapshot))
    if holdout_count < gate.MIN_REQUEST_COUNT:
        return HoldoutResult(active, [], {}, gate.compare_models(np.zeros(0), np.zeros(0)))

    config.report_progress(f"Going on from model {previous.version}, with {holdout_count:,} new likes held back")
    fit = train_stage(split.train_snapshot, stage_directory, config, active)
    config.report_progress("Comparing it with the active model")
    recommender = _load_recommender(stage_directory, RankingModels.load(output_directory), config)
    candidate = _evaluate_recommender(recommender, split, previous.log_position.position)
    del recommender  # the active model needs the memory
    blend_result, offline_result = map(
        gate.compare_models, candidate, _evaluate_active_model(active, split, config), strict=True
    )
    if blend_result.passed and not offline_result.passed:  # live features can mask a faulty fit
        blend_result = offline_result.model_copy(update={"reason": f"without live signals, {offline_result.reason}"})
    new_like_count = np.count_nonzero(likes & (snapshot.ratings.positions > previous.log_position.position))
    if holdout_count <= MAX_SKIPPED_FRACTION * new_like_count:
        return HoldoutResult(stage_directory, [], {}, blend_result, final_fit=fit)
    return HoldoutResult(stage_directory, fit.epoch_metrics, {}, blend_result, fit.divergence)


def _load_recommender(directory: Path, ranking_models: RankingModels, config: TrainingConfig) -> Recommender:
    return Recommender(
        LiveGraph.load(directory / GRAPH, config.scale.top), ModelArtifacts.load(directory), ranking_models
    )


def _evaluate_active_model(active: Path, split: HoldoutSplit, config: TrainingConfig) -> Doubles:
    recommender = Recommender.from_snapshot(split.train_snapshot, active, scale=config.scale.top)
    return _evaluate_recommender(recommender, split, read_manifest(active).log_position.position)


def _evaluate_recommender(recommender: Recommender, split: HoldoutSplit, since: int) -> Doubles:
    """Return [2, requests]: by the whole blend, and by the distance and the item-to-item weights alone."""
    examples = Examples.from_requests(replay_ratings(recommender, split, since))
    blend = recommender.ranking_models.items
    offline_model = RankingModel.from_named_weights(ITEM_FEATURES, {"distance": 1, "regression": 1})
    return np.stack([examples.compute_ndcg(blend), examples.compute_ndcg(offline_model)])


def _build_quality_report(
    blend_ndcg: Doubles, feature_ndcg: dict[str, Doubles], split: HoldoutSplit
) -> dict[str, float]:
    """Each baseline ranks the same candidates by one feature."""
    ndcg_by_name = {
        "kithrec": blend_ndcg,
        "distance": feature_ndcg["distance"],
        "popularity": feature_ndcg["like_count"],
    }
    if split.dated:
        ndcg_by_name["trending"] = max(
            (feature_ndcg[spec.name] for spec in ITEM_FEATURES if spec.group == "trends"), key=sum
        )
    ndcg_by_name["trusted vote"] = feature_ndcg["votes"]
    return {name: float(values.mean()) for name, values in ndcg_by_name.items() if len(values)}
