"""A simulated typist, who retypes real text key by key and takes the right word when it is offered.

A word costs its letters plus a space. One tap, or one gesture over several words, brings the
space with it. Only all-letter words are counted.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phrasebar.advisers.advising import Adviser, with_advice
from phrasebar.advisers.prompts import Prompt
from phrasebar.errors import CorpusError
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import ParsedRequest, parse_request
from phrasebar.policy.query import Query
from phrasebar.policy.sampler import Bar, Sampler
from phrasebar.policy.shape import DEFAULT_SLOTS, DEFAULT_WORDS
from phrasebar.text import tokens
from phrasebar.text.cursor import WINDOW, Cursor, read_cursor
from phrasebar.trainer.simulation.offline import Tally, log_row

PASSAGE_CHUNKS = 60  # a long line is retyped in passages of this many words or so


class Token(NamedTuple):
    start: int
    typed: str
    word: str  # as a model has it

    @property
    def cost(self) -> int:
        return len(self.typed) + 1 if self.typed.isalpha() else 0


class Passage:
    """A line of text to be retyped."""

    def __init__(self, lexicon: Lexicon, text: str, reply_to: str = "") -> None:
        self._lexicon, self.text, self.reply_to = lexicon, text, reply_to
        self.advisers: list[Adviser] = []  # for all its words
        self.next_words: dict[Prompt, Adviser] = {}  # for one each
        self.tokens: list[Token] = []
        for chunk in re.finditer(r"\S+", text):
            start = chunk.start()
            for typed in [chunk[0]] if tokens.is_opaque(chunk[0]) else tokens.split_chunk(chunk[0]):
                self.tokens.append(Token(start, typed, tokens.normalise(typed)))
                start += len(typed)

    def before(self, index: int, letters: int) -> str:
        """The text before the cursor, `letters` into token `index`."""
        cursor = self.tokens[index].start + letters
        return self.text[max(cursor - WINDOW, 0) : cursor]

    @property
    def word_indices(self) -> list[int]:
        """The tokens for which the typist looks at the bar."""
        return [index for index, token in enumerate(self.tokens) if token.typed[0].isalpha()]

    def cursor(self, index: int, letters: int) -> Cursor | None:
        return read_cursor(self.before(index, letters))

    def request(self, index: int, letters: int, passed_over: Iterable[str]) -> ParsedRequest | None:
        if not (cursor := self.cursor(index, letters)):
            return None
        request = parse_request(self._lexicon, cursor, passed_over, reply_to=self.reply_to)
        advisers = self.advisers
        if self.next_words and (
            neural := self.next_words.get(Prompt.of("", self.reply_to, cursor))
        ):
            advisers = [neural, *advisers]
        return with_advice(self._lexicon, request, advisers) if request and advisers else request

    def spell(
        self, request: ParsedRequest, bar: Bar, random: np.random.Generator
    ) -> list[list[str]]:
        phrases = bar.spell(self._lexicon.vocabulary.keys, request, random)
        if request.personal_words or request.advised_words:
            return [list(map(tokens.fold, phrase)) for phrase in phrases]
        return phrases

    def match(self, index: int, phrases: Sequence[Sequence[str]]) -> tuple[int, int]:
        """The phrase that begins with token `index`, and how many of its words are right."""
        for slot, phrase in enumerate(phrases):
            right = 0
            for word, token in zip(phrase, self.tokens[index : index + len(phrase)], strict=False):
                if word != token.word:
                    break
                right += 1
            if right:
                return slot, right
        return 0, 0


class Keystroke(NamedTuple):
    token: Token
    letters: int  # typed before this bar
    query: Query | None
    bar: Bar | None
    phrase: int
    words_accepted: int

    @property
    def presses(self) -> int:
        """A tap or a letter; and after a word's last letter, its space."""
        return 1 + (not self.words_accepted and self.letters + 1 == len(self.token.typed))


def retype(
    sampler: Sampler, passage: Passage, max_words: int, random: np.random.Generator
) -> Iterator[Keystroke]:
    """Yield the bar before each letter, and what the typist did with it."""
    index, tapped = 0, False
    while index < len(passage.tokens):
        token, passed_over, words = passage.tokens[index], set[str](), 0
        for letters in range(len(token.typed) if token.typed[0].isalpha() else 0):
            query, bar, visible = None, None, []
            if request := passage.request(index, letters, passed_over):
                bar = sampler.draw(query := request.query, DEFAULT_SLOTS, max_words, random, tapped)
                phrases = passage.spell(request, bar, random)
                visible = [phrase[:shown] for phrase, shown in zip(phrases, bar.shown, strict=True)]
            phrase, words = passage.match(index, visible)
            yield Keystroke(token, letters, query, bar, phrase, words)
            tapped = words > 0
            if words:
                break
            passed_over.update(shown[0] for shown in visible if shown)
        index += max(words, 1)


@dataclass(frozen=True)
class Savings:
    words_retyped: int
    keystrokes_saved: float  # by one tap a word, as a share of typing every letter and space
    keystrokes_saved_with_gestures: float  # each takes as much of a phrase as is right
    top3_recall: float  # the share of words taken before their first letter
    words_shown_per_word: float
    later_words_right: float  # of those shown after a first word that was right


def measure_savings(
    sampler: Sampler, passages: Iterable[Passage], random: np.random.Generator
) -> Savings:
    words = full = by_taps = by_gestures = late = shown = later = later_right = 0
    for passage in passages:
        words += sum(token.cost > 0 for token in passage.tokens)
        full += sum(token.cost for token in passage.tokens)
        for key in retype(sampler, passage, 1, random):
            if key.token.cost:
                by_taps += key.presses
                late += not key.letters and not key.words_accepted
        for key in retype(sampler, passage, DEFAULT_WORDS, random):
            if key.token.cost:
                by_gestures += key.presses
                shown += sum(key.bar.shown) if key.bar else 0
                if key.bar and key.words_accepted:
                    later += key.bar.shown[key.phrase] - 1
                    later_right += key.words_accepted - 1
    if not words:
        raise CorpusError("the text has no words")
    taps, gestures = 1 - by_taps / full, 1 - by_gestures / full
    right = later_right / later if later else math.nan
    return Savings(words, taps, gestures, 1 - late / words, shown / words, right)


def typist_rows(
    sampler: Sampler,
    passage: Passage,
    random: np.random.Generator,
    max_words: int,
    writer: int,
    tally: Tally,
) -> Iterator[dict[str, object]]:
    """The rows that a server would log of one typist's line."""
    tally.characters += sum(token.cost for token in passage.tokens)
    for key in retype(sampler, passage, max_words, random):
        tally.keystrokes += key.presses * bool(key.token.cost)
        if key.query and key.bar and key.bar.phrases:
            yield log_row(sampler, key.query, key.bar, writer, key.phrase, key.words_accepted)
