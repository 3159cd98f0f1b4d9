"""Simulated writers at a real server, through the client library."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import grpc
import numpy as np

from phrasebar.client import Client, ClientError, Keyboard
from phrasebar.errors import PhrasebarError
from phrasebar.ngram.vocabulary import UNKNOWN_ID
from phrasebar.policy.lexicon import Lexicon
from phrasebar.trainer.simulation.offline import Tally, read_queries
from phrasebar.trainer.simulation.typist import Passage
from phrasebar.trainer.simulation.writers import Writer
from phrasebar.v1.suggestion_pb2 import Outcome, SuggestRequest

_PAUSE_SECONDS = 0.1
_PATIENCE_SECONDS = 30.0


def _encode(lexicon: Lexicon, words: Iterable[str]) -> list[int]:
    return [lexicon.vocabulary.ids.get(lexicon.fold(word), UNKNOWN_ID) for word in words]


def answer_bars(
    client: Client,
    lexicon: Lexicon,
    writer: Writer,
    requests: Sequence[SuggestRequest],
    random: np.random.Generator,
    tally: Tally,
) -> None:
    """Ask for all the bars on one stream, and answer those that have a ticket."""
    for request in requests:
        request.model = client.model
    try:
        responses = list(client.open_stream(iter(requests)))
    except grpc.RpcError as error:
        raise ClientError.of_call(client.address, error) from error
    outcomes = []
    for request, response in zip(requests, responses, strict=True):
        if not response.ticket:
            continue
        phrases = [_encode(lexicon, suggestion.words) for suggestion in response.suggestions]
        queries = read_queries(lexicon, [request.text_before_cursor])
        phrase, words = writer.respond(queries[0], phrases, random) if queries else (0, 0)
        slot = response.suggestions[phrase].slot if words else 0
        outcomes.append(Outcome(ticket=response.ticket, slot=slot, words_accepted=words))
        tally.policy_version = response.policy_version
        tally.bars = tally.logged = tally.logged + 1
        tally.words_shown += sum(map(len, phrases))
        tally.words_accepted += words
    if outcomes:
        client.report(outcomes)
    if any(response.shed for response in responses):
        time.sleep(_PAUSE_SECONDS)


@dataclass(frozen=True)
class Habits:
    letters_before_looking: int = 0
    gestures: bool = True  # takes several words at once


def type_passage(
    keyboard: Keyboard, lexicon: Lexicon, text: str, habits: Habits, tally: Tally
) -> None:
    """Retype a line key by key, taking the right words when they are offered."""
    passage, index, tapped = Passage(lexicon, text), 0, False

    def press(key: str) -> None:
        keyboard.type(key)
        tally.keystrokes += 1

    while index < len(passage.tokens):
        token, words = passage.tokens[index], 0
        is_word = token.typed[0].isalpha()
        if passage.before(index, 0)[-1:].isspace() and not (tapped and is_word):
            press(" ")
        for letters, letter in enumerate(token.typed):
            if is_word:
                if not keyboard.wait(_PATIENCE_SECONDS):
                    raise keyboard.error or PhrasebarError("the server does not answer")
                offers = [
                    list(map(lexicon.fold, slot.words)) if slot else [] for slot in keyboard.slots
                ]
                tally.bars += 1
                tally.words_shown += sum(map(len, offers))
                is_looking = letters >= habits.letters_before_looking
                slot, words = passage.match(index, offers if is_looking else [])
                if words := words if habits.gestures else min(words, 1):
                    keyboard.accept(slot, words)
                    tally.keystrokes += 1
                    tally.words_accepted += words
                    break
            press(letter)
        index, tapped = index + max(words, 1), words > 0
    tally.characters += len(text)
    tally.policy_version = keyboard.policy_version
