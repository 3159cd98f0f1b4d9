"""From lines of text to a model file."""

import array
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from phrasebar.compiled import Array, allocating_kernel
from phrasebar.errors import ConfigError, CorpusError
from phrasebar.ngram import kneser_ney
from phrasebar.ngram.model import MAX_ORDER, Model, load_model, save_model
from phrasebar.ngram.tags import tag_words
from phrasebar.ngram.vocabulary import END_ID, RESERVED, START_ID, UNKNOWN_ID, sort_words
from phrasebar.text import tokens
from phrasebar.text.blocklist import read_blocklist

MAX_TOKENS = 400_000_000  # keeps every index within 32 bits


def build_model(
    lines: Iterable[str],
    path: Path,
    order: int = 5,
    prune: Sequence[int] = (0, 0, 1),
    tokenized: bool = False,
    blocklist: Sequence[str] | None = None,
) -> Model:
    """Build and save a model. The last of `prune` also holds for higher orders."""
    if not 1 <= order <= MAX_ORDER:
        raise ConfigError(f"the order must be from 1 to {MAX_ORDER}")
    if not prune or prune[0] < 0 or list(prune) != sorted(prune):
        raise ConfigError("pruning thresholds must not be negative, and must not decrease")
    text, typed = _read_chunks(lines, tokenized)
    if tokenized:
        spaced, normal = "", typed
    else:
        spaced = _spaced_punctuation(text, typed)
        text, typed = _split_chunks(text, typed)
        normal = [*RESERVED, *map(tokens.normalise, typed[len(RESERVED) :])]

    words = sort_words(_frequent(text, normal, prune[0]))
    if not any(map(tokens.is_word, words[len(RESERVED) :])):
        raise CorpusError("the corpus has no words")
    ids = {word: word_id for word_id, word in enumerate(words)}
    forms = words if tokenized else _usual_forms(text, typed, normal, words)
    text = np.array([ids.get(word, UNKNOWN_ID) for word in normal], np.int32)[text]

    thresholds = [*prune, *[prune[-1]] * order][:order]
    trie = kneser_ney.estimate(text, len(words), thresholds)
    blocklist = read_blocklist() if blocklist is None else blocklist
    save_model(path, trie, words, forms, tag_words(forms), blocklist, spaced)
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


def _frequent(text: Array, words: list[str], threshold: int) -> Iterable[str]:
    if not threshold:
        return words
    seen: Counter[str] = Counter()
    for word, times in zip(words, np.bincount(text, minlength=len(words)).tolist(), strict=True):
        seen[word] += times
    return (word for word, times in seen.items() if times > threshold)


def _spaced_punctuation(text: Array, chunks: list[str]) -> str:
    """The marks that more often stand alone than end a word, as ! and ? do in French."""
    alone: Counter[str] = Counter()
    for chunk, times in zip(chunks, np.bincount(text, minlength=len(chunks)).tolist(), strict=True):
        if chunk[-1] in "!?;:":
            alone[chunk[-1]] += times if len(chunk) == 1 else -times
    return "".join(sorted(mark for mark, lead in alone.items() if lead > 0))


def _usual_forms(text: Array, typed: list[str], normal: list[str], words: list[str]) -> list[str]:
    """Each word's most common spelling where nothing forces a capital on it."""
    continues = np.array([word == "," or tokens.is_word(word) for word in normal])
    continues[START_ID] = False
    inside = np.bincount(text[1:][continues[text[:-1]]], minlength=len(typed))
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for token in np.flatnonzero(inside).tolist():
        spelling = tokens.spelling(typed[token])
        if spelling.lower() == normal[token]:
            seen[normal[token]][spelling] += int(inside[token])
    return [
        max(seen[word], key=lambda form: (seen[word][form], form), default=word) for word in words
    ]
