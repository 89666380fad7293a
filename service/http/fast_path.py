"""The fast path: calling a list route without FastAPI, whose routing and dependency injection cost as much as ranking.

It accepts only complete, authorized and valid requests. It declines any other before the route runs, and FastAPI then
produces the response. A router opts in with `route_class=FastPathRoute`. Its routes' return values are serialized
without validation.
"""

import asyncio
import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from time import perf_counter
from typing import Annotated, Any

import orjson
from fastapi import FastAPI, Response
from fastapi.datastructures import DefaultPlaceholder
from fastapi.routing import RouteContext, iter_route_contexts
from pydantic import Field, TypeAdapter
from pydantic.fields import FieldInfo

from kithrec.service.backend import Backend, get_backend
from kithrec.service.http.access import AccessPolicy
from kithrec.service.http.admission import MAX_UNQUEUED_READ_BYTES
from kithrec.service.http.json_body import JsonBodyRoute
from kithrec.service.http.problems import convert_to_problem
from kithrec.service.http.query_options import check_query_encoding, check_query_options, get_query_options, parse_query
from kithrec.service.ops.request_recorder import RequestRecorder

# Clients repeat a few query strings. Larger limits save more parsing, and take more memory.
MAX_CACHED_QUERIES, MAX_CACHED_QUERY_BYTES = 256, 1024
SUPPORTED_DEPENDENCIES = (get_backend, check_query_options)

Arguments = dict[str, Any]
Scope = Mapping[str, Any]


class FastPathRoute(JsonBodyRoute):
    """A route that opts in to the fast path. It may take path parameters, a query model, a body and the backend."""


@dataclass(slots=True)
class RouteCall:
    coroutine: Coroutine[Any, Any, object]
    request_id: bytes
    method: str
    route: str
    start_time: float
    task: asyncio.Task[object] = field(init=False)  # of `coroutine`


class RouteBinding:
    """Builds one route's arguments from a request, with the validators that its annotations declare."""

    def __init__(self, route: RouteContext, backend: Backend) -> None:
        dependant = route.dependant
        self.path: str = route.path or ""
        self.path_regex: re.Pattern[str] = route.path_regex
        self.endpoint = dependant.call
        self._dependency_values = {dependency.name: backend for dependency in dependant.dependencies if dependency.name}
        self._path_validators, self._query_validators, self._body_validators = (
            [(parameter.name, _create_validator(parameter.field_info)) for parameter in parameters]
            for parameters in (dependant.path_params, dependant.query_params, dependant.body_params)
        )
        self._query_options = get_query_options(dependant)
        self._parse_cached_query = lru_cache(MAX_CACHED_QUERIES)(self._parse_query)

    def parse_arguments(self, path_match: re.Match[str], query_string: bytes, body: bytearray) -> Arguments:
        """Return the endpoint's keyword arguments, or raise an exception if the request is invalid."""
        parse = self._parse_cached_query if len(query_string) <= MAX_CACHED_QUERY_BYTES else self._parse_query
        arguments = self._dependency_values | parse(query_string)
        for name, validate in self._path_validators:
            arguments[name] = validate(path_match[name])
        for name, validate in self._body_validators:
            arguments[name] = validate(orjson.loads(body))
        return arguments

    def _parse_query(self, query_string: bytes) -> Arguments:
        check_query_encoding(query_string)
        query = parse_query(query_string, self._query_options)
        values = {name: query.getlist(name) if self._query_options[name] else query[name] for name in query}
        return {name: validate(values) for name, validate in self._query_validators}


class FastPathRouter:
    def __init__(self, api: FastAPI, backend: Backend, access_policy: AccessPolicy, recorder: RequestRecorder) -> None:
        """Raise TypeError if a FastPathRoute of `api` uses a feature that the fast path would skip."""
        self._backend, self._access_policy, self._recorder = backend, access_policy, recorder
        self._bindings_by_method: dict[str, list[RouteBinding]] = defaultdict(list)
        for route in iter_route_contexts(api.routes):
            if isinstance(route.original_route, FastPathRoute):
                if features := ", ".join(_find_unsupported_features(api, route)):
                    raise TypeError(f"Route {route.name} cannot be a FastPathRoute, which does not support {features}")
                for method in route.methods or ():
                    self._bindings_by_method[method].append(RouteBinding(route, backend))

    def start_requests(self, requests: list[tuple[Scope, bytearray]]) -> list[RouteCall | None]:
        """Run the route of each (scope, body) until it returns or has to wait. Return None for a declined request."""
        self._backend.consumer.head.invalidate()  # these requests may have arrived after the last query
        calls, loop = [self._bind_request(scope, body) for scope, body in requests], asyncio.get_running_loop()
        for call in calls:
            if call:
                call.task = asyncio.Task(call.coroutine, loop=loop, eager_start=True)
        self._backend.feed_batcher.flush()
        return calls

    def finish_request(self, call: RouteCall) -> bytes | Response:
        """Record a request whose `call.task` is done. Return its 200 response's JSON body, or its error response."""
        response: bytes | Response
        try:
            status, problem, response = 200, None, orjson.dumps(call.task.result())
        except Exception as error:
            problem = convert_to_problem(error)
            status, response = problem.status, problem.create_response(call.request_id.decode())
        self._recorder.record_request(call.request_id, call.method, call.route, status, call.start_time, problem)
        return response

    def _bind_request(self, scope: Scope, body: bytearray) -> RouteCall | None:
        start_time, method, path = perf_counter(), scope["method"], scope["raw_path"].decode()
        for binding in self._bindings_by_method.get(method, ()):
            if path_match := binding.path_regex.match(path):
                break
        else:
            return None
        headers = dict(scope["headers"])
        if len(body) > MAX_UNQUEUED_READ_BYTES or b"content-encoding" in headers:
            return None
        try:
            self._access_policy.check_request(path, headers)
            coroutine = binding.endpoint(**binding.parse_arguments(path_match, scope["query_string"], body))
        except Exception:  # the route has not run, and the ordinary path reports the error
            return None
        return RouteCall(coroutine, self._recorder.assign_request_id(headers), method, binding.path, start_time)


def _create_validator(field_info: FieldInfo) -> Callable[[object], object]:
    annotation: Any = Annotated[field_info.annotation, *field_info.metadata, Field()]
    return TypeAdapter(annotation).validator.validate_python


def _find_unsupported_features(api: FastAPI, route: RouteContext) -> Iterator[str]:
    dependant = route.dependant
    for dependency in dependant.dependencies:
        if dependency.call not in SUPPORTED_DEPENDENCIES:
            yield f"the dependency {getattr(dependency.call, '__name__', dependency.call)}"
    supported_parameters = [*dependant.path_params, *dependant.dependencies]
    if len(dependant.query_params) == 1 and hasattr(dependant.query_params[0].field_info.annotation, "model_fields"):
        supported_parameters += dependant.query_params
    supported_parameters += [body for body in dependant.body_params if body is route.body_field]  # not embedded
    for name in inspect.signature(dependant.call).parameters:
        if all(parameter.name != name for parameter in supported_parameters):
            yield f"the parameter {name}"
    if not inspect.iscoroutinefunction(dependant.call):
        yield "a synchronous function"
    if route.status_code or not isinstance(route.response_class, DefaultPlaceholder):
        yield "status_code or response_class"
    if api.user_middleware or api.dependency_overrides:
        yield "the application's middleware or dependency_overrides"
