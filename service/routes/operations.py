"""The routes for health checks and metrics."""

from typing import TypedDict

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from kithrec.service.backend import BackendDependency
from kithrec.service.http.problems import RETRY_HEADERS, ProblemError
from kithrec.service.schemas.openapi import describe_example

router = APIRouter(tags=["operations"])


class Liveness(TypedDict):
    status: str


class Readiness(Liveness):
    model_version: str | None
    stale: bool


@router.get("/healthz", responses=describe_example({"status": "ok"}))
async def get_liveness() -> Liveness:
    """The process is running."""
    return Liveness(status="ok")


@router.get(
    "/readyz", responses=describe_example({"status": "ready", "model_version": "20270102T030000Z", "stale": False})
)
async def get_readiness(backend: BackendDependency) -> Readiness:
    """The data and the model are loaded. A service that loses its database stays ready: it still answers reads."""
    consumer = backend.consumer
    if consumer.state is None:
        raise ProblemError(503, "the service is still starting", RETRY_HEADERS)
    version = consumer.manifest.version if consumer.manifest else None
    return Readiness(status="ready", model_version=version, stale=bool(consumer.head.failure))


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(backend: BackendDependency) -> Response:
    """Prometheus metrics, over all of this service's workers."""
    backend.report_health()
    return Response(backend.metrics.render_text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
