"""A bundle's directories, and the learned parts that every kind of list shares."""

from pathlib import Path
from typing import NamedTuple

from kithrec.model.bundle import load_arrays
from kithrec.model.inference import InferenceModel
from kithrec.ranking.artifacts.learned_likes import LearnedLikes
from kithrec.ranking.artifacts.neighbours import Neighbours

GRAPH, NETWORK, NEIGHBOURS, LEARNED_LIKES = "graph", "network", "neighbours", "learned_likes"
ITEM_RANKING, USER_RANKING = "item_ranking", "user_ranking"


class ModelArtifacts(NamedTuple):
    """The defaults serve before the first training."""

    network: InferenceModel | None = None
    neighbours: Neighbours = Neighbours.create_empty()
    likes: LearnedLikes = LearnedLikes.create_empty()

    @classmethod
    def load(cls, bundle_directory: Path) -> ModelArtifacts:
        neighbours, likes = (load_arrays(bundle_directory / part) for part in (NEIGHBOURS, LEARNED_LIKES))
        return cls(InferenceModel(bundle_directory / NETWORK), Neighbours(**neighbours), LearnedLikes(**likes))
