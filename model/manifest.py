"""A bundle's metadata. It contains no user ids, so the run history may keep it after the bundle is deleted."""

from datetime import datetime

from pydantic import BaseModel

from kithrec.community.snapshot import LogPosition


class Epoch(BaseModel):
    """The metrics of one training epoch."""

    stage: str
    loss: float
    ndcg: float | None = None  # NDCG@10 by distance alone, on validation data


class GateResult(BaseModel):
    """The quality gate's decision, with both models' NDCG@10 on likes that neither was trained on."""

    passed: bool
    reason: str
    request_count: int = 0  # 0 if the models were not compared
    candidate_ndcg: float | None = None
    active_ndcg: float | None = None


class QualityReport(BaseModel):
    """The `quality` of one model, with that model's version."""

    version: str | None  # None if unknown
    quality: dict[str, float]


class Manifest(BaseModel):
    version: str
    created_at: datetime
    log_position: LogPosition
    preset: str
    seed: int
    is_warm_start: bool  # initialised from an earlier model
    duration_seconds: float
    counts: dict[str, int]  # users, items, ratings, dislikes, trust_edges
    rating_scale: str
    hyperparameters: dict[str, float]  # those that training tuned on validation data
    tuning_position: int = 0  # the change log position at which the hyperparameters and blends were last tuned
    epochs: list[Epoch]
    quality: dict[str, float]  # validation NDCG@10 of "kithrec", of its distance alone and of the baselines
    inherited_report: QualityReport | None = None  # a warm start has no `quality`; this is its last cold start's
    gate_result: GateResult

    def get_latest_report(self) -> QualityReport:
        """Return this model's report, or for a warm start that of the cold start which it descends from."""
        return self.inherited_report or QualityReport(version=self.version, quality=self.quality)
