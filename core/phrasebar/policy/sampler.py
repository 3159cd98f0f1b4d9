"""A policy made ready to draw bars. Servers and simulations both use this."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.ngram.vocabulary import UNKNOWN_ID
from phrasebar.policy.feature_space import FeatureSpace
from phrasebar.policy.kernels.batches import Phrases, Queries
from phrasebar.policy.kernels.decoder import Decoder
from phrasebar.policy.kernels.drawing import Slate, build_tables, draw_bar, draw_bars
from phrasebar.policy.kernels.stopping import stop_rule
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import ParsedRequest
from phrasebar.policy.policy import Policy
from phrasebar.policy.query import Query
from phrasebar.policy.shape import MAX_SLOTS, MAX_WORDS
from phrasebar.policy.timing import Choice, TimingFeatures, best_lengths, choose


class Bar(NamedTuple):
    """There are fewer phrases than slots once first words run out."""

    phrases: list[list[int]]  # a personal word is <unk>, and an unknown advised one is below 0
    log_propensities: list[list[float]]
    shown: list[int]  # words shown of each phrase
    context_used: int  # how many words of the context mattered
    timing: dict[str, Any]  # the ticket's fields on how the lengths came about

    @property
    def visible(self) -> list[list[int]]:
        return [phrase[:shown] for phrase, shown in zip(self.phrases, self.shown, strict=True)]

    def spell(
        self, spellings: Sequence[str], request: ParsedRequest, random: np.random.Generator
    ) -> list[list[str]]:
        """What is shown, in words. Personal words weigh the same, so each is a uniform choice."""
        advised, phrases = request.advised_words, []
        for ids, shown in zip(self.phrases, self.shown, strict=True):
            phrases.append([spellings[w] if w >= 0 else advised[~w] for w in ids[:shown]])
        if request.personal_words:
            random.shuffle(personal := list(request.personal_words))
            for ids, phrase in zip(self.phrases, phrases, strict=True):
                if phrase and ids[0] == UNKNOWN_ID:
                    phrase[0] = personal.pop()
        return phrases

    def to_fields(self, lexicon: Lexicon, query: Query) -> dict[str, Any]:
        """The bar and its query, as tickets and archives hold them."""
        word_of = lexicon.stored_words.__getitem__
        return {
            **query._replace(context=query.context[-self.context_used :]).to_fields(),
            "phrases": [" ".join(map(word_of, phrase)) for phrase in self.phrases],
            "log_propensities": list(itertools.chain(*self.log_propensities)),
            "shown": self.shown,
            **self.timing,
        }


def _check_size(count: int, max_words: int) -> None:
    if count > MAX_SLOTS or max_words > MAX_WORDS:
        raise ValueError(f"a bar is at most {MAX_SLOTS} phrases of {MAX_WORDS} words")


class Sampler:
    """Not for two threads at once."""

    def __init__(
        self, lexicon: Lexicon, policy: Policy, rest: Callable[[], None] = lambda: None
    ) -> None:
        self.lexicon, self.policy, self.version = lexicon, policy, policy.version
        space = FeatureSpace(lexicon, policy.words)
        self._decoder = Decoder(lexicon, space.pairs)
        self._tables = build_tables(space, space.vector(policy), rest)
        words = np.zeros((MAX_SLOTS, MAX_WORDS), np.int64)
        self._slate = Slate(words, np.zeros(words.shape), *np.zeros((2, MAX_SLOTS), np.int64))
        # Memory views are several times quicker to slice than arrays.
        self._rows = [[row.data for row in rows] for rows in self._slate[:2]]
        self._lengths, self._shown = self._slate.lengths.data, self._slate.shown.data
        self._stop_below, timing = policy.stop_below or 0.0, policy.learned_timing
        self._stop_rule = stop_rule(lexicon.model, policy.stop_below)
        self._timing = timing and (self.timing_features, timing.matrix, timing.exploration)
        self.draw(Query(["."]), 1, 1, np.random.default_rng())  # compile now, and not in a request

    @cached_property
    def timing_features(self) -> TimingFeatures:
        return TimingFeatures(self.lexicon)

    def draw(
        self,
        query: Query,
        count: int,
        max_words: int,
        random: np.random.Generator,
        after_accepting: bool = False,
    ) -> Bar:
        """Draw up to `count` phrases of up to `max_words` words, with different first words."""
        _check_size(count, max_words)
        slate, decoder, uniforms = self._slate, self._decoder, random.random((count, max_words))
        constraints = decoder.constraints(query)
        count, used = draw_bar(
            decoder.workspace, self._tables, self._stop_rule, constraints, uniforms, slate
        )
        phrases, log_propensities = [], []
        for words, log_ps, length in zip(*self._rows, self._lengths[:count], strict=False):
            phrases.append(words[:length].tolist())
            log_propensities.append(log_ps[:length].tolist())
        timing: dict[str, Any] = {"max_words": max_words, "stop_below": self._stop_below}
        if not self._timing:
            return Bar(phrases, log_propensities, self._shown[:count].tolist(), used, timing)

        choice = self.choose_lengths(query, phrases, after_accepting, random)
        timing |= {
            "timing_probability": choice.probability,
            "timing_exploration": self._timing[2],
            "explored_phrase": choice.explored_phrase,
            "after_accepting": after_accepting,
        }
        return Bar(phrases, log_propensities, choice.shown, used, timing)

    def choose_lengths(
        self,
        query: Query,
        phrases: list[list[int]],
        after_accepting: bool,
        random: np.random.Generator,
    ) -> Choice:
        """For a policy with a learned timing."""
        assert self._timing
        (features, costs, exploration), lengths = self._timing, list(map(len, phrases))
        best = best_lengths(features.of(query, phrases, after_accepting), costs, lengths)
        return choose(best, lengths, exploration, random)

    def draw_many(
        self, queries: Queries, counts: Array, max_words: Array, random: np.random.Generator
    ) -> tuple[Phrases, Array, Array]:
        """The phrases; each word's ln p; and the words shown, before any learned timing."""
        shape = (len(counts), counts.max(initial=1), max_words.max(initial=1))
        _check_size(*shape[1:])
        bars = Slate(
            np.zeros(shape, np.int64), np.zeros(shape), *np.zeros((2, *shape[:2]), np.int64)
        )
        sizes = np.stack([counts, max_words], axis=1).astype(np.int64)
        workspace, uniforms = self._decoder.workspace, random.random(shape)
        draw_bars(workspace, self._tables, self._stop_rule, queries, sizes, uniforms, bars)
        filled, drawn = bars.lengths > 0, np.arange(shape[2]) < bars.lengths[..., None]
        words = bars.words[filled][:, : bars.lengths.max(initial=1)].copy()
        phrases = Phrases(words, bars.lengths[filled], filled.sum(axis=1))
        return phrases, bars.log_propensities[drawn], bars.shown[filled]
