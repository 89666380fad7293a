"""Training and ranking for the models that run in torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from kithrec.community.arrays import Indices, Longs
from kithrec.model.presets import Hyperparameters
from kithrec.training.evaluation.baselines.bpr import BPR, SBPR, CuneBPR
from kithrec.training.evaluation.baselines.fism import FISM
from kithrec.training.evaluation.baselines.loop import Baseline
from kithrec.training.evaluation.baselines.metric import CML, LRML
from kithrec.training.evaluation.baselines.neumf import NeuMF
from kithrec.training.evaluation.baselines.samn import SAMN
from kithrec.training.evaluation.catalogue import POPULARITY
from kithrec.training.evaluation.ranks import RowScoring, Validator, rank_test_items
from kithrec.training.evaluation.split import Split
from kithrec.training.network.contract import Interactions
from kithrec.training.network.epoch import flush_denormals
from kithrec.training.network.fitting import train_network

BASELINES: Mapping[str, type[Baseline]] = {
    "BPR": BPR,
    "FISM": FISM,
    "NeuMF": NeuMF,
    "CML": CML,
    "LRML": LRML,
    "SBPR": SBPR,
    "CUNE-BPR": CuneBPR,
    "SAMN": SAMN,
}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@flush_denormals()
def fit_baseline(split: Split, model: str, settings: Mapping[str, float], seed: int) -> tuple[Baseline, float]:
    """Return the model with its best weights on validation data, and that NDCG@10."""
    torch.manual_seed(seed)
    baseline = BASELINES[model](split, settings, DEVICE).to(DEVICE)
    return baseline, baseline.fit(Validator(split, DEVICE))


def compute_torch_ranks(split: Split, model: str, settings: Mapping[str, Any], seed: int) -> Longs:
    return rank_test_items(fit_model(split, model, settings, seed), split, split.sample_negatives(seed))


def fit_model(split: Split, model: str, settings: Mapping[str, Any], seed: int) -> RowScoring:
    if model == POPULARITY:
        rater_counts = split.training.sum(0)
        return lambda _, items: torch.as_tensor(rater_counts[items])
    if model in BASELINES:
        baseline, _ = fit_baseline(split, model, settings, seed)
        vectors = baseline.requires_grad_(False).encode_users(slice(0, split.user_count))
        return lambda users, items: baseline.score_in_chunks(vectors[users], torch.as_tensor(items, device=DEVICE))
    likes = _build_csr(split.train_users, split.train_items, split.user_count)
    edges = _build_csr(split.trusters, split.trustees, split.user_count)
    result = train_network(
        Interactions(split.user_count, split.item_count, *likes, *edges),
        Hyperparameters(**settings),
        seed=seed,
        validation=(np.arange(split.user_count, dtype=np.int32), split.validation),
        device=DEVICE,
        report_progress=lambda _: None,
    )
    return lambda users, items: -result.model.compute_distances(users, torch.as_tensor(items, device=DEVICE))


def _build_csr(owners: Indices, members: Indices, row_count: int) -> tuple[Longs, Indices]:
    order = np.argsort(owners, kind="stable")
    return np.searchsorted(owners[order], np.arange(row_count + 1)), members[order]
