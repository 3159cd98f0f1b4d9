"""Group commit: events that arrive close together share one trip to Redis, and one fsync."""

import asyncio
import logging
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from phrasebar.errors import StoreError
from phrasebar.store import events
from phrasebar.store.connection import Store

_GATHER_SECONDS = 0.02  # nobody is watching an outcome, so it can wait for company
_THREADS = 8
_MOST_WAITING = 50_000  # events; beyond this Redis is stalled, and waiting would only use memory

log = logging.getLogger(__name__)


class Appender:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._threads = ThreadPoolExecutor(_THREADS)
        self._gathered: list[tuple[str, bytes]] = []
        self._written: asyncio.Task[None] | None = None
        self._waiting = 0
        self._refused = False

    async def append(self, batch: list[tuple[str, bytes]]) -> None:
        """Return once Redis has the events, each under its model, or raise StoreError."""
        if self._waiting >= _MOST_WAITING:
            raise StoreError("Redis is not keeping up")
        self._gathered += batch
        self._waiting += len(batch)
        self._written = self._written or asyncio.create_task(self._write_soon())
        await asyncio.shield(self._written)  # a caller who hangs up must not cancel the others

    async def _write_soon(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        group, self._gathered, self._written = self._gathered, [], None
        random.shuffle(group)  # a keyboard reports its bars in the order that it showed them
        by_model = defaultdict(list)
        for model, event in group:
            by_model[model].append(event)
        writes = [
            self._threads.submit(events.append, self._store.of(model), own)
            for model, own in by_model.items()
        ]
        try:
            await asyncio.gather(*map(asyncio.wrap_future, writes))
            self._refused = False
        except StoreError as error:
            if not self._refused:
                log.warning("Redis is refusing outcomes", extra={"cause": str(error)})
            self._refused = True
            raise
        finally:
            for write in writes:
                write.cancel()  # after a failure, all are reported again
            self._waiting -= len(group)
