"""Outcomes waiting to be sent. Only the latest revision of each ticket is kept."""

import itertools
import threading
import time
from collections.abc import Sequence

from phrasebar.v1.suggestion_pb2 import OUTCOME_STATUS_STORED, Outcome

LINGER_SECONDS = 2.0  # most revisions come within this, and so cost no second report
_BATCH = 200
_BATCH_BYTES = 1 << 19


class Outbox:
    def __init__(self, size: int) -> None:
        self._size = size
        self._waiting: dict[bytes, tuple[float, Outcome]] = {}
        self._lock = threading.Lock()
        self.admitted = 0  # bars that had a ticket, and found room
        self.dropped = 0  # bars shown while the outbox was full
        self.rejected = 0  # outcomes that the server refused for good

    def __len__(self) -> int:
        return len(self._waiting)

    def admit(self, outcome: Outcome) -> bool:
        """Add a newly shown bar, if there is room.

        A bar is kept or dropped whole, before its reward is known, or learning would be biased.
        """
        if len(self) >= self._size:
            self.dropped += 1
            return False
        self.admitted += 1
        self.revise(outcome)
        return True

    def revise(self, outcome: Outcome) -> None:
        with self._lock:
            self._waiting.pop(outcome.ticket, None)
            self._waiting[outcome.ticket] = time.monotonic(), outcome

    def batch(self, linger: float) -> list[Outcome]:
        """The oldest outcomes unchanged for `linger` seconds. They stay until settled."""
        batch: list[Outcome] = []
        size, ripe = 0, time.monotonic() - linger
        with self._lock:
            for changed, outcome in itertools.islice(self._waiting.values(), _BATCH):
                size += len(outcome.ticket)
                if changed > ripe or (batch and size > _BATCH_BYTES):
                    break
                batch.append(outcome)
        return batch

    def settle(self, batch: Sequence[Outcome], statuses: Sequence[int]) -> None:
        with self._lock:
            for outcome, status in zip(batch, statuses, strict=True):
                self.rejected += status != OUTCOME_STATUS_STORED
                if self._waiting.get(outcome.ticket, (0, None))[1] is outcome:
                    del self._waiting[outcome.ticket]
