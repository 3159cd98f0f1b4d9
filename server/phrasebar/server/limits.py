"""What one request may hold, and how much work the server takes on."""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterator

from phrasebar.policy.shape import DEFAULT_SLOTS, MAX_SLOTS, MAX_WORDS
from phrasebar.v1.suggestion_pb2 import PRIVACY_SECRET, SuggestRequest

MAX_MESSAGE_BYTES = 1 << 20
MAX_ID_LENGTH = 128
MAX_WORD_LENGTH = 64
MAX_BLOCKED = 128
MAX_PERSONAL = 1000
MAX_PASSED_OVER = 128
MAX_HISTORY_MESSAGES, MAX_HISTORY_CHARACTERS = 2000, 200_000
MAX_OUTCOMES = 1000
MAX_STREAMS_PER_DEVICE = 32
BURST_SECONDS = 60  # a writer may run this far ahead of the rate

_MOST_WRITERS = 50_000
_PULSE_SECONDS = 0.02
_MOST_BEHIND = 0.3
_SHED_SECONDS = 0.1


class InvalidRequestError(Exception):
    """The message names the field, and never quotes it."""


class ShedError(Exception):
    """The server is overloaded, or the caller is over a limit. It may try again."""


def check_request(request: SuggestRequest) -> None:
    if request.count > MAX_SLOTS:
        raise InvalidRequestError(f"count must be at most {MAX_SLOTS}")
    if request.max_words > MAX_WORDS:
        raise InvalidRequestError(f"max_words must be at most {MAX_WORDS}")
    if len(request.writer_id) > MAX_ID_LENGTH or len(request.request_id) > MAX_ID_LENGTH:
        raise InvalidRequestError(f"writer_id and request_id must be at most {MAX_ID_LENGTH} long")
    if not 0 <= request.privacy <= PRIVACY_SECRET:
        raise InvalidRequestError("privacy has a value that this server does not know")
    if request.HasField("continuing"):
        if request.continuing.slot >= (request.count or DEFAULT_SLOTS):
            raise InvalidRequestError("continuing.slot must be less than count")
        if len(request.continuing.next_word) > MAX_WORD_LENGTH:
            raise InvalidRequestError(
                f"continuing.next_word must be at most {MAX_WORD_LENGTH} long"
            )


def word_list(request: SuggestRequest, field: str, limit: int) -> tuple[str, ...]:
    listed = getattr(request, field)
    if not listed:
        return ()
    if len(listed) > limit:
        raise InvalidRequestError(f"{field} must hold at most {limit} words")
    words = tuple(listed[:])
    if max(map(len, words)) > MAX_WORD_LENGTH:
        raise InvalidRequestError(f"each of {field} must be at most {MAX_WORD_LENGTH} long")
    return words


def history(request: SuggestRequest) -> str:
    """Its messages, one on each line."""
    if len(request.history) > MAX_HISTORY_MESSAGES:
        raise InvalidRequestError(f"history must hold at most {MAX_HISTORY_MESSAGES:,} messages")
    messages = request.history[:]
    if sum(map(len, messages)) > MAX_HISTORY_CHARACTERS:
        raise InvalidRequestError(
            f"history must hold at most {MAX_HISTORY_CHARACTERS:,} characters"
        )
    return "\n".join(messages).strip()


class RateLimit:
    """Requests a second for each writer, by the generic cell rate algorithm."""

    def __init__(self, rate: float) -> None:
        self._usual_rate = rate or math.inf
        self._due: dict[str, float] = {}

    def admits(self, writer_id: str, now: float, rate: float | None, cost: int = 1) -> bool:
        due = max(self._due.get(writer_id, now), now)
        if due > now + BURST_SECONDS:
            return False
        if writer_id:
            if len(self._due) >= _MOST_WRITERS:
                self._due.clear()
            self._due[writer_id] = due + cost / (rate or self._usual_rate)
        return True


class Seats:
    """Bounds how many streams or sockets are open: in all, and for one writer's devices."""

    def __init__(self, most: int, kind: str) -> None:
        self.taken, self._most, self._kind = 0, most, kind
        self._by_writer: Counter[str | None] = Counter()

    @contextlib.contextmanager
    def take(self, writer_id: str | None) -> Iterator[None]:
        """A back end has no writer of its own."""
        if self.taken >= self._most:
            raise ShedError(f"too many open {self._kind}")
        if writer_id is not None and self._by_writer[writer_id] >= MAX_STREAMS_PER_DEVICE:
            raise ShedError(f"this writer has too many open {self._kind}")
        self.taken += 1
        self._by_writer[writer_id] += 1
        try:
            yield
        finally:
            self.taken -= 1
            self._by_writer[writer_id] -= 1
            if not self._by_writer[writer_id]:
                del self._by_writer[writer_id]


class Load:
    """Overload is an event loop that keeps running late. One burst, or one pause, is not.

    Shedding then goes on for long enough to empty the queues inside gRPC, which cannot be seen.
    """

    overloaded = False

    async def watch(self) -> None:
        behind = 0.0
        while True:
            slept = time.monotonic()
            await asyncio.sleep(_PULSE_SECONDS)
            late = time.monotonic() - slept - _PULSE_SECONDS
            behind = max(behind + min(late, _MOST_BEHIND / 2) - _PULSE_SECONDS, 0)
            if behind > _MOST_BEHIND:
                self.overloaded = True
                await asyncio.sleep(_SHED_SECONDS)
                self.overloaded, behind = False, _MOST_BEHIND * 0.75
