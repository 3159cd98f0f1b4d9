"""The three RPCs: authentication, admission, status codes and timing."""

import asyncio
import hashlib
import logging
import time
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

import grpc
from grpc import StatusCode

from phrasebar.errors import StoreError
from phrasebar.server import limits
from phrasebar.server.config import Config
from phrasebar.server.metrics import Metrics
from phrasebar.server.reporting import Reporter
from phrasebar.server.suggesting import Suggester
from phrasebar.server.swapping import Policies
from phrasebar.v1.suggestion_pb2 import (
    ReportOutcomesRequest,
    ReportOutcomesResponse,
    SuggestRequest,
    SuggestResponse,
)

Context = grpc.aio.ServicerContext[Any, Any]

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self,
        config: Config,
        policies: Policies,
        suggester: Suggester,
        reporter: Reporter,
        metrics: Metrics,
        tokens: Sequence[str],
    ) -> None:
        self._policies, self._suggester, self._reporter = policies, suggester, reporter
        self._metrics = metrics
        self._tokens = {_fingerprint(f"Bearer {token}") for token in tokens}
        self._max_streams, self._streams = config.max_streams, 0
        self._rate = limits.RateLimit(config.writer_rate)
        self.load = limits.Load()
        metrics.streams.set_function(lambda: self._streams)

    async def Suggest(self, request: SuggestRequest, context: Context) -> SuggestResponse:
        if self._tokens:
            await self._authenticate("Suggest", context)
        try:
            response = self._answer("Suggest", request)
        except Exception as error:
            await self._fail("Suggest", context, error)
        if response is None:
            await self._abort("Suggest", context, StatusCode.RESOURCE_EXHAUSTED, self._why_shed())
        return response

    async def SuggestStream(self, _: object, context: Context) -> None:
        method = "SuggestStream"
        if self._tokens:
            await self._authenticate(method, context)
        if self._streams >= self._max_streams:
            await self._abort(
                method, context, StatusCode.RESOURCE_EXHAUSTED, "too many open streams"
            )
        self._streams += 1
        try:
            while (request := await context.read()) is not grpc.aio.EOF:
                try:
                    response = self._answer(method, request)
                except Exception as error:
                    await self._fail(method, context, error)
                if response is None:
                    self._metrics.answers.errors[method, "RESOURCE_EXHAUSTED"] += 1
                    response = SuggestResponse(request_id=request.request_id, shed=True)
                # Let other waiting requests be drawn first, while the caches are warm.
                await asyncio.sleep(0)
                await context.write(response)
        finally:
            self._streams -= 1

    async def ReportOutcomes(
        self, request: ReportOutcomesRequest, context: Context
    ) -> ReportOutcomesResponse:
        method, started = "ReportOutcomes", time.monotonic()
        if self._tokens:
            await self._authenticate(method, context)
        try:
            if len(request.outcomes) > limits.MAX_OUTCOMES:
                raise limits.InvalidRequestError(
                    f"send at most {limits.MAX_OUTCOMES} outcomes at once"
                )
            statuses = await self._reporter.report(request.outcomes)
        except Exception as error:
            await self._fail(method, context, error)
        self._metrics.answers.add(method, time.monotonic() - started)
        return ReportOutcomesResponse(statuses=statuses)

    def _answer(self, method: str, request: SuggestRequest) -> SuggestResponse | None:
        """Return None to shed the request."""
        started = time.monotonic()
        limits.check_request(request)
        if self.load.overloaded or not self._rate.admits(request.writer_id, started):
            return None
        response = self._suggester.suggest(request, self._policies.snapshot)
        self._metrics.answers.add(method, time.monotonic() - started)
        return response

    def _why_shed(self) -> str:
        return (
            "the server is overloaded"
            if self.load.overloaded
            else "this writer is over the rate limit"
        )

    async def _authenticate(self, method: str, context: Context) -> None:
        presented = dict(context.invocation_metadata() or ()).get("authorization", "")
        if _fingerprint(str(presented)) not in self._tokens:
            await self._abort(
                method, context, StatusCode.UNAUTHENTICATED, "missing or unknown API token"
            )

    async def _fail(self, method: str, context: Context, error: Exception) -> NoReturn:
        if isinstance(error, limits.InvalidRequestError):
            await self._abort(method, context, StatusCode.INVALID_ARGUMENT, str(error))
        if isinstance(error, StoreError):
            details = "Redis is unavailable, so the outcomes were not acknowledged: retry"
            await self._abort(method, context, StatusCode.UNAVAILABLE, details)
        # An exception's message could quote typed text; its type and place cannot.
        place = "".join(traceback.format_tb(error.__traceback__))
        log.error("a request failed", extra={"error": type(error).__name__, "traceback": place})
        await self._abort(method, context, StatusCode.INTERNAL, "internal error")

    async def _abort(
        self, method: str, context: Context, code: StatusCode, details: str
    ) -> NoReturn:
        self._metrics.answers.errors[method, code.name] += 1
        await context.abort(code, details)


def _fingerprint(secret: str) -> bytes:
    """Comparing digests takes a time that says nothing about the secret."""
    return hashlib.sha256(secret.encode()).digest()
