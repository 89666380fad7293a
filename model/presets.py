"""The network's hyperparameters: two presets, and the paper's ablations of either."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

OTHER_DOMAIN = 0.75  # weight of the secondary aggregate: s_u when ranking items, t_u when ranking users


@dataclass(frozen=True)
class Hyperparameters:
    dimensions: int = 128  # d, even. Higher adds capacity, and costs training time and request latency
    attention_size: int = 16  # the length of h
    relation_size: int = 16  # the relation MLP's hidden size, a multiple of 8. It is evaluated per candidate
    neighbours: int = 64  # K
    raters: int = 30  # K of the user-level GAT, which runs for every positive and negative
    social_weight: float = 0.4  # γ

    # GATs without W and σ, age-aware attention, and points that are the embedding plus the GAT outputs.
    residual: bool = True
    item_attention: bool = True  # False: the item-level and user-level GATs take a plain mean
    social_attention: bool = True  # False: the friend-level GAT takes a plain mean
    relation: bool = True  # False: r_I = r_S = 0
    last_relu: bool = False  # σ after the relation MLP's last layer, which forces r ≥ 0
    relation_share: float = 0.25  # shrinks the correction fitted on training likes, which overfits
    trust: bool = True  # False: train as if there were no trust edges

    objective: Literal["softmax", "hinge", "log"] = "softmax"
    negatives: int = 1024  # per batch with "softmax"; otherwise per positive
    temperature: float = 0.3  # initial T, tuned on validation data. Lower sharpens the softmax and overfits sooner
    item_margin: float = 0.25  # τ_I
    social_margin: float = 0.5  # τ_S
    distance_weight: float = 0.01  # λ1
    neighbourhood_weight: float = 0.01  # λ2

    mask_targets: bool = True  # exclude each target from the neighbourhoods that predict it
    shuffled: float = 0.5  # fraction of users whose list order is shuffled in an epoch
    own_dropout: float = 0.15  # fraction of contexts encoded as the unseen user; higher degrades known users
    thinning: float = 0.3  # an epoch samples n^(1 - thinning) of a long list's n entries, to downweight heavy users
    social_share: float = 0.2  # maximum ratio of trust contexts to like contexts
    targets: int = 12  # maximum positives per context. Higher is faster, and loses order information
    batch: int = 512  # maximum contexts per step
    side_by_side: int = 2  # steps whose gradients are computed concurrently from the same weights
    rate: float = 0.001  # Adam learning rate
    relation_rate: float = 0.0001  # Adam learning rate of the relation MLP, which overfits sooner than the other layers
    embedding_rate: float = 0.08  # row-wise Adagrad learning rate; 0 trains the embeddings with Adam
    epochs: int = 6  # maximum
    patience: int = 2  # epochs without improvement on validation data before early stopping


PAPER = Hyperparameters(
    attention_size=32,
    relation_size=256,
    neighbours=20,
    raters=20,
    social_weight=0.2,
    residual=False,
    last_relu=True,
    relation_share=1.0,
    objective="hinge",
    negatives=4,
    mask_targets=False,
    shuffled=1.0,
    own_dropout=0.0,
    thinning=0.0,
    social_share=100.0,
    targets=4,
    side_by_side=1,
    relation_rate=0.001,
    embedding_rate=0.0,
    epochs=30,
    patience=3,
)

PRESETS = {"default": Hyperparameters(), "paper": PAPER}

# Overrides of a preset: dataclasses.replace(PAPER, **ABLATIONS["RML-Avg"]).
ABLATIONS: Mapping[str, Mapping[str, Any]] = {
    "RML-Avg": {"item_attention": False, "social_attention": False},
    "RML-IGATs": {"social_attention": False},
    "RML-SGATs": {"item_attention": False},
    "DGATs": {"objective": "log", "negatives": 4, "relation": False},
    "no trust": {"trust": False},
    "no relation": {"relation": False},
}
