"""A policy made ready to draw bars. Servers and simulations both use this."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from phrasebar.policy.drawing import Slate, build_tables, draw_bar
from phrasebar.policy.policy import Policy
from phrasebar.policy.query import Lexicon, Query
from phrasebar.policy.shape import MAX_SLOTS, MAX_WORDS
from phrasebar.policy.timing import Timer, best_lengths, choose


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
        word_of, fields = lexicon.stored_words.__getitem__, query.to_fields()
        fields["context"] = " ".join(query.context[-self.context_used :])
        fields["phrases"] = [" ".join(map(word_of, phrase)) for phrase in self.phrases]
        fields["log_propensities"] = list(itertools.chain(*self.log_propensities))
        fields["shown"] = self.shown
        fields.update(self.timing)
        return fields


class Sampler:
    """Samplers of one lexicon may be made on any thread, but must all draw on the same one."""

    def __init__(
        self, lexicon: Lexicon, policy: Policy, rest: Callable[[], None] = lambda: None
    ) -> None:
        self.lexicon, self.policy, self.version = lexicon, policy, policy.version
        self._tables = build_tables(lexicon, policy.vector, rest)
        shape = (MAX_SLOTS, MAX_WORDS)
        self._slate = Slate(
            np.zeros(shape, np.int64), np.zeros(shape), np.zeros(MAX_SLOTS, np.int64)
        )
        timing = policy.timing
        self._timing = timing and (Timer.of(lexicon), timing.matrix, timing.exploration)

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
        slate, limits = self._slate, self.lexicon.limits(query)
        uniforms = random.random((count, max_words))
        count, used = draw_bar(self.lexicon.space, self._tables, limits, uniforms, slate)
        phrases = slate.words[:count, :max_words].tolist()
        log_propensities = slate.log_propensities[:count, :max_words].tolist()
        lengths = slate.lengths[:count].tolist()
        for slot, length in enumerate(lengths):
            if length < max_words:  # a tiny vocabulary can run out of words that make no loop
                del phrases[slot][length:], log_propensities[slot][length:]
        if not self._timing:
            return Bar(phrases, log_propensities, lengths, used, {})

        timer, costs, exploration = self._timing
        features = timer.features(
            query, limits, slate.words, slate.lengths[:count], after_accepting
        )
        choice = choose(best_lengths(features, costs, lengths), lengths, exploration, random)
        timing = {
            "timing_probability": choice.probability,
            "timing_exploration": exploration,
            "explored_phrase": choice.explored_phrase,
            "after_accepting": after_accepting,
        }
        return Bar(phrases, log_propensities, choice.shown, used, timing)
