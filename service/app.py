"""One worker's ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from kithrec.ranking.warm_up import load_kernels
from kithrec.service.backend import Backend
from kithrec.service.dashboard import pages
from kithrec.service.dashboard import routes as dashboard_routes
from kithrec.service.http.access import AccessPolicy
from kithrec.service.http.fast_path import FastPathRouter
from kithrec.service.http.middleware import RequestMiddleware
from kithrec.service.http.protocol import FAST_PATH_STATE_KEY
from kithrec.service.http.query_options import check_query_options
from kithrec.service.ops.request_recorder import RequestRecorder
from kithrec.service.routes import operations, recommendations, records
from kithrec.service.schemas.openapi import describe_problems
from kithrec.settings import Settings

DESCRIPTION = """
Send ratings and trust edges, and ask what to show a user. An acknowledged write shows in the very next answer.

Ids are text, compared exactly; a JSON integer means its decimal text. A list is stored whole or not at all, and
retries are safe. Errors are RFC 9457 problem documents.
"""


def preload_kernels() -> None:
    """Load the compiler and the kernels that need no model."""
    load_kernels()


def create_app(settings: Settings, access_policy: AccessPolicy, temporary_directory: Path, access_log: bool) -> ASGIApp:
    backend = Backend(settings, temporary_directory)

    @asynccontextmanager
    async def run_lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        async with backend.run_background_tasks():
            yield {FAST_PATH_STATE_KEY: fast_path}

    api = FastAPIOffline(
        title="kithrec",
        version=version("kithrec"),
        description=DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},  # it would send the document's URL to a public service
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        strict_content_type=False,
        exception_handlers=dict.fromkeys([HTTPException, RequestValidationError, Exception], _reraise_error),
        lifespan=run_lifespan,
    )
    api.state.backend = backend
    for router in (recommendations.router, records.router, dashboard_routes.router):
        api.include_router(router, dependencies=[Depends(check_query_options)])
    for router in (operations.router, pages.router):  # probes and browsers add cache-busting options, which are ignored
        api.include_router(router)
    describe_problems(api.openapi())
    recorder = RequestRecorder(backend.metrics, log_all=access_log)
    fast_path = FastPathRouter(api, backend, access_policy, recorder)
    return RequestMiddleware(api, access_policy, recorder)


async def _reraise_error(request: Request, error: Exception) -> NoReturn:
    """Leave the response to RequestMiddleware."""
    if isinstance(error, HTTPException) and error.status_code == 405:  # Starlette names only one route's methods
        methods = request.app.openapi()["paths"].get(getattr(request.scope.get("route"), "path", None), ["get"])
        error.headers = {"Allow": ", ".join(methods).upper()}
    raise error
