"""Small finalized bundles, for tests of code that stores models without loading them."""

from datetime import UTC, datetime, timedelta

import numpy as np

from kithrec.community.snapshot import LogPosition
from kithrec.model.bundle import finalize_bundle, save_arrays
from kithrec.model.manifest import GateResult, Manifest
from kithrec.store.registry.records import Run


def write_fake_bundle(bundle_directory, version, log_position=None, passed=True):
    manifest = Manifest(
        version=version,
        created_at=datetime.now(UTC),
        log_position=log_position or LogPosition(0, 0),
        preset="default",
        seed=0,
        is_warm_start=False,
        duration_seconds=1,
        counts={"users": 3, "items": 4, "ratings": 5, "dislikes": 0, "trust_edges": 2},
        rating_scale="binary",
        hyperparameters={},
        epochs=[],
        quality={"kithrec": 0.2, "popularity": 0.1},
        gate_result=GateResult(passed=passed, reason="sound" if passed else "clearly worse"),
    )
    save_arrays(bundle_directory / "network", {"points": np.arange(4096.0)})
    finalize_bundle(bundle_directory, manifest)
    return manifest


def publish_fake_bundle(registry, temporary_directory, version, outcome="promoted", days_old=0, log_position=None):
    manifest = write_fake_bundle(temporary_directory / version, version, log_position, passed=outcome != "rejected")
    start_time = datetime.now(UTC) - timedelta(days=days_old)
    registry.publish_bundle(version, temporary_directory / version)
    registry.save_run(
        Run(version=version, started_at=start_time, finished_at=start_time, outcome=outcome, manifest=manifest)
    )
    if outcome == "promoted":
        registry.promote_unless_pinned(version)
