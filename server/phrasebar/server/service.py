"""The RPCs: authentication, admission, status codes and timing."""

import asyncio
import contextlib
import logging
import time
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

import grpc
from grpc import StatusCode

from phrasebar.errors import StoreError, TokenError
from phrasebar.server import limits
from phrasebar.server.advisers import Advisers
from phrasebar.server.config import Config
from phrasebar.server.metrics import Metrics
from phrasebar.server.outcomes import Reporter
from phrasebar.server.security.authentication import Authenticator, check_unexpired
from phrasebar.server.security.writer_tokens import WriterToken
from phrasebar.server.suggestions import Suggester
from phrasebar.store import names
from phrasebar.v1.suggestion_pb2 import (
    ListModelsResponse,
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
        suggesters: Sequence[Suggester],
        advisers: Advisers,
        reporter: Reporter,
        metrics: Metrics,
    ) -> None:
        self._suggesters = {suggester.name: suggester for suggester in suggesters}
        self._names = names.in_order(self._suggesters)
        if default := self._suggesters.get(names.DEFAULT_MODEL):
            self._suggesters[""] = default
        self._advisers, self._reporter, self._metrics = advisers, reporter, metrics
        self._authenticator = Authenticator(config)
        self._streams = limits.Seats(config.max_streams, "streams")
        self._request_rate = limits.RateLimit(config.writer_rate)
        self._outcome_rate = limits.RateLimit(config.writer_rate)
        self.load = limits.Load()
        metrics.count_streams = lambda: self._streams.taken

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
        with contextlib.ExitStack() as stack:
            try:
                device = self._device(context)
                stack.enter_context(self._streams.take(device.writer_id if device else None))
            except Exception as error:
                await self._fail(method, context, error)
            while (request := await context.read()) is not grpc.aio.EOF:
                try:
                    if request.history:
                        history = limits.history(request)
                    response = await self._answer(method, request, device, history)
                except limits.ShedError:
                    self._metrics.errors[method, "RESOURCE_EXHAUSTED"] += 1
                    response = SuggestResponse(request_id=request.request_id, shed=True)
                except Exception as error:
                    await self._fail(method, context, error)
                # Let other waiting requests be drawn first, while the caches are warm.
                await asyncio.sleep(0)
                await context.write(response)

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

    async def ListModels(self, _: object, context: Context) -> ListModelsResponse:
        method, started = "ListModels", time.monotonic()
        try:
            self._device(context)
        except Exception as error:
            await self._fail(method, context, error)
        self._metrics.answers.add(method, time.monotonic() - started)
        return ListModelsResponse(names=self._names)

    async def _answer(
        self, method: str, request: SuggestRequest, device: WriterToken | None, history: str
    ) -> SuggestResponse:
        started = time.monotonic()
        limits.check_request(request)
        writer_id, rate = request.writer_id, None
        if device:
            check_unexpired(device)
            writer_id, rate = device.writer_id, device.rate
        if not (suggester := self._suggesters.get(request.model)):
            raise limits.InvalidRequestError(f"model must be one of: {', '.join(self._names)}")
        if self.load.overloaded:
            raise limits.ShedError("the server is overloaded")
        cost = 1 + self._advisers.cost(suggester.name, history) if history else 1
        if not self._request_rate.admits(writer_id, started, rate, cost):
            raise limits.ShedError("this writer is over the rate limit")
        response = await suggester.suggest(request, writer_id, history)
        suggester.metrics.answers.add(method, time.monotonic() - started)
        return response

    def _device(self, context: Context) -> WriterToken | None:
        if not self._authenticator.is_needed:
            return None
        presented = dict(context.invocation_metadata() or ()).get("authorization", "")
        return self._authenticator.identify(str(presented))

    async def _fail(self, method: str, context: Context, error: Exception) -> NoReturn:
        code, details = _CODES.get(type(error), StatusCode.INTERNAL), str(error)
        if code == StatusCode.UNAVAILABLE:
            details = "Redis is unavailable, so the outcomes were not acknowledged: retry"
        if code == StatusCode.INTERNAL:
            # An exception's message could quote typed text; its type and place cannot.
            details, place = "internal error", "".join(traceback.format_tb(error.__traceback__))
            log.error("a request failed", extra={"error": type(error).__name__, "traceback": place})
        self._metrics.errors[method, code.name] += 1
        await context.abort(code, details)
