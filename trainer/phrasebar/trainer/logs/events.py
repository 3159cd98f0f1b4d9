"""From an entry of the Redis stream to a row of the log."""

import operator
import time
from typing import Any

from google.protobuf.message import DecodeError

from phrasebar.errors import LogError
from phrasebar.policy.advice import advice_from_text
from phrasebar.store.events import EVENT_FORMAT
from phrasebar.trainer.logs import schema
from phrasebar.v1.event_pb2 import Event, Ticket

_LEAST_LOG_PROPENSITY = -750.0  # below this a double is 0, and nothing could be drawn
_LARGEST_EVENT = 1 << 20
_TICKET_COLUMNS = [name for name in schema.SCHEMA.names if name in Ticket.DESCRIPTOR.fields_by_name]
_read_ticket = operator.attrgetter(*_TICKET_COLUMNS)


def parse_event(data: bytes) -> dict[str, Any]:
    """Raise LogError for anything that a server would not have written."""
    try:
        event = Event.FromString(data) if len(data) <= _LARGEST_EVENT else Event()
    except DecodeError:
        raise LogError("not an event") from None
    if not 1 <= event.format <= EVENT_FORMAT:
        raise LogError("not an event, or one from a later release")
    ticket = event.ticket
    row = dict(zip(_TICKET_COLUMNS, _read_ticket(ticket), strict=True))
    phrases = row["phrases"] = ticket.phrases[:]
    propensities = row["log_propensities"] = ticket.log_propensities[:]
    shown = row["shown"] = ticket.shown[:]
    row["id"] = ticket.id.hex()
    if not ticket.erasure_tag:
        row["rollout_ms"] = ticket.issued_ms  # as `schema.upgraded` has it
    row.update(phrase=event.phrase, words_accepted=event.words_accepted, revision=event.revision)
    for optional in ("timing_probability", "explored_phrase"):
        if not ticket.HasField(optional):
            row[optional] = None
    if event.HasField("episode"):
        for name in ("keystrokes", "words_shown", "characters"):
            row[f"episode_{name}"] = getattr(event.episode, name)

    if not (ticket.id and 0 < ticket.issued_ms < time.time() * 1000 + schema.DAY_MS):
        raise LogError("no id, or an impossible time")
    if not (schema.has_bar_shape(phrases, propensities) and len(shown) == len(phrases)):
        raise LogError("its phrases do not make a bar")
    if not all(_LEAST_LOG_PROPENSITY <= value <= 0 for value in propensities):
        raise LogError("an impossible propensity")
    if row["timing_probability"] is not None and not 0 < row["timing_probability"] <= 1:
        raise LogError("an impossible propensity")
    advice_from_text(ticket.advice)
    if event.phrase >= len(shown) or event.words_accepted > shown[event.phrase]:
        raise LogError("more words accepted than shown")
    return row
