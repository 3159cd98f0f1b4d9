"""From a request to a response with its ticket. It waits only for a network, and briefly."""

import os
import time
from collections.abc import Sequence

import numpy as np

from phrasebar.advisers.advising import Adviser, with_advice, with_unknown_words
from phrasebar.cache import Cache
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import ParsedRequest, parse_request
from phrasebar.policy.privacy import is_storable
from phrasebar.policy.sampler import Bar
from phrasebar.policy.shape import DEFAULT_SLOTS, DEFAULT_WORDS
from phrasebar.policy.word_lists import NO_LISTS, WordLists
from phrasebar.server import limits
from phrasebar.server.advisers import Advisers
from phrasebar.server.live_policies import Policies
from phrasebar.server.metrics import ModelMetrics
from phrasebar.server.security.keys import Keyring
from phrasebar.store import pseudonyms
from phrasebar.store.connection import Store
from phrasebar.store.names import DEFAULT_MODEL
from phrasebar.text.cursor import WINDOW
from phrasebar.text.rendering import render
from phrasebar.v1.event_pb2 import Ticket
from phrasebar.v1.suggestion_pb2 import PRIVACY_SECRET, SuggestRequest, SuggestResponse


class Commons:
    """What the suggesters of a process share, so that more models need no more of it."""

    def __init__(self, advisers: Advisers, keyring: Keyring, log_share: float) -> None:
        self.advisers, self.keyring, self.log_share = advisers, keyring, log_share
        # Half the odds, since such a ticket holds words of other messages too.
        self.share_with_history = log_share / (2 - log_share)
        self.writers = Cache(self._pseudonyms)
        self.word_lists = Cache(lambda key: WordLists.of(key[0].vocabulary, *key[1:]), 64)

    def _pseudonyms(self, writer_id: str) -> tuple[str, str]:
        writer_hash = self.keyring.hash_writer(writer_id)
        return pseudonyms.cohort_of(writer_hash), writer_hash


class Suggester:
    """For one model."""

    def __init__(
        self, lexicon: Lexicon, store: Store, metrics: ModelMetrics, commons: Commons
    ) -> None:
        self.name, self.metrics = store.model, metrics
        self.policies = Policies(lexicon, store, metrics)
        self._lexicon, self._commons = lexicon, commons
        # Compile, load ICU's dictionaries and list the model's scripts now, and not in a request.
        lexicon.vocabulary.scripts  # noqa: B018
        for cursor in filter(None, map(lexicon.read_cursor, ("กิน", "中文"))):
            parse_request(lexicon, cursor)
        self.reseed(None)

    def reseed(self, seed: Sequence[int] | None) -> None:
        """Forked workers must not share a sequence of draws."""
        self._random = np.random.default_rng(seed)

    async def suggest(
        self, request: SuggestRequest, writer_id: str, history: str
    ) -> SuggestResponse:
        commons, snapshot = self._commons, self.policies.snapshot
        cohort, writer_hash = commons.writers[writer_id]
        sampler = snapshot.sampler_for(cohort, writer_hash)
        response = SuggestResponse(policy_version=sampler.version, request_id=request.request_id)
        if request.privacy == PRIVACY_SECRET:
            return response
        lists = NO_LISTS
        if request.blocked_words or request.personal_words:
            blocked = limits.word_list(request, "blocked_words", limits.MAX_BLOCKED)
            personal = limits.word_list(request, "personal_words", limits.MAX_PERSONAL)
            lists = commons.word_lists[self._lexicon, blocked, personal]
        passed_over = limits.word_list(request, "passed_over_words", limits.MAX_PASSED_OVER)
        slots = list(range(request.count or DEFAULT_SLOTS))
        kept, kept_slot = "", None
        if request.HasField("continuing"):
            kept, kept_slot = request.continuing.next_word, slots.pop(request.continuing.slot)
        finished = request.word_finished or kept_slot is not None

        cursor = self._lexicon.read_cursor(
            request.text_before_cursor, request.text_after_cursor, finished
        )
        reply_to = request.reply_to[-WINDOW:].strip()
        parsed = cursor and parse_request(self._lexicon, cursor, passed_over, lists, kept, reply_to)
        if not parsed:
            return response
        advisers: Sequence[Adviser] = ()
        if history or commons.advisers.network:
            advisers = await commons.advisers.gather(
                self.name, writer_id, parsed.cursor, reply_to, history
            )
            parsed = with_advice(self._lexicon, parsed, advisers, lists)
        query = parsed.query
        # Settled before the draw, so that being logged says nothing about what was drawn.
        now = time.time()
        lot = commons.keyring.word_lottery(writer_hash, int(now // 86400), parsed.cursor.earlier)
        logged = (
            lot < (commons.share_with_history if history else commons.log_share)
            and not request.privacy
            and is_storable(self._lexicon, with_unknown_words(parsed, advisers), lists)
        )

        max_words = request.max_words or DEFAULT_WORDS
        bar = sampler.draw(query, len(slots), max_words, self._random, finished)
        self._fill(response, bar, slots, parsed)
        if logged and bar.phrases:
            ticket_id = os.urandom(12)
            ticket = Ticket(
                id=ticket_id,
                issued_ms=int(now * 1000),
                cohort=cohort,
                erasure_tag=pseudonyms.erasure_tag(
                    commons.keyring.fingerprints[0], writer_hash, ticket_id
                ),
                rollout_ms=snapshot.rollout_ms,
                policy_version=sampler.version,
                model_version=self._lexicon.model.version,
                model="" if self.name == DEFAULT_MODEL else self.name,
                kept_slot=kept_slot,
                **bar.to_fields(self._lexicon, query),
            )
            self.metrics.count(sampler.version, "tickets")
            response.ticket = commons.keyring.sign(ticket.SerializeToString())
        return response

    def _fill(
        self, response: SuggestResponse, bar: Bar, slots: list[int], request: ParsedRequest
    ) -> None:
        vocabulary, cursor = self._lexicon.vocabulary, request.cursor
        shown, orthography = (
            bar.spell(vocabulary.forms, request, self._random),
            vocabulary.orthography,
        )
        add, rendered = response.suggestions.add, render(shown, cursor, orthography)
        for slot, drawn, (words, insertions, deleted, joins) in zip(
            slots, bar.log_propensities, rendered, strict=False
        ):
            if words:
                log_propensities = drawn[: len(words)]
                add(
                    words=words,
                    log_propensities=log_propensities,
                    log_propensity=sum(log_propensities),
                    delete_before=deleted,
                    delete_after=cursor.rest,
                    insertions=insertions,
                    slot=slot,
                    joins_next=joins or None,
                )
