"""The ASGI middleware around FastAPI: request ids, access control, body limits, error responses, metrics and logs."""

import asyncio
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kithrec.service.http.access import PUBLIC_PATHS, RECOMMENDATION_PATHS, AccessPolicy, Headers
from kithrec.service.http.admission import Admission, Reservation
from kithrec.service.http.json_body import MAX_INLINE_BODY_BYTES, check_json_structure
from kithrec.service.http.problems import convert_to_problem
from kithrec.service.http.query_options import check_query_encoding
from kithrec.service.http.request_body import RequestBodyReader, replay_body_as_json
from kithrec.service.http.serialization import REQUEST_ID_HEADER
from kithrec.service.ops.request_recorder import RequestRecorder

METHOD_LABELS = {"GET", "HEAD", "POST", "DELETE"}  # any other method is "other", to bound the metric's cardinality


class RequestMiddleware:
    def __init__(self, api: ASGIApp, access_policy: AccessPolicy, recorder: RequestRecorder) -> None:
        self._api, self._access_policy, self._recorder = api, access_policy, recorder
        self._admission = Admission()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._api(scope, receive, send)
            return
        start_time, headers = perf_counter(), dict(scope["headers"])
        path = scope["path"] = scope["raw_path"].decode()  # undecoded, so that an id's %2F is not a slash
        request_id = self._recorder.assign_request_id(headers)
        body_reader = self._create_body_reader(scope, headers, receive)
        status, problem = 500, None

        async def send_with_request_id(message: Message) -> None:
            nonlocal status
            body_reader.release()  # first, since `send` blocks if the client does not read
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], (REQUEST_ID_HEADER, request_id)]
            await send(message)

        try:
            self._access_policy.check_request(path, headers)
            check_query_encoding(scope["query_string"])
            body = await body_reader.read_body()
            if len(body) > MAX_INLINE_BODY_BYTES:
                await asyncio.to_thread(check_json_structure, body)
            await self._api(scope, replay_body_as_json(scope, body, receive), send_with_request_id)
        except Exception as error:
            problem = convert_to_problem(error)
        finally:
            body_reader.release()
        if problem:  # outside `except`, where the traceback would keep the parsed body in memory
            await body_reader.send_and_drain(problem.create_response(request_id.decode()), send_with_request_id)
        method = scope["method"] if scope["method"] in METHOD_LABELS else "other"
        route = getattr(scope.get("route"), "path", "none")
        self._recorder.record_request(request_id, method, route, status, start_time, problem)

    def _create_body_reader(self, scope: Scope, headers: Headers, receive: Receive) -> RequestBodyReader:
        """Only POST routes read a body, and all need a key, so a client with no key can reserve nothing."""
        if scope["method"] != "POST" or PUBLIC_PATHS.fullmatch(scope["path"]):
            return RequestBodyReader(headers, receive, None)
        is_read = RECOMMENDATION_PATHS.fullmatch(scope["path"]) is not None
        return RequestBodyReader(headers, receive, Reservation(self._admission, is_read))
