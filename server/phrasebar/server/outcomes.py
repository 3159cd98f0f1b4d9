"""From reported outcomes to events in Redis."""

import time
from collections import Counter
from collections.abc import Sequence

from phrasebar.server.group_commit import Appender
from phrasebar.server.metrics import Metrics
from phrasebar.server.security.keys import Keyring
from phrasebar.store import events
from phrasebar.store.connection import Store
from phrasebar.store.names import DEFAULT_MODEL
from phrasebar.v1 import suggestion_pb2 as api
from phrasebar.v1.event_pb2 import Event

_REMEMBERED = 50_000
_LONGEST_EPISODE = 10_000


class Reporter:
    def __init__(
        self, store: Store, keyring: Keyring, metrics: Metrics, ticket_hours: float
    ) -> None:
        self._appender, self._keyring, self._metrics = Appender(store), keyring, metrics
        self._lifetime_ms = ticket_hours * 3_600_000
        # Only for the metrics, so that a retry or a revision is not counted as another bar.
        self._recent: dict[bytes, tuple[int, int]] = {}
        self._older: dict[bytes, tuple[int, int]] = {}

    async def report(self, outcomes: Sequence[api.Outcome]) -> list[api.OutcomeStatus.ValueType]:
        """Return each outcome's status once Redis has the good ones, or raise StoreError."""
        oldest_ms = time.time() * 1000 - self._lifetime_ms
        checked = [self._check(outcome, oldest_ms) for outcome in outcomes]
        good = [event for event in checked if isinstance(event, Event)]
        if good:
            await self._appender.append([(_model_of(e), e.SerializeToString()) for e in good])
        for event in good:
            self._count(event)
        statuses = [api.OUTCOME_STATUS_STORED if isinstance(c, Event) else c for c in checked]
        for status, count in Counter(statuses).items():
            label = api.OutcomeStatus.Name(status).removeprefix("OUTCOME_STATUS_").lower()
            self._metrics.outcomes[label] += count
        return statuses

    def _check(self, outcome: api.Outcome, oldest_ms: float) -> Event | api.OutcomeStatus.ValueType:
        payload = self._keyring.verify(outcome.ticket)
        if payload is None:
            return api.OUTCOME_STATUS_BAD_TICKET
        event = Event(format=events.EVENT_FORMAT, revision=outcome.revision)
        ticket = event.ticket
        ticket.MergeFromString(payload)
        if ticket.issued_ms < oldest_ms:
            return api.OUTCOME_STATUS_EXPIRED
        if words := outcome.words_accepted:
            phrase = outcome.slot
            if ticket.HasField("kept_slot"):
                if phrase == ticket.kept_slot:
                    return api.OUTCOME_STATUS_NOT_SHOWN
                phrase -= phrase > ticket.kept_slot
            if phrase >= len(ticket.shown) or words > ticket.shown[phrase]:
                return api.OUTCOME_STATUS_NOT_SHOWN
            event.phrase, event.words_accepted = phrase, words
        # An episode tells how long a typed word was, so it is kept only where it is of use.
        if ticket.HasField("timing_probability") and outcome.HasField("episode"):
            episode = outcome.episode
            if max(episode.keystrokes, episode.words_shown, episode.characters) <= _LONGEST_EPISODE:
                event.episode.CopyFrom(episode)
        return event

    def _count(self, event: Event) -> None:
        ticket, words = event.ticket, event.words_accepted
        revision, before = self._recent.get(ticket.id) or self._older.get(ticket.id) or (-1, 0)
        metrics = self._metrics.models.get(_model_of(event))
        if event.revision <= revision or not metrics:
            return
        self._recent[ticket.id], version = (event.revision, words), ticket.policy_version
        if revision < 0:
            shown = sum(ticket.shown)
            metrics.count(version, "bars_shown")
            metrics.count(version, "words_shown" if shown else "waits", shown or 1)
        if change := words - before:
            metrics.count(version, "bars_accepted", not before)
            metrics.count(version, "bars_undone", not words)
            metrics.count(version, "words_accepted" if change > 0 else "words_undone", abs(change))
        if len(self._recent) > _REMEMBERED:
            self._older, self._recent = self._recent, {}


def _model_of(event: Event) -> str:
    """The one that issued its ticket, which this server need not have."""
    return event.ticket.model or DEFAULT_MODEL
