"""A log laid out for the mathematics: a row for each phrase, and a column for each word."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import Timing
from phrasebar.policy.query import Query
from phrasebar.policy.rescorer import IMPOSSIBLE, Phrases, Rescorer
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.timing import TimingFeatures, best_lengths, probability
from phrasebar.trainer.estimation.rewards import Reward, word_accepted
from phrasebar.trainer.logs import schema
from phrasebar.trainer.thresholds import LARGEST_COHORT_SHARE


class LoggedBatch:
    def __init__(
        self,
        lexicon: Lexicon,
        log: schema.Log,
        reward: Reward = word_accepted,
        timing: Timing | None = None,
        drawn: list[tuple[Query, Phrases]] | None = None,
    ) -> None:
        """`timing` is that of the policies to be scored. `drawn` spares parsing our own bars."""
        self.lexicon, self.log, self._reward, self._timing = lexicon, log, reward, timing
        if drawn is None:
            schema.check_shape(log)
        self._bars = drawn or ((bar.query, bar.phrases) for bar in schema.bars(log, lexicon))
        self.columns = columns = schema.Columns(log)
        self.is_imported = schema.IMPORTED in columns.policy_version
        # Per bar. Bars with no cohort share a number.
        self.cohort = np.asarray(log["cohort"].combine_chunks().dictionary_encode().indices)
        self.phrases = np.asarray(pc.list_value_length(log["phrases"]))  # per bar
        self.bar = np.repeat(np.arange(len(log)), self.phrases)  # per phrase
        texts = pc.list_flatten(log["phrases"])
        lengths = np.asarray(pc.count_substring(texts, " ")) + 1
        self.drawn = np.arange(lengths.max(initial=1)) < lengths[:, None]
        self.log_propensities = columns.log_propensities

        self.slot = np.arange(len(self.bar)) - (self.phrases.cumsum() - self.phrases)[self.bar]
        positions = np.arange(self.drawn.shape[1])
        self.shown = self.drawn & (positions < columns.shown[:, None])
        chosen = self.slot == columns.phrase[self.bar]
        self.accepted = chosen[:, None] & (positions < columns.words_accepted[self.bar, None])

        words = pc.list_flatten(pc.split_pattern(texts, " ")).combine_chunks()
        phrase, position = np.nonzero(self.drawn)
        typed = log["prefix"].combine_chunks().take(self.bar[phrase])
        # What each word would be worth if accepted.
        self.values = self.spread(reward(lexicon, words, pc.if_else(position == 0, typed, "")))
        self.rewards = self.values * self.accepted

    def __len__(self) -> int:
        return len(self.log)

    @cached_property
    def rescorer(self) -> Rescorer:
        return Rescorer(self.lexicon, self._bars, len(self.log_propensities))

    @cached_property
    def same_model(self) -> Array:
        """For each bar, whether this batch's model drew it."""
        return np.asarray(self.columns.model_version == self.lexicon.model.version)

    @cached_property
    def timing_log_ratios(self) -> Array:
        """For each bar, ln(p / q) of the lengths shown, given what was drawn."""
        columns, timing = self.columns, self._timing or Timing()
        logged = np.nan_to_num(columns.timing_probability, nan=1.0)
        if timing.costs is None and timing.stop_below:
            chances = np.isnan(columns.timing_probability).astype(float)
        elif timing.costs is None:
            chances = (self.per_bar(self.drawn.sum(axis=1) - columns.shown) == 0).astype(float)
        else:
            features, costs = TimingFeatures(self.lexicon), timing.matrix
            chances = np.empty(len(self))
            for row, bar in enumerate(schema.bars(self.log, self.lexicon)):
                seen = features.of(bar.query, bar.phrases, bar.after_accepting)
                lengths = [len(phrase) for phrase in bar.phrases]
                best = best_lengths(seen, costs, lengths)
                chances[row] = probability(bar.shown, best, lengths, timing.exploration)
        chances *= columns.stop_below == (timing.stop_below or 0)  # another rule draws other bars
        ratios = np.full(len(self), IMPOSSIBLE)
        np.log(chances / logged, where=chances > 0, out=ratios)
        return ratios

    def per_bar(self, per_phrase: Array) -> Array:
        return np.bincount(self.bar, per_phrase, len(self))

    def count_cohorts(self, included: Array) -> int:
        return len(np.unique(self.cohort[included > 0]))

    def of_rivals(self, per_phrase: Array) -> Array:
        """For each phrase, the sum over the other phrases of its bar."""
        return np.asarray(self.per_bar(per_phrase)[self.bar] - per_phrase)

    def log_ratios(self, weights: Array) -> tuple[Array, Callable[[Array], Array]]:
        """ln(p / q) for each word, with q as logged; and a way back from its gradient."""
        log_probs, backward = self.rescorer.score(weights)
        ratios = self.spread(log_probs - self.log_propensities)
        return ratios, lambda gradient: backward(gradient[self.drawn])

    def spread(self, per_word: Array) -> Array:
        """From one value per logged word to rows and columns, with 0 past each phrase's end."""
        grid = np.zeros(self.drawn.shape, per_word.dtype)
        grid[self.drawn] = per_word
        return grid

    def redraw(
        self, sampler: Sampler, bars: Array, random: np.random.Generator
    ) -> tuple["LoggedBatch", Array]:
        """New bars for the requests behind some logged ones, and each one's index in `bars`."""
        distinct, which = np.unique(bars, return_inverse=True)
        logged = list(schema.bars(self.log.take(distinct), self.lexicon))
        rows, origins, drawn = [], [], list[tuple[Query, Phrases]]()
        for index, old in enumerate(map(logged.__getitem__, which)):
            bar = sampler.draw(
                old.query, len(old.phrases), old.max_words, random, old.after_accepting
            )
            if bar.phrases:
                rows.append(bar.to_fields(self.lexicon, old.query))
                origins.append(index)
                drawn.append((old.query, bar.phrases))
        batch = LoggedBatch(self.lexicon, schema.from_rows(rows), self._reward, self._timing, drawn)
        return batch, np.array(origins, int)


def capped_sample_weight(cohort: Array, included: Array) -> Array:
    """A weight for each bar: 0 if left out, and below 1 if its cohort has too many."""
    bars = np.bincount(cohort, included.astype(float))
    share = max(LARGEST_COHORT_SHARE, 1.5 / max(int(np.count_nonzero(bars)), 1))
    cap = bars.max(initial=0)
    for _ in range(100):  # lowering the cap lowers the total, so go on to the fixed point
        cap = min(cap, share * np.minimum(bars, cap).sum())
    return np.asarray(included * np.minimum(1, cap / np.maximum(bars, 1))[cohort])
