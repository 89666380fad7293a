"""Rejecting queries that a route would misread: unknown names, conflicting values and invalid UTF-8."""

from difflib import get_close_matches
from typing import get_origin
from urllib.parse import unquote_to_bytes

from fastapi import Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import QueryParams

from kithrec.service.http.problems import ProblemError

MAX_COMPARED_LENGTH = 100  # characters of an unknown name; the comparison's cost grows with it

QueryOptions = dict[str, bool]  # by name, whether the option is repeatable


def check_query_encoding(query_string: bytes) -> None:
    """Starlette would replace the bytes that it cannot decode, and so turn one id into another."""
    try:
        unquote_to_bytes(query_string.decode("ascii")).decode()
    except UnicodeError:
        raise ProblemError(400, "query: the text should be percent-encoded UTF-8") from None


def parse_query(query_string: bytes, options: QueryOptions) -> QueryParams:
    """Raise RequestValidationError at the first option that is not in `options`, or has conflicting values."""
    query = QueryParams(query_string)
    for name, value in query.multi_items():
        if name not in options:
            detail = _describe_unknown_option(name, list(options))
        elif not options[name] and value != query[name]:
            detail = "Option takes one value, but was repeated with different values"
        else:
            continue
        raise RequestValidationError([{"type": "query_option", "loc": ("query", name), "msg": detail}])
    return query


async def check_query_options(request: Request) -> None:
    """The checks of `parse_query`, as a FastAPI dependency."""
    if query_string := request.scope["query_string"]:
        parse_query(query_string, get_query_options(request.scope["route"].dependant))


def get_query_options(dependant: Dependant) -> QueryOptions:
    options: QueryOptions = {}
    for parameter in dependant.query_params:
        fields = getattr(parameter.field_info.annotation, "model_fields", {parameter.name: parameter.field_info})
        options |= {name: get_origin(field.annotation) is list for name, field in fields.items()}
    return options


def _describe_unknown_option(name: str, known_names: list[str]) -> str:
    if not known_names:
        return "Unknown query option; this route takes none"
    [closest] = get_close_matches(name[:MAX_COMPARED_LENGTH].lower(), known_names, n=1, cutoff=0)
    return f"Unknown query option; the closest is `{closest}`"
