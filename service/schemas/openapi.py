"""The OpenAPI document."""

from typing import Any

from pydantic import TypeAdapter

from kithrec.service.http.access import PUBLIC_PATHS
from kithrec.service.http.problems import MEDIA_TYPE, Problem

PROBLEM_DESCRIPTIONS = {
    "400": "The request cannot be read",
    "401": "The key is missing or wrong",
    "403": "The key does not allow this",
    "404": "An id in the path is empty, or its slashes are not encoded",
    "408": "The request arrived too slowly",
    "413": "The body is too large",
    "414": "The path and query are too long",
    "422": "A value is invalid or over its limit, or a field or query option is unknown",
    "503": "The database is unreachable, or the service is starting or overloaded; retry after `Retry-After` seconds",
}


def describe_example(response_body: object) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {"application/json": {"example": response_body}}}}


def describe_problems(document: dict[str, Any]) -> None:
    """Add the security scheme and the problem responses, which come from `RequestMiddleware` and not from FastAPI."""
    problem = TypeAdapter(Problem).json_schema(ref_template="#/components/schemas/{model}")
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": "See `kithrec key`"}}
    components["schemas"] |= problem.pop("$defs") | {"Problem": problem}
    del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if PUBLIC_PATHS.fullmatch(path) else [{"key": []}]
            statuses = ["503"] if PUBLIC_PATHS.fullmatch(path) else PROBLEM_DESCRIPTIONS
            operation["responses"] |= {
                code: {"description": PROBLEM_DESCRIPTIONS[code], "content": content} for code in statuses
            }
