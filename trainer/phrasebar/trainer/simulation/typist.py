"""A simulated typist, who retypes real text key by key and takes the right word when it is offered.

A word costs its letters plus a space, if its script has them. One tap, or one gesture over
several words, brings the space with it. Only all-letter words are counted.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex

from phrasebar.advisers.advising import Adviser, with_advice
from phrasebar.advisers.prompts import Prompt
from phrasebar.errors import CorpusError
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import ParsedRequest, parse_request
from phrasebar.policy.query import Query
from phrasebar.policy.sampler import Bar, Sampler
from phrasebar.policy.shape import DEFAULT_SLOTS, DEFAULT_WORDS
from phrasebar.text import tokens
from phrasebar.text.cursor import WINDOW, Cursor
from phrasebar.text.rendering import render
from phrasebar.text.segmentation import ends_unspaced, pieces
from phrasebar.trainer.simulation.offline import Tally, log_row

PASSAGE_CHUNKS = 60  # a long line is retyped in passages of this many words or so
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")


class Token(NamedTuple):
    start: int
    typed: str
    word: str  # as a model has it
    cost: int


class Passage:
    """A line of text to be retyped."""

    def __init__(self, lexicon: Lexicon, text: str, reply_to: str = "") -> None:
        self._lexicon, self.text, self.reply_to = lexicon, text, reply_to
        self.advisers: list[Adviser] = []  # for all its words
        self.next_words: dict[Prompt, Adviser] = {}  # for one each
        self.tokens: list[Token] = []
        normalise = lexicon.vocabulary.tokenizer.normalise
        for chunk in regex.finditer(r"\S+", text):
            start = chunk.start()
            for piece in pieces(chunk[0]):
                for typed in [piece] if tokens.is_opaque(piece) else tokens.split_chunk(piece):
                    cost = (
                        len(typed) + (not ends_unspaced(typed)) if _LETTERS.fullmatch(typed) else 0
                    )
                    self.tokens.append(Token(start, typed, normalise(typed), cost))
                    start += len(typed)

    def before(self, index: int, letters: int) -> str:
        """The text before the cursor, `letters` into token `index`."""
        cursor = self.tokens[index].start + letters
        return self.text[max(cursor - WINDOW, 0) : cursor]

    @property
    def word_indices(self) -> list[int]:
        """The tokens for which the typist looks at the bar."""
        return [index for index, token in enumerate(self.tokens) if token.typed[0].isalpha()]

    def cursor(self, index: int, letters: int, tapped: bool = False) -> Cursor | None:
        return self._lexicon.read_cursor(self.before(index, letters), "", tapped)

    def request(
        self, index: int, letters: int, passed_over: Iterable[str], tapped: bool = False
    ) -> ParsedRequest | None:
        if not (cursor := self.cursor(index, letters, tapped)):
            return None
        request = parse_request(self._lexicon, cursor, passed_over, reply_to=self.reply_to)
        if not (request and ((advisers := self.advisers) or self.next_words)):
            return request
        if neural := self.next_words.get(Prompt.of("", self.reply_to, request.cursor)):
            advisers = [neural, *advisers]
        return with_advice(self._lexicon, request, advisers)

    def spell(
        self, request: ParsedRequest, bar: Bar, random: np.random.Generator
    ) -> list[list[str]]:
        phrases = bar.spell(self._lexicon.vocabulary.keys, request, random)
        if request.personal_words or request.advised_words:
            return [list(map(self._lexicon.fold, phrase)) for phrase in phrases]
        return phrases

    def render(
        self, request: ParsedRequest, bar: Bar, random: np.random.Generator
    ) -> list[list[str]]:
        """As `spell`, but in the case that a server would show."""
        vocabulary = self._lexicon.vocabulary
        phrases = bar.spell(vocabulary.forms, request, random)
        rendered = render(phrases, request.cursor, vocabulary.orthography)
        return [list(map(tokens.spelling, words)) for words, *_ in rendered]

    def match(
        self, index: int, phrases: Sequence[Sequence[str]], match_case: bool = False
    ) -> tuple[int, int]:
        """The phrase that begins with token `index`, and how many of its words are right."""
        for slot, phrase in enumerate(phrases):
            right = 0
            for word, token in zip(phrase, self.tokens[index : index + len(phrase)], strict=False):
                if word != (tokens.spelling(token.typed) if match_case else token.word):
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
        is_last = not self.words_accepted and self.letters + 1 == len(self.token.typed)
        return 1 + is_last * (self.token.cost > len(self.token.typed))


def retype(
    sampler: Sampler,
    passage: Passage,
    max_words: int,
    random: np.random.Generator,
    match_case: bool = False,
) -> Iterator[Keystroke]:
    """Yield the bar before each letter, and what the typist did with it."""
    index, tapped = 0, False
    spell = passage.render if match_case else passage.spell
    while index < len(passage.tokens):
        token, passed_over, words = passage.tokens[index], set[str](), 0
        for letters in range(len(token.typed) if token.typed[0].isalpha() else 0):
            query, bar, visible = None, None, []
            if request := passage.request(index, letters, passed_over, tapped):
                bar = sampler.draw(query := request.query, DEFAULT_SLOTS, max_words, random, tapped)
                visible = spell(request, bar, random)
            # In a script without spaces, the bar may be for a word that starts somewhere else.
            fits = request and len(request.cursor.typed) == letters
            phrase, words = passage.match(index, visible if fits else (), match_case)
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
    sampler: Sampler,
    passages: Iterable[Passage],
    random: np.random.Generator,
    match_case: bool = False,
) -> Savings:
    words = full = by_taps = by_gestures = late = shown = later = later_right = 0
    for passage in passages:
        words += sum(token.cost > 0 for token in passage.tokens)
        full += sum(token.cost for token in passage.tokens)
        for key in retype(sampler, passage, 1, random, match_case):
            if key.token.cost:
                by_taps += key.presses
                late += not key.letters and not key.words_accepted
        for key in retype(sampler, passage, DEFAULT_WORDS, random, match_case):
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
