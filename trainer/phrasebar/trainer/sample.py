"""A log laid out for the mathematics: a row for each phrase, and a column for each word."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.policy.policy import Timing
from phrasebar.policy.query import Lexicon, Query
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.timing import Timer, best_lengths, probability
from phrasebar.trainer import log as logs
from phrasebar.trainer.rewards import Reward, word_accepted
from phrasebar.trainer.scoring import IMPOSSIBLE, Scorer, encode_phrases
from phrasebar.trainer.thresholds import LARGEST_COHORT_SHARE

TIMING_COLUMNS = (*Query._fields, "phrases", "after_accepting")
_UNANSWERED = {"cohort": "", "phrase": 0, "words_accepted": 0}


class Sample:
    def __init__(
        self,
        lexicon: Lexicon,
        log: logs.Log,
        reward: Reward = word_accepted,
        timing: Timing | None = None,
    ) -> None:
        """`timing` is that of the policies to be scored."""
        self.lexicon, self.log, self._reward, self._timing = lexicon, log, reward, timing
        logs.check_shape(log)
        self.cohort = logs.cohorts(log)  # per bar
        self.phrases = np.asarray(pc.list_value_length(log["phrases"]))  # per bar
        self.bar = np.repeat(np.arange(len(log)), self.phrases)  # per phrase
        texts = pc.list_flatten(log["phrases"])
        lengths = np.asarray(pc.count_substring(texts, " ")) + 1
        self.drawn = np.arange(lengths.max(initial=1)) < lengths[:, None]
        self.log_propensities = logs.column(log, "log_propensities")

        self.slot = np.arange(len(self.bar)) - (self.phrases.cumsum() - self.phrases)[self.bar]
        positions = np.arange(self.drawn.shape[1])
        self.shown = self.drawn & (positions < logs.column(log, "shown")[:, None])
        chosen = self.slot == logs.column(log, "phrase")[self.bar]
        self.accepted = chosen[:, None] & (
            positions < logs.column(log, "words_accepted")[self.bar, None]
        )

        words = pc.list_flatten(pc.split_pattern(texts, " ")).combine_chunks()
        phrase, position = np.nonzero(self.drawn)
        prefixes = pc.if_else(
            position == 0, log["prefix"].combine_chunks().take(self.bar[phrase]), ""
        )
        self.values = self.spread(reward(lexicon, words, prefixes))  # if accepted
        self.rewards = self.values * self.accepted

    def __len__(self) -> int:
        return len(self.log)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.lexicon, self.log)

    @cached_property
    def timing_log_ratios(self) -> Array:
        """For each bar, ln(p / q) of the lengths shown, given what was drawn."""
        logged = np.nan_to_num(logs.column(self.log, "timing_probability"), nan=1.0)
        if self._timing is None:
            hidden = self.per_bar(self.drawn.sum(axis=1) - logs.column(self.log, "shown"))
            chances = np.asarray(hidden == 0, float)
        else:
            timer, costs = Timer.of(self.lexicon), self._timing.matrix
            chances = np.empty(len(self))
            for bar, row in enumerate(logs.rows(self.log, (*TIMING_COLUMNS, "shown"))):
                phrases, features = timing_features(timer, row)
                lengths = [len(phrase) for phrase in phrases]
                best = best_lengths(features, costs, lengths)
                chances[bar] = probability(row["shown"], best, lengths, self._timing.exploration)
        ratios = np.full(len(self), IMPOSSIBLE)
        np.log(chances / logged, where=chances > 0, out=ratios)
        return ratios

    def per_bar(self, per_phrase: Array) -> Array:
        return np.bincount(self.bar, per_phrase, len(self))

    def of_rivals(self, per_phrase: Array) -> Array:
        """For each phrase, the sum over the other phrases of its bar."""
        return np.asarray(self.per_bar(per_phrase)[self.bar] - per_phrase)

    def log_ratios(self, weights: Array) -> tuple[Array, Callable[[Array], Array]]:
        """ln(p / q) for each word, with q as logged; and a way back from its gradient."""
        log_probs, backward = self.scorer.score(weights)
        ratios = self.spread(log_probs - self.log_propensities)
        return ratios, lambda gradient: backward(gradient[self.drawn])

    def spread(self, per_word: Array) -> Array:
        """From one value per logged word to rows and columns, with 0 past each phrase's end."""
        grid = np.zeros(self.drawn.shape, per_word.dtype)
        grid[self.drawn] = per_word
        return grid

    def redraw(
        self, sampler: Sampler, bars: Array, random: np.random.Generator
    ) -> tuple["Sample", Array]:
        """New bars for the requests behind some logged ones, and each one's index in `bars`."""
        rows, origins = [], []
        requests = logs.rows(self.log.select(TIMING_COLUMNS).take(bars), TIMING_COLUMNS)
        for index, row in enumerate(requests):
            query, words = Query.from_fields(row), row["phrases"][0].count(" ") + 1
            bar = sampler.draw(
                query, len(row["phrases"]), words, random, bool(row["after_accepting"])
            )
            if bar.phrases:
                rows.append(bar.to_fields(self.lexicon, query) | _UNANSWERED)
                origins.append(index)
        drawn = Sample(self.lexicon, logs.from_rows(rows), self._reward, self._timing)
        return drawn, np.array(origins, int)


def timing_features(timer: Timer, row: dict[str, Any]) -> tuple[list[list[int]], Array]:
    """A logged bar's phrases, and what the timing policy saw of each."""
    query, phrases = Query.from_fields(row), encode_phrases(timer.lexicon, row["phrases"])
    return phrases, timer.features_of(query, phrases, bool(row["after_accepting"]))


def capped_influence(cohort: Array, included: Array) -> Array:
    """A weight for each bar: 0 if left out, and below 1 if its cohort has too many."""
    bars = np.bincount(cohort, included.astype(float))
    share = max(LARGEST_COHORT_SHARE, 1.5 / max(int(np.count_nonzero(bars)), 1))
    cap = bars.max(initial=0)
    for _ in range(100):  # lowering the cap lowers the total, so go on to the fixed point
        cap = min(cap, share * np.minimum(bars, cap).sum())
    return np.asarray(included * np.minimum(1, cap / np.maximum(bars, 1))[cohort])
