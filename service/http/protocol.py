"""The protocol class that uvicorn runs. It offers complete requests to the fast path, and starts ASGI for the others.

Two ASGI messages and two socket writes would cost a third as much as ranking. Uvicorn has no public hook between
parsing and ASGI, so this class and its bases use the internals of HttpToolsProtocol, and pyproject.toml bounds
uvicorn's version. Pipelining and graceful shutdown are still uvicorn's.
"""

import asyncio
from typing import TYPE_CHECKING, Any, ClassVar

from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from kithrec.service.http.serialization import serialize_response
from kithrec.service.http.timeouts import TimeoutProtocol

if TYPE_CHECKING:  # it loads FAISS, which must wait until `serve` has set OMP_NUM_THREADS
    from kithrec.service.http.fast_path import FastPathRouter, RouteCall

FAST_PATH_STATE_KEY = "fast_path"  # of the FastPathRouter in the lifespan state


class FastPathProtocol(TimeoutProtocol):
    _batch: ClassVar[list[tuple[FastPathProtocol, RequestResponseCycle]]] = []  # undispatched, of all connections
    _asgi_cycle: RequestResponseCycle | None = None

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        # Dispatch after the loop has polled once more, so that more requests share one query of the log's head.
        if not self._batch:
            self.loop.call_soon(self.loop.call_soon, self._dispatch_batch, app)
        self._batch.append((self, cycle))

    def _dispatch_batch(self, app: Any) -> None:
        eligible, batch = [], self._batch.copy()
        self._batch.clear()
        for protocol, cycle in batch:
            if cycle.more_body or protocol.flow.write_paused or protocol.transport.is_closing():
                protocol._dispatch_to_asgi(cycle, app)
            else:
                eligible.append((protocol, cycle))
        # Validation, ranking and sending each run for the whole batch, so that their code stays in the CPU's caches.
        fast_path: FastPathRouter = self.app_state[FAST_PATH_STATE_KEY]
        calls = fast_path.start_requests([(cycle.scope, cycle.body) for _, cycle in eligible])
        started = []
        for (protocol, cycle), call in zip(eligible, calls, strict=True):
            if call is None:
                protocol._dispatch_to_asgi(cycle, app)
            else:
                started.append((protocol, cycle, call))
        self.loop.call_soon(self._finish_batch, fast_path, started)  # after the routes that awaited their batch resume

    def _finish_batch(
        self, fast_path: FastPathRouter, started: list[tuple[FastPathProtocol, RequestResponseCycle, RouteCall]]
    ) -> None:
        for protocol, cycle, call in started:
            if call.task.done():
                protocol._send_response(cycle, call.request_id, fast_path.finish_request(call))
            else:
                self.tasks.add(sender := self.loop.create_task(protocol._send_when_done(cycle, fast_path, call)))
                sender.add_done_callback(self.tasks.discard)  # a graceful shutdown waits for `self.tasks`

    def _dispatch_to_asgi(self, cycle: RequestResponseCycle, app: Any) -> None:
        cycle.disconnected = self.transport.is_closing()  # uvicorn sets it only on a pipeline's last request
        self._asgi_cycle = cycle
        super()._start_asgi_task(cycle, app)

    async def _send_when_done(self, cycle: RequestResponseCycle, fast_path: FastPathRouter, call: RouteCall) -> None:
        await asyncio.wait([call.task])
        self._send_response(cycle, call.request_id, fast_path.finish_request(call))

    def _send_response(self, cycle: RequestResponseCycle, request_id: bytes, response: bytes | Response) -> None:
        cycle.response_started = cycle.response_complete = True
        if self.transport.is_closing():
            return
        self.transport.write(
            serialize_response(request_id, response, self.server_state.default_headers, cycle.keep_alive)
        )
        if not cycle.keep_alive:
            self.transport.close()
        elif self.pipeline or self.flow.read_paused:  # otherwise this call would only set a keep-alive timer
            self.on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._asgi_cycle:  # it may be blocked in `send`, ahead of a pipeline's last request
            self._asgi_cycle.disconnected = True
        super().connection_lost(exc)
