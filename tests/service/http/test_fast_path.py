"""The fast path responds as FastAPI does, runs a route once, and rejects at start-up what it does not support."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager
from http.client import HTTPResponse
from typing import Annotated
from unittest.mock import Mock

import httpx
import pytest
import uvicorn
from fastapi import APIRouter, BackgroundTasks, Body, Depends, FastAPI, Header, Request, Response
from fastapi.middleware.gzip import GZipMiddleware

from kithrec.service.http.access import LoopbackPolicy
from kithrec.service.http.fast_path import FastPathRoute, FastPathRouter
from kithrec.service.http.protocol import FAST_PATH_STATE_KEY, FastPathProtocol
from kithrec.service.ops.request_recorder import RequestRecorder
from tests.service.api_utils import ACTIVE_USER_ID, ITEM_IDS, READ_KEY, open_socket

ORDINARY_PATH_HEADERS = {"Content-Encoding": "identity"}  # the fast path declines any Content-Encoding
USER_PATH = f"/users/{ACTIVE_USER_ID}"
GET_PATHS = [f"{USER_PATH}/recommendations", f"{USER_PATH}/trust-suggestions", f"/items/{ITEM_IDS[0]}/similar"]
POST_PATHS = [f"{USER_PATH}/rank?explain=true", "/recommendations?limit=4"]
VALID_QUERIES = [
    "",
    "&",
    "limit=3&limit=3",
    "limit=2.0",
    "explain=yes&limit=1000",
    f"exclude={ITEM_IDS[0]}&exclude=a+b",
]
OTHER_QUERIES = ["limit=3&limit=4", "limit=", "limit=0", "explain=maybe", "explain=1&other=x", "=x", "exclude=%ff"]
OTHER_QUERIES += ["category=", "category=fantasy&category=science+fiction&exclude=a%2Fb", "cursor=", "cursor=x"]


def send_request(server, method, url, body, headers):
    """Return the response, and whether the fast path sent it, which shows only in the order of its headers."""
    lines = [f"{method} {url} HTTP/1.1", "Host: x", "Connection: close", f"Content-Length: {len(body)}"]
    headers = {"Authorization": f"Bearer {server.key}", "X-Request-ID": "same"} | headers
    lines += [f"{name}: {value}" for name, value in headers.items()]
    with open_socket(server) as connection:
        connection.sendall("\r\n".join([*lines, "", body]).encode())  # in one segment, as the fast path requires
        response = HTTPResponse(connection, method=method)
        response.begin()
        response_headers = {name: value for name, value in response.getheaders() if name != "date"}
        return (response.status, response_headers, response.read()), next(iter(response_headers)) == "connection"


def assert_parity(server, method, url, body="", headers=None):
    """Assert that both paths give the same status, headers and body. Return the status and whether it was fast."""
    response, is_fast = send_request(server, method, url, body, headers or {})
    expected, is_expected_fast = send_request(server, method, url, body, (headers or {}) | ORDINARY_PATH_HEADERS)
    assert (response, is_expected_fast) == (expected, False), (method, url, body)
    return response[0], is_fast


def test_a_valid_request_to_any_list_route_takes_the_fast_path_and_gets_the_ordinary_response(service):
    requests = [("GET", f"{path}?{query}") for path in GET_PATHS for query in VALID_QUERIES]
    cursor = service.get_page(ACTIVE_USER_ID)["next_cursor"]
    requests += [("GET", f"{GET_PATHS[0]}?cursor={cursor}"), ("GET", "/users/a%2Fb/recommendations", "ignored body")]
    for body in ({"item_ids": [*ITEM_IDS[:3], 7]}, {"item_ids": ITEM_IDS[:3], "explain": True}):
        requests += [("POST", path, json.dumps(body)) for path in POST_PATHS]
    requests += [("GET", GET_PATHS[0], "", {"Authorization": f"Bearer {READ_KEY}"})]
    for request in requests:
        assert assert_parity(service, *request) == (200, True), request


def test_any_other_request_gets_the_ordinary_response(service):
    requests = [("GET", f"{path}?{query}") for path in GET_PATHS for query in OTHER_QUERIES]
    requests += [("GET", f"/users/{user_id}/recommendations") for user_id in ("%ff", "%00", "x" * 257, "", "a/b")]
    requests += [(method, GET_PATHS[0]) for method in ("HEAD", "POST", "DELETE")]
    requests += [("GET", GET_PATHS[0], "", {"Authorization": value}) for value in ("", "Bearer wrong")]
    bodies = ["", "null", "[]", "{}", "{", '{"limit": 2}', '{"limit": NaN}', json.dumps({"item_ids": [10**30]})]
    requests += [("POST", path, body) for path in POST_PATHS for body in bodies]
    outcomes = {assert_parity(service, *request) for request in requests}
    assert outcomes >= {(400, False), (401, False), (404, False), (405, False), (422, False), (422, True)}


def test_a_content_encoding_is_rejected_on_a_list_route_too(service):
    (status, *_), _ = send_request(service, "POST", "/recommendations", "{}", {"Content-Encoding": "gzip"})
    assert status == 415


def create_fast_path(api):
    return FastPathRouter(api, Mock(), LoopbackPolicy(), RequestRecorder(Mock(), log_all=False))


def test_a_route_runs_once_even_if_it_waits_or_raises():
    calls, router = [], APIRouter(route_class=FastPathRoute)

    @router.get("/{behaviour}")
    async def run_route(behaviour: str):
        calls.append(behaviour)
        if "wait" in behaviour:
            async with asyncio.timeout(30):  # requires a current task
                await asyncio.sleep(0.01)
        if "raise" in behaviour:
            raise RuntimeError(behaviour)
        return behaviour

    @asynccontextmanager
    async def run_lifespan(api):
        yield {FAST_PATH_STATE_KEY: create_fast_path(api)}

    async def get_statuses(behaviours):
        api = FastAPI(lifespan=run_lifespan)
        api.include_router(router)
        server = uvicorn.Server(uvicorn.Config(api, http=FastPathProtocol, ws="none", log_config=None))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server_task = asyncio.create_task(server.serve([listener]))
            async with httpx.AsyncClient(base_url=url, trust_env=False, verify=False) as client:
                statuses = [(await client.get(f"/{behaviour}")).status_code for behaviour in behaviours]
            server.should_exit = True
            await server_task
        return statuses

    expected = {"return": 200, "raise": 500, "wait": 200, "wait-and-raise": 500}
    assert asyncio.run(get_statuses(expected)) == list(expected.values())
    assert calls == list(expected)


async def check_permission(): ...
async def take_nothing(): ...
async def take_dependency(value: Annotated[None, Depends(check_permission)]): ...
async def take_header(agent: Annotated[str, Header()]): ...
async def take_scalar_option(limit: int): ...
async def take_embedded_body(first: Annotated[int, Body()], second: Annotated[int, Body()]): ...
async def take_request(request: Request): ...
async def take_response(response: Response): ...
async def take_tasks(tasks: BackgroundTasks): ...
def run_synchronously(): ...


@pytest.mark.parametrize(
    ("endpoint", "route_options", "expected_message"),
    [
        (take_dependency, {}, "dependency check_permission"),
        (take_nothing, {"dependencies": [Depends(check_permission)]}, "dependency check_permission"),
        (take_header, {}, "parameter agent"),
        (take_scalar_option, {}, "parameter limit"),
        (take_embedded_body, {}, "parameter first"),
        (take_request, {}, "parameter request"),
        (take_response, {}, "parameter response"),
        (take_tasks, {}, "parameter tasks"),
        (run_synchronously, {}, "synchronous"),
        (take_nothing, {"status_code": 201}, "status_code"),
    ],
)
def test_a_route_with_an_unsupported_feature_fails_at_start_up(endpoint, route_options, expected_message):
    api, router = FastAPI(), APIRouter(route_class=FastPathRoute)
    router.post("/", **route_options)(endpoint)
    api.include_router(router)
    with pytest.raises(TypeError, match=f"{endpoint.__name__} .*{expected_message}"):
        create_fast_path(api)


def test_a_dependency_or_middleware_of_the_application_fails_at_start_up():
    router = APIRouter(route_class=FastPathRoute)
    router.get("/")(take_nothing)
    with_dependency, with_middleware = FastAPI(dependencies=[Depends(check_permission)]), FastAPI()
    with_middleware.add_middleware(GZipMiddleware)
    for api, expected_message in ((with_dependency, "check_permission"), (with_middleware, "middleware")):
        api.include_router(router)
        with pytest.raises(TypeError, match=expected_message):
            create_fast_path(api)
