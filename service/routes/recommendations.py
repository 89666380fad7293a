"""The routes that return ranked lists."""

from typing import Annotated, TypedDict

from fastapi import APIRouter, Body, Path, Query

from kithrec.ranking.pages import Page, SuggestedUser
from kithrec.service.backend import BackendDependency
from kithrec.service.http.fast_path import FastPathRoute
from kithrec.service.schemas.fields import PathId
from kithrec.service.schemas.openapi import describe_example
from kithrec.service.schemas.options import Candidates, ExplainOption, PageOptions, SuggestionOptions, Visitor

router = APIRouter(tags=["recommendations"], route_class=FastPathRoute)

# Swagger UI and generated clients show this text, and encode the value themselves.
ID_DESCRIPTION = "The id exactly as stored, such as `team/ana`"
UserInPath = Annotated[PathId, Path(description=ID_DESCRIPTION, examples=["ana"])]
ItemInPath = Annotated[PathId, Path(description=ID_DESCRIPTION, examples=["0120735"])]
Options = Annotated[PageOptions, Query()]

EXAMPLE_REASONS = [{"kind": "trusted", "user_ids": ["ben"]}, {"kind": "similar", "item_ids": ["2592910"]}]
EXAMPLE_PAGE = {
    "items": [{"item_id": "0120735", "score": 3.1, "distance": 0.82, "reasons": EXAMPLE_REASONS}],
    "source": "personal",
    "model_version": "20270102T030000Z",
    "stale": False,
    "next_cursor": "mF3kQw",
}


class Suggestions(TypedDict):
    users: list[SuggestedUser]
    stale: bool


@router.get("/users/{user_id}/recommendations", responses=describe_example(EXAMPLE_PAGE))
async def get_recommendations(user_id: UserInPath, options: Options, backend: BackendDependency) -> Page:
    """A user's feed, from their ratings and trust edges as they are now. An unknown user gets what is popular."""
    recommender, is_stale = await backend.consumer.get_recommender()
    return backend.finish_page(await backend.feed_batcher.recommend(recommender, user_id, options.query), is_stale)


@router.post("/recommendations", responses=describe_example(EXAMPLE_PAGE))
async def recommend_to_visitor(
    options: Options,
    backend: BackendDependency,
    visitor: Annotated[Visitor, Body(default_factory=Visitor, examples=[{"item_ids": ["2592910"], "limit": 5}])],
) -> Page:
    """A feed for someone with no account, from what they liked and whom they trust. Nothing is stored."""
    query = visitor.merge_options(options).query
    recommender, is_stale = await backend.consumer.get_recommender()
    return backend.finish_page(recommender.recommend_to_visitor(visitor.item_ids, visitor.trustee_ids, query), is_stale)


@router.post("/users/{user_id}/rank", responses=describe_example(EXAMPLE_PAGE))
async def rank_items(
    user_id: UserInPath,
    candidates: Annotated[Candidates, Body(examples=[{"item_ids": ["0120735", "2592910"]}])],
    options: Annotated[ExplainOption, Query()],
    backend: BackendDependency,
) -> Page:
    """Order the given items for a user, best first. Rated and unknown items stay; hidden ones go."""
    explain = candidates.explain or options.explain
    recommender, is_stale = await backend.consumer.get_recommender()
    return backend.finish_page(recommender.rank_items(user_id, candidates.item_ids, explain), is_stale)


@router.get("/items/{item_id}/similar", responses=describe_example(EXAMPLE_PAGE))
async def get_similar_items(item_id: ItemInPath, options: Options, backend: BackendDependency) -> Page:
    """Items that go with this one, which may be newer than the model."""
    recommender, is_stale = await backend.consumer.get_recommender()
    return backend.finish_page(recommender.find_similar_items(item_id, options.query), is_stale)


@router.get(
    "/users/{user_id}/trust-suggestions",
    responses=describe_example({"users": [{"user_id": "ben", "score": 1.7}], "stale": False}),
)
async def get_trust_suggestions(
    user_id: UserInPath, options: Annotated[SuggestionOptions, Query()], backend: BackendDependency
) -> Suggestions:
    """People whom this user may want to trust. A stale answer names nobody."""
    recommender, is_stale = await backend.consumer.get_recommender()
    users = [] if is_stale else recommender.suggest_trust(user_id, options.limit, options.exclude, options.explain)
    return Suggestions(users=users, stale=is_stale)
