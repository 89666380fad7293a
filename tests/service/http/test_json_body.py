"""Large JSON bodies: the limit on their structure, and their validation off the event loop."""

import asyncio
import json
import threading

import httpx
import pytest
from fastapi import APIRouter, FastAPI
from pydantic import BaseModel, model_validator

from kithrec.service.http.admission import KB, MB
from kithrec.service.http.json_body import JsonBodyRoute, check_json_structure
from kithrec.service.routes import recommendations, records
from kithrec.service.schemas.fields import MAX_ROWS
from kithrec.store.records.items import MAX_CATEGORIES
from tests.service.api_utils import assert_problem


@pytest.mark.parametrize(("body_bytes", "is_on_event_loop"), [(KB, True), (MB, False)])
def test_a_row_is_validated_once_and_off_the_event_loop_only_in_a_large_body(body_bytes, is_on_event_loop):
    validation_threads, api, router = [], FastAPI(strict_content_type=False), APIRouter(route_class=JsonBodyRoute)

    class Row(BaseModel):
        @model_validator(mode="before")
        @classmethod
        def record_thread(cls, value):
            validation_threads.append(threading.current_thread())
            return value

    @router.post("/")
    async def count_rows(rows: list[Row]):
        return len(rows)

    async def post_body():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(api)) as client:
            return await client.post("http://test/", content=b"[{}]".ljust(body_bytes))

    api.include_router(router)
    assert asyncio.run(post_body()).json() == 1
    assert [thread is threading.current_thread() for thread in validation_threads] == [is_on_event_loop]


def test_every_route_that_takes_a_body_validates_a_large_one_off_the_event_loop():
    for route in (*recommendations.router.routes, *records.router.routes):
        assert isinstance(route, JsonBodyRoute)
        assert route.body_field is None or [route.body_field] == route.dependant.body_params


def test_a_large_body_gets_the_same_response_as_a_small_one(service):
    long_integer_id = json.dumps({"truster_id": 10**30, "trustee_id": 10**30})
    for body in ('[{"truster_id": "u", "trustee_id": "u"}, {"truster_id": NaN}]', '[{"x": 1}]', "[", long_integer_id):
        small, large = (
            service.post("/trust", content=body.rjust(size), headers={"X-Request-ID": "same"}) for size in (0, MB)
        )
        assert small.status_code == large.status_code
        assert body == "[" or small.json() == large.json()  # a syntax error's position differs


def test_a_body_with_more_json_values_than_any_valid_one_is_rejected_before_parsing(service):
    for value in ("[]", "0"):
        body = f"[{','.join([value] * 1_300_000)}]"
        assert "too many values" in assert_problem(service.post("/ratings", content=body), 422)["detail"]


def test_the_limit_on_json_values_admits_the_largest_valid_batch_and_punctuation_in_strings():
    row = {"item_id": "\\", "title": '"[{:,' * 100, "categories": ["c"] * MAX_CATEGORIES, "hidden": False}
    check_json_structure(bytearray(json.dumps([row] * MAX_ROWS).encode()))
