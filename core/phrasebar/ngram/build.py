"""From lines of text to a model file."""

import array
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from phrasebar.compiled import Array, allocating_kernel
from phrasebar.errors import ConfigError, CorpusError
from phrasebar.ngram import kneser_ney, usage
from phrasebar.ngram.counting import with_stand_ins
from phrasebar.ngram.english.detection import default_blocklist, detect_language, english_words
from phrasebar.ngram.model import MAX_ORDER, Model, load_model, save_model
from phrasebar.ngram.truecasing import learn_case
from phrasebar.ngram.vocabulary import END_ID, RESERVED, START_ID, sort_words
from phrasebar.text import tokens
from phrasebar.text.casing import choose_casing
from phrasebar.text.orthography import Orthography

MAX_TOKENS = 400_000_000  # keeps every index within 32 bits


def build_model(
    lines: Iterable[str],
    path: Path,
    order: int = 5,
    prune: Sequence[int] = (0, 0, 1),
    tokenized: bool = False,
    blocklist: Sequence[str] | None = None,
    language: str | None = None,
) -> Model:
    """Build and save a model. The last of `prune` also holds for higher orders."""
    if not 1 <= order <= MAX_ORDER:
        raise ConfigError(f"the order must be from 1 to {MAX_ORDER}")
    if not prune or prune[0] < 0 or list(prune) != sorted(prune):
        raise ConfigError("pruning thresholds must not be negative, and must not decrease")
    text, typed = _read_chunks(lines, tokenized)
    orthography = Orthography(casing=choose_casing(language, _count_words(text, typed)))
    normal, forms, tokenizer = typed, dict[str, str](), orthography.tokenizer
    if not tokenized:
        spaced = usage.spaced_punctuation(text, typed)
        text, typed = _split_chunks(text, typed)
        normal = [*RESERVED, *map(tokenizer.normalise, typed[len(RESERVED) :])]
        forms, spellings = learn_case(text, typed, normal, tokenizer)
        ends, abbreviations = usage.sentence_marks(text, typed, normal, forms)
        orthography = orthography._replace(
            spaced=spaced,
            sentence_ends=ends,
            abbreviations=abbreviations,
            spellings=spellings,
            ideographic=usage.is_ideographic(text, normal),
        )

    seen = _count_words(text, normal)
    rare = {word for word, times in seen.items() if times <= prune[0]}.difference(RESERVED)
    class_of = (lambda _: tokens.UNKNOWN) if tokenized else tokens.word_class
    normal = [class_of(word) if word in rare else word for word in normal]
    classes = {} if tokenized else _class_examples(seen, rare)
    words = sort_words([*normal, *classes.values()], tokenizer)
    if not any(tokens.is_word(word) and word[0] != "<" for word in words):
        raise CorpusError("the corpus has no words")
    ids = {word: word_id for word_id, word in enumerate(words)}
    text = np.array([ids[word] for word in normal], np.int32)[text]
    stand_ins = np.array([ids[classes[w]] if w in classes else -1 for w in words], np.int32)

    thresholds = [*prune, *[prune[-1]] * order][:order]
    trie = kneser_ney.estimate(with_stand_ins(text, stand_ins, order), len(words), thresholds)
    keys = list(map(tokenizer.fold, words))
    language = language or detect_language(keys, np.bincount(text, minlength=len(words)))
    english = np.ones(len(words), bool) if language == "en" else english_words(text, keys)
    if blocklist is None:
        blocklist = default_blocklist(language, itertools.compress(keys, english))
    orthography = orthography._replace(language=language)
    save_model(path, trie, words, [forms.get(w, w) for w in words], blocklist, orthography, english)
    return load_model(path)


def _read_chunks(lines: Iterable[str], tokenized: bool) -> tuple[Array, list[str]]:
    """Number the distinct chunks between spaces, and return the text as those numbers."""
    numbers: dict[bytes, int] = defaultdict(itertools.count(len(RESERVED)).__next__)
    text = array.array("i")
    for line in lines:
        text.append(START_ID)
        # Splitting bytes leaves other Unicode spaces inside a token, as lmplz does.
        chunks = (line if tokenized or line.isascii() else " ".join(line.split())).encode().split()
        text.fromlist(list(map(numbers.__getitem__, chunks)))
        text.append(END_ID)
        if len(text) > MAX_TOKENS:
            raise CorpusError(f"the corpus has more than {MAX_TOKENS:,} tokens")
    if tokenized and (tokens.START.encode() in numbers or tokens.END.encode() in numbers):
        raise CorpusError("the corpus contains <s> or </s>, which the model adds itself")
    return np.frombuffer(text, np.int32), [*RESERVED, *map(bytes.decode, numbers)]


def _split_chunks(text: Array, chunks: list[str]) -> tuple[Array, list[str]]:
    """Tokenise each distinct chunk once, and return the text as numbered tokens."""
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    splits = [[word] for word in RESERVED] + list(map(tokens.split_chunk, chunks[len(RESERVED) :]))
    pieces = np.array([numbers[token] for split in splits for token in split], np.int32)
    return _expand(text, np.cumsum([0, *map(len, splits)]), pieces), list(numbers)


@allocating_kernel
def _expand(text: Array, starts: Array, pieces: Array) -> Array:
    size = 0
    for chunk in text:
        size += starts[chunk + 1] - starts[chunk]
    expanded, size = np.empty(size, np.int32), 0
    for chunk in text:
        for piece in range(starts[chunk], starts[chunk + 1]):
            expanded[size] = pieces[piece]
            size += 1
    return expanded


def _count_words(text: Array, words: list[str]) -> Counter[str]:
    seen: Counter[str] = Counter()
    for word, times in zip(words, np.bincount(text, minlength=len(words)).tolist(), strict=True):
        seen[word] += times
    return seen


def _class_examples(seen: Counter[str], dropped: set[str]) -> dict[str, str]:
    """The words that show how their class is used: emoji, and whatever was seen only once."""
    return {
        word: tokens.word_class(word)
        for word, times in seen.items()
        if word not in dropped and (tokens.is_emoji(word) or (times == 1 and word[0].isalnum()))
    }
