"""The declaration of a kind of list: the stages that rank it."""

from collections.abc import Callable
from dataclasses import dataclass

from kithrec.community.arrays import Floats, Indices
from kithrec.ranking.pages import Reason
from kithrec.ranking.request import CandidateSet, RankingRequest, Stage
from kithrec.ranking.retrieval.candidate_filter import FilterRule
from kithrec.ranking.retrieval.evidence import Evidence
from kithrec.ranking.retrieval.sources import Source
from kithrec.ranking.scoring.features import FeatureGroup


@dataclass(frozen=True, kw_only=True)
class RankingConfig:
    """The stages, in the order in which `Pipeline` runs them."""

    preparation: tuple[Stage[None], ...]  # derive what later stages share, such as the user's encoding
    filter: Stage[FilterRule]
    evidence: tuple[Evidence, ...]
    sources: tuple[Source, ...]
    fallback: Stage[Indices] | None  # proposes candidates where the sources gave fewer than `min_count`
    features: tuple[FeatureGroup, ...]
    scorer: Stage[Floats]
    rerankers: tuple[Stage[None], ...]
    explainer: Callable[[RankingRequest, CandidateSet], list[list[Reason]]]  # takes the candidates on the page
