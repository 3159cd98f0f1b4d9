"""How well a model predicts text that it has not seen."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from phrasebar.errors import CorpusError
from phrasebar.ngram.model import Model
from phrasebar.ngram.trie import score_sequence
from phrasebar.ngram.vocabulary import END_ID, START_ID, UNKNOWN_ID


@dataclass(frozen=True)
class Perplexity:
    tokens: int
    out_of_vocabulary_rate: float
    perplexity: float  # over all tokens and end marks, as KenLM's query reports it
    perplexity_of_known_words: float


def measure_perplexity(model: Model, lines: Iterable[str], tokenized: bool = False) -> Perplexity:
    """exp(−mean ln p0), with each line scored as one sequence."""
    vocabulary = model.vocabulary
    ids = {word: i for i, word in enumerate(vocabulary.words)} if tokenized else vocabulary.ids
    split = str.split if tokenized else vocabulary.tokenizer.tokenize
    tokens = ends = unknown = 0
    total = unknown_total = 0.0
    for line in lines:
        words = [ids.get(word, UNKNOWN_ID) for word in split(line)]
        sequence = np.array([START_ID, *words, END_ID], np.int32)
        log_probs = np.empty(len(sequence))
        score_sequence(model.trie, sequence, log_probs)
        tokens, ends, unknown = tokens + len(words), ends + 1, unknown + words.count(UNKNOWN_ID)
        total += log_probs[1:].sum()
        unknown_total += log_probs[sequence == UNKNOWN_ID].sum()
    if not tokens:
        raise CorpusError("the text has no words")
    return Perplexity(
        tokens,
        unknown / tokens,
        math.exp(-total / (tokens + ends)),
        math.exp(-(total - unknown_total) / (tokens + ends - unknown)),
    )
