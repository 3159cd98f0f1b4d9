"""The three RPCs: authentication, admission, status codes and timing."""

import asyncio
import logging
import time
import traceback
from collections import Counter
from typing import Any, NoReturn

import grpc
from grpc import StatusCode

from phrasebar.errors import StoreError, TokenError
from phrasebar.server import limits
from phrasebar.server.advisers import Advisers
from phrasebar.server.authentication import Authenticator, check_unexpired
from phrasebar.server.config import Config
from phrasebar.server.live_policies import Policies
from phrasebar.server.metrics import Metrics
from phrasebar.server.outcomes import Reporter
from phrasebar.server.suggestions import Suggester
from phrasebar.server.writer_tokens import WriterToken
from phrasebar.v1.suggestion_pb2 import (
    ReportOutcomesRequest,
    ReportOutcomesResponse,
    SuggestRequest,
    SuggestResponse,
)

Context = grpc.aio.ServicerContext[Any, Any]

_CODES = {
    limits.InvalidRequestError: StatusCode.INVALID_ARGUMENT,
    limits.ShedError: StatusCode.RESOURCE_EXHAUSTED,
    TokenError: StatusCode.UNAUTHENTICATED,
    StoreError: StatusCode.UNAVAILABLE,
}

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self,
        config: Config,
        policies: Policies,
        suggester: Suggester,
        advisers: Advisers,
        reporter: Reporter,
        metrics: Metrics,
    ) -> None:
        self._policies, self._suggester, self._reporter = policies, suggester, reporter
        self._advisers, self._metrics = advisers, metrics
        self._authenticator = Authenticator(config)
        self._max_streams, self._streams = config.max_streams, 0
        self._streams_by_writer: Counter[str] = Counter()
        self._request_rate = limits.RateLimit(config.writer_rate)
        self._outcome_rate = limits.RateLimit(config.writer_rate)
        self.load = limits.Load()
        metrics.streams.set_function(lambda: self._streams)

    async def Suggest(self, request: SuggestRequest, context: Context) -> SuggestResponse:
        try:
            device, history = (
                self._device(context),
                limits.history(request) if request.history else "",
            )
            return await self._answer("Suggest", request, device, history)
        except Exception as error:
            await self._fail("Suggest", context, error)

    async def SuggestStream(self, _: object, context: Context) -> None:
        method, history = "SuggestStream", ""
        try:
            self._open_stream(device := self._device(context))
        except Exception as error:
            await self._fail(method, context, error)
        try:
            while (request := await context.read()) is not grpc.aio.EOF:
                try:
                    if request.history:
                        history = limits.history(request)
                    response = await self._answer(method, request, device, history)
                except limits.ShedError:
                    self._metrics.answers.errors[method, "RESOURCE_EXHAUSTED"] += 1
                    response = SuggestResponse(request_id=request.request_id, shed=True)
                except Exception as error:
                    await self._fail(method, context, error)
                # Let other waiting requests be drawn first, while the caches are warm.
                await asyncio.sleep(0)
                await context.write(response)
        finally:
            self._close_stream(device)

    async def ReportOutcomes(
        self, request: ReportOutcomesRequest, context: Context
    ) -> ReportOutcomesResponse:
        method, started, count = "ReportOutcomes", time.monotonic(), len(request.outcomes)
        try:
            device = self._device(context)
            if count > limits.MAX_OUTCOMES:
                raise limits.InvalidRequestError(
                    f"send at most {limits.MAX_OUTCOMES} outcomes at once"
                )
            # Or a device could fill Redis by repeating one ticket.
            if device and not self._outcome_rate.admits(
                device.writer_id, started, device.rate, count
            ):
                raise limits.ShedError("this writer is over the rate limit")
            statuses = await self._reporter.report(request.outcomes)
        except Exception as error:
            await self._fail(method, context, error)
        self._metrics.answers.add(method, time.monotonic() - started)
        return ReportOutcomesResponse(statuses=statuses)

    async def _answer(
        self, method: str, request: SuggestRequest, device: WriterToken | None, history: str
    ) -> SuggestResponse:
        started = time.monotonic()
        limits.check_request(request)
        writer_id, rate = request.writer_id, None
        if device:
            check_unexpired(device)
            writer_id, rate = device.writer_id, device.rate
        if self.load.overloaded:
            raise limits.ShedError("the server is overloaded")
        cost = 1 + self._advisers.cost(history) if history else 1
        if not self._request_rate.admits(writer_id, started, rate, cost):
            raise limits.ShedError("this writer is over the rate limit")
        response = await self._suggester.suggest(
            request, writer_id, history, self._policies.snapshot
        )
        self._metrics.answers.add(method, time.monotonic() - started)
        return response

    def _device(self, context: Context) -> WriterToken | None:
        if not self._authenticator.is_needed:
            return None
        presented = dict(context.invocation_metadata() or ()).get("authorization", "")
        return self._authenticator.identify(str(presented))

    def _open_stream(self, device: WriterToken | None) -> None:
        if self._streams >= self._max_streams:
            raise limits.ShedError("too many open streams")
        if device:
            if self._streams_by_writer[device.writer_id] >= limits.MAX_STREAMS_PER_DEVICE:
                raise limits.ShedError("this writer has too many open streams")
            self._streams_by_writer[device.writer_id] += 1
        self._streams += 1

    def _close_stream(self, device: WriterToken | None) -> None:
        self._streams -= 1
        if device:
            self._streams_by_writer[device.writer_id] -= 1
            if not self._streams_by_writer[device.writer_id]:
                del self._streams_by_writer[device.writer_id]

    async def _fail(self, method: str, context: Context, error: Exception) -> NoReturn:
        code, details = _CODES.get(type(error), StatusCode.INTERNAL), str(error)
        if code == StatusCode.UNAVAILABLE:
            details = "Redis is unavailable, so the outcomes were not acknowledged: retry"
        if code == StatusCode.INTERNAL:
            # An exception's message could quote typed text; its type and place cannot.
            details, place = "internal error", "".join(traceback.format_tb(error.__traceback__))
            log.error("a request failed", extra={"error": type(error).__name__, "traceback": place})
        self._metrics.answers.errors[method, code.name] += 1
        await context.abort(code, details)
