"""A policy made ready to draw bars. Servers and simulations both use this."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from phrasebar.policy.kernels.decoder import Decoder
from phrasebar.policy.kernels.drawing import Slate, build_tables, draw_bar
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import Policy
from phrasebar.policy.query import Query
from phrasebar.policy.shape import MAX_SLOTS, MAX_WORDS
from phrasebar.policy.timing import TimingFeatures, best_lengths, choose


class Bar(NamedTuple):
    """There are fewer phrases than slots once first words run out."""

    phrases: list[list[int]]  # a personal word has the id of <unk>
    log_propensities: list[list[float]]
    shown: list[int]  # words shown of each phrase
    context_used: int  # how many words of the context mattered
    timing: dict[str, Any]  # the ticket's fields on how `shown` was chosen, if it was

    @property
    def visible(self) -> list[list[int]]:
        return [phrase[:shown] for phrase, shown in zip(self.phrases, self.shown, strict=True)]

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


class Sampler:
    """Not for two threads at once."""

    def __init__(
        self, lexicon: Lexicon, policy: Policy, rest: Callable[[], None] = lambda: None
    ) -> None:
        self.lexicon, self.policy, self.version = lexicon, policy, policy.version
        self._decoder, self._tables = Decoder(lexicon), build_tables(lexicon, policy.vector, rest)
        words = np.zeros((MAX_SLOTS, MAX_WORDS), np.int64)
        self._slate = Slate(words, np.zeros(words.shape), np.zeros(MAX_SLOTS, np.int64))
        timing = policy.timing
        self._timing = timing and (self.timing_features, timing.matrix, timing.exploration)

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
        """Draw up to `count` phrases of `max_words` words, with different first words."""
        if count > MAX_SLOTS or max_words > MAX_WORDS:
            raise ValueError(f"a bar is at most {MAX_SLOTS} phrases of {MAX_WORDS} words")
        slate, decoder, uniforms = self._slate, self._decoder, random.random((count, max_words))
        constraints = decoder.constraints(query)
        count, used = draw_bar(decoder.workspace, self._tables, constraints, uniforms, slate)
        phrases = slate.words[:count, :max_words].tolist()
        log_propensities = slate.log_propensities[:count, :max_words].tolist()
        lengths = slate.lengths[:count].tolist()
        for slot, length in enumerate(lengths):
            if length < max_words:  # a tiny vocabulary can run out of words that make no loop
                del phrases[slot][length:], log_propensities[slot][length:]
        if not self._timing:
            return Bar(phrases, log_propensities, lengths, used, {})

        features, costs, exploration = self._timing
        best = best_lengths(features.of(query, phrases, after_accepting), costs, lengths)
        choice = choose(best, lengths, exploration, random)
        timing = {
            "timing_probability": choice.probability,
            "timing_exploration": exploration,
            "explored_phrase": choice.explored_phrase,
            "after_accepting": after_accepting,
        }
        return Bar(phrases, log_propensities, choice.shown, used, timing)
