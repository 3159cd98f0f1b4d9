"""What a candidate changes, in an operator's terms."""

from typing import NamedTuple

import numpy as np

from phrasebar.policy.features import FEATURES
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import parse_request
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.text.rendering import render
from phrasebar.text.tokens import START

_EXAMPLES, _WORDS_LISTED, _WEIGHTS_LISTED = 5, 15, 8
_LEAST_CHANGE = 0.05
_MEANINGS = {
    "lm": "what the model finds likely",
    "long_word": "words of six letters or more",
    "short_word": "words of one or two letters",
    "rarity": "rare words",
    "passed_over": "words just shown and not taken",
    "used": "words used earlier in the text",
    "used_rare": "rare words used earlier in the text",
    "typed_in_full": "the word as already typed",
    "personal": "personal words",
    "personal_few": "a personal word with few rivals",
    "correction": "corrections of a typo",
    "swap": "corrections that swap two letters",
    "leading_punctuation": "punctuation as a first word",
    "name": "names, after a capital",
    "neural": "the network's advice",
    "history": "the writer's history",
    "pos:ADJ": "adjectives",
    "pos:ADP": "prepositions",
    "pos:ADV": "adverbs",
    "pos:CONJ": "conjunctions",
    "pos:DET": "determiners",
    "pos:NOUN": "nouns",
    "pos:NUM": "numerals",
    "pos:PRON": "pronouns",
    "pos:PRT": "particles",
    "pos:PUNCT": "punctuation",
    "pos:VERB": "verbs",
    "pos:X": "words of no known part of speech",
}


class Changes(NamedTuple):
    weights: list[tuple[str, str, float, float]]  # each feature, its meaning, before and after
    risen: list[str]  # words and pairs, the largest change first
    fallen: list[str]
    timing: tuple[str, str] | None  # before and after, if they differ
    examples: list[tuple[str, list[str], list[str]]]  # each text, and its bars


def describe(lexicon: Lexicon, before: Policy, after: Policy) -> Changes:
    weights = [
        (name, _MEANINGS.get(name, name), old, new)
        for name, old, new in zip(FEATURES, before.vector, after.vector, strict=True)
        if abs(new - old) >= _LEAST_CHANGE
    ]
    # In nats, or a change of temperature alone would move every word.
    moves = {
        key.replace(START, "(start)"): after.words.get(key, 0) / after.weights["lm"]
        - before.words.get(key, 0) / before.weights["lm"]
        for key in {**before.words, **after.words}
    }
    order = sorted(
        (key for key in moves if abs(moves[key]) >= _LEAST_CHANGE), key=moves.__getitem__
    )
    return Changes(
        sorted(weights, key=lambda row: -abs(row[3] - row[2]))[:_WEIGHTS_LISTED],
        [key for key in order[::-1][:_WORDS_LISTED] if moves[key] > 0],
        [key for key in order[:_WORDS_LISTED] if moves[key] < 0],
        None if before.timing == after.timing else (_timing(before), _timing(after)),
        _examples(Sampler(lexicon, before), Sampler(lexicon, after)),
    )


def _timing(policy: Policy) -> str:
    stop = policy.stop_below
    text = f"phrases stop below a probability of {stop:g}" if stop else "phrases are drawn in full"
    if timing := policy.learned_timing:
        cost = f"{timing.attention_cost:g} keystrokes for each word shown"
        return f"{text}, and are cut by a rule learned for a cost of {cost}"
    return text


def _examples(before: Sampler, after: Sampler) -> list[tuple[str, list[str], list[str]]]:
    """Bars of both policies, after openings that the model makes up."""
    vocabulary = before.lexicon.vocabulary

    def phrases(sampler: Sampler, text: str, count: int, words: int) -> list[str]:
        cursor = sampler.lexicon.read_cursor(text)
        if not (cursor and (parsed := parse_request(sampler.lexicon, cursor))):
            return []
        # The same luck for both, so that what differs is the policy.
        bar = sampler.draw(parsed.query, count, words, random := np.random.default_rng(len(text)))
        forms = filter(None, bar.spell(vocabulary.forms, parsed, random))
        return [
            "".join(texts) for _, texts, *_ in render(forms, parsed.cursor, vocabulary.orthography)
        ]

    openings = phrases(Sampler(before.lexicon, REFERENCE), "", _EXAMPLES, 2)
    return [(t, phrases(before, t + " ", 3, 6), phrases(after, t + " ", 3, 6)) for t in openings]
