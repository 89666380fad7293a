"""The dashboard's JSON routes. They are not part of the public API, and may change with the page."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, FastAPI, HTTPException, Request
from pydantic import Field

from kithrec.community.ids import MAX_ID_LENGTH
from kithrec.community.scale import RatingScale
from kithrec.ranking.pages import Page, Query
from kithrec.service.backend import BackendDependency
from kithrec.service.dashboard.statistics import StatisticsCache, compute_growth
from kithrec.service.schemas.fields import Id
from kithrec.store.queries.user_record import UserRecord
from kithrec.store.records.ratings import Rating
from kithrec.store.store import Store

MAX_RUNS = 30
MAX_RATINGS = 100
MAX_TRUSTEES = 30
MAX_SUGGESTIONS = 6

Json = dict[str, Any]
Prefix = Annotated[str, Field(max_length=MAX_ID_LENGTH, pattern=r"^[^\x00]*$")]


@asynccontextmanager
async def _provide_statistics_cache(_: FastAPI) -> AsyncIterator[Json]:
    yield {"statistics_cache": StatisticsCache()}


router = APIRouter(prefix="/dashboard/api", include_in_schema=False, lifespan=_provide_statistics_cache)


@router.get("/community")
def get_community(backend: BackendDependency, request: Request) -> Json:
    statistics = request.state.statistics_cache.get_statistics(backend.store)
    counts = {name: count for name, count in vars(statistics).items() if isinstance(count, int)}
    return {"counts": counts, "growth": compute_growth(statistics.growth)}


@router.get("/models")
def get_models(backend: BackendDependency) -> Json:
    registry, manifest = backend.registry, backend.consumer.manifest
    return {
        "now": datetime.now(UTC),
        "serving": manifest and manifest.version,
        "manifest": manifest,
        "active": registry.get_active_version(),
        "held": registry.is_version_pinned(),
        "next_run": registry.get_next_run_time(),
        "runs": [
            run.model_dump(exclude={"manifest"}) | {"quality": run.manifest and run.manifest.quality.get("kithrec")}
            for run in registry.list_runs(MAX_RUNS)
        ],
    }


@router.get("/users")
def find_users(backend: BackendDependency, prefix: Prefix = "") -> list[str]:
    return backend.store.find_users(prefix)


@router.get("/example")
def get_example_user(backend: BackendDependency) -> str | None:
    """Return the user to show first: one with ratings, and so few trust edges that another changes the list."""
    records = map(backend.store.read_user_record, backend.store.find_users(""))
    best = max(
        records,
        key=lambda record: min(len(record.lists["ratings"]), 15) - abs(len(record.lists["trusts"]) - 4),
        default=None,
    )
    return best.settings.user_id if best else None


@router.get("/user")
async def get_user_view(backend: BackendDependency, user_id: Id, also_trusting: Id | None = None) -> Json:
    record = await asyncio.to_thread(backend.store.read_user_record, user_id)
    recommender, is_stale = await backend.consumer.get_recommender()
    if is_stale:
        raise HTTPException(503, "The database is unavailable, so no user can be shown.")
    query = Query(explain=True)
    page = recommender.recommend(user_id, query)
    preview = recommender.recommend(user_id, query, also_trusting=[also_trusting]) if also_trusting else None
    suggestions = recommender.suggest_trust(user_id, MAX_SUGGESTIONS)
    ratings = sorted(record.lists["ratings"], key=lambda rating: rating.timestamp or 0)[::-1][:MAX_RATINGS]
    return {
        **_summarize_user(record),
        "ratings": _label_likes(ratings, recommender.scale),
        "suggestions": [suggestion["user_id"] for suggestion in suggestions],
        "page": page,
        "also_trusting": also_trusting,
        "trusts_already": also_trusting in record.lists["trusts"],
        "preview": preview,
        "titles": await asyncio.to_thread(_read_titles, backend.store, ratings, page, preview or page),
    }


def _summarize_user(record: UserRecord) -> Json:
    settings = {"private": record.settings.private, "ignored": record.settings.ignored, "erased": record.erased}
    return {
        "user_id": record.settings.user_id,
        "settings": [name for name, is_set in settings.items() if is_set],
        "counts": {
            "ratings": len(record.lists["ratings"]),
            "trusts": len(record.lists["trusts"]),
            "trusted_by": len(record.lists["trusted_by"]),
        },
        "trusts": record.lists["trusts"][::-1][:MAX_TRUSTEES],
    }


def _label_likes(ratings: list[Rating], scale: RatingScale) -> list[Json]:
    likes = scale.is_like(np.array([rating.rating for rating in ratings], np.float32)).tolist()
    return [rating._asdict() | {"liked": liked} for rating, liked in zip(ratings, likes, strict=True)]


def _read_titles(store: Store, ratings: list[Rating], *pages: Page) -> list[tuple[str, str]]:
    """Return (item id, title) pairs, because an id such as `__proto__` is unsafe as a JavaScript object's key."""
    item_ids = {rating.item_id for rating in ratings}
    for item in (item for page in pages for item in page["items"]):
        item_ids.update([item["item_id"]], *(reason.get("item_ids", ()) for reason in item.get("reasons", ())))
    return list(store.read_titles(list(item_ids)).items())
