"""The two ranking models that training learns."""

from pathlib import Path
from typing import NamedTuple

from kithrec.ranking.artifacts.loading import ITEM_RANKING, USER_RANKING
from kithrec.ranking.rankers.feed import ITEM_FEATURES
from kithrec.ranking.rankers.trust_suggestions import USER_FEATURES
from kithrec.ranking.scoring.ranking_model import RankingModel


class RankingModels(NamedTuple):
    """The defaults serve before the first training."""

    items: RankingModel = RankingModel.from_initial_weights(ITEM_FEATURES)
    users: RankingModel = RankingModel.from_initial_weights(USER_FEATURES)

    @classmethod
    def load(cls, bundle_directory: Path) -> RankingModels:
        items = RankingModel.load(bundle_directory / ITEM_RANKING, ITEM_FEATURES)
        return cls(items, RankingModel.load(bundle_directory / USER_RANKING, USER_FEATURES))

    def save(self, bundle_directory: Path) -> None:
        self.items.save(bundle_directory / ITEM_RANKING, ITEM_FEATURES)
        self.users.save(bundle_directory / USER_RANKING, USER_FEATURES)
