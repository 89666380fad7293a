"""Errors, as the problem documents of RFC 9457."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Annotated, Any, NotRequired, TypedDict

import orjson
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from kithrec.errors import KithrecError
from kithrec.ranking.pages import CursorError
from kithrec.service.schemas.fields import NO_NUL
from kithrec.store.errors import InvalidRow, StoreUnavailable
from kithrec.store.registry.errors import RegistryUnavailableError

MEDIA_TYPE = "application/problem+json"
RETRY_HEADERS = {"Retry-After": "1"}


class Fault(TypedDict):
    field: str
    row: NotRequired[Annotated[int, Field(description="The index in a posted list, from 0")]]
    detail: str


class Problem(TypedDict):
    type: str
    title: str
    status: int
    detail: str
    request_id: str
    errors: NotRequired[list[Fault]]


class ProblemError(Exception):
    def __init__(
        self, status: int, detail: str, headers: Mapping[str, str] | None = None, faults: Sequence[Fault] = ()
    ) -> None:
        self.status, self.detail, self.headers, self.faults = status, detail, headers, faults

    def create_response(self, request_id: str) -> Response:
        title = HTTPStatus(self.status).phrase
        problem = Problem(
            type="about:blank", title=title, status=self.status, detail=self.detail, request_id=request_id
        )
        if self.faults:
            problem["errors"] = list(self.faults)
        return Response(orjson.dumps(problem), self.status, self.headers, MEDIA_TYPE)


def convert_to_problem(error: Exception) -> ProblemError:
    """Map `error` to the client's response. A 500 keeps it as `__cause__` for the log, and does not disclose it."""
    match error:
        case ProblemError():
            return error
        case RequestValidationError():
            is_list_body = isinstance(error.body, list)
            return _create_validation_problem([_convert_to_fault(details, is_list_body) for details in error.errors()])
        case InvalidRow():
            return _create_validation_problem([Fault(field=error.field, row=error.row, detail=f"Input {error.cause}")])
        case CursorError():
            return _create_validation_problem([Fault(field="cursor", detail=str(error))])
        case HTTPException(__cause__=RequestValidationError() as validation_error):  # from JsonRequest
            return convert_to_problem(validation_error)
        case HTTPException(__cause__=RecursionError()):
            return ProblemError(400, "body: the JSON is nested too deeply")
        case HTTPException(__cause__=UnicodeError()):
            return ProblemError(400, "body: the text is not UTF-8")
        case HTTPException(__cause__=ValueError()):
            return ProblemError(400, "body: a number has too many digits")
        case HTTPException(status_code=404):
            return ProblemError(404, "no such route; an id in a path must be percent-encoded, with `/` as %2F")
        case HTTPException():
            return ProblemError(error.status_code, error.detail, error.headers)
        case StoreUnavailable() | RegistryUnavailableError():
            return ProblemError(503, str(error), RETRY_HEADERS)
        case KithrecError():
            return ProblemError(422, str(error))
    internal_error = ProblemError(500, "the service failed; its log has the cause under this request id")
    internal_error.__cause__ = error
    return internal_error


def _create_validation_problem(faults: Sequence[Fault]) -> ProblemError:
    first = faults[0]
    row = f"row {first['row']}, " if "row" in first else ""
    suffix = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
    return ProblemError(422, f"{row}{first['field']}: {first['detail']}{suffix}", faults=faults)


def _convert_to_fault(details: Mapping[str, Any], is_list_body: bool) -> Fault:
    """Convert one of pydantic's errors. The input is not echoed: it may be huge, or not valid text."""
    source, *location = details["loc"]
    if details["type"] == "json_invalid":
        return Fault(field=source, detail=f"not valid JSON at character {location[0]}: {details['ctx']['error']}")
    row = location.pop(0) if location and isinstance(location[0], int) else None
    field = "".join(f"[{key}]" if isinstance(key, int) else key for key in location) or source
    has_nul = details.get("ctx", {}).get("pattern") == NO_NUL
    detail = "Text should not contain NUL" if has_nul else details["msg"].removeprefix("Value error, ")
    fault = Fault(field=field[:100].encode(errors="replace").decode(), detail=detail)
    if is_list_body and row is not None:
        fault["row"] = row
    return fault
