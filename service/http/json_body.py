"""Large JSON bodies, whose parsing and validation must not block the event loop for long."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from kithrec.service.http.problems import ProblemError
from kithrec.service.schemas.fields import MAX_ROWS
from kithrec.store.records.items import MAX_CATEGORIES

MAX_INLINE_BODY_BYTES = 64 * 2**10  # a larger body is checked and validated in a thread
# Each limit is above what MAX_ROWS valid rows can have, so that a lesser excess gets the validator's precise error.
MAX_COUNTS = {b"[{:": 20 * MAX_ROWS, b",": (MAX_CATEGORIES + 20) * MAX_ROWS}

Validator = Callable[..., tuple[Any, list[dict[str, Any]]]]  # returns the validated value and pydantic's errors


class JsonBodyRoute(APIRoute):
    """A route whose body, if over MAX_INLINE_BODY_BYTES, is validated in a thread, which yields the GIL between rows.

    FastAPI then validates the result, which is cheap because pydantic does not revalidate model instances.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request, field = super().get_route_handler(), self.body_field
        if field is None or field not in self.dependant.body_params:  # no body, or one that embeds several parameters
            return handle_request

        async def handle_json_request(request: Request) -> Response:
            return await handle_request(JsonRequest(request, field.validate))

        return handle_json_request


class JsonRequest(Request):
    def __init__(self, request: Request, validate: Validator) -> None:
        super().__init__(request.scope, request.receive)
        self._validate = validate

    async def json(self) -> Any:
        body = await self.body()
        if len(body) <= MAX_INLINE_BODY_BYTES:
            return json.loads(body)
        return await asyncio.to_thread(self._parse_and_validate, body)

    def _parse_and_validate(self, body: bytes) -> object:
        """orjson holds the GIL for less time, but rejects NaN and rounds long integers, so `json` decides errors."""
        with suppress(orjson.JSONDecodeError):
            validated, errors = self._validate(orjson.loads(body))
            if not errors:
                return validated
        value = json.loads(body)
        validated, errors = self._validate(value, loc=("body",))
        if errors:
            raise RequestValidationError(errors, body=value)
        return validated


def check_json_structure(body: bytearray) -> None:
    """Raise a 422 if the characters of a key of MAX_COUNTS occur outside strings more often than its value.

    Call it before parsing: a parser holds the GIL, and 10 MB of `[],` would take it half a second and 300 MB.
    """
    for characters, max_count in MAX_COUNTS.items():
        if _count_characters(body, characters) > max_count < _count_characters(_remove_strings(body), characters):
            raise ProblemError(422, f"body: the JSON has too many values; a list takes at most {MAX_ROWS} items")


def _count_characters(text: bytes | bytearray, characters: bytes) -> int:
    return sum(map(text.count, characters))


def _remove_strings(body: bytearray) -> bytes:
    codes = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    is_in_string = np.logical_xor.accumulate(codes == ord('"'))
    return codes[~is_in_string].tobytes()
